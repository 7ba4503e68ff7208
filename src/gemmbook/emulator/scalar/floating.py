"""Floating-point arithmetic. It is the host's own where that is exact, and otherwise goes through float64.

The `.approx` instructions give the correctly rounded value, which lies within the error that PTX allows them.
"""

import math
import operator
from functools import partial

import numpy as np

from gemmbook.emulator.jit.values import Value, copysign, intrinsic, isnan, maximum, minimum, signbit, where

from . import elementary
from .exact import directed64, directed_sum, sum_to_odd
from .formats import BF16, F16, F32, F64, Format, format_of, rectify, saturate
from .operation import FLOATS, Elementwise, Opcode, Operation, builds, lane_by_lane, on_both_halves, operation

_ARITY = {"add": 2, "sub": 2, "mul": 2, "div": 2, "fma": 3, "mad": 3, "rcp": 1, "sqrt": 1}

# What the host rounds to nearest, in float32 and float64 alike.
_NEAREST: dict[str, Elementwise] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "div": operator.truediv,
    "fma": partial(intrinsic, "fma"),
    "rcp": lambda a: 1 / a,
    "sqrt": partial(intrinsic, "sqrt"),
}

# With over twice the operands' precision, results that round into their format as the true value would.
_WIDE: dict[str, Elementwise] = _NEAREST | {
    "add": sum_to_odd,
    "sub": lambda a, b: sum_to_odd(a, -b),
    "fma": lambda a, b, c: sum_to_odd(a * b, c),
}

_APPROXIMATE: dict[str, Elementwise] = {
    "rsqrt": lambda a: 1 / intrinsic("sqrt", a),
    "sin": elementary.sin,
    "cos": elementary.cos,
    "tanh": elementary.tanh,
    "ex2": elementary.exp2,
    "lg2": elementary.log2,
}


def _on_numbers(op: Opcode, function: Elementwise, arity: int, mode: str = "rn", flops: int = 1) -> Operation:
    """Apply a function to the operands' values and round its result, honouring `.ftz`, `.sat` and `.relu`."""
    number = format_of(op.type)
    flushes, clamp = op.take("ftz"), {"sat": saturate, "relu": rectify}.get(op.take("sat", "relu"))
    flush = number.flush if flushes else lambda value: value

    def element(*stored: Value) -> Value:
        # A result is flushed even if it would round up to the smallest normal number.
        value = flush(function(*(flush(number.native(each)) for each in stored)))
        return number.encode(clamp(value) if clamp else value, mode)

    if op.type.endswith("x2"):
        return operation([op.type] * arity, op.type, on_both_halves(element), 2 * flops)
    return operation([op.type] * arity, op.type, element, flops)


def _in_float64(function: Elementwise) -> Elementwise:
    return lambda *operands: function(*(each.astype(np.float64) for each in operands))


def _flushed_before_rounding(name: str, *operands: Value) -> Value:
    """A float32 result for `.ftz`. The smallest normal number may be a subnormal one, rounded up."""

    def exactly(*numbers: Value) -> Value:
        return F32.encode(F32.flush(_in_float64(_WIDE[name])(*numbers)))

    result = _NEAREST[name](*operands)
    return lane_by_lane(result, abs(result) == F32.smallest_normal, exactly, *operands)


def _bf16_fma(a: Value, b: Value, c: Value) -> Value:
    """The product is exact in float32, unless it overflows or underflows."""

    def exactly(*numbers: Value) -> Value:
        return BF16.native(BF16.encode(_in_float64(_WIDE["fma"])(*numbers)))

    size = abs(a * b)
    is_extreme = (size == math.inf) | ((size < F32.smallest_normal) & (a != 0) & (b != 0))
    return lane_by_lane(_WIDE["fma"](a, b, c), is_extreme, exactly, a, b, c)


def _to_nearest(name: str, number: Format, flushes: bool) -> Elementwise:
    """Apart from fma, a 16-bit result is the same for having been rounded to float32 first."""
    if number is F32 and flushes and name in ("mul", "div", "fma", "rcp"):
        return partial(_flushed_before_rounding, name)
    if number is BF16 and flushes:
        return _in_float64(_WIDE[name])
    if name == "fma" and number in (F16, BF16):
        return _bf16_fma if number is BF16 else _WIDE[name]
    return _NEAREST[name]


def _directed(name: str, number: Format, mode: str, *operands: Value) -> Value:
    """A result that rounds into the format, in this mode, as the true value would."""
    if mode == "rm" and name in ("add", "sub", "fma"):
        # The mirror image of rounding up, in which terms that cancel give -0 where other modes give +0.
        first, *middle, last = operands
        return -_directed(name, number, "rp", -first, *middle, -last)
    if number is not F64:
        return _in_float64(_WIDE[name])(*operands)
    if name in ("add", "sub"):
        return directed_sum(operands[0], operands[1] if name == "add" else -operands[1], mode)
    return directed64(name, _NEAREST[name](*operands), operands, mode)


@builds(" ".join(_ARITY), FLOATS)
def arithmetic(op: Opcode) -> Operation | None:
    if len(op.types) > 1:
        return None
    name, number = "fma" if op.name == "mad" else op.name, format_of(op.type)
    mode = op.take("rn", "rz", "rm", "rp") or "rn"
    nearest = _to_nearest(name, number, "ftz" in op.unread)
    function = nearest if mode == "rn" else partial(_directed, name, number, mode)
    return _on_numbers(op, function, _ARITY[name], mode, flops=2 if name == "fma" else 1)


def _upper_word(value: Value) -> Value:
    return (value.bits >> 32 << 32).view(np.float64)


@builds(" ".join([*_APPROXIMATE, "rcp", "sqrt"]), FLOATS)
def _approximate(op: Opcode) -> Operation | None:
    if not op.take("approx") or (op.type == "f64" and op.name not in ("rcp", "sqrt", "rsqrt")):
        return None
    flushes = "ftz" in op.unread
    if op.name in _APPROXIMATE:
        function = _in_float64(_APPROXIMATE[op.name])
    else:
        function = _to_nearest(op.name, format_of(op.type), flushes)
    if op.type == "f64" and flushes:  # these first guesses read and write only the upper 32 bits
        return _on_numbers(op, lambda a: _upper_word(function(_upper_word(a))), 1)
    return _on_numbers(op, function, 1)


@builds("div", ["f32"])
def _approximate_division(op: Opcode) -> Operation | None:
    kind, divide = op.take("approx", "full"), _to_nearest("div", F32, "ftz" in op.unread)

    def by_reciprocal(a: Value, b: Value) -> Value:
        return where(abs(b) > 2.0**126, a * copysign(0.0, b), divide(a, b))  # 1 / b is flushed to zero

    return _on_numbers(op, by_reciprocal if kind == "approx" else divide, 2) if kind else None


@builds("abs neg", FLOATS)
def _sign(op: Opcode) -> Operation:
    return _on_numbers(op, abs if op.name == "abs" else operator.neg, 1, flops=0)


@builds("copysign", ("f32", "f64"))
def _copy_sign(op: Opcode) -> Operation:
    return operation([op.type] * 2, op.type, lambda sign, magnitude: copysign(magnitude, sign))


@builds("min max", FLOATS)
def extreme(op: Opcode) -> Operation:
    """A NaN loses to a number unless the opcode says `.NaN`, and -0 is less than +0."""
    keeps_nan, magnitudes = op.take("NaN"), op.take("xorsign") and op.take("abs")
    pick, of_equals = (minimum, operator.or_) if op.name == "min" else (maximum, operator.and_)

    def choose(a: Value, b: Value) -> Value:
        chosen = where(a == b, of_equals(a.bits, b.bits).view(a.dtype), pick(a, b))
        return where(isnan(a if keeps_nan else b), a, chosen)

    def choose_magnitude(a: Value, b: Value) -> Value:
        chosen = choose(abs(a), abs(b))
        return where(signbit(a) != signbit(b), -chosen, chosen)

    return _on_numbers(op, choose_magnitude if magnitudes else choose, 2, flops=0)
