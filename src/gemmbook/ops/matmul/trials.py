"""The calls, beyond a plain product, that reach other code in a kernel which takes any layout."""

from collections.abc import Callable, Iterator
from itertools import product
from typing import Any

import numpy as np

from gemmbook.plan.elements import FLOAT32

M, N, K = 136, 264, 72  # no tile divides these, but TMA can read the rows as they lie
_STORED: dict[str, Callable[..., Any]] = {"rows": np.ascontiguousarray, "columns": np.asfortranarray}


def trials(matmul: Callable[..., Any], dtype: np.dtype) -> Iterator[tuple[str, bool]]:
    """What each call tries, and whether it was right. The numbers are small integers, so it must be exact."""
    rng = np.random.default_rng(0)

    def integers(*shape: int) -> np.ndarray:
        return rng.integers(-2, 3, shape).astype(dtype)

    a, b, bias = integers(M, K), integers(K, N), integers(N)
    truth = a.astype(FLOAT32) @ b.astype(FLOAT32)
    for left, right in product(_STORED, repeat=2):
        got = matmul(_STORED[left](a), _STORED[right](b), out_dtype=FLOAT32)
        yield f"A stored by {left} and B by {right}", np.array_equal(got, truth)

    batch = integers(3, M, K)
    yield "a batch", np.array_equal(matmul(batch, b), batch.astype(FLOAT32) @ b.astype(FLOAT32))
    fused = np.maximum(truth + bias.astype(FLOAT32), 0)
    yield "a bias and an activation", np.array_equal(matmul(a, b, bias=bias, activation="relu"), fused)

    results: dict[str, Callable[[np.ndarray], np.ndarray]] = {
        "stored by columns": lambda room: room[:N, :M].T,
        "that starts one element in": lambda room: room[:M, 1 : N + 1],
        "with gaps in its rows": lambda room: room[:M, ::2],
    }
    for name, view in results.items():
        room = integers(N, 2 * N)
        expected = room.astype(FLOAT32)
        view(expected)[:] = truth - 2 * view(expected)
        matmul(a, b, out=view(room), beta=-2)
        yield f"beta, on a result {name}", np.array_equal(room, expected)
