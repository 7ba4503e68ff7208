"""The tensor-core instruction of a warpgroup, with operands that descriptors find in shared memory."""

import re
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from gemmbook.emulator.access import locate_one
from gemmbook.emulator.batch import Batch
from gemmbook.emulator.datatypes import BOOL, U32, U64, WARP, number_type, unsigned
from gemmbook.emulator.decode import Instruction, decoder
from gemmbook.emulator.instructions.control import nothing
from gemmbook.emulator.instructions.fragments import elements, packed_word, widened
from gemmbook.emulator.instructions.groups import Groups
from gemmbook.emulator.instructions.matrix_descriptors import list_chunks
from gemmbook.emulator.instructions.mma import Matrices
from gemmbook.emulator.jit import Code, F64s, I32s, I64s, inline, native
from gemmbook.emulator.jit.values import load, where
from gemmbook.emulator.lanes import FULL
from gemmbook.emulator.operands import Operand, word_operand
from gemmbook.emulator.ordering import Agent
from gemmbook.emulator.races import BACKGROUND, CHUNK, shadow_of, stamp_now
from gemmbook.emulator.regions import SHARED, Region
from gemmbook.emulator.scalar.formats import format_of
from gemmbook.emulator.static import StaticInstruction
from gemmbook.emulator.syntax import Vector
from gemmbook.emulator.tensor_arithmetic import exact_sum, truncated_sum

WARPGROUP = 4 * WARP
_ROWS = 64
_K_BYTES = 32
WGMMA_INPUTS = ("f16", "bf16", "tf32", "e4m3", "e5m2", "s8", "u8")
_BY_PARITY = np.array(
    [0, 2, 4, 6, 1, 3, 5, 7]
)  # eight columns, with the four that one register needs together


@native
def _find_chunks(m: Batch, lane: int, descriptor: int, rows: int, mn_major: bool, is_a: bool) -> Region:
    """Check the reads of an operand's 16-byte chunks, and leave their positions in `m.addresses`.

    They are in the order (rows, 2) if it is K-major, and (16, rows / 8) if not.
    """
    chunks, span = I32s.at(m.addresses.start), 256 >> (descriptor >> 62 & 3) & 0xFF
    lines, line_bytes = 16 if mn_major else rows, 2 * rows if mn_major else _K_BYTES
    count, low, end = list_chunks(chunks, descriptor, span, CHUNK, lines, line_bytes, mn_major)
    region, position = locate_one(m, SHARED, low, end - low, False, lane)
    block, shadow = m.block_of[lane >> 5], shadow_of(m, region)
    stamp = (
        stamp_now(m)
        | BACKGROUND
        | m.ordering.agent(Agent.WGMMA, block, (lane - block * m.threads) // WARPGROUP)
    )
    for chunk in range(count):
        chunks[chunk] += position - low
        # A warp reads its own rows of A, and all of B.
        warp = (chunk % 8 // 2 if mn_major else chunk // 32) if is_a else chunk % 4
        shadow.read_in_background(m, lane + warp * WARP, chunks[chunk], stamp, False)
    return region


class _Input(NamedTuple):
    """A or B. It is staged as (rows / 8, k, 8), with the eight of B in the order `_BY_PARITY`."""

    operand: Operand  # its descriptor, or its first register
    kind: str
    mn_major: bool
    is_a: bool

    @inline
    def stage(self, m: Batch, ins: StaticInstruction, lane: int, rows: int, staged: F64s) -> None:
        size = number_type(self.kind).itemsize
        depth, count = _K_BYTES // size, CHUNK // size
        if self.operand.dtype == U32:
            for warp in range(4):
                for register in tuple(range(4)):
                    word = word_operand(self.operand.row + register).at(m, ins).read((lane >> 5) + warp)
                    # A register has rows 0 to 7 or 8 to 15. A row's four lanes follow each other along k.
                    first = ((2 * warp + register % 2) * depth + register // 2 * depth // 2) * 8
                    for index, numbers in enumerate(elements(word, self.kind)):
                        for quarter in (0, 1, 2, 3):
                            staged.put(first + (quarter * 4 // size + index) * 8, numbers[quarter::4])
            return
        region = _find_chunks(m, lane, self.operand.at(m, ins).get(lane), rows, self.mn_major, self.is_a)
        for chunk in range(rows * _K_BYTES // CHUNK):
            values = widened(
                load(region.data.place(I32s.at(m.addresses.start)[chunk]), unsigned(8 * size), count),
                self.kind,
            )
            if self.mn_major:
                staged.put(
                    (chunk % (rows // 8) * depth + chunk // (rows // 8)) * 8,
                    values if self.is_a else values[_BY_PARITY],
                )
                continue
            row = chunk // 2
            start = (
                staged
                + (row // 8 * depth + chunk % 2 * count) * 8
                + (row % 8 if self.is_a else row % 2 * 4 + row % 8 // 2)
            )
            for k in tuple(range(count)):
                start[8 * k] = values[k]


@cache
def _offsets(depth: int) -> list[int]:
    return [8 * k for k in range(depth) for _ in "ab"]


@decoder("wgmma.mma_async")
def multiply(ins: Instruction) -> Code:
    """D = A B, plus D if asked. FP8 sums are truncated as an H100's are; others are rounded once."""
    shape = re.search(r"\.m64n(\d+)k(\d+)\.(\w+)\.(\w+)\.(\w+)$", ins.opcode.replace(".satfinite", ""))
    if "sp" in ins.parts or not shape or not set(shape.groups()[2:]) <= {*WGMMA_INPUTS, "f32", "s32"}:
        raise NotImplementedError
    n, depth, kind = int(shape[1]), int(shape[2]), shape[3]
    *_, a_transposed, b_transposed = 0, 0, *(ins.integer(operand) for operand in ins.operands[6:])
    adds, b = ins.source(3, BOOL), _Input(ins.source(2, U64), shape[5], bool(b_transposed), False)
    a = _Input(
        ins.sources(1, U32 if isinstance(ins.operands[1], Vector) else U64)[0],
        shape[4],
        bool(a_transposed),
        True,
    )
    ins.sources(0, U32)  # which are the same registers
    first, each_word = ins.results(0, U32)[0].row, 4 // number_type(kind).itemsize
    sign, saturates = 1 if kind == "s32" else ins.integer(4) * ins.integer(5), "satfinite" in ins.parts
    ins.keep([n, first, sign, *_offsets(depth)])
    ins.touches(CHUNK)
    ins.flops = 2 * _ROWS * n * depth // WARPGROUP

    @native
    def run(m: Batch, ins: StaticInstruction) -> None:
        matrices, columns, sign = Matrices.of(m), ins.numbers[0], float(ins.numbers[2])
        for leader, _ in m.executing():
            if leader % m.block_warps % 4:
                continue
            a.stage(m, ins, leader * WARP, _ROWS, matrices.a)
            b.stage(m, ins, leader * WARP, columns, matrices.b)
            keeps = adds.at(m, ins).get(leader * WARP)
            for register in range(columns // 2 // each_word):
                place = word_operand(ins.numbers[1] + register).at(m, ins)
                for warp in range(4):
                    m.ready[leader + warp] = keeps
                    before = elements(where(keeps, place.read(leader + warp), 0), kind)
                    totals = [
                        sign
                        * _total(
                            sign * c,
                            matrices,
                            warp,
                            register * each_word + index,
                            ins.numbers + 3,
                            depth,
                            a.kind,
                            b.kind,
                        )
                        for index, c in enumerate(before)
                    ]
                    place.write(leader + warp, packed_word(totals, kind, saturates), FULL)

    advice = "All 128 threads of a warpgroup must issue it together."
    ins.wait_until(_whole_warpgroups, lambda m: f"waits at a wgmma for the rest of its warpgroup. {advice}")
    return run


def _total(
    c: Any, matrices: Matrices, warp: Any, element: Any, offsets: I64s, depth: int, *kinds: str
) -> Any:
    """A warp has 16 rows. Its elements go by fours: two columns of its upper rows, then of its lower."""
    a, b = (
        matrices.a + (2 * warp + element // 2 % 2) * 8 * depth,
        matrices.b + (element // 4 * 8 * depth + element % 2 * 4),
    )
    if kinds[0] not in ("e4m3", "e5m2"):
        return exact_sum(c, a, b, 1, offsets, depth)
    return truncated_sum(
        c, a, b, 1, offsets, depth, (format_of(kinds[0]).smallest_normal, format_of(kinds[1]).smallest_normal)
    )


@native
def _whole_warpgroups(m: Batch, ins: StaticInstruction) -> bool:
    for warp, _ in m.executing():
        within = warp % m.block_warps
        leader = warp - within % 4
        is_whole = within | 3 < m.block_warps and m.mask.vector(leader, 4).reduce("and") == FULL
        m.ready[warp] = FULL if is_whole else 0
    return False


@decoder("wgmma.fence")
def fence(ins: Instruction) -> Code:
    """Order what threads have done to registers before the products that follow: see `accumulators`."""
    return nothing


class _ProductGroups(Groups):
    """The groups of `wgmma`."""


@native
def _commit(m: Batch, ins: StaticInstruction) -> None:
    _ProductGroups.of(m).commit(m)


@decoder("wgmma.commit_group")
def commit(ins: Instruction) -> Code:
    """Close a group of products."""
    return _commit


@native
def _wait(m: Batch, ins: StaticInstruction) -> None:
    for warp, mask in m.executing():
        agent = m.ordering.agent(Agent.WGMMA, m.block_of[warp], warp % m.block_warps // 4)
        m.ordering.learn(warp, mask, agent, _ProductGroups.of(m).wait(m, warp, ins.numbers[0])[0])


@decoder("wgmma.wait_group")
def wait(ins: Instruction) -> Code:
    """Wait until all but the newest groups have read their operands and written their results."""
    ins.keep([ins.integer(0)])
    return _wait
