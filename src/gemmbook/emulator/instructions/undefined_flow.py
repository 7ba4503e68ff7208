"""Finds the instructions that may meet an undefined value, and gives each its rule. The rest run as they are.

Such a value is a fault once it decides a branch or an address, or reaches global memory. It is followed
through local memory. It is followed through shared memory too, as CUB passes a ragged tile's unused items
that way, unless the kernel can take it out again by TMA or as a matrix.
"""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from gemmbook.emulator.datatypes import type_bits
from gemmbook.emulator.decode import Instruction, decoder_of
from gemmbook.emulator.instructions import undefined_rules as rules
from gemmbook.emulator.jit import Code
from gemmbook.emulator.liveness import Liveness
from gemmbook.emulator.scalar.operation import INTEGERS
from gemmbook.emulator.syntax import Immediate, Register
from gemmbook.emulator.undefined import BRANCHES, GIVES, STORES

_BITWISE = {
    "mov",
    "selp",
    "and",
    "or",
    "xor",
    "not",
    "lop3",
    "shl",
    "shr",
    "shf",
    "prmt",
    "bfe",
    "bfi",
    "vote",
}
_FOLDED = {Immediate("0f7FC00000"), Immediate("0d7FF8000000000000")}
_FOLDED_BITS = {Immediate(str(0x7FC0_0000)), Immediate(str(0x7FF8 << 48))}
_SHARED = ("shared", "cluster", "generic")
_OTHER_READERS = ("ldmatrix", "wmma.load", "wgmma", "tcgen05", "cp.async.bulk", "cp.reduce")
_STRUCT_REACH = 16  # instructions between the stores that copy one struct


def follow_undefined(
    instructions: Sequence[Instruction],
    stand_ins: Sequence[Instruction],
    liveness: Liveness,
    follows_unwritten: bool,
) -> None:
    """Number the registers that may hold an undefined value, and wrap the handlers that touch them."""
    through_shared = not any(ins.opcode.startswith(_OTHER_READERS) for ins in instructions)
    sources = {ins.pc for ins in instructions if _is_source(ins)}
    doubtful = _reached(instructions, liveness.unset, sources)
    stores_doubts = through_shared and any(
        ins.parts[0] == "st" and ins.space in _SHARED and ins.reads & doubtful for ins in instructions
    )
    if stores_doubts or follows_unwritten:
        for ins in instructions:
            if ins.parts[0] == "ld" and ins.space in _SHARED:
                sources.add(ins.pc)
                ins.follows_unwritten = follows_unwritten
        doubtful = _reached(instructions, liveness.unset, sources)
    doubtful |= {row.slot for ins in stand_ins for row in ins.rows}
    numbers = liveness.doubtful
    numbers |= {
        slot: number for number, slot in enumerate(dict.fromkeys([*liveness.unset, *sorted(doubtful)]))
    }
    for ins in [*instructions, *stand_ins]:
        if ins.lack is not None or not any(row.slot in numbers for row in ins.rows):
            if ins.parts[0] == "shfl":
                ins.set(doubted=np.zeros(rules.HEADER, np.int64))
            continue
        rule, detail = _rule_for(ins)
        if rule is rules.storing:
            detail = through_shared | _may_be_padding(ins, instructions) << 1
        # A cp.async of no bytes ignores its source.
        ignored = 1 if ins.opcode.startswith("cp.async.c") else -1
        rows = [
            (index, row) for index, row in enumerate(ins.rows) if row.slot in numbers and index != ignored
        ]
        reads, writes = (
            [
                (numbers[row.slot], index, row.bits, row.role == "address")
                for index, row in rows
                if (row.role == "result") == written
            ]
            for written in (False, True)
        )
        when = (
            rules.ALWAYS
            if _is_folded(ins) or ins.follows_unwritten
            else rules.WITH_MARKS
            if ins.pc in sources and ins.width
            else rules.WITH_DOUBTS
        )
        ins.set(
            doubted=np.array([len(reads), len(writes), when, detail, *np.ravel(reads + writes)], np.int64)
        )
        if rule is not None:
            ins.rule, ins.after_rule, ins.handler = rule, ins.handler, rules.following


def _is_folded(ins: Instruction) -> bool:
    if ins.parts[0] == "mov":
        return ins.operands[1] in _FOLDED | _FOLDED_BITS
    return ins.parts[0] in ("add", "sub", "mul", "fma", "mad", "div") and not _FOLDED.isdisjoint(ins.operands)


def _is_source(ins: Instruction) -> bool:
    if ins.parts[0] == "ld":
        return ins.kernel.stack_bytes > 0 and ins.space in ("local", "param", "generic")
    return ins.parts[0] == "shfl" or ins.parts[:2] == ("tcgen05", "ld") or _is_folded(ins)


def _reached(instructions: Sequence[Instruction], unset: Sequence[int], sources: set[int]) -> set[int]:
    """The registers that may ever hold an undefined value."""
    readers = defaultdict(list)
    for ins in instructions:
        if ins.parts[0] not in ("ld", "wgmma"):
            for slot in ins.reads:
                readers[slot].append(ins)
    pending = [*unset, *(slot for pc in sources for slot in instructions[pc].writes)]
    reached = set()
    while pending:
        reached.add(slot := pending.pop())
        pending += (written for ins in readers.pop(slot, ()) for written in ins.writes - reached)
    return reached


def _may_be_padding(store: Instruction, instructions: Sequence[Instruction]) -> bool:
    """Whether the same line stores something wider, through the same pointer."""
    pointer = store.rows[0].slot
    return any(
        ins.parts[0] == "st"
        and ins.line == store.line
        and ins.rows
        and ins.rows[0].slot == pointer
        and ins.types
        and type_bits(ins.types[0]) > type_bits(store.types[0])
        for ins in instructions[max(0, store.pc - _STRUCT_REACH) : store.pc + _STRUCT_REACH]
    )


def _rule_for(ins: Instruction) -> tuple[Code | None, int]:
    """An instruction's rule, and the detail that the rule takes."""
    family, types = ins.parts[0], ins.types
    integers = set(types) <= set(INTEGERS)
    if family in ("shfl", "watch"):  # one knows best where its values come from, and one only shows a value
        return None, 0
    if ins.parts[:2] == ("tcgen05", "ld"):  # as does this
        return None, 0
    if _is_folded(ins):
        return rules.folded, 0
    if family in ("ld", "ldu"):
        return (rules.loading, ins.width // len(ins.items(0))) if ins.width else (rules.computing, 0)
    if family == "st" and "async" not in ins.parts:
        return rules.storing, 0
    if ins.opcode.startswith("wgmma.mma_async"):
        return rules.accumulating, 0
    if family == "mov" and all(isinstance(operand, Register) for operand in ins.operands):
        return rules.copying, 0
    if family in _BITWISE or family == "movmatrix" or (family == "cvt" and integers):
        return rules.probing, rules.NOWHERE
    if family in ("add", "sub", "mul", "mad") and integers:
        return rules.probing, rules.UPWARDS
    if family in ("mma", "redux", "match") or ins.opcode.startswith("wmma.mma"):
        return rules.probing, rules.OVER_HALVES if types[0] == "f16" else rules.EVERYWHERE
    if decoder_of(ins) is None or family in ("cvta", "mapa", "isspacep", "getctarank"):
        if types and types[0] in ("f16x2", "bf16x2") and family != "setp":
            return rules.probing, rules.OVER_HALVES
        return rules.computing, 0
    stores = family in ("st", "atom", "red", "stmatrix", "wmma")
    return rules.refusing, BRANCHES if family in ("bra", "brx") else STORES if stores else GIVES
