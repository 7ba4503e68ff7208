"""Finding the float32 scales that bring an array into a narrow format's range."""

import numpy as np

from gemmbook.compiler.sources import KERNELS
from gemmbook.ops.matmul import lines
from gemmbook.ops.validation import MAX_SIZE
from gemmbook.plan.elements import FLOAT32, arithmetic_types
from gemmbook.plan.launches import Plan
from gemmbook.plan.operands import View
from gemmbook.plan.variants import Variant

LEAST = float(np.finfo(np.float32).tiny)  # the scale of zeros


def find_scales(plan: Plan, x: View, scale: View, limit: float, *, whole: bool) -> None:
    """The largest finite magnitude over `limit`: for each line along the last axis, or for the `whole`."""

    def launch(source: View, target: View, limit: float, least: float) -> None:
        variant = Variant.of(KERNELS / "quantize" / "find_scales.cu", arithmetic_types(source.dtype, FLOAT32))
        parts = target.shape[-1]
        lines.for_each_line(
            plan, variant, source, target, lambda _: (limit, least), parts=parts, part_stride=int(parts > 1)
        )

    if whole and x.size <= MAX_SIZE and (x.is_dense() or x.T.is_dense()):
        x = x.reshaped((1, x.size))
    # The largest of each part or line, and then the largest of those.
    while (parts := lines.parts_of_a_line(plan, x)) > 1 or (whole and x.size > x.shape[-1]):
        largest = plan.scratch((*x.shape[:-1], parts), FLOAT32)
        launch(x, largest, 1.0, 0.0)
        x = largest.reshaped((1, largest.size)) if whole else largest
    launch(x, scale, limit, LEAST)
