"""A layer norm's backward pass: one op with three results."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from gemmbook.compiler.sources import KERNELS
from gemmbook.gpus import architecture
from gemmbook.ops import registry
from gemmbook.ops.convention import Convention
from gemmbook.ops.layer_norm.spec import EPS, checked_eps, normalize, normalizing_error, vectors_of
from gemmbook.ops.rows import RowOp, geometry, operands
from gemmbook.ops.rows.launch import launch_looping, types_of
from gemmbook.ops.spec import Options, Result, Sizes, rounded
from gemmbook.ops.steps import Step
from gemmbook.plan import elements
from gemmbook.plan.elements import FLOAT32, FLOATS, arithmetic_types
from gemmbook.plan.launches import Call, Plan
from gemmbook.plan.operands import View, ceil_div
from gemmbook.plan.variants import Variant
from gemmbook.runtime.arrays import Layout, as_dtype
from gemmbook.runtime.device import Device

_BLOCKS_AN_SM = 4  # of column_sums.cu
_BATCH = 4  # the rows that each of its threads loads at once
_THREADS = 512  # in one_pass.cu's block
_VALUES, _MOST_VALUES = 16, 32  # of a row, that each holds with its sums in registers, and in shared memory
_LONG = 4096  # elements in a row
_MOMENTS = 4  # the floats in a row's `Moments`


def launch_in_two_passes(
    plan: Plan, step: Step, views: Sequence[View], sizes: Sizes, eps: float, **_: Any
) -> None:
    *inputs, dx, dweight, dbias = views
    given = dict(zip(("x", "dy", "weight"), inputs, strict=False))
    x, dy = (operands.read(plan, given[name]) for name in ("x", "dy")) if dx.size else (_no_rows(dx),) * 2
    moments = plan.scratch((max(x.shape[0], 1), _MOMENTS), FLOAT32)
    if dx.size:
        weight = vectors_of(plan, given, ("weight",), eps)
        with operands.written(plan, dx) as rows:
            launch_looping(plan, step.variant, (x, dy, rows), weight, moments, main=True)
    _store_sums(plan, (x, dy), moments, dweight, dbias)


def launch_in_one_pass(
    plan: Plan, step: Step, views: Sequence[View], sizes: Sizes, eps: float, **_: Any
) -> None:
    """Rows that are too long for it, and no rows at all, go to the op's first step."""
    *inputs, dx, dweight, dbias = views
    given, (m, n) = dict(zip(("x", "dy", "weight"), inputs, strict=False)), sizes
    values = _VALUES if n <= _THREADS * _VALUES else _MOST_VALUES
    shared_bytes = 0 if values == _VALUES else 2 * 4 * _THREADS * values
    if not m or n > _THREADS * values or shared_bytes >= architecture(plan.device.arch).max_shared_bytes:
        return launch_in_two_passes(plan, registry.step(step.op, step.op), views, sizes, eps)
    x, dy = (operands.read(plan, given[name]) for name in ("x", "dy"))
    weight = vectors_of(plan, given, ("weight",), eps)
    with operands.written(plan, dx) as rows:
        shares = geometry.staying((x, dy, rows, *weight.vectors), _THREADS, values)
        turns = ceil_div(shares.blocks(m), plan.device.multiprocessors)
        blocks = ceil_div(shares.blocks(m), turns)
        parts = [plan.scratch((blocks, n), FLOAT32) for _ in (dweight, dbias)]
        step = step.with_parameters(
            SUMS_IN_SHARED=int(shared_bytes > 0), RMS=int(step.op != LayerNormBackward.name)
        )
        variant = step.variant({**types_of(x), **weight.macros, **shares.macros})
        args = *operands.with_strides(x, dy, rows), m, n, *parts, *weight.vectors, eps
        plan.calls.append(Call(variant, (blocks,), (_THREADS,), args, shared_bytes, main=True))
    return _store_sums(plan, parts, None, dweight, dbias)


def _store_sums(plan: Plan, terms: Sequence[View], moments: View | None, dweight: View, dbias: View) -> None:
    with operands.written(plan, dweight) as weight_row, operands.written(plan, dbias) as bias_row:
        _sum_columns(plan, terms, moments, (weight_row, bias_row))


def _no_rows(like: View) -> View:
    return like.reshaped((0, like.shape[-1]))


def _sum_columns(plan: Plan, terms: Sequence[View], moments: View | None, sums: Sequence[View]) -> None:
    """In two launches if there are many rows. With no `moments` this is the second, which adds up parts."""
    (m, n), shares = terms[0].shape, geometry.columns(terms)
    across = ceil_div(n, shares.tile)
    wanted = _BLOCKS_AN_SM * plan.device.multiprocessors // across
    parts = max(min(shares.blocks(m) // _BATCH, wanted), 1) if moments else 1
    found = sums if parts == 1 else [plan.scratch((parts, n), FLOAT32) for _ in sums]
    types = arithmetic_types(terms[0].dtype, found[0].dtype) | shares.macros
    variant = Variant.of(KERNELS / "layer_norm" / "column_sums.cu", types, {"OF_PARTS": int(not moments)})
    args = (*operands.with_strides(*terms), moments or terms[0], *found, m, n)
    plan.calls.append(Call(variant, (across, parts), (shares.threads,), args))
    if parts > 1:
        _sum_columns(plan, found, None, sums)


class LayerNormBackward(RowOp):
    name = "layer_norm_backward"
    inputs = {"x": "M N", "dy": "M N", "weight": "N"}
    optional = {"weight": "N"}
    outputs = {"dx": "M N", "dweight": "N", "dbias": "N"}
    ladder: tuple[Step, ...] = (
        Step(
            name,
            name,
            "simt",
            "Each row's moments and dx, and then the columns' sums",
            FLOATS,
            launch_in_two_passes,
        ),
        Step(
            name,
            "one_pass",
            "simt",
            "Blocks stay, and sum the columns as they go",
            FLOATS,
            launch_in_one_pass,
            flags=("SUMS_IN_SHARED", "RMS"),
        ),
    )
    convention = Convention(
        dtypes={}, initial={"dweight": 0.0, "dbias": 0.0}
    )  # a kernel may add with atomics

    def untuned(self, device: Device, dtype: np.dtype, sizes: Sizes) -> Step:
        """With few long rows to a block, `one_pass` would write more in sums than it saves in reads."""
        m, n = sizes
        each = m / device.multiprocessors
        return self.ladder[n < _LONG or each > (1 if n <= _THREADS * _VALUES else 3)]

    def options(self, eps: float = EPS, sums_dtype: Any = None) -> Options:
        dtype = None if sums_dtype is None else as_dtype(sums_dtype)
        if dtype is not None and dtype not in FLOATS:
            raise TypeError(f"sums_dtype must be one of {elements.names(FLOATS)}; got {dtype}")
        return ("eps", checked_eps(eps)), ("sums_dtype", dtype)

    def results(self, inputs: Sequence[Layout], dtype: np.dtype, options: Options) -> list[Result]:
        shape, asked = inputs[0].shape, dict(options)["sums_dtype"]
        sums = Result(shape[-1:], inputs[-1].dtype if asked is None else asked)
        return [Result(shape, dtype), sums, sums]

    def reference(self, *inputs: Any) -> Any:
        x, dy, weight = inputs
        (normalized, spread), g = normalize(x), dy * weight
        dx = (g - _row_mean(g) - normalized * _row_mean(g * normalized)) / spread
        return dx, (dy * normalized).sum(0), dy.sum(0)

    def tolerance(self, inputs: Sequence[Any], truth: Any, out_dtype: np.dtype) -> Any:
        """Each result is a sum whose terms may cancel, so the bound adds up the errors of the terms."""
        (x, dy, weight), (output,) = inputs, self.outputs
        (normalized, spread), error = normalize(x), normalizing_error(x)
        down_column, along_row = ((math.sqrt(size) + 16) * 2.0**-23 for size in x.shape)
        if output == "dx":
            g, h = abs(dy * weight), abs(normalized)
            terms = along_row * (g + _row_mean(g)) + error * _row_mean(g * h) + h * _row_mean(g * error)
            return rounded(truth, terms / spread, out_dtype)
        of_factor = error + down_column * abs(normalized) if output == "dweight" else down_column
        return rounded(truth, (abs(dy) * of_factor).sum(0), out_dtype)


def _row_mean(x: Any) -> Any:
    return x.mean(-1, keepdims=True)
