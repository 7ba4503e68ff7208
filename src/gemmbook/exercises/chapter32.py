"""The exercises of "The matmuls that today's models need"."""

import re
from collections.abc import Callable
from typing import Any

import numpy as np

from gemmbook import ops
from gemmbook.emulator import Trace
from gemmbook.exercises import exercise, expect, require
from gemmbook.exercises.checks import tracer
from gemmbook.exercises.instructions import traced
from gemmbook.ops.problem import Problem
from gemmbook.runtime import Kernel


def _codes(words: np.ndarray, bits: int) -> np.ndarray:
    """The signed fields of each word, from its lowest bits up, along a new axis."""
    fields = words[..., None] >> np.arange(0, 32, bits)
    return (fields + 2 ** (bits - 1)) % 2**bits - 2 ** (bits - 1)


def _any_words(*shape: int) -> Callable[..., dict[str, np.ndarray]]:
    return lambda rng, *sizes: {"codes": rng.integers(0, 2**32, (*sizes, *shape))}


def _matvec(codes: np.ndarray, scales: np.ndarray, x: np.ndarray) -> np.ndarray:
    return np.einsum("ngk,ng,gk->n", _codes(codes, 4).reshape(*scales.shape, 128), scales, x)


_BYTES = Problem(
    "widening",
    {"codes": "N"},
    {"y": "N 4"},
    lambda codes: _codes(codes, 8),
    dtypes={"codes": np.uint32, "y": np.float32},
    data=_any_words(),
    rtol=0,
    atol=0,
    block=128,
    grid=lambda n: -(-n // 128),
)
_MATVEC = Problem(
    "a 4-bit matvec",
    {"codes": "N G 16", "scales": "N G", "x": "G 128"},
    {"y": "N"},
    _matvec,
    dtypes={"codes": np.uint32, "scales": np.float32, "x": np.float32, "y": np.float32},
    data=_any_words(16),
    block=32,
    grid="N",
)


def _require_no_conversion(kernel: Kernel) -> None:
    require(
        not re.search(r"\bcvt\.\w+\.f(32|64)\.[su]\d", kernel.ptx),
        "It is right, but it converts an integer to a float. Write the integer into a float's fraction.",
    )


@exercise(
    "A weight costs its own bits, and its share of one 16-bit scale.",
    "With groups of 32, a scale adds half a bit to each weight. The limit is 16 over the total.",
)
def speed_limits(limits: dict[str, float]) -> str:
    truth = {f"{bits} bits": 16 / (bits + 16 / 32) for bits in (4, 8)}
    expect(limits, truth, "the limit for", within=0.01)
    return "Groups of 32 are more accurate than groups of 128. At 4 bits they cost a twelfth of the speed."


@exercise(
    "Put code 0 at the smallest weight, and code 15 at the largest.",
    "The offset is w.min(), the scale is (w.max() - w.min()) / 15, and a code is "
    "np.rint((w - offset) / scale). If all the weights are equal, any scale but zero will do.",
)
def with_an_offset(quantize: Callable[[np.ndarray], Any]) -> str:
    normal = np.random.default_rng(0).standard_normal(128)
    groups = {
        "around 0": normal,
        "around 5": normal + 5,
        "all negative": -np.exp(normal),
        "equal": 0 * normal + 2,
    }
    for name, w in groups.items():
        with np.errstate(all="ignore"):
            found = quantize(w.copy())
        require(isinstance(found, tuple) and len(found) == 3, "Return three things: codes, scale, offset.")
        codes, scale, offset = found
        require(
            np.shape(codes) == w.shape and np.isin(codes, range(16)).all(),
            f"For weights that are {name}, the codes are not all whole numbers from 0 to 15.",
        )
        error, allowed = abs(np.asarray(codes) * scale + offset - w).max(), np.ptp(w) / 30 + 1e-6
        require(
            error <= allowed,
            f"For weights that are {name}, one moves by {error:.2g}, and {allowed:.2g} would do.",
        )
    return "The offset costs a kernel almost nothing, since it subtracts a constant anyway."


@exercise(
    "The float __uint_as_float(0x4b000000) is 2^23, and its last bit is worth 1.",
    "Flip the byte's top bit, so that it counts from 0 to 255, and put it in the fraction: "
    "(word >> 8 * j & 0xff) ^ 0x4b000080. Then subtract 2^23 + 128, which is 8388736.0f.",
)
def no_conversions(kernel: Kernel) -> str:
    tracer(kernel, _BYTES)(256)
    _require_no_conversion(kernel)
    return "Bit operations and a subtraction, all at the speed of arithmetic."


@exercise(
    "Read a row of codes as uint4s. Each holds 32 weights, so four of them share a scale. Lane l takes "
    "numbers l, l + 32, and so on.",
    "For uint4 number i, the scale is scales[n * G + i / 4] and the first x is x[32 * i]. Loop over its 4 "
    "words and their 8 fields, add up code * x, and multiply by the scale once. The constant is 0x4b000008, "
    "which is 8388616.0f. End with five shuffles.",
)
def packed_matvec(kernel: Kernel) -> str:
    trace = tracer(kernel, _MATVEC)(rows := 2, 16)
    _require_no_conversion(kernel)
    loads = [
        each for each in trace.requests if (each.space, each.kind, each.array) == ("global", "load", "codes")
    ]
    require(
        all(each.width == 16 and len(set(each.offsets[each.active])) == 32 for each in loads),
        "It is right, but its loads of the codes are too small. Each lane should take 16 bytes of its own.",
    )
    require(
        not trace.shared_store_requests
        and trace.global_store_requests <= rows
        and ".local" not in kernel.ptx,
        "It is right, but it stores more than its result. Keep the unpacked weights in registers.",
    )
    return "With one row, that is all there is to it: wide loads, and as few instructions as possible."


@exercise(
    "A group of r rows has r / 64 chunks, rounded up. What is the fewest rows that can start a new chunk?",
    "Give every group one row, which makes 16 chunks. Each further chunk then costs 64 rows.",
)
def most_chunks(fewest: int, most: int) -> str:
    # The fewest and the most chunks that each number of rows can make, in the groups so far.
    rows, chunks = np.arange(1025), -(-np.arange(1025) // 64)
    low, high = chunks, chunks
    for _ in range(15):
        low, high = (
            np.array([best(so_far[r::-1] + chunks[: r + 1]) for r in rows])
            for best, so_far in ((np.min, low), (np.max, high))
        )
    expect(fewest, low[-1], "fewest")
    expect(most, high[-1], "most")
    return "The same rows can cost nearly twice the tiles, and the host cannot know which it will be."


@exercise(
    "Flatten the choices, and sort them with a stable argsort. Place p of the flat array is token p // top.",
    "np.bincount with minlength counts the empty experts too. The offsets are its running sum, as int32.",
)
def sort_the_rows(sort: Callable[[np.ndarray, int], tuple[np.ndarray, np.ndarray]]) -> str:
    rng = np.random.default_rng(0)
    for count, top, used, experts in (6, 2, 4, 4), (40, 3, 5, 8), (1, 1, 1, 3), (30, 4, 60, 64):
        chosen = rng.random((count, used)).argsort(1)[:, :top]
        tokens, offsets = map(np.asarray, sort(chosen.copy(), experts))
        where = f"with {count} tokens that each choose {top} of {experts} experts"
        groups = [np.flatnonzero((chosen == expert).any(1)) for expert in range(experts)]
        require(offsets.shape == (experts,), f"There is an offset for each expert, used or not, {where}.")
        require(offsets.dtype == np.int32, f"The offsets must be int32, and these are {offsets.dtype}.")
        ends = np.cumsum([len(group) for group in groups])
        require(
            np.array_equal(offsets, ends), f"An offset is where a group's rows end. These are not, {where}."
        )
        require(
            np.array_equal(tokens, np.concatenate(groups)),
            f"The tokens are wrong {where}. Within a group they keep their order.",
        )
    return "x[tokens] and these offsets are what gb.grouped_matmul takes."


@exercise(
    "The row's group is the first whose offset is greater than the row. Keep low = 0 and high = G, look at "
    "offsets[(low + high) / 2], and move one of them, until they meet.",
    "Such a search ends between 0 and G whatever the offsets hold. If it ends at G, store zeros.",
    "Thread t takes columns t, t + 64, and so on. Each sums A[row * K + k] * B[(g * K + k) * N + col].",
)
def a_row_a_block(kernel: Kernel) -> str:
    rng = np.random.default_rng(0)

    def run(offsets: np.ndarray, m: int, n: int, k: int, where: str, check: bool = True) -> Trace:
        a, b = (rng.integers(-9, 10, shape).astype(np.float32) for shape in [(m, k), (len(offsets), k, n)])
        c = np.full((m, n), np.nan, np.float32)
        trace = traced(kernel, m, 64, (a, b, offsets.astype(np.int32), c, n, k, len(offsets)), where)
        require(not np.isnan(c).any(), f"Some of C is never stored, {where}.")
        if check:
            truth = ops.spec_of("grouped_matmul").reference(a, b, offsets)
            wrong = np.flatnonzero((c != truth).any(1))
            require(not wrong.size, f"Row {wrong[:1].sum()} of C is wrong, {where}.")
        return trace

    for ends, m, n, k in (
        ([1], 1, 1, 1),
        ([2, 3, 7], 7, 70, 5),
        ([0, 0, 4, 4, 6, 6], 9, 131, 9),
        ([0], 2, 3, 4),
    ):
        run(np.array(ends), m, n, k, f"with M = {m}, N = {n}, K = {k} and the offsets {ends}")
    for ends in [5, 2, 9], [-4, 3, 1], [2**31 - 1, -(2**31), 0]:
        run(np.array(ends), 6, 8, 4, f"on the bad offsets {ends}", check=False)
    m, n, k = 8, 64, 32
    few, many = (run(np.arange(m - g + 1, m + 1).clip(0), m, n, k, f"with {g} groups") for g in (8, 1024))
    require(
        many.global_load_requests - few.global_load_requests <= 2 * m * 9,
        "It is right, but it reads too many offsets. Twice the groups should cost one more load.",
    )
    require(
        few.global_load_sectors <= m * (k * n // 8 + 2 * (k + 8)),
        "It is right, but its loads are not coalesced. Neighbouring lanes should take neighbouring columns.",
    )
    return "Each row finds its expert in a few loads, and no offset can send it outside the weights."
