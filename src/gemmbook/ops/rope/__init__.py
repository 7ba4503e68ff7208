"""Rotary positions."""

from typing import Any

from gemmbook.ops.call import dispatch
from gemmbook.ops.rope.rotation import Rotation
from gemmbook.ops.rope.spec import Rope
from gemmbook.ops.steps import Step
from gemmbook.runtime.device import Device

__all__ = ["ROPE", "Rotation", "rope"]

ROPE = Rope()


def rope(
    x: Any,
    positions: Any,
    *,
    theta: float = 10000.0,
    factor: float = 1.0,
    low_turns: float | None = None,
    high_turns: float | None = None,
    context: int | None = None,
    inverse: bool = False,
    kernel: str | Step = "auto",
    out: Any = None,
    device: str | Device | None = None,
) -> Any:
    """Apply rotary position embeddings to `x`, which is (batch, heads, length, width) with an even width.

    Each head's elements i and i + width / 2 are rotated, as a point in a plane, by position × theta^(-2i /
    width) radians. `positions` are integers from 0, of shape (batch, length) or (1, length). `inverse`
    rotates the other way, and `factor` divides every frequency.

    For Llama 3's scaling, also give `context`, `low_turns` and `high_turns`. A pair that rotates more than
    `high_turns` times in `context` positions then keeps its frequency. One that rotates fewer than
    `low_turns` times has it divided by `factor`, and one between those limits gets a blend of the two.
    """
    options = {"theta": theta, "factor": factor, "low_turns": low_turns, "high_turns": high_turns}
    options |= {"context": context, "inverse": inverse}
    return dispatch(ROPE, (x, positions), options, kernel, out, device)
