"""The 128 bytes in which the DSL describes a tensor to TMA.

For a copy atom, its host code writes them itself, in the GPU's own layout. NVIDIA does not document that
layout. The fields below are those that the DSL's compiler fills in.
"""

import ctypes
import struct

from gemmbook.emulator.datatypes import TYPES
from gemmbook.emulator.tensor_maps import ELEMENTS, NARROW, PACKED_FP4
from gemmbook.runtime.device import Tiling
from gemmbook.runtime.tensor_map import SWIZZLES, driver_tiling

SIZE = 128
# The address; the flags; four strides in units of 16 bytes; their high bits; five sizes less one; the steps
# between elements, less one; and the box's five sizes less one.
_FIELDS = struct.Struct("<QI4II5IHx5B")
_IM2COL, _INTERLEAVED, _NAN_FILL, _TF32 = 1, 3 << 11, 1 << 15, 1 << 16
_UNITS_OF_32, _OTHER_UNITS = 1 << 19, 2 << 19  # of a swizzle
_FIRST_NARROW = ELEMENTS.index("bf16") + 1  # the elements before it are numbered as in PTX
# The number here of each CUtensorMapDataType. TF32 is float32 with a flag.
_DATA_TYPES = 0, 1, 2, 3, 4, 5, 6, 7, 9, 10, 8, 7, 8, 11, 12, 13


def encode(kind: int, axes: int, address: int, *args: int) -> bytes:
    """`cuTensorMapEncodeTiled`, given its arguments after the first, for `cutlass.experimental`."""
    sizes_at, strides_at, box_at, steps_at, interleave, swizzle, _, fill = args
    sizes, box, steps = (
        (axes * word).from_address(at)[:]
        for word, at in ((ctypes.c_uint64, sizes_at), (ctypes.c_uint32, box_at), (ctypes.c_uint32, steps_at))
    )
    strides = ((axes - 1) * ctypes.c_uint64).from_address(strides_at)[:]
    if kind >= len(_DATA_TYPES) or interleave or max(steps) > 1:
        raise NotImplementedError("the emulator lacks this tensor map's type, interleaving or steps")
    if address % 16:
        raise ValueError("TMA needs an array that starts on a 16-byte boundary")
    found = driver_tiling(kind, sizes[::-1], strides[::-1], box[::-1], swizzle)
    flags = (axes - 1) << 4 | _DATA_TYPES[kind] << 7 | SWIZZLES.index(found.swizzle) << 13
    flags |= _NAN_FILL * bool(fill) | _TF32 * found.tf32 | _UNITS_OF_32 * (found.swizzle_unit == 32)
    unused = (5 - axes) * [0]
    low = [stride // 16 % 2**32 for stride in strides] + unused
    high = sum(stride >> 36 << 4 * i for i, stride in enumerate(strides))
    sizes, box = ([size - 1 for size in each] + unused for each in (sizes, box))
    return _FIELDS.pack(address, flags, *low, high, *sizes, 0, *box).ljust(SIZE, b"\0")


def decode(data: bytes) -> tuple[int, Tiling]:
    """The address of the tensor's first element, and how TMA sees the tensor."""
    address, flags, *rest = _FIELDS.unpack_from(data)
    strides, high, sizes, steps, box = rest[:4], rest[4], rest[5:10], rest[10], rest[11:]
    axes, element, swizzle = (flags >> 4 & 7) + 1, flags >> 7 & 15, flags >> 13 & 3
    lacking = {
        "im2col mode": flags & _IM2COL,
        "interleaved layouts": flags & _INTERLEAVED,
        "swizzles with 64-byte units or flipped halves": flags & _OTHER_UNITS,
        "steps between elements": steps,
    }
    if used := [feature for feature, is_used in lacking.items() if is_used]:
        raise NotImplementedError(f"this tensor map needs TMA's {used[0]}, which the emulator lacks")
    dtype, padded = NARROW.get(element - _FIRST_NARROW + PACKED_FP4) or (
        TYPES[ELEMENTS[element]].number,
        False,
    )
    return address, Tiling(
        dtype=dtype,
        dims=tuple(size + 1 for size in sizes[:axes]),
        strides=tuple(16 * (low | (high >> 4 * i & 15) << 32) for i, low in enumerate(strides[: axes - 1])),
        box=tuple(size + 1 for size in box[:axes]),
        swizzle=SWIZZLES[swizzle],
        tf32=bool(flags & _TF32),
        nan_fill=bool(flags & _NAN_FILL),
        swizzle_unit=32 if flags & _UNITS_OF_32 else 16,
        padded=padded,
    )
