"""`atom` and `red`. Lanes take their turns in order, which is one of the orders that a GPU may choose."""

import operator
from collections.abc import Callable
from typing import Any

from gemmbook.emulator import wavefronts
from gemmbook.emulator.access import spare_access
from gemmbook.emulator.batch import Batch
from gemmbook.emulator.datatypes import TYPES, dtype_of
from gemmbook.emulator.decode import Instruction, decoder
from gemmbook.emulator.handover import Handover
from gemmbook.emulator.jit import Code, native
from gemmbook.emulator.jit.values import Value, load, maximum, minimum, store, symbolic, vector, where
from gemmbook.emulator.load_store import check_updates, fence, locate_lanes
from gemmbook.emulator.operands import places
from gemmbook.emulator.regions import SPACES
from gemmbook.emulator.scalar.formats import format_of
from gemmbook.emulator.static import StaticInstruction

# The new value in memory, from the old one and the instruction's operands.
_UPDATES: dict[str, Callable[..., Any]] = {
    "add": operator.add,
    "min": lambda old, new: minimum(new, old),
    "max": lambda old, new: maximum(new, old),
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
    "exch": lambda old, new: new,
    "cas": lambda old, expected, new: where(old == expected, new, old),
    "inc": lambda old, top: where(old >= top, 0, old + 1),
    "dec": lambda old, top: where((old == 0) | (old > top), top, old - 1),
}


def updated(name: str, kind: str, old: Value, *operands: Value) -> Value:
    given = [symbolic(each, old.dtype) for each in operands]
    if not TYPES[kind].precision or kind in ("f32", "f64"):
        return _UPDATES[name](old, *given)
    number = format_of(kind)  # of 16 bits, alone or in a pair
    halves = (number.decode(vector([each]).view(number.storage)) for each in (old, *given))
    return number.encode(_UPDATES[name](*halves)).view(old.dtype)[0]


@decoder("atom", "red")
def atomic(ins: Instruction) -> Code:
    """An update of memory that nothing can interrupt. `atom` also returns what was there."""
    name = next((part for part in ins.parts if part in _UPDATES), None)
    if name is None or "async" in ins.parts:
        raise NotImplementedError
    kind, first = ins.types[0], 2 if ins.parts[0] == "atom" else 1
    dtype, address = dtype_of(kind), ins.address(first - 1)
    operands = tuple([ins.sources(first + index, dtype) for index in range(2 if name == "cas" else 1)])
    results = ins.results(0, dtype) if first == 2 else ()
    ins.touches(len(operands[0]) * dtype.itemsize, ins.space)
    ins.counting, ins.scope = wavefronts.TAKES_TURNS, ("cta" in ins.parts) + 2 * ("cluster" in ins.parts)
    ins.keep([SPACES[ins.space], not {"release", "acq_rel"}.isdisjoint(ins.parts)])
    is_sum = name == "add" and TYPES[kind].precision > 0

    @native
    def run(m: Batch, ins: StaticInstruction) -> None:
        if ins.numbers[1]:
            fence(m, not ins.scope)
        access, changed = spare_access(m), m.chosen
        access.describe(ins.numbers[0], ins.width, True)
        locate_lanes(m, access, address.at(m, ins), m.mask)
        check_updates(m, access, name != "exch")
        inputs, targets = [places(m, ins, each) for each in operands], places(m, ins, results)
        changed.clear(m.warps)
        for request in access.each():
            data, differing = request.region.data, 0
            for lane, position in request.each():
                for index in tuple(range(len(operands[0]))):
                    old = load(data.place(position + index * dtype.itemsize), dtype)
                    new = updated(name, kind, old, *[each[index].get(lane) for each in inputs])
                    store(data.place(position + index * dtype.itemsize), new)
                    differing |= (new != old) << (lane & 31)
                    if results:
                        targets[index].set(lane, old)
            changed[request.warp] |= differing
        # A plain sum of floats is data and not a flag. A split product has one for each element.
        if m.hands_over and (not is_sum or ins.returns_a_value or ins.numbers[1]):
            Handover.of(m).exchange(m, access, ins.returns_a_value, changed)

    return run
