"""What a matmul in FP8 is, and its baseline in PyTorch."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache
from numbers import Real
from typing import Any

import numpy as np

from gemmbook.ops.matmul import workload
from gemmbook.ops.matmul.precision import OtherPrecision
from gemmbook.ops.matmul.product import Product
from gemmbook.ops.quantize import BlockScaled
from gemmbook.ops.scaled_matmul import ladder
from gemmbook.ops.spec import Baseline, ForwardCall, Options, Sizes, rounded
from gemmbook.ops.steps import Step
from gemmbook.plan import elements
from gemmbook.plan.elements import BFLOAT16, FLOAT8S, FLOAT16, FLOAT32
from gemmbook.plan.launches import Plan
from gemmbook.plan.operands import View
from gemmbook.runtime import pytorch
from gemmbook.runtime.arrays import Layout


class ScaledMatmul(OtherPrecision):
    """A scale that is an array is a further input. One that is a number is an option, and goes into alpha."""

    name = "scaled_matmul"
    optional = {"scale_a": "M", "scale_b": "N"}
    saves = ()
    ladder = ladder.STEPS
    dtypes = FLOAT8S
    column_major = ("B",)
    exact_on_integers = False

    def arrange(
        self, inputs: tuple[Any, ...], options: dict[str, Any]
    ) -> tuple[tuple[Any, ...], dict[str, Any]]:
        if len(inputs) not in (2, 4) or any(x is None for x in inputs):
            raise TypeError(f"{self.name} takes a, b, scale_a and scale_b")
        if blocked := next((x for x in inputs if isinstance(x, BlockScaled)), None):
            raise TypeError(f'the op for {blocked.format} operands is "{blocked.format}_matmul"')
        scales, factors = arrays_and_numbers(inputs[2:])
        return (*inputs[:2], *scales), {**options, **factors}

    def options(self, factor_a: float = 1.0, factor_b: float = 1.0) -> Options:  # type: ignore[override]
        return super().options(alpha=factor_a * factor_b)

    def result_types(self, dtype: np.dtype) -> tuple[np.dtype, ...]:
        return BFLOAT16, FLOAT16, FLOAT32

    def check_types(self, inputs: Sequence[Layout]) -> None:
        for name, layout in zip("ab", inputs, strict=True):
            if layout.dtype not in FLOAT8S:
                raise TypeError(
                    f"{name} must be one of {elements.names(FLOAT8S)}; got {layout.dtype}. "
                    "gb.quantize makes such an array, and its scale."
                )

    def check(self, inputs: Sequence[Layout], options: Options) -> None:
        super().check(inputs[:2], options)
        given = dict(zip(self.inputs, inputs, strict=True))
        for name, operand, k_axis in ("scale_a", inputs[0], -1), ("scale_b", inputs[1], -2):
            if name in given:
                _check_scale(name, given[name], operand.shape, k_axis)

    def gradient(self, call: ForwardCall, *gradients: Any) -> Mapping[str, Any]:
        return {}

    def plan(self, plan: Plan, step: Step | None, views: Sequence[View], options: Options) -> None:
        given = dict(zip(self.operands, views, strict=True))
        a, b, c = given["A"], given["B"], given["C"]
        if a.shape[-1] == 0:
            return super().plan(plan, step, [a, b, c], options)
        scales = _spread(given.get("scale_a"), a), _spread(given.get("scale_b"), b)
        for merge in True, False:  # the kernel numbers the matrices of both in one way
            product, scaling = (
                Product.of(*pair, c, dict(options)["alpha"], 0.0, merge) for pair in [(a, b), scales]
            )
            if (product.c, product.strides("c")) == (scaling.c, scaling.strides("c")):
                break
        step = step or self.choose(plan.device, a.dtype, c.dtype, product.shape)
        for pieces in zip(
            *(each.pieces(workload.MAX_BATCH_AXES) for each in (product, scaling)), strict=True
        ):
            step.launcher(plan, step, *pieces)

    def tolerance(self, inputs: Sequence[Any], truth: Any, out_dtype: np.dtype) -> Any:
        """For terms of like size. docs/precision.md has the bound for any."""
        return rounded(truth, 2.0**-9 * (abs(inputs[0]) @ abs(inputs[1])), out_dtype)

    def baseline(self, dtype: np.dtype) -> Baseline:
        return Baseline("torch._scaled_mm", scaled_mm)


def arrays_and_numbers(given: Sequence[Any]) -> tuple[list[Any], dict[str, float]]:
    """The scales of a and b, with None in place of a number; and the numbers, as options."""
    scales, factors = [], {}
    for name, scale in zip(("factor_a", "factor_b"), given, strict=False):
        if isinstance(scale, Real) or (isinstance(scale, np.ndarray) and scale.ndim == 0):
            factors[name] = float(scale)
        scales.append(None if name in factors else scale)
    return scales, factors


def _check_scale(name: str, scale: Layout, operand: Sizes, k_axis: int) -> None:
    if scale.dtype != FLOAT32:
        raise TypeError(f"{name} must be a number or a float32 array; got {scale.dtype}")
    full = list(operand)
    full[max(k_axis, -len(full))] = 1
    fits = 2 <= len(scale.shape) <= len(full) and all(
        size in (1, most) for size, most in zip(scale.shape[::-1], full[::-1], strict=False)
    )
    if not fits and math.prod(scale.shape) != 1:
        raise ValueError(f"{name} must have one element, or the shape {tuple(full)}; got {scale.shape}")


def _spread(scale: View | None, operand: View) -> View:
    """The scale, broadcast to its operand's shape. With none, the operand holds its place."""
    view, axes = scale or operand, len(operand.shape)
    strides = (
        [stride if size > 1 else 0 for size, stride in zip(scale.shape, scale.strides, strict=True)]
        if scale
        else []
    )
    return replace(view, shape=operand.shape, strides=tuple([0] * axes + strides)[-axes:])


def scaled_mm(a: Any, b: Any, c: Any, *scales: Any) -> None:
    """The scales are 1 unless they are given. The first call may not be inside a capture."""
    with pytorch.borrowed(a, b, c, *scales) as (left, right, out, *given):
        multiply = pytorch.cuda_build()._scaled_mm
        multiply(left, right, *(given or [_one()] * 2), out_dtype=out.dtype, use_fast_accum=False, out=out)


@cache
def _one() -> Any:
    return pytorch.cuda_build().ones((), device="cuda")
