"""Matrix multiplication in FP8."""

from typing import Any

from gemmbook.ops.call import dispatch
from gemmbook.ops.quantize import BlockScaled
from gemmbook.ops.registry import spec_of
from gemmbook.ops.scaled_matmul.spec import ScaledMatmul
from gemmbook.ops.steps import Step
from gemmbook.runtime.device import Device

__all__ = ["SCALED_MATMUL", "scaled_matmul"]

SCALED_MATMUL = ScaledMatmul()


def scaled_matmul(
    a: Any,
    b: Any,
    scale_a: Any,
    scale_b: Any,
    *,
    kernel: str | Step = "auto",
    out: Any = None,
    out_dtype: Any = None,
    device: str | Device | None = None,
) -> Any:
    """`(scale_a * a) @ (scale_b * b)` for FP8 operands, such as `quantize` makes.

    Each operand is e4m3 or e5m2, of any shape that `matmul` takes. The call is fastest if `b` is
    column-major. The result is bfloat16, unless `out` or `out_dtype` has another type.

    A scale is a number or a float32 array. An array has one element, or the shape (M, 1) for `a` and (1, N)
    for `b`. It may have leading axes that broadcast to its operand's.

    `a` and `b` may instead both be `BlockScaled` matrices of one format. Each scale then has one element.
    """
    blocked = a if isinstance(a, BlockScaled) else b if isinstance(b, BlockScaled) else None
    spec = spec_of(f"{blocked.format}_matmul") if blocked else SCALED_MATMUL
    inputs, options = spec.arrange((a, b, scale_a, scale_b), {})
    return dispatch(spec, inputs, options, kernel, out, device, out_dtype)
