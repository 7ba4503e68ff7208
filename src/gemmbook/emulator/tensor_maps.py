"""The 128 bytes of a tensor map. A GPU's layout is not documented, so this one is the emulator's own.

A map is plain bytes, which can be copied anywhere, and which a kernel can fill in from zeros. As on a GPU,
all that matters is in the first 64, for the CuTe DSL copies only those.
"""

from collections.abc import Iterator, Sequence

import ml_dtypes
import numpy as np

from gemmbook.emulator.arguments import TiledMap
from gemmbook.emulator.datatypes import TYPES

MOST_AXES = 5
# The fields have the names and the values that `tensormap.replace` gives them. `rank` is the axes less one.
# A stride has 40 bits, of which `high_stride` holds the last 8. A size of 0 stands for the largest.
LAYOUT = np.dtype(
    [
        ("global_address", "u8"),
        ("global_stride", "u4", MOST_AXES - 1),
        ("global_dim", "u4", MOST_AXES),
        ("high_stride", "u1", MOST_AXES - 1),
        *((name, "u1", MOST_AXES) for name in ("box_dim", "element_stride")),
        *((name, "u1") for name in ("rank", "elemtype", "interleave_layout", "swizzle_mode", "fill_mode")),
        ("swizzle_atomicity", "u1"),
        ("unused", "u1", 56),
        ("mark", "S8"),
    ]
)
OFFSETS = {name: field[1] for name, field in (LAYOUT.fields or {}).items()}
_INTEGERS = "u8", "u16", "u32", "s32", "u64", "s64"
ELEMENTS = *_INTEGERS, "f16", "f32", "f32", "f64", "bf16", "f32", "f32", "u8", "u8", "u8"
TF32 = 11  # this element type and the next round what they load
# The last three are narrower than a byte. Global memory has them packed, but a map counts them singly.
PACKED_FP4, PADDED_FP4, PADDED_FP6 = 13, 14, 15
FP4, FP6 = np.dtype(ml_dtypes.float4_e2m1fn), np.dtype(ml_dtypes.float6_e3m2fn)
NARROW = {PACKED_FP4: (FP4, False), PADDED_FP4: (FP4, True), PADDED_FP6: (FP6, True)}  # and whether padded
_MARK = b"gemmbook"


def encode(
    address: int,
    dtype: np.dtype,
    dims: Sequence[int],
    strides: Sequence[int],
    box: Sequence[int],
    swizzle: int,
    tf32: bool,
    nan_fill: bool = False,
    swizzle_unit: int = 16,
    padded: bool = False,
) -> bytes:
    """The arguments are the fields of `TiledMap`."""
    names = [name for name in ELEMENTS if TYPES[name].number == dtype] or [f"u{8 * dtype.itemsize}"]
    fields = np.zeros((), LAYOUT)
    fields["global_address"], fields["rank"], fields["mark"] = address, len(dims) - 1, _MARK
    fields["global_stride"][: len(strides)] = [stride % 2**32 for stride in strides]
    fields["high_stride"][: len(strides)] = [stride >> 32 for stride in strides]
    fields["global_dim"][: len(dims)] = [size % 2**32 for size in dims]
    fields["box_dim"][: len(box)], fields["element_stride"] = [size % 256 for size in box], 1
    narrow = [number for number, form in NARROW.items() if form == (dtype, padded)]
    fields["elemtype"] = TF32 if tf32 else narrow[0] if narrow else ELEMENTS.index(names[0])
    fields["swizzle_mode"], fields["swizzle_atomicity"] = (swizzle // 32).bit_length(), swizzle_unit // 32
    fields["fill_mode"] = nan_fill
    return fields.tobytes()


def encode_argument(tensor: TiledMap, address: int) -> bytes:
    options = tensor.swizzle, tensor.tf32, tensor.nan_fill, tensor.swizzle_unit, tensor.padded
    return encode(address, tensor.dtype, tensor.dims, tensor.strides, tensor.box, *options)


def row_sizes(data: bytes) -> Iterator[int]:
    """The bytes in a row of each tensor that the host has mapped in a parameter."""
    for start in range(0, len(data) - LAYOUT.itemsize + 1, 64):
        if data.startswith(_MARK, start + OFFSETS["mark"]):
            fields = np.frombuffer(data, LAYOUT, 1, start)[0]
            yield int(fields["global_dim"][0]) * TYPES[ELEMENTS[fields["elemtype"]]].number.itemsize
