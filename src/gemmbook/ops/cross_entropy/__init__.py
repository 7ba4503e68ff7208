"""A classifier's loss, and its gradient."""

from typing import Any

from gemmbook.ops import pytorch
from gemmbook.ops.call import dispatch
from gemmbook.ops.cross_entropy.spec import IGNORED, CrossEntropy, CrossEntropyBackward, CrossEntropyWithSums
from gemmbook.ops.steps import Step
from gemmbook.runtime.device import Device

CROSS_ENTROPY, CROSS_ENTROPY_WITH_SUMS = CrossEntropy(), CrossEntropyWithSums()
CROSS_ENTROPY_BACKWARD = CrossEntropyBackward()


def cross_entropy(
    logits: Any,
    targets: Any,
    *,
    ignore_index: int = IGNORED,
    kernel: str | Step = "auto",
    out: Any = None,
    device: str | Device | None = None,
) -> Any:
    """The mean of `-log(softmax(logits)[target])` over the rows, as a float32 array with no axes.

    The classes lie along the last axis of `logits`, and `targets` are integers in the shape of the others.
    A row whose target is `ignore_index` is left out. If every row is, the mean is NaN.
    """
    inputs, options = (logits, targets), {"ignore_index": ignore_index}
    if out is None and pytorch.needs_gradient((logits,)):
        kernel = kernel.label if isinstance(kernel, Step) and kernel.op == CROSS_ENTROPY.name else kernel
        return dispatch(CROSS_ENTROPY_WITH_SUMS, inputs, options, kernel, None, device)[0]
    return dispatch(CROSS_ENTROPY, inputs, options, kernel, out, device)
