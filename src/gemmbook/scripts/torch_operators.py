"""PyTorch's own operators on a GPU's tensors: with its precision, and on its clock."""

import sys
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

from gemmbook.scripts import clock
from gemmbook.scripts.cublas_products import block_scaled_product
from gemmbook.scripts.embedded import is_the_scripts
from gemmbook.scripts.tensors import is_on_gpu, put_on

_MOST_FLOPS = 1e9  # that the CPU computes for a benchmark
_CUDA = torch._C.DispatchKey.CUDA
# These come straight from the script's code for `torch.Tensor(...)`, which no function mode sees.
_CONSTRUCTORS = torch.ops.aten.empty.memory_format, torch.ops.aten.lift_fresh.default
_HALVES = torch.float16, torch.bfloat16
# A GPU adds in float32 where the CPU may add in 16 bits, and slowly. A norm's statistics stay in float32.
_NORMS = "native_layer_norm", "native_group_norm"
_PRODUCTS = "mm", "bmm", "addmm", "baddbmm", "mv", "addmv", "dot", "convolution"
_WIDENED = {*_NORMS, *_PRODUCTS, *(f"{name}_backward" for name in (*_NORMS, "convolution"))}


class Operators(TorchDispatchMode):
    supports_higher_order_operators = True

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # which would import it

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        inputs = [x for x in tree_leaves((args, kwargs)) if isinstance(x, torch.Tensor)]
        if func.namespace != "aten":  # a custom operator, whose code must see the GPU
            is_for_gpu = isinstance(func, torch._ops.OpOverload) and func.has_kernel_for_dispatch_key(_CUDA)
            if is_for_gpu and func.namespace != "gemmbook" and any(map(is_on_gpu, inputs)):
                return func.redispatch(torch._C.DispatchKeySet(_CUDA), *args, **kwargs)
            return func(*args, **kwargs)
        with torch._C.DisableTorchFunction():
            if func in _CONSTRUCTORS and is_the_scripts(sys._getframe(1).f_code.co_filename):
                return put_on(func(*args, **kwargs), gpu=False)
            if func.is_view:
                return func(*args, **kwargs)
            if (
                not any(map(is_on_gpu, inputs))
                or "empty" in func.__name__
                or "_scalar_dense" in func.__name__
            ):
                return func(*args, **kwargs)
            if func is torch.ops.aten._scaled_mm.default and args[2].element_size() == 1:
                return _block_scaled(*args, **kwargs)
            return (_timed if clock.current().is_running else _computed)(func, args, kwargs, inputs)


def _block_scaled(
    a: Any, b: Any, a_scales: Any, b_scales: Any, bias: Any = None, _: Any = None, dtype: Any = None, *__: Any
) -> Any:
    """`torch._scaled_mm` with a scale for each block, which the CPU's lacks."""
    product = block_scaled_product(a, b.T, a_scales, b_scales)
    return (product if bias is None else product + bias).to(dtype or a.dtype)


def _computed(func: Any, args: Any, kwargs: Any, inputs: list[torch.Tensor]) -> Any:
    name, _, overload = func.__name__.partition(".")
    if (
        (dtype := inputs[0].dtype) not in _HALVES
        or name not in _WIDENED
        or overload not in ("default", "dtype")
    ):
        return func(*args, **kwargs)
    wide = tree_map_only(torch.Tensor, lambda x: x.float() if x.dtype is dtype else x, args)
    if overload == "dtype":  # the result's, which only a GPU takes
        *wide, dtype = wide
    elif name in _PRODUCTS and any(x.dtype is not dtype for x in inputs):
        return func(*args, **kwargs)  # which is an error
    result = func.overloadpacket.default(*wide, **kwargs)
    if name in _NORMS:
        return result[0].to(dtype), *result[1:]
    return tree_map_only(torch.Tensor, lambda x: x.to(dtype), result)


def _timed(func: Any, args: Any, kwargs: Any, inputs: list[torch.Tensor]) -> Any:
    """It takes as long as its bytes or its FLOPs do."""
    from torch.utils.flop_counter import flop_registry

    now, flops, result = clock.current(), 0, None
    if count := flop_registry.get(func.overloadpacket):
        blank_args, blank_kwargs = tree_map_only(torch.Tensor, lambda x: x.to("meta"), (args, kwargs))
        blank = func(*blank_args, **blank_kwargs)
        flops = count(*args, **{key: x for key, x in kwargs.items() if key != "out"}, out_val=blank)
        if now.is_dry and flops > _MOST_FLOPS:
            now.tell_of_skipping()
            result = tree_map_only(torch.Tensor, lambda x: torch.zeros_like(x, device="cpu"), blank)
            result = kwargs.get("out", result)
    elif "scaled_dot_product" in func.__name__:  # the CPU's, which the registry lacks
        is_backward = "backward" in func.__name__
        flops = (10 if is_backward else 4) * inputs[is_backward].numel() * inputs[1 + is_backward].shape[-2]
    result = _computed(func, args, kwargs, inputs) if result is None else result
    touched = {id(x): x for x in (*inputs, *tree_leaves(result)) if isinstance(x, torch.Tensor)}
    size = inputs[0].element_size()
    has_tensor_cores = size < 4 or (size == 4 and torch.backends.cuda.matmul.fp32_precision == "tf32")
    nbytes = sum(x.numel() * x.element_size() for x in touched.values())
    now.add_operator(nbytes, flops, size if has_tensor_cores else None)
    return result
