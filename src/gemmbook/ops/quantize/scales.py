"""Finding the float32 scales that bring an array into a narrow format's range."""

import numpy as np

from gemmbook.compiler.sources import KERNELS
from gemmbook.ops.matmul import lines
from gemmbook.plan.elements import FLOAT32, arithmetic_types
from gemmbook.plan.launches import Plan
from gemmbook.plan.operands import View
from gemmbook.plan.variants import Variant

LEAST = float(np.finfo(np.float32).tiny)  # the scale of zeros


def find_scales(plan: Plan, x: View, scale: View, limit: float, *, whole: bool) -> None:
    """The largest finite magnitude over `limit`: for each line along the last axis, or for the `whole`."""

    def launch(source: View, target: View, limit: float, least: float) -> None:
        variant = Variant.of(KERNELS / "quantize" / "find_scales.cu", arithmetic_types(source.dtype, FLOAT32))
        lines.for_each_line(plan, variant, source, target, lambda _: (limit, least))

    if whole:  # the largest of each line, and then the largest of those
        largest = plan.scratch((*x.shape[:-1], 1), FLOAT32)
        launch(x, largest, 1.0, 0.0)
        x = largest.reshaped((1, largest.size))
    launch(x, scale, limit, LEAST)
