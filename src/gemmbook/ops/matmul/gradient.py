"""A matmul's backward pass: the formula, and the op that takes a gradient through its activation."""

import math
import sys
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from gemmbook.compiler.sources import KERNELS
from gemmbook.ops.matmul import fusion
from gemmbook.ops.spec import ForwardCall, Options, Sizes, Spec, rounded
from gemmbook.ops.steps import Step
from gemmbook.plan import packing
from gemmbook.plan.elements import FLOAT16, FLOAT32, FLOATS, arithmetic_types, cuda_name
from gemmbook.plan.launches import Call, Plan
from gemmbook.plan.operands import View, ceil_div
from gemmbook.runtime.arrays import Layout, as_dtype


def gradient(op: str, call: ForwardCall, dy: Any) -> dict[str, Any]:
    """With z = alpha a b + bias: da = alpha dz bᵀ, db = alpha aᵀ dz, and dbias sums the rows of dz."""
    (a, b, bias, *kept), options, found = call.saved, call.options, {}
    multiply = partial(call.run, op, alpha=options["alpha"], precision=options["precision"])
    # float16 lacks the range of a wider result's gradient, so then the products are made in float32.
    widen = as_dtype(a.dtype) == FLOAT16 and dy.dtype != a.dtype
    dz = dy
    if options["activation"]:
        # If the forward pass kept no z, or autograd is to see where it came from, it is made again.
        is_constant = kept and not sys.modules["torch"].is_grad_enabled()
        z = kept[0] if is_constant else multiply(a, b, bias, out_dtype=dy.dtype)
        unrounded = widen or ("bias" in call.wanted and bias.dtype != a.dtype)
        dtype = FLOAT32 if unrounded else a.dtype
        dz = call.run("activation_backward", dy, z, activation=options["activation"], out_dtype=dtype)

    left, right = a, b  # as matrices
    if b.ndim == 1:
        right, dz = b.unsqueeze(-1), dz.unsqueeze(-1)
    if a.ndim == 1:
        left, dz = a.unsqueeze(0), dz.unsqueeze(-2)
    if "bias" in call.wanted:
        rows = dz.flatten(0, -2)
        found["bias"] = call.run("matmul", rows.new_ones(rows.shape[0]), rows, out_dtype=bias.dtype)
    if widen:
        left, right = left.float(), right.float()
        multiply = partial(multiply, precision="split", out_dtype=a.dtype)
    dz = dz.to(left.dtype)
    if "A" in call.wanted:
        found["A"] = _summed_product(multiply, dz, right.mT, dz.shape[:-2], left.shape[:-2]).reshape(a.shape)
    if "B" in call.wanted:
        found["B"] = _summed_product(multiply, left.mT, dz, dz.shape[:-2], right.shape[:-2]).reshape(b.shape)
    return found


def _summed_product(multiply: Callable[..., Any], left: Any, right: Any, full: Sizes, batch: Sizes) -> Any:
    """`left @ right`, summed over the axes along which an operand's `batch` was broadcast to the `full` one.

    A sum of products is one longer product, so those axes join K.
    """
    n, batch = len(full), (1,) * (len(full) - len(batch)) + tuple(batch)
    summed = [axis for axis in range(n) if batch[axis] == 1]
    if not summed:
        return multiply(left, right)
    kept = [axis for axis in range(n) if axis not in summed]
    sizes, depth = [full[axis] for axis in kept], math.prod(full[axis] for axis in summed) * left.shape[-1]

    def joined(x: Any) -> Any:
        """For matrices with K as their rows. If they must be copied, the copy does not transpose them."""
        x, side = x.expand(*full, -1, -1), x.shape[-1]
        if x.stride(-2) == 1:
            return x.permute(*kept, n + 1, *summed, n).reshape(*sizes, side, depth).mT
        return x.permute(*kept, *summed, n, n + 1).reshape(*sizes, depth, side)

    return multiply(joined(left.mT).mT, joined(right))


def _launch(plan: Plan, step: Step, views: Sequence[View], sizes: Sizes, activation: str) -> None:
    dy, z = (packing.dense(plan, view) for view in views[:2])
    with packing.dense_result(plan, views[2]) as dz:
        aligned = z.size % 8 == 0 and all(view.is_aligned(8 * view.dtype.itemsize) for view in (z, dy, dz))
        step = step.with_parameters(KIND=list(fusion.ACTIVATIONS).index(activation), ALIGNED=int(aligned))
        types = arithmetic_types(dy.dtype, dz.dtype) | {"ELEMENT": cuda_name(z.dtype)}
        p, variant = step.constants, step.variant(types)
        grid = (ceil_div(z.size, p.THREADS * 8),)
        plan.calls.append(Call(variant, grid, (p.THREADS,), (z, dy, dz, z.size), main=True))


class ActivationBackward(Spec):
    """`dz = dy * activation'(z)`, on arrays of any one shape. Benchmarks and the checker take GELU."""

    name = "activation_backward"
    inputs, outputs = {"dy": "N", "z": "N"}, {"dz": "N"}
    fixed_types = {"z": FLOAT32}
    converts = True
    ladder = (
        Step(name, name, "simt", "The activation's slope, element by element", FLOATS, _launch,
             flags=("KIND", "ALIGNED"), folder=KERNELS / "matmul"),
    )  # fmt: skip

    def sizes(self, shapes: Sequence[Sizes]) -> Sizes:
        dy, z = shapes
        if dy != z:
            raise ValueError(f"dy must have z's shape, {z}; got {dy}")
        return (math.prod(z),)

    def check_types(self, inputs: Sequence[Layout]) -> None:
        """z is float32, or has dy's type."""
        dy, z = inputs
        super().check_types([dy] if z.dtype == dy.dtype else inputs)

    def result_shape(self, axes: Sequence[str], inputs: Sequence[Layout]) -> Sizes:
        return inputs[0].shape

    def options(self, activation: str = "gelu") -> Options:
        fusion.check_activation(activation)
        return (("activation", activation),)

    def reference(self, *inputs: Any) -> Any:
        dy, z = inputs
        c1 = math.sqrt(2 / math.pi)
        tanh = np.tanh(c1 * (z + 0.044715 * z**3))
        return dy * (1 + tanh + z * (1 - tanh**2) * c1 * (1 + 3 * 0.044715 * z**2)) / 2

    def tolerance(self, inputs: Sequence[Any], truth: Any, out_dtype: np.dtype) -> Any:
        """Where the tanh is near 1, its rounding error is multiplied by the slope of its argument."""
        dy, z = inputs
        return rounded(truth, 2.0**-20 * abs(dy) * (1 + abs(z) ** 3), out_dtype)
