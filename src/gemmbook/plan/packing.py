"""The kernels that stand between a caller's arrays and a kernel that wants them just so."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gemmbook.compiler.sources import KERNELS
from gemmbook.plan.elements import FLOAT32, arithmetic_types, carrier_type
from gemmbook.plan.launches import Arguments, Call, Plan
from gemmbook.plan.operands import View, ceil_div, divisor, round_up
from gemmbook.plan.variants import Variant

_PACK, _PACK_ROWS, _FINISH, _RESTRIDE, _RESTRIDE_TILES = (
    KERNELS / "support" / f"{name}.cu"
    for name in ("pack", "pack_rows", "finish", "restride", "restride_tiles")
)
_THREADS = 256
_ROW_AXES = 9  # as in pack_rows.cu
_RUNS_A_THREAD, _TILE_SIDE = 4, 64  # as in restride.cu and restride_tiles.cu
_LEAST_SIDE = 16  # with a shorter side, most of a tile would be empty
_MOST_ELEMENTS = 2**31 - 1  # that a `Divisor` can count
MAX_AXES = 16


def pack(plan: Plan, source: View, shape: tuple[int, int], dtype: np.dtype) -> View:
    """A dense copy of `source` as `dtype`, padded to `shape` with zeros. Rows are whole 16-byte chunks."""
    packed = plan.scratch(shape, dtype)
    chunks_in_row = shape[1] * dtype.itemsize // 16
    variant = Variant.of(_PACK, arithmetic_types(source.dtype, dtype))
    args: Arguments = (source, *source.strides, *source.shape, packed, shape[0], chunks_in_row)
    plan.calls.append(Call(variant, (ceil_div(shape[0] * chunks_in_row, _THREADS),), (_THREADS,), args))
    return packed


def pack_rows(plan: Plan, sources: Sequence[View]) -> list[View]:
    """Copies of one or two arrays of one type, by one launch. Zeros fill each row's last 16-byte chunk."""
    dtype, copies, blocks = sources[0].dtype, [], []
    width, jobs = 16 // dtype.itemsize, list[Arguments]()
    for source in sources:
        *outer, cols = source.shape
        # A row that starts on a 128-byte line is fetched in whole lines. Short rows are not worth it.
        stride = round_up(cols, 64 if cols > 512 else max(8, width))
        copies.append(replace(plan.scratch((*outer, stride), dtype), shape=source.shape))
        count, chunks, axes = math.prod(outer), ceil_div(cols, width), _row_axes(source)
        table = np.zeros((2, _ROW_AXES), np.int64)
        table[:, : len(axes)] = np.transpose(axes)
        rows = np.append([count, cols, source.strides[-1], chunks, stride // width, len(axes)], table)
        jobs.append((source, copies[-1], rows))
        blocks.append(ceil_div(count * chunks, _THREADS))
    variant = Variant.of(_PACK_ROWS, carrier_type(dtype))
    # A busy multiprocessor cannot turn L1 into shared memory. Unless this kernel leaves room, a matmul that
    # starts early finds only a few that can take it, and its blocks pile up on those.
    args: Arguments = (*jobs[0], *jobs[-1], blocks[0])
    plan.calls.append(Call(variant, (sum(blocks),), (_THREADS,), args, leaves_room=True))
    return copies


def _row_axes(view: View) -> list[list[int]]:
    """The size and stride of each axis but the last, from the fastest on, with as many joined as can be."""
    axes: list[list[int]] = []
    for size, stride in zip(view.shape[-2::-1], view.strides[-2::-1], strict=True):
        if axes and stride == math.prod(axes[-1]):
            axes[-1][0] *= size
        else:
            axes.append([size, stride])
    return axes


def finish(
    plan: Plan,
    partials: View,
    c: View,
    alpha: float,
    beta: float,
    parts: int = 1,
    macros: Mapping[str, object] = {},
    bias: Arguments = (),
) -> None:
    """c = alpha × the sum of `partials` + beta × c. They are `parts` float32 matrices, one below another.

    `macros` may ask for the fused form of the kernel, which alone reads its `bias` struct.
    """
    m, n = c.shape
    part_stride = partials.shape[0] // max(parts, 1) * partials.strides[0]
    bias = bias or (np.zeros(16, np.uint8),)
    args: Arguments = (
        partials,
        parts,
        part_stride,
        partials.strides[0],
        c,
        *c.strides,
        m,
        n,
        *bias,
        alpha,
        beta,
    )
    variant = Variant.of(_FINISH, {**arithmetic_types(FLOAT32, c.dtype), **macros})
    plan.calls.append(Call(variant, (ceil_div(m * ceil_div(n, 4), _THREADS),), (_THREADS,), args))


class _Axis(NamedTuple):
    """An axis of two views: its size, and its stride in each."""

    size: int
    source: int
    target: int


def restride(plan: Plan, source: View, target: View, *, main: bool = False) -> None:
    """Copy between two views of one shape and type."""
    if source.size > _MOST_ELEMENTS:
        longest = max(source.shape)
        for half in slice(longest // 2), slice(longest // 2, None):
            part = [slice(None)] * len(source.shape)
            part[source.shape.index(longest)] = half
            restride(plan, source[tuple(part)], target[tuple(part)], main=main)
    elif source.size:
        axes, types = _joined_axes(source, target), carrier_type(source.dtype)
        fastest = min(range(len(axes)), key=lambda i: abs(axes[i].source) or math.inf)
        written, read = axes[:fastest], sorted(axes[fastest:], key=lambda axis: abs(axis.source) or math.inf)
        if axes[0].source and min(_count(written), read[0].size) >= _LEAST_SIDE:
            variant, sets = Variant.of(_RESTRIDE_TILES, types), [read, written]
            blocks = math.prod(ceil_div(_count(each), _TILE_SIDE) for each in sets)
        else:
            width, (size, from_stride, to_stride) = _run_width(source, target, axes), axes[0]
            sets = [[_Axis(size // width, from_stride * width, to_stride * width), *axes[1:]]]
            variant = Variant.of(_RESTRIDE, types, {"WIDTH": width} if width > 1 else {})
            blocks = ceil_div(source.size // width, _RUNS_A_THREAD * _THREADS)
        args: Arguments = (source, target, *map(_encoded, sets))
        plan.calls.append(Call(variant, (blocks,), (_THREADS,), args, main=main))


def _joined_axes(source: View, target: View) -> list[_Axis]:
    """From the target's fastest on, with as many joined as can be. There is at least one."""
    axes: list[_Axis] = []
    found = (_Axis(*each) for each in zip(source.shape, source.strides, target.strides, strict=True))
    for axis in sorted((axis for axis in found if axis.size > 1), key=lambda axis: abs(axis.target)):
        if axes and axis[1:] == (axes[-1].size * axes[-1].source, axes[-1].size * axes[-1].target):
            axes[-1] = axes[-1]._replace(size=axes[-1].size * axis.size)
        else:
            axes.append(axis)
    if len(axes) > MAX_AXES:
        raise ValueError(f"a view with gaps may have at most {MAX_AXES} axes; got {len(axes)}")
    return axes or [_Axis(1, 0, 0)]


def _run_width(source: View, target: View, axes: Sequence[_Axis]) -> int:
    """How many elements one aligned access can move, in both views."""
    if axes[0][1:] != (1, 1):
        return 1
    size, strides = source.dtype.itemsize, (stride for axis in axes[1:] for stride in axis[1:])
    starts = (view.skew + view.offset for view in (source, target))
    return max(math.gcd(16, size * math.gcd(axes[0].size, *strides), *starts) // size, 1)


def _count(axes: Sequence[_Axis]) -> int:
    return math.prod(axis.size for axis in axes)


def _encoded(axes: Sequence[_Axis]) -> np.ndarray:
    """`Axes`, in kernels/include/axes.cuh."""
    table = np.zeros((MAX_AXES, 8), np.uint32)
    table.view(np.int64)[: len(axes), :2] = [axis[1:] for axis in axes]
    table[: len(axes), 4:7] = [divisor(axis.size) for axis in axes]
    return np.append(np.array([_count(axes), len(axes)], np.uint32), table)


def dense_copy(plan: Plan, source: View) -> View:
    copy = plan.scratch(source.shape, source.dtype)
    restride(plan, source, copy)
    return copy


def dense(plan: Plan, view: View) -> View:
    """The view if it is row-major, and otherwise a copy that is."""
    return view if view.is_dense() else dense_copy(plan, view)


@contextmanager
def dense_result(plan: Plan, view: View, alignment: int = 1) -> Iterator[View]:
    """The view if it is row-major and aligned, and otherwise scratch that is copied to it afterwards."""
    if view.is_dense() and view.is_aligned(alignment):
        yield view
    else:
        scratch = plan.scratch(view.shape, view.dtype)
        yield scratch
        restride(plan, scratch, view)
