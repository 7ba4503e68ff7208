"""PTX's types as NumPy's, and its ways of writing a number."""

import re
from typing import NamedTuple

import ml_dtypes
import numpy as np
from numpy.typing import DTypeLike

BOOL = np.dtype(np.bool_)
U8, U16, U32, U64 = (np.dtype(f"u{size}") for size in (1, 2, 4, 8))
S32, S64 = np.dtype(np.int32), np.dtype(np.int64)

WARP = 32


class PtxType(NamedTuple):
    """A value of `bits` bits is carried as `storage`, and computed with as one `number` or a packed pair.

    A float has `precision` significant bits. One that NumPy cannot compute with is carried as its bits.
    """

    bits: int
    storage: np.dtype
    number: np.dtype
    precision: int = 0


def _type(storage: DTypeLike, number: DTypeLike | None = None, precision: int = 0) -> PtxType:
    dtype = np.dtype(storage)
    return PtxType(8 * dtype.itemsize, dtype, np.dtype(number or dtype), precision)


TYPES: dict[str, PtxType] = {
    "pred": PtxType(1, BOOL, BOOL),
    **{f"s{bits}": _type(f"int{bits}") for bits in (8, 16, 32, 64)},
    **{f"{kind}{bits}": _type(f"uint{bits}") for kind in "ub" for bits in (8, 16, 32, 64)},
    "b128": _type("V16"),
    "f64": _type(np.float64, precision=53),
    "f32": _type(np.float32, precision=24),
    "tf32": _type(U32, np.float32, 11),
    "f16": _type(U16, np.float16, 11),
    "bf16": _type(U16, ml_dtypes.bfloat16, 8),
    "e4m3": _type(U8, ml_dtypes.float8_e4m3fn, 4),
    "e5m2": _type(U8, ml_dtypes.float8_e5m2, 3),
}
TYPES |= {
    f"{name}x2": _type(f"uint{2 * TYPES[name].bits}", TYPES[name].number.type, TYPES[name].precision)
    for name in ("s16", "u16", "f32", "f16", "bf16", "e4m3", "e5m2")
}
TYPES |= {  # these come only in pairs, and a 6-bit number takes a whole byte
    "e2m1x2": _type(U8, ml_dtypes.float4_e2m1fn, 2),
    "e2m3x2": _type(U16, ml_dtypes.float6_e2m3fn, 4),
    "e3m2x2": _type(U16, ml_dtypes.float6_e3m2fn, 3),
    "ue8m0x2": _type(U16, ml_dtypes.float8_e8m0fnu, 1),
}


def is_type(word: str) -> bool:
    """Whether a word of an opcode names a type."""
    return word in TYPES


def type_bits(name: str) -> int:
    """The width of a type; a predicate has one bit."""
    if name not in TYPES:
        raise NotImplementedError(f"the type .{name}")
    return TYPES[name].bits


def unsigned(bits: int) -> np.dtype:
    """The type that holds the raw bits of a register."""
    if bits > 64:
        raise NotImplementedError(f"{bits}-bit registers")
    return BOOL if bits == 1 else np.dtype(f"u{bits // 8}")


def dtype_of(name: str) -> np.dtype:
    """The type in which a PTX type is carried."""
    return _in_a_register(name).storage


def number_type(name: str) -> np.dtype:
    """The type in which to compute with a PTX type, or with each half of a packed one."""
    return _in_a_register(name).number


def _in_a_register(name: str) -> PtxType:
    unsigned(type_bits(name))  # refuses a type that is unknown or too wide
    return TYPES[name]


def round_up(size: int, multiple: int) -> int:
    """The first multiple that is at least `size`."""
    return -(-size // multiple) * multiple


def parse_integer(text: str) -> int:
    """An integer in any of PTX's bases."""
    text = text.rstrip("Uu")
    return int(text, 8) if re.fullmatch(r"-?0\d+", text) else int(text, 0)


def parse_number(text: str, dtype: np.dtype) -> np.ndarray:
    """A literal as a 1×1 array. `0f` and `0d` introduce the bits of a float and a double."""
    if text[:2].lower() in ("0f", "0d"):
        size = 4 if text[1] in "fF" else 8
        value = np.array([[int(text[2:], 16)]], f"u{size}").view(f"f{size}")
        return value.view(dtype) if size == dtype.itemsize else value.astype(dtype)
    if dtype.kind == "f":
        return np.array([[parse_integer(text) if "x" in text.lower() else float(text)]], dtype)
    return constant(parse_integer(text), dtype)


def constant(value: int, dtype: np.dtype) -> np.ndarray:
    """An integer as a 1×1 array, wrapped to fit."""
    return np.array([[value % 2**64]], U64).astype(dtype)
