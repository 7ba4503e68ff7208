"""Tensor maps: the descriptions of arrays that Hopper's copy engine, TMA, works from."""

import math
import operator
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from gemmbook.emulator.tensor_maps import FP4, NARROW, PACKED_FP4, TF32
from gemmbook.gpus import H100
from gemmbook.runtime.arrays import Layout, describe
from gemmbook.runtime.device import Tiling

_DRIVER_TYPES = "u1", "u2", "u4", "i4", "u8", "i8", "f2", "f4", "f8", "bfloat16", "f4", "f4", "f4"
SWIZZLES = 0, 32, 64, 128  # the bytes of each, in the driver's order
_SWIZZLE_32_BYTE_UNITS = 4


class TensorMap:
    """A kernel argument for a `const __grid_constant__` tensor map parameter, on either device.

    `box` is the shape of the tile that one copy moves, in the array's own axis order: (rows, columns) for
    a matrix. Inside the kernel, PTX takes coordinates the other way round, contiguous axis first.
    `swizzle` is 0, 32, 64 or 128 bytes. With `tf32`, a load rounds a float32 array's elements to TF32.
    """

    def __init__(self, array: Any, box: Sequence[int], *, swizzle: int = 0, tf32: bool = False) -> None:
        self.array = array
        self.box = tuple(operator.index(size) for size in box)
        self.swizzle = swizzle
        self._described = describe(array, "array")
        self._tiling = tiling(self._described.layout, self.box, swizzle, tf32)
        if self._described.gpu is not None and self._described.pointer % 16:
            raise ValueError("TMA needs an array that starts on a 16-byte boundary")


def tiling(
    layout: Layout, box: tuple[int, ...], swizzle: int, tf32: bool = False, padded: bool = False
) -> Tiling:
    """Check what `cuTensorMapEncodeTiled` checks, so that both devices refuse the same maps."""
    shape, strides, dtype = layout
    element_bits = 4 if dtype == FP4 and not padded else 8 * dtype.itemsize  # in shared memory
    row_bytes = box[-1] * element_bits // 8 if box else 0
    if not 1 <= len(shape) <= 5 or 0 in shape or dtype.itemsize not in (1, 2, 4, 8):
        raise ValueError(
            f"TMA needs a non-empty array of 1 to 5 axes and 1 to 8 bytes an element; got {shape}"
        )
    if len(box) != len(shape) or not all(1 <= size <= 256 for size in box):
        raise ValueError(f"box needs one size from 1 to 256 for each of {len(shape)} axes; got {box}")
    if max(shape) > 2**32 or max(strides[:-1], default=0) >= 2**40:
        raise ValueError(
            f"TMA takes axes of up to 2**32 elements, and strides below 2**40 bytes; got {shape}, {strides}"
        )
    if (size := math.prod(box[:-1]) * row_bytes) > (room := H100.max_shared_bytes):
        raise ValueError(f"the box {box} takes {size:,} bytes, and a block has {room:,} of shared memory")
    if shape[-1] > 1 and strides[-1] != dtype.itemsize:
        raise ValueError("TMA needs the last axis to be contiguous")
    if any(stride < 0 or stride % 16 for stride in strides[:-1]):
        raise ValueError(f"TMA needs rows a multiple of 16 bytes apart; got strides {strides}. Pad the rows.")
    if row_bytes % 16:
        raise ValueError(f"a row of the box must be a multiple of 16 bytes; got {row_bytes}")
    if swizzle not in SWIZZLES:
        raise ValueError(f"swizzle must be 0, 32, 64 or 128; got {swizzle!r}")
    if swizzle and row_bytes > swizzle:
        raise ValueError(
            f"with swizzle={swizzle}, a row of the box is at most {swizzle} bytes; got {row_bytes}"
        )
    if tf32 and dtype != "float32":
        raise ValueError(f"only float32 can be rounded to TF32; got {dtype}")
    if element_bits == 4 and shape[-1] % 2:
        raise ValueError(f"a row of packed 4-bit elements must have an even length; got {shape[-1]}")
    if padded and (shape[-1] % 128 or box[-1] != 128 or any(stride % 32 for stride in strides[:-1])):
        raise ValueError(
            "to pad elements of 4 or 6 bits, TMA needs rows of a multiple of 128 elements that are a "
            f"multiple of 32 bytes apart, and a box 128 wide; got {shape}, {strides} and {box}"
        )
    if padded and swizzle not in (0, 128):
        raise ValueError(f"padded elements take a swizzle of 128 bytes or none; got {swizzle}")
    return Tiling(dtype, shape[::-1], strides[:-1][::-1], box[::-1], swizzle, tf32, padded=padded)


def driver_tiling(
    kind: int, shape: Sequence[int], strides: Sequence[int], box: Sequence[int], swizzle: int
) -> Tiling:
    """From a `CUtensorMapDataType` and a `CUtensorMapSwizzle`. The last axis is contiguous."""
    if swizzle > _SWIZZLE_32_BYTE_UNITS:
        raise NotImplementedError("the emulator lacks TMA's swizzles with 64-byte units or flipped halves")
    dtype, padded = NARROW.get(kind) or (np.dtype(_DRIVER_TYPES[kind]), False)
    layout, span = Layout(tuple(shape), (*strides, dtype.itemsize), dtype), (*SWIZZLES, 128)[swizzle]
    found = tiling(layout, tuple(box), span, TF32 <= kind < PACKED_FP4, padded)
    return replace(found, swizzle_unit=32 if swizzle == _SWIZZLE_32_BYTE_UNITS else 16)
