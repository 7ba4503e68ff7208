"""`cvt` to and from pairs of Blackwell's 4-bit and 6-bit floats, and of its scales, which are powers of two.

Only the forms that NVIDIA's headers use on a B200 are here, since those can be checked against the headers'
own software. The first of two sources goes to the upper half of the result.
"""

from functools import partial

import ml_dtypes
import numpy as np

from gemmbook.emulator.datatypes import TYPES, U32
from gemmbook.emulator.jit.values import Value, intrinsic, isnan, maximum, minimum, where

from .formats import format_of
from .operation import Elementwise, Opcode, Operation, builds, halves, join, operation

_ELEMENTS, _SCALES = ("e2m1x2", "e2m3x2", "e3m2x2"), "ue8m0x2"
_HALVES = ("f16x2", "bf16x2")
_BIAS, _FRACTION_BITS = 127, 23  # of float32
_LEAST_SCALE, _NAN_SCALE = 2.0**-127, 0xFF


def _power_of_two(biased_exponent: Value) -> Value:
    return (biased_exponent << _FRACTION_BITS).view(np.float32)


def _to_element(info: ml_dtypes.finfo, value: Value) -> Value:
    """To the nearest, ties to even. These formats have no infinity and no NaN: NaN becomes the largest."""
    magnitude = where(isnan(value), float(info.max), minimum(abs(value), float(info.max)))
    least = _BIAS + int(info.minexp)
    exponent = maximum(magnitude.bits >> _FRACTION_BITS, least)
    steps = intrinsic("rint", magnitude / _power_of_two(exponent - int(info.nmant))).astype(U32)
    sign = where(isnan(value), 0, value.bits >> 31)
    return (exponent - least << int(info.nmant)) + steps | sign << int(info.bits) - 1


def _from_element(info: ml_dtypes.finfo, code: Value) -> Value:
    fraction_bits, sign_bit = int(info.nmant), int(info.bits) - 1
    magnitude = code & (1 << sign_bit) - 1
    doublings = maximum(magnitude >> fraction_bits, 1) - 1
    steps = (magnitude - (doublings << fraction_bits)).astype(np.float32)
    value = steps * _power_of_two(doublings + (_BIAS + int(info.minexp) - fraction_bits))
    return (value.bits | code >> sign_bit << 31).view(np.float32)


def _to_scale(rounds_up: bool, saturates: bool, value: Value) -> Value:
    """The sign is dropped, and there is no zero."""
    bits = abs(value).bits
    if rounds_up:
        bits = where(abs(value) > _LEAST_SCALE, bits + ((1 << _FRACTION_BITS) - 1), 0)
    return where(isnan(value), _NAN_SCALE, minimum(bits >> _FRACTION_BITS, _NAN_SCALE - saturates))


def _from_scale(code: Value) -> Value:
    return where(code == _NAN_SCALE, np.nan, maximum(_power_of_two(code), _LEAST_SCALE))


def _narrowing(source: str, result: str, encode: Elementwise) -> Operation:
    read, (width, storage, *_) = format_of(source).single, TYPES[result]

    def pair(high: Value, low: Value) -> Value:
        return (encode(read(high)) << width // 2 | encode(read(low))).astype(storage)

    if source == "f32":
        return operation([source] * 2, result, pair)
    return operation([source], result, lambda both: pair(*halves(both)[::-1]))


def _widening(source: str, result: str, decode: Elementwise) -> Operation:
    write, width = format_of(result).encode, TYPES[source].bits // 2

    def pair(both: Value) -> Value:
        codes = both.astype(U32) & (1 << width) - 1, both.astype(U32) >> width
        return join(*(write(decode(code)) for code in codes))

    return operation([source], result, pair)


@builds("cvt", ("f32", *_HALVES, *_ELEMENTS, _SCALES))
def _convert(op: Opcode) -> Operation | None:
    if len(op.types) != 2:
        return None
    result, source = op.types
    if result in _ELEMENTS and source in ("f32", *_HALVES) and op.take("rn") and op.take("satfinite"):
        return _narrowing(source, result, partial(_to_element, ml_dtypes.finfo(TYPES[result].number)))
    if source in _ELEMENTS and result in _HALVES and op.take("rn"):
        return _widening(source, result, partial(_from_element, ml_dtypes.finfo(TYPES[source].number)))
    if result == _SCALES and source in ("f32", "bf16x2") and (mode := op.take("rz", "rp")):
        return _narrowing(source, result, partial(_to_scale, mode == "rp", bool(op.take("satfinite"))))
    if (result, source) == ("bf16x2", _SCALES) and op.take("rn"):
        return _widening(source, result, _from_scale)
    return None
