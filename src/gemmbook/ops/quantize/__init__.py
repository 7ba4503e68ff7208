"""From 16 or 32 bits to FP8 and a scale, or to a block-scaled format."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import ml_dtypes
import numpy as np

from gemmbook.ops import validation
from gemmbook.ops.call import dispatch
from gemmbook.ops.matmul import lines
from gemmbook.ops.quantize.blocks import BlockScaled, quantize_blocks
from gemmbook.ops.quantize.formats import FORMATS
from gemmbook.ops.quantize.scales import LEAST, find_scales
from gemmbook.ops.spec import Options, Result, Sizes, Spec, rounded
from gemmbook.ops.steps import Step
from gemmbook.plan import packing
from gemmbook.plan.elements import E4M3, E5M2, FLOAT8S, FLOAT32, FLOATS, arithmetic_types
from gemmbook.plan.launches import Plan
from gemmbook.plan.operands import View
from gemmbook.runtime.arrays import Layout, as_dtype
from gemmbook.runtime.device import Device

__all__ = ["QUANTIZE", "BlockScaled", "quantize"]

_LARGE = 2**18  # elements, from which a transposing copy costs less than reading across the lines twice


def quantize(
    x: Any, dtype: Any = "e4m3", *, axis: int | None = None, device: str | Device | None = None
) -> tuple[Any, Any]:
    """Convert `x` to FP8, which is "e4m3" or "e5m2". Returns `(q, scale)`, with `q * scale` close to `x`.

    By default there is one float32 scale for all of `x`. With `axis=-1` there is one for each row, which
    suits `scaled_matmul`'s `a`. With `axis=-2` there is one for each column, which suits its `b`, and `q` is
    then column-major.

    Each scale maps the largest finite magnitude that it covers to FP8's largest number. An infinity becomes
    NaN.

    `dtype` may also be "mxfp8", "mxfp4" or "nvfp4". Then `x` is a matrix, and `q` is a `BlockScaled`, which
    holds a scale for each block of 32 or 16 values along `axis`. That axis is -1 unless it is given. `scale`
    is NVFP4's second scale, which covers all of `x`. For the other two formats it is the number 1.
    """
    if isinstance(dtype, str) and dtype in FORMATS:
        return quantize_blocks(x, dtype, -1 if axis is None else axis, device)
    return dispatch(QUANTIZE, (x,), {"dtype": dtype, "axis": axis}, "auto", None, device)


def _launch(
    plan: Plan, step: Step, views: Sequence[View], sizes: Sizes, dtype: np.dtype, axis: int | None
) -> None:
    by_columns = _is_by_columns(views[0].shape, axis)
    x, q, scale = (_lines_last(view, by_columns) for view in views)
    if x.strides[-1] != 1 and x.size >= _LARGE:
        x = packing.dense_copy(plan, x)
    with packing.dense_result(plan, q, alignment=8) as q, packing.dense_result(plan, scale) as scale:
        find_scales(plan, x, scale, float(ml_dtypes.finfo(dtype).max), whole=axis is None)
        variant = step.with_parameters(E5M2=int(dtype == E5M2)).variant(arithmetic_types(x.dtype, FLOAT32))
        parts = lines.parts_of_a_line(plan, x)
        lines.for_each_line(plan, variant, x, q, lambda first: (first, first.strides[0]), scale, True, parts)


def _is_by_columns(shape: Sizes, axis: int | None) -> bool:
    return len(shape) > 1 and axis in (-2, len(shape) - 2)


def _lines_last(view: View, by_columns: bool) -> View:
    """With at least two axes, the last of which runs along a line. An axis that is added has no stride."""
    missing = max(2 - len(view.shape), 0)
    shape, strides = (1,) * missing + view.shape, (0,) * missing + view.strides
    if by_columns:
        shape, strides = ((*each[:-2], each[-1], each[-2]) for each in (shape, strides))
    return replace(view, shape=shape, strides=strides)


class Quantize(Spec):
    """It takes any number of axes. Benchmarks and the checker take e4m3, with one scale for a matrix."""

    name = "quantize"
    inputs, outputs = {"x": "M K"}, {"q": "M K", "scale": ""}
    fixed_types = {"q": E4M3, "scale": FLOAT32}
    ladder = (
        Step(name, name, "simt", "Find the scales, then round to FP8", FLOATS, _launch, flags=("E5M2",)),
    )

    def options(self, dtype: Any = "e4m3", axis: int | None = None) -> Options:
        with suppress(TypeError):
            if as_dtype(dtype) in FLOAT8S:
                return ("dtype", as_dtype(dtype)), ("axis", axis)
        raise TypeError(
            f'dtype is "e4m3" or "e5m2", or in gb.quantize one of {", ".join(FORMATS)}; got {dtype!r}'
        )

    def sizes(self, shapes: Sequence[Sizes]) -> Sizes:
        (shape,) = shapes
        if not shape or 0 in shape:
            raise ValueError(
                f"x must have at least one axis, and at least one element; got the shape {shape}"
            )
        return math.prod(shape[:-1]), shape[-1]

    def check(self, inputs: Sequence[Layout], options: Options) -> None:
        super().check(inputs, options)
        shape, axis = inputs[0].shape, dict(options)["axis"]
        validation.check_sides("x", shape)
        if axis not in (None, -1, len(shape) - 1) and not _is_by_columns(shape, axis):
            raise ValueError(f"axis is None, or one of the last two of {shape}; got {axis!r}")

    def results(self, inputs: Sequence[Layout], dtype: np.dtype, options: Options) -> list[Result]:
        shape, fp8, axis = inputs[0].shape, dict(options)["dtype"], dict(options)["axis"]
        if _is_by_columns(shape, axis):
            return [Result(shape, fp8, True), Result((*shape[:-2], 1, shape[-1]), FLOAT32, True)]
        return [Result(shape, fp8), Result(() if axis is None else (*shape[:-1], 1), FLOAT32)]

    def reference(self, *inputs: Any) -> Any:
        (x,) = inputs
        scale = np.maximum(abs(x).max() / float(ml_dtypes.finfo(E4M3).max), LEAST)
        return x / scale, scale

    def tolerance(self, inputs: Sequence[Any], truth: Any, out_dtype: np.dtype) -> Any:
        return rounded(truth, 2.0**-21 * abs(truth), out_dtype)


QUANTIZE = Quantize()
