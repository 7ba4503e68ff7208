"""Scaled dot-product attention, and its gradient."""

from typing import Any

from gemmbook.ops import pytorch
from gemmbook.ops.attention.backward import AttentionBackward
from gemmbook.ops.attention.spec import Attention, AttentionWithLse
from gemmbook.ops.call import dispatch
from gemmbook.ops.steps import Step
from gemmbook.runtime.device import Device

__all__ = ["ATTENTION", "ATTENTION_BACKWARD", "ATTENTION_WITH_LSE", "attention"]

ATTENTION, ATTENTION_WITH_LSE, ATTENTION_BACKWARD = Attention(), AttentionWithLse(), AttentionBackward()


def attention(
    q: Any,
    k: Any,
    v: Any,
    *,
    causal: bool = False,
    scale: float | None = None,
    lengths: Any = None,
    window: int | None = None,
    mask: Any = None,
    kernel: str | Step = "auto",
    out: Any = None,
    device: str | Device | None = None,
) -> Any:
    """`softmax(scale * q @ k.T + mask) @ v` for each head. Each array is (batch, heads, length, width).

    For grouped-query attention, give `k` and `v` fewer heads than `q`. `v` may have another width than `q`
    and `k`. `scale` is 1 / sqrt(width) by default.

    These arguments hide keys, and can be combined. A query that sees no key gives zeros.

    - `lengths` is an int32 array that says how many keys each sequence has. Later keys are ignored.
    - With `causal`, the last query sees all of a sequence's keys, and each earlier query sees one fewer.
    - `window` implies `causal`, and lets a query see at most that many keys, ending with its own.
    - `mask` broadcasts to (batch, heads, queries, keys). In a boolean mask, True lets a key be seen. A mask
      of numbers is added to the scores.
    """
    inputs = (q, k, v) if lengths is None and mask is None else (q, k, v, lengths, mask)
    options = {"causal": causal, "scale": scale, "window": window}
    if out is None and pytorch.needs_gradient((q, k, v, mask)):
        kernel = kernel.label if isinstance(kernel, Step) and kernel.op == ATTENTION.name else kernel
        return dispatch(ATTENTION_WITH_LSE, inputs, options, kernel, None, device)[0]
    return dispatch(ATTENTION, inputs, options, kernel, out, device)
