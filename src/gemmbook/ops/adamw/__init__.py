"""One step of the AdamW optimizer. It updates arrays in place, so it is a procedure, and has no ladder."""

import math
from contextlib import ExitStack
from typing import Any

import numpy as np

from gemmbook.compiler.sources import KERNELS
from gemmbook.ops.invocation import invoke
from gemmbook.ops.procedure import Procedure
from gemmbook.plan import elements, packing
from gemmbook.plan.elements import FLOAT32, FLOATS, arithmetic_types
from gemmbook.plan.launches import Arguments, Call, Plan
from gemmbook.plan.operands import View, ceil_div
from gemmbook.plan.variants import Variant
from gemmbook.runtime.device import Device

_FACTORS = 8
_THREADS, _EACH = 256, 4


def _adamw(plan: Plan, gradient: View, factors: View, **updated: View) -> None:
    weight, rounded = updated["weight"], updated.get("rounded")
    if (factors.shape, factors.dtype) != ((_FACTORS,), FLOAT32):
        raise ValueError("factors must be what adamw_factors gives, in an array of the weight's kind")
    for name, view in {"gradient": gradient, **updated}.items():
        types = FLOATS if name in ("gradient", "rounded") else (FLOAT32,)
        if view.dtype not in types:
            raise TypeError(
                f"{name} must have a type that is one of {elements.names(types)}; got {view.dtype}"
            )
        if view.shape != weight.shape:
            raise ValueError(f"{name} must have the weight's shape, {weight.shape}; got {view.shape}")
    constants = {"THREADS": _THREADS, "EACH": _EACH, "ROUNDS": int(rounded is not None)}
    macros = arithmetic_types(gradient.dtype, (rounded or weight).dtype)
    read = packing.dense(plan, gradient), packing.dense(plan, factors)
    with ExitStack() as stack:
        dense = [stack.enter_context(packing.dense_result(plan, view)) for view in updated.values()]
        for view, copy in zip(updated.values(), dense[:3], strict=False):
            if copy is not view:
                packing.restride(plan, view, copy)
        variant = Variant.of(KERNELS / "adamw" / "adamw.cu", macros, constants)
        grid = (ceil_div(weight.size, _THREADS * _EACH),)
        args: Arguments = *read, *dense[:3], dense[-1], weight.size
        plan.calls.append(Call(variant, grid, (_THREADS,), args, main=True))


_PLAIN = Procedure(_adamw, "gradient factors", "weight mean square")
_ROUNDING = Procedure(_adamw, "gradient factors", "weight mean square rounded")


def adamw_factors(
    step: int,
    *,
    lr: float = 1e-3,
    betas: tuple[float, float] = (0.9, 0.999),
    eps: float = 1e-8,
    weight_decay: float = 0.01,
) -> np.ndarray:
    """The numbers that `adamw` needs for a step, counted from 1. The defaults are `torch.optim.AdamW`'s."""
    beta1, beta2 = betas
    if not step >= 1:
        raise ValueError(f"steps are counted from 1; got {step}")
    if not (0 <= beta1 < 1 and 0 <= beta2 < 1):
        raise ValueError(f"betas must be at least 0, and less than 1; got {betas}")
    for name, value in {"lr": lr, "eps": eps, "weight_decay": weight_decay}.items():
        if not 0 <= value < math.inf:
            raise ValueError(f"{name} must be finite, and not negative; got {value}")
    rate, correction = lr / (1 - beta1**step), (1 - beta2**step) ** -0.5
    return np.array(
        [1 - lr * weight_decay, beta1, 1 - beta1, beta2, 1 - beta2, rate, correction, eps], FLOAT32
    )


def adamw(
    weight: Any,
    gradient: Any,
    mean: Any,
    square: Any,
    factors: Any,
    *,
    rounded: Any = None,
    device: str | Device | None = None,
) -> None:
    """Take one step of AdamW, which updates `weight`, `mean` and `square` in place.

    All three are float32. `mean` and `square` are the running means of the gradient and of its square, and
    start as zeros. `factors` comes from `adamw_factors`, and must be moved to the weight's library and
    device. If you give `rounded`, the new weight is also stored there, in that array's type.
    """
    outs = (weight, mean, square) if rounded is None else (weight, mean, square, rounded)
    invoke(_PLAIN if rounded is None else _ROUNDING, (gradient, factors), outs, {}, device=device)
