"""What each machine instruction asks of a warp scheduler: a pipe, register banks, and scoreboards."""

import re
from collections.abc import Sequence
from enum import IntEnum

import numpy as np

from gemmbook.compiler.sass import Instruction
from gemmbook.emulator.jit import Record
from gemmbook.estimator.machine import Machine
from gemmbook.estimator.tables import table


class Unit(IntEnum):
    """What can be busy. Each of an SM's four partitions has its own of those up to `MEMORY_QUEUE`."""

    ISSUE, FMA, MULTIPLIER, ALU, FLOAT16, FLOAT64, SPECIAL, TENSOR, UNIFORM, UNIFORM_LOAD = range(10)
    MEMORY_QUEUE, L1, PORT, L2, DRAM, ATOMICS, CONSTANTS, BLOCK_STARTS = range(10, 18)


PLAIN, ON_CHIP, COMMIT, WAIT_FOR_COPIES, ASYNC_MMA, WAIT_FOR_MMA, FENCE, MEMORY, INVALIDATE = range(9)

_PIPES = {
    Unit.FMA: "FFMA FMUL FADD FFMA32I FMUL32I FADD32I VIADD",
    Unit.FLOAT16: "HFMA2 HADD2 HMUL2",
    Unit.MULTIPLIER: "IMAD IMUL IDP",
    Unit.FLOAT64: "DFMA DADD DMUL DSETP",
    Unit.SPECIAL: "MUFU F2F F2I I2F FRND POPC FLO BREV FCHK",
    Unit.TENSOR: "HMMA IMMA QMMA DMMA BMMA",
    Unit.ISSUE: "NOP BRA BRX JMP CALL RET EXIT BSSY BSYNC BREAK WARPSYNC WARPGROUP DEPBAR LDGDEPBAR BAR "
    "YIELD S2R S2UR LDC HGMMA QGMMA IGMMA",
    Unit.MEMORY_QUEUE: "LD ST LDG STG LDS STS LDL STL LDSM STSM LDGSTS ATOM ATOMG ATOMS "
    "RED REDG SHFL MOVM MATCH SYNCS",
}
_PIPE_OF = {family: pipe for pipe, families in _PIPES.items() for family in families.split()}
_KINDS = {"LDGDEPBAR": COMMIT, "UTMACMDFLUSH": COMMIT, "DEPBAR": WAIT_FOR_COPIES, "MEMBAR": FENCE}
_KINDS |= dict.fromkeys(("SHFL", "MOVM"), ON_CHIP)
_KINDS |= dict.fromkeys(("HGMMA", "QGMMA", "IGMMA"), ASYNC_MMA)


class Operation(Record):
    """It holds its `pipe` for `interval` cycles. A result that has a scoreboard comes after `latency`.

    `even` and `odd` count the operands that it reads from each bank of registers. It reads fewer, `*_reused`,
    where it directly follows its predecessor, which leaves some behind. `count` is the groups that a wait
    leaves pending, or whether an asynchronous MMA closes a group.
    """

    kind: int
    pipe: int
    interval: float
    latency: float
    stall: int
    waits: int
    writes: int
    reads: int
    even: int
    odd: int
    even_reused: int
    odd_reused: int
    count: int


def operations(code: Sequence[Instruction], machine: Machine) -> np.ndarray:
    rows = []
    kept: set[tuple[int, int]] = set()
    for each in code:
        pipe = _PIPE_OF.get(each.family, Unit.UNIFORM if each.family.startswith("U") else Unit.ALU)
        pipe = Unit.ISSUE if each.is_filler else pipe
        kind = _KINDS.get(
            each.family, MEMORY if pipe == Unit.MEMORY_QUEUE and each.family != "SYNCS" else PLAIN
        )
        if pipe == Unit.FLOAT16 and ".MMA" in each.opcode:  # every other one goes by the tensor cores' way
            pipe = Unit.FMA
        if each.opcode == "CCTL.IVALL":
            kind = INVALIDATE
        if each.opcode.startswith("WARPGROUP.DEPBAR"):
            kind = WAIT_FOR_MMA
        pending = re.search(r"0x\w+", each.operands) if kind in (WAIT_FOR_COPIES, WAIT_FOR_MMA) else None
        count = int(pending[0], 16) if pending else "gsb" in each.operands
        sources = _sources(each) if pipe in (Unit.FMA, Unit.FLOAT16, Unit.MULTIPLIER, Unit.ALU) else {}
        banks = [*_by_bank(set(sources)), *_by_bank(set(sources) - kept)]
        kept = {source for source, reused in sources.items() if reused}
        timing = _timing(each, pipe, kind, machine)
        rows.append(
            (kind, pipe, *timing, max(each.stall, 1), each.waits, each.writes, each.reads, *banks, count)
        )
    return np.array(rows, table(Operation, 0).dtype)


def _sources(instruction: Instruction) -> dict[tuple[int, int], bool]:
    """The position and number of each register that it reads, and whether that is kept for reuse."""
    operands = [re.search(r"(?<!U)R(\d+)(\S*reuse)?", each) for each in instruction.operands.split(",")[1:]]
    return {(place, int(each[1])): bool(each[2]) for place, each in enumerate(operands) if each}


def _by_bank(sources: set[tuple[int, int]]) -> list[int]:
    return [len({number for _, number in sources if number % 2 == bank}) for bank in (0, 1)]


def _timing(instruction: Instruction, pipe: Unit, kind: int, machine: Machine) -> tuple[float, float]:
    """The interval and the latency."""
    opcode = instruction.opcode
    if kind == ASYNC_MMA:
        columns = int(opcode.split(".")[1].split("x")[1])
        return columns * machine.wgmma_cycles_a_column, machine.wgmma_latency
    if pipe == Unit.TENSOR:
        half = re.search(r"\.(1688\.F\d\d(\.BF16)?$|1684|16816\.[SU]8|88\d)", opcode)
        return machine.mma_cycles / (2 if half else 1), machine.mma_latency
    if pipe == Unit.SPECIAL:
        return machine.special_cycles, machine.special_latency
    if kind == FENCE:
        return (
            (1, machine.shared_latency) if "CTA" in opcode else (machine.fence_cycles, machine.fence_latency)
        )
    doubled = opcode.startswith(("IMAD.WIDE", "IMAD.HI"))
    return (1 if pipe in (Unit.ISSUE, Unit.FMA) else 2) * (1 + doubled), machine.shared_latency
