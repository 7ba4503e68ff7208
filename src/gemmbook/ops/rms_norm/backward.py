"""An RMSNorm's backward pass. It shares a layer norm's sums down the columns."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from gemmbook.ops.convention import Convention
from gemmbook.ops.layer_norm.backward import LayerNormBackward, launch_in_two_passes
from gemmbook.ops.rms_norm.spec import EPS
from gemmbook.ops.spec import Options, Result, Sizes, rounded
from gemmbook.ops.steps import Step
from gemmbook.plan.elements import FLOATS
from gemmbook.plan.launches import Plan
from gemmbook.plan.operands import View
from gemmbook.runtime.arrays import Layout

_ONE_PASS = LayerNormBackward.ladder[1]


def _without_bias(step: Step) -> Step:
    """A layer norm's launchers store the bias's gradient too. Here it goes to scratch."""

    def launch(plan: Plan, given: Step, views: Sequence[View], sizes: Sizes, **options: Any) -> None:
        step.launcher(plan, given, [*views, plan.scratch(views[-1].shape, views[-1].dtype)], sizes, **options)

    return replace(step, launcher=launch)


class RmsNormBackward(LayerNormBackward):
    name = "rms_norm_backward"
    outputs = {"dx": "M N", "dweight": "N"}
    ladder = (
        _without_bias(
            Step(
                name,
                name,
                "simt",
                "Each row's scale and dx, and then the columns' sums",
                FLOATS,
                launch_in_two_passes,
            )
        ),
        _without_bias(replace(_ONE_PASS, op=name, folder=_ONE_PASS.path.parent)),
    )
    convention = Convention(dtypes={}, initial={"dweight": 0.0})

    def options(self, eps: float = EPS, sums_dtype: Any = None) -> Options:
        return super().options(eps, sums_dtype)

    def results(self, inputs: Sequence[Layout], dtype: np.dtype, options: Options) -> list[Result]:
        return super().results(inputs, dtype, options)[:2]

    def reference(self, *inputs: Any) -> Any:
        return _gradients(*inputs, sign=-1)

    def tolerance(self, inputs: Sequence[Any], truth: Any, out_dtype: np.dtype) -> Any:
        """Each result is a sum whose terms may cancel, so the bound is in proportion to the terms."""
        terms = _gradients(*map(abs, inputs), sign=1)["dweight" in self.outputs]
        return rounded(truth, (sum(map(math.sqrt, inputs[0].shape)) + 32) * 2.0**-23 * terms, out_dtype)


def _gradients(*inputs: Any, sign: int) -> tuple[Any, Any]:
    x, dy, weight = inputs
    size = np.sqrt((x**2).mean(-1, keepdims=True) + EPS)
    h, g = x / size, dy * weight
    return (g + sign * h * (g * h).mean(-1, keepdims=True)) / size, (dy * h).sum(0)
