"""The arithmetic of cuBLAS's calls, which NumPy does on the host, and does once where a call is repeated."""

import math
import time
from collections.abc import Callable, Iterable
from functools import cache
from typing import NamedTuple

import numpy as np

from gemmbook.programs.calls.estimates import count_operator
from gemmbook.programs.calls.matrices import BlasMatrix
from gemmbook.programs.calls.streams import enqueue
from gemmbook.programs.session import ProgramSession
from gemmbook.programs.timing_loops import Recent

_SECONDS_AN_ELEMENT, _SECONDS_AN_UPDATE = 5e-9, 1e-4  # for all but the multiplying
_PROBE_SIZE = 768


class Term(NamedTuple):
    """A factor times a matrix, or times the product of two."""

    factor: float
    matrices: tuple[BlasMatrix, ...]


class Update(NamedTuple):
    """`out` becomes the sum of the terms, after each of the activations."""

    out: BlasMatrix
    terms: tuple[Term, ...]
    activations: tuple[Callable[[np.ndarray], np.ndarray], ...] = ()


def term(factor: float, *matrices: BlasMatrix) -> tuple[Term, ...]:
    """As in BLAS, what has a factor of 0 is not read."""
    return (Term(factor, matrices),) if factor else ()


class Products(Recent[tuple[list[bytes], np.ndarray]]):
    """Recent products, with their operands' fingerprints. They serve even where the result accumulates."""


class FinishedUpdates(Recent[list[bytes]]):
    """The fingerprints of each one's inputs before it, and of its output after it."""


def product(s: ProgramSession, a: BlasMatrix, b: BlasMatrix) -> np.ndarray:
    """In float64, whatever the compute type. It is kept, so it must not be changed."""
    operands, products = [a.fingerprint(s), b.fingerprint(s)], s.unit(Products)
    kept = products.get((a, b))
    if not kept or kept[0] != operands:
        kept = operands, _multiply(a.view(s), b.view(s))
        products.keep((a, b), kept, kept[1].nbytes)
    return kept[1]


def _multiply(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Column-major, as the result will be stored."""
    return (b.T.astype(float) @ a.T.astype(float)).T


def _apply(s: ProgramSession, update: Update) -> None:
    """Unless the inputs are as they were the last time, and the output still holds what they gave."""
    inputs = [matrix for each in update.terms for matrix in each.matrices]
    if any(matrix.address == update.out.address for matrix in inputs):
        _store(s, update)
        return
    before, finished = [matrix.fingerprint(s) for matrix in inputs], s.unit(FinishedUpdates)
    if not (last := finished.get(update)) or last != [*before, update.out.fingerprint(s, "writes")]:
        _store(s, update)
        finished.keep(update, [*before, update.out.fingerprint(s, "writes")])


def _store(s: ProgramSession, update: Update) -> None:
    total = None
    for factor, matrices in update.terms:
        value = product(s, *matrices) if len(matrices) == 2 else matrices[0].view(s)
        value = np.multiply(factor, value, dtype=float)
        total = value if total is None else total + value
    total = np.zeros(()) if total is None else total
    for activation in update.activations:
        total = activation(total)
    update.out.view(s, "writes")[...] = total


def submit(s: ProgramSession, stream: int, work: Callable[[], None], blocking: bool = False) -> None:
    def counted() -> None:
        with s.budget.launch(s.call.name), np.errstate(all="ignore"):
            work()

    enqueue(s, stream, counted, blocking=blocking)


def submit_updates(s: ProgramSession, stream: int, updates: Callable[[], Iterable[Update]]) -> None:
    """They are asked for each time that the call runs, as they may depend on the device's memory."""

    def work() -> None:
        nbytes, flops, size = 0, 0, 4
        for update in updates():
            _apply(s, update)
            nbytes += update.out.span + sum(x.span for each in update.terms for x in each.matrices)
            for a, _ in (each.matrices for each in update.terms if len(each.matrices) == 2):
                flops, size = flops + 2 * math.prod(update.out.shape) * a.shape[1], a.dtype.itemsize
        count_operator(s, nbytes, flops, size if size < 4 else None)

    submit(s, stream, work)


def check_time(s: ProgramSession, batches: int, m: int, n: int, k: int) -> None:
    """Refuse a matmul that would take too long."""
    seconds = _SECONDS_AN_UPDATE + _SECONDS_AN_ELEMENT * (m * k + k * n + 2 * m * n)
    if batches * m * n * k > 10 * _PROBE_SIZE**3:
        seconds += m * n * k * _seconds_a_multiply_add()
    sizes = " × ".join(map(str, [batches, m, n, k][batches == 1 :]))
    s.budget.admit(f"{s.call.name} of {sizes}", batches * seconds, s.place)


@cache
def _seconds_a_multiply_add() -> float:
    """On this machine: the best of three tries."""
    x, out = np.ones((2, _PROBE_SIZE, _PROBE_SIZE))
    best = math.inf
    for _ in range(3):
        start = time.process_time()
        np.matmul(x, x, out=out)
        best = min(best, time.process_time() - start)
    return best / _PROBE_SIZE**3
