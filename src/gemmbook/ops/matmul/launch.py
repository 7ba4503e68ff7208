"""Launching the teaching matmuls, `f(A, B, C, M, N, K)`, on whatever arrays a caller brings.

Those kernels index with `int`, know nothing of strides, alpha or beta, and may want padded sizes. This
module cuts a product into pieces that they can index, and packs what they could not read as it is.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np

from gemmbook.gpus import B200, MAX_GRID
from gemmbook.ops.matmul.product import Product
from gemmbook.ops.steps import Step
from gemmbook.plan import packing
from gemmbook.plan.elements import FLOAT32, FLOATS, arithmetic_types
from gemmbook.plan.launches import Call, Mapped, Plan
from gemmbook.plan.operands import ALIGNMENT, View, ceil_div, round_up

PANEL = 64  # TMA moves A and B in square boxes of this size
MAX_INDEX = 2**31 - 2**20  # leaves room for an index that runs a tile past the edge


class Blocks(NamedTuple):
    """Each block computes `rows` × `cols` of C."""

    rows: int
    cols: int
    threads: tuple[int, ...]
    shared_bytes: int = 0
    cluster: int = 1  # blocks, one above the other, unless the kernel has a CLUSTER_M


def strip_box(dtype: np.dtype) -> tuple[int, int]:
    """The box in which a Hopper kernel stores C: a warp's 16 rows by 128 bytes."""
    return 16, 128 // dtype.itemsize


@dataclass(frozen=True)
class MatmulLauncher:
    blocks: Callable[[SimpleNamespace], Blocks]
    multiples: tuple[int, int, int] = (1, 1, 1)  # of M, N and K
    outputs: tuple[np.dtype, ...] = FLOATS
    rows_on_x: bool = False
    b_transposed: bool = False
    tensor_maps: str = ""  # which of A, B and C the kernel takes as tensor maps
    persistent: bool = False

    def __call__(self, plan: Plan, step: Step, product: Product) -> None:
        m, n, k = product.shape
        blocks = self.blocks(step.constants)
        depth = round_up(k, 16)
        cols = _piece(n, min(MAX_INDEX // depth, MAX_INDEX // 256, MAX_GRID[1] * blocks.cols))
        rows = _piece(m, min(MAX_INDEX // max(depth, round_up(cols, 16)), MAX_GRID[1] * blocks.rows))
        if not rows or not cols:
            raise ValueError(
                f"{step.name} indexes with 32 bits, and takes K up to {MAX_INDEX // 16}; got {k}"
            )
        everything = slice(None)
        row_pieces = [slice(row, row + rows) for row in range(0, m, rows)]
        a_pieces = [self._readable(plan, step, product.a[piece, everything], 0, 2) for piece in row_pieces]
        for col in range(0, n, cols):
            b = product.b[everything, col : col + cols]
            b = (
                self._readable(plan, step, b.T, 1, 2)
                if self.b_transposed
                else self._readable(plan, step, b, 2, 1)
            )
            for piece, a in zip(row_pieces, a_pieces, strict=True):
                self._multiply(plan, step, replace(product, a=a, b=b, c=product.c[piece, col : col + cols]))

    def _readable(self, plan: Plan, step: Step, view: View, *axes: int) -> View:
        """`view`, or a packed copy if the kernel could not read it. It spans `axes` of (M, N, K)."""
        rows, cols = (
            round_up(size, self.multiples[axis]) for size, axis in zip(view.shape, axes, strict=True)
        )
        dtype = view.dtype if view.dtype in step.dtypes else FLOAT32
        if (rows, cols) == view.shape and dtype == view.dtype and self._is_plain(view):
            return replace(view, strides=(cols, 1))
        if self.multiples == (1, 1, 1):
            return packing.dense_copy(plan, view)
        return packing.pack(plan, view, (rows, cols), dtype)

    def _is_plain(self, view: View) -> bool:
        return view.is_dense() and view.is_aligned(min(max(self.multiples) * view.dtype.itemsize, ALIGNMENT))

    def _multiply(self, plan: Plan, step: Step, product: Product) -> None:
        a, b, c = product.a, product.b, product.c
        shape = a.shape[0], b.shape[0 if self.b_transposed else 1]
        unscaled = (product.alpha, product.beta) == (1, 0)
        if unscaled and shape == c.shape and c.dtype in self.outputs and self._is_plain(c):
            self._launch(plan, step, a, b, replace(c, strides=(shape[1], 1)))
            return
        accumulators = plan.scratch(shape, FLOAT32)
        self._launch(plan, step, a, b, accumulators)
        if shape[1] % 4:  # the finishing kernel reads four accumulators at a time
            accumulators = packing.pack(plan, accumulators, (shape[0], round_up(shape[1], 4)), FLOAT32)
        packing.finish(plan, accumulators, c, product.alpha, product.beta)

    def _launch(self, plan: Plan, step: Step, a: View, b: View, c: View) -> None:
        (m, n), k = c.shape, a.shape[1]
        blocks = self.blocks(step.constants)
        cluster = getattr(step.constants, "CLUSTER_M", blocks.cluster)
        down, across = round_up(ceil_div(m, blocks.rows), cluster), ceil_div(n, blocks.cols)
        grid: tuple[int, ...] = (down, across) if self.rows_on_x else (across, down)
        if self.persistent:
            grid = (min(down * across, _multiprocessors(plan, step) // cluster * cluster),)
        boxes = (PANEL, PANEL), (PANEL, PANEL), strip_box(c.dtype)
        operands = [
            Mapped.of(view, box) if name in self.tensor_maps else view
            for name, view, box in zip("ABC", (a, b, c), boxes, strict=True)
        ]
        variant = step.variant(arithmetic_types(a.dtype, c.dtype))
        plan.calls.append(
            Call(variant, grid, blocks.threads, (*operands, m, n, k), blocks.shared_bytes, True)
        )


def _multiprocessors(plan: Plan, step: Step) -> int:
    """The emulator, which is otherwise an H100, stands in for a B200 when a step needs one."""
    return plan.device.multiprocessors if step.supports(plan.device.arch) else B200.multiprocessors


def _piece(size: int, limit: int) -> int:
    """The length of the pieces that `size` is cut into: all of it, or a multiple of 16 within `limit`."""
    return size if round_up(size, 16) <= limit else limit // 16 * 16
