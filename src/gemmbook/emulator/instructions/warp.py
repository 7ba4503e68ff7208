"""Shuffles, votes, matches and reductions: the lanes of a warp reading each other's registers."""

from typing import Any

import numpy as np

from gemmbook.emulator.batch import Batch
from gemmbook.emulator.datatypes import BOOL, S32, U32, WARP, dtype_of
from gemmbook.emulator.decode import Instruction, decoder
from gemmbook.emulator.instructions.undefined_rules import doubt_of, number_of
from gemmbook.emulator.jit import Code, I32s, U32s, inline, native
from gemmbook.emulator.jit.values import splat, symbolic, vector, where
from gemmbook.emulator.lanes import FULL, LANES, each_lane, in_mask
from gemmbook.emulator.static import StaticInstruction
from gemmbook.emulator.undefined import ABSENT, UNNAMED, Undefined, arising

_REDUCTIONS = ("add", "min", "max", "and", "or", "xor")
_MAGNITUDE, _INFINITY = 0x7FFF_FFFF, 0x7F80_0000  # of a float32
_SOURCE, _OPERAND, _RESULT, _FLAG = range(1, 5)  # a shuffle's rows, after that of its members


@inline
def _note_exchange(m: Batch, warp: int, mask: int) -> None:
    """A whole warp that exchanges values has had the answers to its loads."""
    if m.live[warp] & ~mask == 0:
        m.ordering.converged[warp] = m.ordering.now


@decoder("activemask")
def active_mask(ins: Instruction) -> Code:
    """The lanes that happen to execute this together."""
    result = ins.result(0, U32)

    @native
    def run(m: Batch, ins: StaticInstruction) -> None:
        for warp, mask in m.executing():
            result.at(m, ins).write(warp, splat(symbolic(mask, U32), WARP), mask)

    return run


def _partners(mode: str, operand: Any, limits: Any) -> tuple[Any, Any]:
    """The lane that each lane reads, and whether that is within its segment of the warp."""
    lane, operand = symbolic(LANES), operand & WARP - 1
    segment = limits >> 8 & WARP - 1  # the bits of a lane's number that say which segment it is in
    first = lane & segment
    limit = first | limits & WARP - 1 & ~segment
    source = {"up": lane - operand, "down": lane + operand, "bfly": lane ^ operand}.get(
        mode, first | operand & ~segment
    )
    in_range = source >= limit if mode == "up" else source <= limit
    return where(in_range, source, lane), in_range


@decoder("shfl.sync")
def shuffle(ins: Instruction) -> Code:
    """Each lane takes another's value, or keeps its own if that lane is outside its segment of the warp."""
    members, mode = (
        ins.converge(-1),
        next(part for part in ins.parts if part in ("up", "down", "bfly", "idx")),
    )
    source, operand, (target, *flags) = ins.source(1, U32), ins.source(2, S32), ins.items(0)
    result, flag = ins.result(target, U32), tuple([ins.result(each, BOOL) for each in flags])
    limits = ins.source(3, S32)

    @native
    def run(m: Batch, ins: StaticInstruction) -> None:
        named, value, choice, bounds = [each.at(m, ins) for each in (members, source, operand, limits)]
        values, partners, undefined = (
            U32s.at(m.staging.start),
            I32s.at(m.staging.start) + WARP,
            Undefined.of(m),
        )
        for warp, mask in m.executing():
            lanes, in_range = _partners(mode, choice.read(warp), bounds.read(warp))
            values.put(0, value.read(warp))
            partners.put(0, lanes)
            unnamed = (named.read(warp) >> lanes & 1 == 0).ballot()
            if undefined.has_doubts or unnamed or mask != FULL:
                _follow_undefined(m, ins, warp, partners, unnamed)
            result.at(m, ins).write(
                warp, vector([symbolic(values[partners[lane]], U32) for lane in tuple(range(WARP))]), mask
            )
            for each in flag:
                each.at(m, ins).write(warp, in_range, mask)
            _note_exchange(m, warp, mask)

    return run


@native
def _follow_undefined(m: Batch, ins: StaticInstruction, warp: int, partners: I32s, unnamed: int) -> None:
    """Note what is undefined in the result of a shuffle from these lanes."""
    mask, first, number = m.mask[warp], warp * WARP, number_of(ins, _RESULT)
    value, choice, undefined = doubt_of(m, ins, _SOURCE), doubt_of(m, ins, _OPERAND), Undefined.of(m)
    if number_of(ins, _FLAG) >= 0:
        undefined.define(number_of(ins, _FLAG), warp, mask)
    if number < 0:
        return
    if mask == FULL and not (unnamed | value.within(warp) | choice.within(warp)):
        undefined.define(number, warp, mask)
        return
    bits, origins = m.addresses, m.addresses + WARP  # the result may be the source too
    for lane in each_lane(mask):
        partner = partners[lane]
        is_there = mask >> partner & 1
        cause = UNNAMED if unnamed >> lane & 1 else 0 if is_there else ABSENT
        own = max(choice.origin_at(first + lane), arising(m, cause) if cause else 0)
        bits[lane] = -1 if own else value.bits_at(first + partner)
        origins[lane] = max(own, value.origin_at(first + partner) if is_there else 0)
    for lane in each_lane(mask):
        undefined.put(m, number, first + lane, bits[lane], origins[lane])


@decoder("vote.sync", "vote.ballot.sync")
def vote(ins: Instruction) -> Code:
    """Whether a predicate holds in all the lanes, in any, in all or none (`uni`), or in which (`ballot`)."""
    members, source = ins.converge(-1), ins.source(1, BOOL)
    mode = next(part for part in ins.parts if part in ("ballot", "any", "all", "uni"))
    result = ins.result(0, U32 if mode == "ballot" else BOOL)

    @native
    def run(m: Batch, ins: StaticInstruction) -> None:
        for warp, mask in m.executing():
            present = members.at(m, ins).read(warp) & mask
            ayes = present & source.at(m, ins).mask(warp)
            answer = (
                ayes
                if mode == "ballot"
                else ayes != 0
                if mode == "any"
                else (ayes == present) | (ayes == 0) & (mode == "uni")
            )
            result.at(m, ins).write(warp, answer, mask)
            _note_exchange(m, warp, mask)

    return run


@decoder("match")
def match(ins: Instruction) -> Code:
    """The lanes that have this lane's value; for `all`, none unless every lane has it."""
    members, source, (target, *flags) = ins.converge(-1), ins.source(1, dtype_of(ins.types[0])), ins.items(0)
    result, flag, takes_any = (
        ins.result(target, U32),
        tuple([ins.result(each, BOOL) for each in flags]),
        "any" in ins.parts,
    )

    @native
    def run(m: Batch, ins: StaticInstruction) -> None:
        value, equal = source.at(m, ins), U32s.at(m.staging.start)
        for warp, mask in m.executing():
            for lane in each_lane(mask):
                equal[lane] = (value.read(warp) == value.get(warp * WARP + lane)).ballot()
            present = members.at(m, ins).read(warp) & mask
            peers = equal.vector() & present
            result.at(m, ins).write(warp, peers if takes_any else where(peers == present, peers, 0), mask)
            for each in flag:
                each.at(m, ins).write(warp, peers == present, mask)
            _note_exchange(m, warp, mask)

    return run


def _in_order(bits: Any) -> Any:
    """From a float's bits to an integer that sorts as the float does, and back. Both extremes are NaNs."""
    return bits ^ bits >> 31 & _MAGNITUDE


@decoder("redux.sync")
def reduce(ins: Instruction) -> Code:
    """One number from the values of all the lanes in the mask. Floats are compared as integers."""
    is_float, of_magnitudes, keeps_nan = (part in ins.parts for part in ("f32", "abs", "NaN"))
    dtype = S32 if is_float else dtype_of(ins.types[0])
    members, source, result = ins.converge(-1), ins.source(1, dtype), ins.result(0, dtype)
    name, limits = next(part for part in ins.parts if part in _REDUCTIONS), np.iinfo(dtype)
    neutral = {"min": limits.max, "and": -1, "max": limits.min}.get(name, 0)

    @native
    def run(m: Batch, ins: StaticInstruction) -> None:
        for warp, mask in m.executing():
            values, present, left = source.at(m, ins).read(warp), members.at(m, ins).read(warp) & mask, mask
            if is_float:
                is_nan, bits = (
                    values & _MAGNITUDE > _INFINITY,
                    values & _MAGNITUDE if of_magnitudes else values,
                )
                values = where(is_nan, ~neutral if keeps_nan else neutral, _in_order(bits))
            while left:
                group = present[(left & -left).bit_length() - 1].astype(np.int64)
                lanes, total = (
                    (present == group).ballot() & left,
                    where(in_mask(group), values, neutral).reduce(name),
                )
                result.at(m, ins).write(
                    warp, splat((_in_order(total) if is_float else total).astype(dtype), WARP), lanes
                )
                left ^= lanes
            _note_exchange(m, warp, mask)

    return run


@decoder("elect")
def elect(ins: Instruction) -> Code:
    """Choose one lane of a warp: the lowest."""
    members, (leader, chosen) = ins.converge(1), ins.items(0)
    result, flag = ins.result(leader, U32), ins.result(chosen, BOOL)

    @native
    def run(m: Batch, ins: StaticInstruction) -> None:
        for warp, mask in m.executing():
            candidates = members.at(m, ins).read(warp) & mask
            lowest = ((candidates & -candidates) - 1).bit_count()
            result.at(m, ins).write(warp, lowest, mask)
            flag.at(m, ins).write(warp, lowest == LANES, mask)

    return run
