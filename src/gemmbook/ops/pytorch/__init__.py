"""The ops under PyTorch, for when autograd, a tracer or a compiler has to see a call.

Nothing here imports PyTorch until then, and a call that nobody is watching goes straight to its kernels.
Nothing here knows an op: each operator follows from a spec.
"""

import sys
from collections.abc import Callable
from functools import cache
from typing import Any, Literal

from gemmbook.ops.spec import Spec
from gemmbook.runtime.arrays import is_intercepted


def watch(
    inputs: tuple[Any, ...], outs: tuple[Any, ...], policy: str | None
) -> tuple[tuple[Any, ...], Literal["tracer", "autograd"] | None]:
    """The inputs after `torch.autocast`, and who has to see the call. `policy` is a `Spec.autocast`.

    "autograd" is only for an eager call that needs a gradient.
    """
    torch = sys.modules.get("torch")
    if torch is None or not inputs or not isinstance(inputs[0], torch.Tensor):
        return inputs, None
    if policy and not outs and torch._C._is_any_autocast_enabled():
        inputs = _autocast(torch, policy, inputs)
    if (
        torch.compiler.is_dynamo_compiling()
        or is_intercepted(torch)
        or torch.autograd.forward_ad._current_level >= 0
    ):
        return inputs, "tracer"
    return inputs, "autograd" if needs_gradient(inputs + outs) else None


def uncompiled(function: Callable[..., Any]) -> Callable[..., Any]:
    """For a call that has no operator: `torch.compile` breaks its graph there, and does not look inside."""
    return sys.modules["torch"].compiler.disable(function) if "torch._dynamo" in sys.modules else function


def needs_gradient(arrays: tuple[Any, ...]) -> bool:
    for array in arrays:
        if array is not None and getattr(array, "requires_grad", False):
            return sys.modules["torch"].is_grad_enabled()
    return False


def _autocast(torch: Any, policy: str, arrays: tuple[Any, ...]) -> tuple[Any, ...]:
    """The arrays, converted as they would be for one of PyTorch's own ops."""
    place = "cuda" if arrays[0].is_cuda else "cpu"
    if not torch.is_autocast_enabled(place) or (policy == "float32" and place == "cpu"):
        return arrays
    floats = torch.float32, torch.float16, torch.bfloat16
    types = [x.dtype if isinstance(x, torch.Tensor) and x.dtype in floats else None for x in arrays]
    if policy == "widest" and len(set(types) - {None}) < 2:
        return arrays
    dtype = torch.get_autocast_dtype(place) if policy == "lower" else torch.float32
    return tuple([x if own is None else x.to(dtype) for x, own in zip(arrays, types, strict=True)])


@cache
def recorder(spec: Spec, run: Callable[..., Any]) -> Callable[..., Any]:
    """`gradients.recorder`, which imports PyTorch."""
    from gemmbook.ops.pytorch import gradients

    return gradients.recorder(spec, run)


def call(spec: Spec, inputs: tuple[Any, ...], outs: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    """Make a call through `torch.ops.gemmbook`."""
    from gemmbook.ops.pytorch import operators  # which registers them

    return operators.call(spec, inputs, outs, keywords)
