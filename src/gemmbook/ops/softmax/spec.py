"""What a softmax and its backward pass are, and their kernels."""

import math
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from gemmbook.ops.rows import Normalization, RowOp, geometry, operands
from gemmbook.ops.rows.launch import (
    SPACE,
    SUPPORT,
    Extras,
    launch_in_registers,
    launch_looping,
    launch_plain,
    launch_split,
    types_of,
)
from gemmbook.ops.spec import ForwardCall, Sizes, rounded
from gemmbook.ops.steps import Step
from gemmbook.ops.triton_steps import triton_call
from gemmbook.plan.elements import FLOAT32, FLOATS
from gemmbook.plan.launches import Call, Plan
from gemmbook.plan.operands import View, ceil_div

_step = partial(Step, "softmax", family="simt", dtypes=FLOATS)
_plain = partial(_step, launcher=launch_plain, space={"THREADS": (64, 128, 256, 512, 1024)})

_LONGEST_BLOCK = 16384
_FEW_ROWS = 0.5  # for each multiprocessor
_WORTH_SHARING = 16384  # one block gets through a shorter row in less time than two launches take


def _launch_triton(plan: Plan, step: Step, x: View, y: View, extras: Extras) -> None:
    """A row is held in a block whose length is a power of two. A thread has about 32 of its elements."""
    x, n = operands.read(plan, x, gaps=False), x.shape[-1]
    block = min(max(1 << (n - 1).bit_length(), 128), _LONGEST_BLOCK)
    chosen = {"WARPS": max(block // 1024, 1), **step.overrides, "BLOCK": block, "FITS": int(n <= block)}
    with operands.written(plan, y, gaps=False) as rows:
        plan.calls.append(triton_call(step.with_parameters(**chosen), x.shape[0], "N", x=x, y=rows, N=n))


# fmt: off
STEPS = (
    _step("naive", summary="One thread for each row", launcher=partial(launch_plain, thread_a_row=True)),
    _plain("atomic", summary="A block for each row, combined with atomics"),
    _plain("tree", summary="A tree in shared memory"),
    _plain("shuffle", summary="Warp shuffles"),
    _plain("online", summary="The maximum and the sum in one pass"),
    _step("in_registers", summary="A row is read once, into registers", launcher=launch_in_registers,
          passed={"LOADS": 4, "BLOCK": 128}, space=SPACE),
    _step("split", summary="A long row over many blocks, in two launches",
          launcher=partial(launch_split, SUPPORT / "softmax_parts.cu", 2),
          passed={"LOADS": 4, "BLOCK": 256}, space=SPACE),
    _step("triton_softmax", family="triton", summary="A program for each row, in Python",
          launcher=_launch_triton, oldest_arch=80, flags=("BLOCK", "FITS"), space={"WARPS": (2, 4, 8, 16)}),
)
# fmt: on


class Softmax(Normalization):
    name = "softmax"
    autocast = "float32"
    inputs, outputs = {"x": "M N"}, {"y": "M N"}
    ladder = STEPS
    landmarks = ("naive", "shuffle", "in_registers")
    saves = ("y",)
    hard_data = ("large", "far below")

    def gradient(self, call: ForwardCall, *gradients: Any) -> Mapping[str, Any]:
        return {"x": call.run("softmax_backward", *call.saved, *gradients)}

    def reference(self, *inputs: Any) -> Any:
        (x,) = inputs
        powers = np.exp(x - x.max(-1, keepdims=True))
        return powers / powers.sum(-1, keepdims=True)

    def tolerance(self, inputs: Sequence[Any], truth: Any, out_dtype: np.dtype) -> Any:
        """An exponent's rounding error, which grows with its size, is the power's relative error."""
        (x,) = inputs
        exponent = np.minimum(x.max(-1, keepdims=True) - x, 128)
        roundings = 2 * exponent + math.sqrt(x.shape[-1]) + 16
        return rounded(truth, roundings * 2.0**-23 * truth + 2.0**-126, out_dtype)


def _launch_backward(plan: Plan, step: Step, views: Sequence[View], sizes: Sizes) -> None:
    y, dy = (operands.read(plan, view) for view in views[:2])
    with operands.written(plan, views[2]) as dx:
        (m, n), matrices, sms = sizes, (y, dy, dx), plan.device.multiprocessors
        if m > _FEW_ROWS * sms or n <= _WORTH_SHARING:  # there are no parts, and dx fills their place
            return launch_looping(plan, step.variant, matrices, Extras(), dx, main=True, most_threads=1024)
        shares = geometry.tiles(matrices, loads=2, block=256)
        parts = plan.scratch((m, min(ceil_div(n, shares.tile), shares.threads)), FLOAT32)
        args = *operands.with_strides(*matrices), m, n, parts
        for number in 1, 2:
            variant = step.with_parameters(PASS=number).variant(types_of(y) | shares.macros)
            plan.calls.append(Call(variant, parts.shape, (shares.threads,), args, main=True))


class SoftmaxBackward(RowOp):
    name = "softmax_backward"
    inputs, outputs = {"y": "M N", "dy": "M N"}, {"dx": "M N"}
    ladder = (
        Step(
            name,
            name,
            "simt",
            "A dot product along each row, from registers",
            FLOATS,
            _launch_backward,
            flags=("PASS",),
        ),
    )

    def reference(self, *inputs: Any) -> Any:
        y, dy = inputs
        return y * (dy - (y * dy).sum(-1, keepdims=True))

    def tolerance(self, inputs: Sequence[Any], truth: Any, out_dtype: np.dtype) -> Any:
        """The difference may cancel, so the error is in proportion to its two terms."""
        y, dy = inputs
        terms = abs(y) * (abs(dy) + abs(y * dy).sum(-1, keepdims=True))
        return rounded(truth, (math.sqrt(y.shape[-1]) + 4) * 2.0**-23 * terms, out_dtype)
