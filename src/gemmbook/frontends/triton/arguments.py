"""A Triton launch's arguments: NumPy arrays as tensors, and each argument as the kernel's parameters."""

import operator
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from triton.runtime.jit import TensorWrapper

from gemmbook.compiler.triton import scalar_type
from gemmbook.emulator.tensor_maps import FP4
from gemmbook.frontends.memory import Mapped
from gemmbook.runtime.arrays import Layout
from gemmbook.runtime.tensor_map import SWIZZLES, tiling

# The element types of a tensor map, by the number that Triton's compiler gives them.
_MAP_TYPES = "u1", "u2", "u4", "i4", "u8", "i8", "f2", "f4", "f4", "f8", "bfloat16"


class ArrayTensor(np.ndarray):
    """A NumPy array with the few methods of a tensor that Triton calls."""

    def data_ptr(self) -> int:
        return self.ctypes.data

    def stride(self, axis: int | None = None) -> Any:
        strides = tuple(each // self.itemsize for each in self.strides)
        return strides if axis is None else strides[axis]

    def numel(self) -> int:
        return self.size

    def element_size(self) -> int:
        return self.itemsize

    def zero_(self) -> None:
        self[...] = 0

    def clone(self) -> "ArrayTensor":
        return self.copy()

    def copy_(self, other: np.ndarray) -> None:
        self[...] = other


def as_tensor(value: Any) -> Any:
    """An array or a NumPy number, alone or in a tuple, in a form that Triton takes. Others are unchanged."""
    if isinstance(value, np.ma.MaskedArray):
        raise TypeError("a kernel would ignore a masked array's mask; pass array.filled()")
    if isinstance(value, np.ndarray):
        if not value.dtype.isnative or value.dtype.kind in "OSUMmc":
            raise TypeError(f"Triton has no type for an array of {value.dtype}; convert it first")
        return value if isinstance(value, ArrayTensor) else value.view(ArrayTensor)
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, tuple) and any(map(operator.is_not, items := [*map(as_tensor, value)], value)):
        return getattr(value, "_make", tuple)(items)
    return value


def flattened(
    name: str, kind: Any, value: Any, maps: Iterator[Mapping[str, Any]]
) -> Iterator[tuple[str, Any]]:
    """The name and value of each parameter for an argument. `maps` has the compiler's plan for each map."""
    if isinstance(kind, tuple):
        for index, (own_kind, item) in enumerate(zip(kind, value, strict=True)):
            yield from flattened(f"{name}[{index}]", own_kind, item, maps)
    elif kind.startswith("*"):
        yield name, _pointer(value)
    elif kind.startswith("tensordesc"):
        yield name, _mapped(name, value, next(maps))
        yield from ((f"{name}.shape", np.int32(size).tobytes()) for size in value.shape)
        yield from ((f"{name}.strides", np.int64(stride).tobytes()) for stride in value.strides)
    elif kind != "constexpr":
        yield name, np.array(value).astype(scalar_type(kind)).tobytes()


def _pointer(value: Any) -> Any:
    """Anything with a `data_ptr` is a pointer to Triton, and so is an integer."""
    while isinstance(value, TensorWrapper):
        value = value.base
    if hasattr(value, "__dlpack__"):
        return value
    return np.uint64(value.data_ptr() if hasattr(value, "data_ptr") else value or 0).tobytes()


def _mapped(name: str, descriptor: Any, plan: Mapping[str, Any]) -> Mapped:
    if plan.get("is_im2col"):
        raise NotImplementedError(f"{name} needs TMA's im2col mode, which the emulator lacks")
    padded, (*outer, row) = bool(plan["fp4_padded"]), descriptor.shape  # which counts FP4 in pairs
    dtype = FP4 if padded else np.dtype(_MAP_TYPES[plan["elem_type"]])
    layout = Layout(
        (*outer, row << padded), tuple(each * dtype.itemsize for each in descriptor.strides), dtype
    )
    swizzle, tf32 = SWIZZLES[plan["swizzle"]], getattr(descriptor, "round_f32_to_tf32", False)
    plain = tiling(layout, tuple(plan["block_size"]), swizzle, tf32, padded)
    return Mapped(_pointer(descriptor.base), replace(plain, nan_fill=descriptor.padding == "nan"))
