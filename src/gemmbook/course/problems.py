"""The problems, in the order of a term."""

import numpy as np

from gemmbook.course.ready import ReadyProblem

Array = np.ndarray
Arrays = dict[str, Array]
Random = np.random.Generator


def _dark_picture(rng: Random, n: int) -> Arrays:
    """A quarter of the bytes are zero. On odd sizes three quarters are, to overflow a narrow private bin."""
    x = rng.integers(0, 256, n, np.uint8)
    x[rng.integers(0, 4, n, np.uint8) < (3 if n % 2 else 1)] = 0
    return {"x": x}


def _anywhere(rng: Random, n: int, dtype: type[np.integer]) -> Array:
    """Keys from the type's whole range, with repeats, and with its two ends that padding likes to use."""
    ends = np.iinfo(dtype).min, np.iinfo(dtype).max
    keys = rng.integers(*ends, n, dtype, endpoint=True)
    keys[rng.integers(0, n, n // 8)] = keys[: n // 8]
    keys[rng.integers(0, n, min(n // 3, 4))] = np.resize(ends, min(n // 3, 4))
    return keys


def _keys(rng: Random, n: int, dtype: type[np.integer]) -> Array:
    """On odd sizes they are unevenly spread: the first third are equal, and the last third are close."""
    keys = _anywhere(rng, n, dtype)
    if n % 2:
        keys[: n // 3] = keys[0]
        keys[n - n // 3 :] = rng.integers(0, 1000, n // 3)
    return keys


def _two_sorted(rng: Random, m: int, n: int) -> Arrays:
    keys = _keys(rng, m + n, np.int32)
    return {"a": np.sort(keys[:m]), "b": np.sort(keys[m:])}


def _convolved(x: Array, weights: Array) -> Array:
    (h, w), padded = x.shape, np.pad(x, len(weights) // 2)
    return np.asarray(sum(padded[i : i + h, j : j + w] * weights[i, j] for i, j in np.ndindex(weights.shape)))


def _heated(u: Array) -> Array:
    for _ in range(8):
        u[1:-1, 1:-1] = 0.25 * (u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:])
    return u


def _row_starts(rng: Random, rows: int, entries: int) -> Array:
    """As in a graph, most rows are short or empty and a few are long. The first has a sixteenth of all."""
    shares = rng.pareto(1.5, rows) + 1e-9
    shares[0] += shares.sum() / 15
    return np.r_[0, rng.multinomial(entries, shares / shares.sum()).cumsum()]


def _sparse(rng: Random, r: int, e: int, c: int) -> Arrays:
    return {"starts": _row_starts(rng, r, e), "cols": rng.integers(0, c, e)}


def _spmv(starts: Array, cols: Array, values: Array, x: Array) -> Array:
    rows = np.repeat(np.arange(len(starts) - 1), np.diff(starts))
    return np.bincount(rows, values * x[cols], len(starts) - 1)


_ALL = [
    ReadyProblem(
        "vector_add",
        {"a": "N", "b": "N"},
        {"c": "N"},
        np.add,
        dtypes=np.int32,
        task="Add two vectors of integers. For each i below N, `c[i] = a[i] + b[i]`.",
        estimate_at=(2**22,),
        budget=50,
        steps=["one_block", "grid"],
        chapter=2,
    ),
    ReadyProblem(
        "reduction",
        {"x": "N"},
        {"total": ""},
        lambda x: x @ x,
        dtypes=np.float32,
        initial={"total": 0},
        task="Sum the squares of a vector. `*total` starts at zero, and must end as the sum of "
        "`x[i] * x[i]`. You may add in any order.",
        estimate_at=(2**22,),
        budget=60,
        steps=["atomic", "shuffles"],
        chapter=21,
    ),
    ReadyProblem(
        "scan",
        {"x": "N"},
        {"y": "N"},
        np.cumsum,
        dtypes=np.int32,
        task="Compute the running sums of a vector. This is an inclusive scan: "
        "`y[i] = x[0] + x[1] + ... + x[i]`. No sum overflows.",
        estimate_at=(2**22,),
        budget=30,
        steps=["kogge_stone", "brent_kung", "coarsened", "look_back"],
        chapter=27,
    ),
    ReadyProblem(
        "histogram",
        {"x": "N"},
        {"bins": "256"},
        lambda x: np.bincount(x, minlength=256),
        dtypes={"x": np.uint8, "bins": np.uint32},
        data=_dark_picture,
        initial={"bins": 0},
        task="Count how often each byte occurs. The 256 `bins` start at zero, and `bins[v]` must end as "
        "the number of elements of `x` that equal v. Some values are far more common than others.",
        estimate_at=(2**23,),
        budget=40,
        steps=["atomic", "private", "coarsened"],
        chapter=27,
    ),
    ReadyProblem(
        "merge",
        {"a": "M", "b": "N"},
        {"c": "M+N"},
        lambda a, b: np.sort(np.concatenate([a, b])),
        dtypes=np.int32,
        data=_two_sorted,
        task="Merge two sorted vectors into one. `a` and `b` are in ascending order, and `c` must hold all "
        "their elements in ascending order. An element may be any `int`, and may be repeated. A long run of "
        "`c` may come from one input.",
        estimate_at=(2**21, 2**21),
        shapes=[(8191, 8009), (8191, 8010)],
        budget=72,
        steps=["search", "tiled"],
        chapter=27,
    ),
    ReadyProblem(
        "sort",
        {"x": "N"},
        {"y": "N"},
        np.sort,
        dtypes=np.uint32,
        data=lambda rng, n: {"x": _keys(rng, n, np.uint32)},
        task="Sort a vector of 32-bit keys. `y` must hold the elements of `x` in ascending order. "
        "A key may be any `unsigned`, and may be repeated. The keys need not be evenly spread.",
        estimate_at=(2**19,),
        budget=150,
        steps=["split", "radix"],
        chapter=27,
    ),
    ReadyProblem(
        "convolution",
        {"x": "H W", "filter": "7 7"},
        {"y": "H W"},
        _convolved,
        dtypes=np.float32,
        task="Apply a 7×7 filter to a picture. `y[r][c]` is the sum of `x[r+i-3][c+j-3] * filter[i][j]` "
        "over i and j from 0 to 6. A pixel outside the picture counts as zero.",
        estimate_at=(2048, 2048),
        budget=39,
        steps=["direct", "tiled", "coarsened"],
        chapter=28,
    ),
    ReadyProblem(
        "stencil",
        {"u": "H W"},
        {"v": "H W"},
        _heated,
        dtypes=np.float32,
        task="Take eight time steps of the heat equation on a grid. In one step, each inner cell becomes "
        "the mean of the values that its four neighbours had before the step. The cells of the first and "
        "last row and column stay as they are. `v` must hold what `u` comes to after eight steps.",
        estimate_at=(2048, 2048),
        budget=85,
        steps=["sweeps", "tiled", "streamed"],
        chapter=28,
    ),
    ReadyProblem(
        "spmv",
        {"starts": "R+1", "cols": "E", "values": "E", "x": "C"},
        {"y": "R"},
        _spmv,
        dtypes=dict.fromkeys(["starts", "cols"], np.int32) | dict.fromkeys(["values", "x", "y"], np.float32),
        data=_sparse,
        task="Multiply a sparse matrix by a vector. The matrix has R rows, C columns and E entries, in "
        "compressed sparse rows: `y[r]` is the sum of `values[e] * x[cols[e]]` over e from `starts[r]` up to "
        "but not including `starts[r+1]`. A row's columns may be in any order, and may repeat. Most rows are "
        "short or empty, and a few are very long.",
        estimate_at=(2**18, 2**21, 2**18),
        shapes=[(701, 20011, 4)],
        budget=150,
        steps=["scalar", "vector", "balanced"],
        chapter=28,
    ),
]
PROBLEMS = {problem.name: problem for problem in _ALL}
