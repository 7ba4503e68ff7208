"""The arithmetic that came with sm_100: pairs of float32, mixed precision, and extremes of three."""

from functools import reduce

import numpy as np

from gemmbook.emulator.jit.values import Value

from . import floating
from .formats import format_of
from .operation import Opcode, Operation, builds, operation


@builds("add sub mul fma", ["f32x2"])
def _on_pairs(op: Opcode) -> Operation | None:
    op.type = "f32"
    single = floating.arithmetic(op)
    assert single

    def both(*pairs: Value) -> Value:
        return single.function(*(each.view(np.float32) for each in pairs)).view(np.uint64)

    return operation(["f32x2"] * len(single.sources), "f32x2", both, 2 * single.flops)


@builds("add sub fma", ["f16", "bf16"])
def _in_mixed_precision(op: Opcode) -> Operation | None:
    """As in `add.f32.f16`, where the last operand and the result are float32."""
    if op.types[:-1] != ["f32"]:
        return None
    narrow, op.types, op.type = op.type, ["f32"], "f32"
    single = floating.arithmetic(op)
    assert single

    def widening(*numbers: Value) -> Value:
        return single.function(*map(format_of(narrow).single, numbers[:-1]), numbers[-1])

    return operation([narrow] * (len(single.sources) - 1) + ["f32"], "f32", widening, single.flops)


@builds("min max", ["f32"])
def _extreme_of_three(op: Opcode) -> Operation | None:
    of_magnitudes, of_two = op.take("abs"), floating.extreme(op)
    assert of_two

    def choose(*numbers: Value) -> Value:
        return reduce(of_two.function, map(abs, numbers) if of_magnitudes else numbers)

    return operation(["f32"] * 3, "f32", choose)
