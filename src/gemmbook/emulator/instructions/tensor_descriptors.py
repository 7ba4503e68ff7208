"""The instruction descriptor of `tcgen05.mma`, which gives a product's shape and types."""

import threading
from functools import cache

import ml_dtypes
import numpy as np

from gemmbook.emulator.batch import Batch
from gemmbook.emulator.jit import Array, Record, host

K_BYTES = 32  # of a row of A, in one instruction
F16, F32, S32 = range(3)  # the types of the accumulators, D, as the descriptor numbers them
_NARROW = {0: "e4m3", 1: "e5m2", 3: "e2m3", 4: "e3m2", 5: "e2m1"}
# For each kind of product, the types of its inputs and of D, by their numbers in the descriptor.
KINDS: dict[str, tuple[dict[int, str], dict[int, str]]] = {
    "f16": ({0: "f16", 1: "bf16"}, {F16: "f16", F32: "f32"}),
    "tf32": ({2: "tf32"}, {F32: "f32"}),
    "f8f6f4": (_NARROW, {F16: "f16", F32: "f32"}),
    "i8": ({0: "u8", 1: "s8"}, {S32: "s32"}),
    "mxf8f6f4": (_NARROW, {}),
    "mxf4": ({1: "e2m1"}, {}),
    "mxf4nvf4": ({1: "e2m1"}, {}),
}
_SCALES_A_ROW = {"scale_vec::1X": 1, "scale_vec::2X": 2, "scale_vec::4X": 4, "block16": 4}
_TYPES = {  # with their bits
    "e2m1": (ml_dtypes.float4_e2m1fn, 4),
    "e2m3": (ml_dtypes.float6_e2m3fn, 6),
    "e3m2": (ml_dtypes.float6_e3m2fn, 6),
    "e4m3": (ml_dtypes.float8_e4m3fn, 8),
    "e5m2": (ml_dtypes.float8_e5m2, 8),
    "e8m0": (ml_dtypes.float8_e8m0fnu, 8),
    "u8": (np.uint8, 8),
    "s8": (np.int8, 8),
    "f16": (np.float16, 16),
    "bf16": (ml_dtypes.bfloat16, 16),
}
_making = threading.Lock()


class _Values(Array[float]):
    dtype = np.dtype(np.float32)


class Input(Record):
    """A or B. Each 16 bytes start with `count` numbers of so many `bits`, and any rest is padding."""

    bits: int
    count: int
    values: _Values  # by their bits; none for TF32
    mn_major: bool
    first_scale: int  # the byte of a cell of tensor memory at which its scales start


class Product(Record):
    """What a descriptor says. `m` and `n` are those of both blocks, if there are two."""

    descriptor: int
    m: int
    n: int
    k: int
    a: Input
    b: Input
    d_type: int
    scales: int  # for each row, or 0
    scale_values: _Values
    is_sparse: bool
    selector: int  # of the column that has a sparse A's positions


class _Invalid(Exception):
    """No GPU takes the descriptor. The text goes on from "it has"."""


def _bits(word: int, first: int, count: int) -> int:
    return word >> first & (1 << count) - 1


@cache
def _values(name: str) -> np.ndarray:
    if name == "ue4m3":  # whose top bit must be 0
        return np.where(np.arange(256) < 128, _values("e4m3"), np.float32(np.nan))
    dtype, bits = _TYPES[name]
    with np.errstate(invalid="ignore"):
        return np.arange(1 << bits).astype(f"u{np.dtype(dtype).itemsize}").view(dtype).astype(np.float32)


def _input(kind: str, name: str, mn_major: int, first_scale: int) -> Input:
    bits = 32 if name == "tf32" else _TYPES[name][1]
    if mn_major and bits < 8:
        raise _Invalid(f"a transposed input of {bits} bits. Such an input must be K-major.")
    count, values = 16 if "f6" in kind else 128 // bits, None if name == "tf32" else _values(name)
    return Input(bits=bits, count=count, values=values, mn_major=mn_major, first_scale=first_scale)


def _shape(descriptor: int, kind: str, blocks: int) -> tuple[int, int]:
    m, n = 16 * _bits(descriptor, 24, 5), 8 * _bits(descriptor, 17, 6)
    heights = (128,) if kind.startswith("mx") and blocks == 1 else (64 * blocks, 128 * blocks)
    has_transposed_bytes = _bits(descriptor, 16, 1) and kind not in ("f16", "tf32")
    step = blocks * (16 if has_transposed_bytes or (kind == "i8" and (n > 32 or blocks == 2)) else 8)
    if m not in heights or not 0 < n <= 256 or n % step:
        raise _Invalid(
            f"M = {m} and N = {n}. This instruction takes M = {' or '.join(map(str, heights))}, and an N up "
            f"to 256 that is a multiple of {step}.\nLikely mistake: bits 24 to 28 hold M / 16, and bits 17 "
            f"to 22 hold N / 8.{' Both are those of the whole pair.' * (blocks == 2)}"
        )
    return m, n


def _scales(
    descriptor: int, kind: str, parts: tuple[str, ...], inputs: tuple[Input, Input]
) -> tuple[int, str]:
    """How many a row has, and their type."""
    count = next((_SCALES_A_ROW[part] for part in parts if part in _SCALES_A_ROW), 1 if "f6" in kind else 2)
    if not _bits(descriptor, 23, 1) and count != 4:
        raise _Invalid("scales in ue4m3, which only blocks of 16 take. For ue8m0, set bit 23.")
    for name, each in zip("AB", inputs, strict=True):
        if each.first_scale % count:
            raise _Invalid(f"byte {each.first_scale} for the first of {name}'s scales, which go in {count}s.")
    return count, "e8m0" if _bits(descriptor, 23, 1) else "ue4m3"


@cache  # which also keeps each one alive for native code
def _product(descriptor: int, parts: tuple[str, ...]) -> Product:
    kind, blocks, is_sparse = kind_of(parts), 1 + ("cta_group::2" in parts), "sp" in parts
    (names, d_types), (m, n) = KINDS[kind], _shape(descriptor, kind, blocks)
    a, b, d = _bits(descriptor, 7, 3), _bits(descriptor, 10, 3), _bits(descriptor, 4, 2)
    is_scaled = not d_types  # D is then float32, and its field says where B's scales start
    if not {a, b} <= names.keys() or not (is_scaled or d in d_types):
        choices = [", ".join(f"{key} for {name}" for key, name in each.items()) for each in (names, d_types)]
        raise _Invalid(
            f"the types {a} for A and {b} for B{f', and {d} for D' * bool(d_types)}. "
            f"The inputs of kind::{kind} are {choices[0]}.{f' Its D is {choices[1]}.' * bool(d_types)}"
        )
    if kind == "f16" and d == F16 and (a or b):
        raise _Invalid("inputs in bf16, whose accumulators must be in f32 and not f16. Set bit 4.")
    if _bits(descriptor, 2, 1) != is_sparse:
        raise _Invalid(
            f"{int(not is_sparse)} in bit 2, which must be 1 for tcgen05.mma.sp and 0 for the rest."
        )
    if reserved := descriptor & (1 << 6 | (1 << 23 | 1 << 29) * (not is_scaled)):
        raise _Invalid(f"bit {reserved.bit_length() - 1} set, which is reserved in kind::{kind}.")
    if _bits(descriptor, 3, 1) or _bits(descriptor, 13, 2) or descriptor >> 31:
        raise NotImplementedError("saturation, negation or a longer K")
    if m == 64 * blocks and (is_sparse or is_scaled):
        raise NotImplementedError("scales or sparsity, and 64 rows to a block")
    if is_sparse and kind not in ("f16", "mxf8f6f4", "mxf4nvf4"):
        raise NotImplementedError("a sparse input of this kind")
    first = _input(kind, names[a], _bits(descriptor, 15, 1), _bits(descriptor, 29, 2))
    second = _input(kind, names[b], _bits(descriptor, 16, 1), d)
    if not is_scaled and min(first.bits, second.bits) < 8:
        raise NotImplementedError("an input of fewer than 8 bits that has no scales")
    found = Product(descriptor=descriptor, m=m, n=n, a=first, b=second, d_type=F32 if is_scaled else d)
    found.set(k=2 * first.count << is_sparse, is_sparse=is_sparse, selector=descriptor & 1)
    if is_scaled:
        found.scales, name = _scales(descriptor, kind, parts, (first, second))
        found.set(scale_values=_values(name))
    return found


def kind_of(parts: tuple[str, ...]) -> str:
    return next(part.removeprefix("kind::") for part in parts if part.startswith("kind::"))


@host
def read_product(m: Batch, lane: int, descriptor: int) -> Product:
    """For the current instruction."""
    try:
        with _making:  # the cache keeps only one of two that cores make at once
            return _product(descriptor, m.instruction.parts)
    except _Invalid as error:
        problem = f"Its instruction descriptor, {descriptor:#010x}, has {error}"
        raise m.fault("out-of-bounds", problem, lane) from None
    except NotImplementedError as lack:
        raise m.lacks(f"`{m.instruction.opcode}` with {lack}") from None
