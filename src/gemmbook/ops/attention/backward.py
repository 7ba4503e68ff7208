"""Attention's backward pass: one op with three results."""

import math
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

import numpy as np

from gemmbook.ops.attention import ladder, reference
from gemmbook.ops.attention.heads import Heads, widened, widened_result
from gemmbook.ops.attention.launch_backward import Gradients
from gemmbook.ops.attention.spec import HeadsOp
from gemmbook.ops.spec import Baseline, Options, Result, Sizes, rounded
from gemmbook.ops.steps import Step
from gemmbook.plan.elements import FLOAT32
from gemmbook.plan.launches import Plan
from gemmbook.plan.operands import View
from gemmbook.runtime.arrays import Layout


class AttentionBackward(HeadsOp):
    """O and L are the forward pass's results, and dO and dL their gradients."""

    name = "attention_backward"
    inputs = {**HeadsOp.inputs, "O": "B H M D", "L": "B H M", "dO": "B H M D"}
    optional = {**HeadsOp.optional, "dL": "B H M"}
    outputs = {"dQ": "B H M D", "dK": "B H N D", "dV": "B H N D"}
    fixed_types = {**HeadsOp.fixed_types, "dL": FLOAT32}
    ladder = ladder.BACKWARD_STEPS
    landmarks = ("backward_flash",)

    def check(self, inputs: Sequence[Layout], options: Options) -> None:
        super().check(inputs, options)
        rows, width = inputs[0].shape[:3], inputs[2].shape[3]
        wanted = {"O": (*rows, width), "dO": (*rows, width), "L": rows, "dL": rows}
        for name, layout in zip(self.inputs, inputs, strict=True):
            if layout.shape != wanted.get(name, layout.shape):
                raise ValueError(f"{name.lower()} must have shape {wanted[name]}; got {layout.shape}")

    def results(self, inputs: Sequence[Layout], dtype: np.dtype, options: Options) -> list[Result]:
        return [Result(layout.shape, dtype) for layout in inputs[:3]]

    def plan(self, plan: Plan, step: Step | None, views: Sequence[View], options: Options) -> None:
        if views[0].shape[1] == 0:  # no heads of queries; dK and dV are zeros, as they are with no queries
            like = (*views[1].shape[:2], 0)
            views = [
                x.reshaped(like + x.shape[3:]) if x.shape[:3] == views[0].shape[:3] else x for x in views
            ]
        heads, named = self.heads(views, options), dict(zip(self.operands, views, strict=True))
        gradients = Gradients(named["dO"], named["dQ"], named["dK"], named["dV"], named.get("dL"))
        with ExitStack() as stack:
            if not step and heads.has_odd_width(plan.device.arch):
                q, k, v, o, do = (widened(plan, x) for x in (*heads.views, gradients.do))
                dq, dk, dv = (stack.enter_context(widened_result(plan, x)) for x in gradients[1:4])
                heads, gradients = replace(heads, q=q, k=k, v=v, o=o), Gradients(do, dq, dk, dv, gradients.dl)
            step = self.step_for(plan.device, step, heads)
            step.launcher(plan, step, heads, gradients)

    def candidates(self, heads: Heads) -> list[str]:
        return ["backward_mma"] * bool(heads.short_tile) + [
            "backward_wgmma",
            "backward_mma",
            "backward_flash",
            "backward_unfused",
        ]

    def special_inputs(self, rng: np.random.Generator, sizes: Sizes) -> Mapping[str, np.ndarray]:
        """An L and an O of about the size that random Q, K and V would give."""
        rows, keys = sizes[:3], max(sizes[4], 1)
        return {
            "L": math.log(keys) + rng.uniform(0.25, 0.75, rows),
            "O": rng.standard_normal(sizes[:4], np.float32) * math.sqrt(math.e / keys),
        }

    def reference(self, *inputs: Any) -> Any:
        return reference.gradients(*inputs)

    def tolerance(self, inputs: Sequence[Any], truth: Any, out_dtype: np.dtype) -> Any:
        (q, k, v, o, lse, do), (output,) = inputs, self.outputs
        errors = reference.gradient_errors(q, k, v, o, lse, do, out_dtype)
        return rounded(truth, errors[list(AttentionBackward.outputs).index(output)], out_dtype)

    def flops(self, *sizes: int) -> int:
        """Those of the five products that the formulas have, with no mask."""
        return 10 * math.prod(sizes)

    def baseline(self, dtype: np.dtype) -> Baseline:
        return Baseline("PyTorch", reference.sdpa_backward)
