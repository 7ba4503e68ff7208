"""Shared addresses in a pair of blocks, whose ranks in their cluster differ only in the lowest bit.

On a GPU every shared address holds its block's rank, from bit 24 up, and kernels clear that bit to reach the
first block of their pair. Here those bits are 0 for a block's own memory, so that `and` has its own handler.
"""

from collections.abc import Sequence
from typing import Any

from gemmbook.emulator.batch import Batch
from gemmbook.emulator.decode import Instruction
from gemmbook.emulator.instructions.registers import rank_named
from gemmbook.emulator.jit import native
from gemmbook.emulator.operands import word_operand
from gemmbook.emulator.regions import RANK_SHIFT
from gemmbook.emulator.static import StaticInstruction
from gemmbook.emulator.syntax import Immediate

_TO_FIRST_BLOCK = 0xFEFF_FFFF
_ALIGNMENT = 0xFFFF  # a compiler may also clear low bits that it knows to be 0


def in_block(address: Any, rank: Any) -> Any:
    """The same place in the block of that rank."""
    return address & (1 << RANK_SHIFT) - 1 | rank + 1 << RANK_SHIFT


@native
def _to_first_block(m: Batch, ins: StaticInstruction) -> None:
    source, bits, result = [word_operand(row).at(m, ins) for row in (0, 1, 2)]
    for warp, mask in m.executing():
        address = source.read(warp)
        result.write(warp, in_block(address & bits.read(warp), rank_named(m, warp, address) & -2), mask)


def follow_pair_addresses(instructions: Sequence[Instruction]) -> None:
    """In a kernel that works in pairs, find where it makes an address in the first block."""
    if not any("cta_group::2" in ins.parts for ins in instructions):
        return
    for ins in instructions:
        is_masking = ins.opcode == "and.b32" and isinstance(ins.operands[2], Immediate)
        if is_masking and ins.integer(2) % 2**32 | _ALIGNMENT == _TO_FIRST_BLOCK:
            ins.handler = _to_first_block
