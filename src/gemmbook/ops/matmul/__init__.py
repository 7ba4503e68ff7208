"""Matrix multiplication."""

from typing import Any

from gemmbook.ops import pytorch
from gemmbook.ops.call import dispatch, run
from gemmbook.ops.invocation import invoke
from gemmbook.ops.matmul.spec import KeepingMatmul, Matmul
from gemmbook.ops.pack_weights import PackedWeights
from gemmbook.ops.registry import spec_of
from gemmbook.ops.steps import Step
from gemmbook.runtime.device import Device

MATMUL, _KEEPING = Matmul(), KeepingMatmul()


def matmul(
    a: Any,
    b: Any,
    *,
    kernel: str | Step = "auto",
    out: Any = None,
    alpha: float = 1.0,
    beta: float = 0.0,
    bias: Any = None,
    activation: str | None = None,
    out_dtype: Any = None,
    precision: str | None = None,
    device: str | Device | None = None,
) -> Any:
    """`activation(alpha * a @ b + beta * out + bias)`, summed in float32.

    `a` and `b` are both float32, float16 or bfloat16, with any strides. They may be vectors, or batches
    whose leading axes broadcast, as in `numpy.matmul`. The result is of their kind (NumPy, CuPy or PyTorch),
    and of their type unless `out` or `out_dtype` has another.

    `b` may also be weights of 4 or 8 bits, from `pack_weights`.

    `bias` has an element for each column of `b`, of `b`'s type or float32. `activation` is "relu", "gelu"
    (the tanh form) or "silu". Both are applied in the kernel's epilogue, before the result is rounded.

    `precision` puts float32 on the tensor cores: "tf32" rounds the operands to 11 bits, and "split" keeps
    float32's accuracy by multiplying them in two halves.
    """
    options = {"alpha": alpha, "beta": beta, "activation": activation, "precision": precision}
    if type(b) is PackedWeights:
        spec = spec_of("packed_matmul")
        return dispatch(spec, *spec.arrange((a, b, bias), options), kernel, out, device, out_dtype)
    inputs: tuple[Any, ...] = a, b, bias
    if activation and out is None and precision is None:
        inputs, watcher = pytorch.watch(inputs, (), MATMUL.autocast)
        if watcher == "autograd":
            result = pytorch.recorder(_KEEPING, run)(inputs, options, kernel, device, out_dtype)
            if result is not None:
                return result
    return dispatch(MATMUL, inputs, options, kernel, out, device, out_dtype)


def matmul_keeping(a: Any, b: Any, bias: Any, activation: str) -> tuple[Any, Any]:
    """`activation(z)` and `z = a @ b + bias`, from one epilogue, for a backward pass without autograd."""
    return invoke(_KEEPING, (a, b, bias), (), {"activation": activation})
