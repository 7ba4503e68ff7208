"""The `tcgen05` instructions of a whole warp: it allocates tensor memory, loads, stores and frees it."""

from collections.abc import Callable, Iterator, Sequence
from itertools import takewhile
from typing import Any

import numpy as np

from gemmbook.emulator.access import locate_one
from gemmbook.emulator.batch import Batch
from gemmbook.emulator.datatypes import U32, WARP
from gemmbook.emulator.decode import Instruction, decoder
from gemmbook.emulator.instructions.control import nothing
from gemmbook.emulator.instructions.fragments import finish_together, require_whole_warps
from gemmbook.emulator.instructions.undefined_rules import results
from gemmbook.emulator.jit import Code, U8s, U32s, host, inline, native
from gemmbook.emulator.jit.values import lowest_bit
from gemmbook.emulator.lanes import FULL
from gemmbook.emulator.operands import Operand, word_operand
from gemmbook.emulator.races import shadow_of, stamp_now
from gemmbook.emulator.regions import SPACES
from gemmbook.emulator.static import StaticInstruction
from gemmbook.emulator.tensor_memory import BAND, COLUMNS, LANES, TensorMemories, tensor_memory
from gemmbook.emulator.tensor_reports import LOADS, STORES, UNIT
from gemmbook.emulator.undefined import TENSOR_MEMORY, Undefined, arising

# The lane and the column of thread t's register r, from the instruction's address.
SHAPES: dict[str, Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]]] = {
    "32x32b": lambda t, r: (t, r),
    "16x32bx2": lambda t, r: (t % 16, r),
    "16x64b": lambda t, r: (t // 4 + t % 2 * 8, t // 2 % 2 + 2 * r),
    "16x128b": lambda t, r: (t // 4 + r % 2 * 8, t % 4 + r // 2 * 4),
    "16x256b": lambda t, r: (t // 4 + r // 2 % 2 * 8, r % 2 + t % 4 * 2 + r // 4 * 8),
}
# A move's `numbers`. The cell of each register of each thread comes last.
_KIND, _REGISTERS, _HEIGHT, _WIDTH, _SECOND_HALF, _IS_PACKED, _CELLS = range(7)


@host
def _unequal_operands(m: Batch, lane: int) -> Exception:
    return m.fault(
        "divergence",
        "The lanes of its warp give different operands.\nLikely mistake: each thread adds its own row to the "
        "address. All must give the warp's first lane of tensor memory.",
        lane,
    )


@inline
def _each_warp(m: Batch, ins: StaticInstruction, operands: Sequence[Operand]) -> Iterator[tuple[int, Any]]:
    """Each warp's first lane, and the values of the operands, on which its lanes must agree."""
    require_whole_warps(m)
    for warp, _ in m.executing():
        vectors = [each.at(m, ins).read(warp) for each in operands]
        for vector in vectors:
            if (vector != vector[0]).ballot():
                raise _unequal_operands(m, warp * WARP)
        yield warp * WARP, [int(vector[0]) for vector in vectors]
    finish_together(m)


@native
def write_shared(m: Batch, lane: int, space: int, address: int, size: int, values: U8s, by: int) -> None:
    """Check and make a store to shared memory. `by` is the agent's part of the stamp."""
    region, position = locate_one(m, space, address, size, True, lane, size)
    shadow, stamp, offset = shadow_of(m, region), stamp_now(m) | by, position % region.pitch
    if shadow.prepare(m, size, offset, offset + size, stamp):
        shadow.check_readers(m, lane, position, size, stamp)
    shadow.write(m, lane, position, size, values, stamp)
    (region.data + position).copy(values, size)


def group_size(ins: StaticInstruction) -> int:
    """The blocks that an instruction works on: its own, or a pair."""
    return 2 if "cta_group::2" in ins.parts else 1


@host
def _no_pair(m: Batch, lane: int) -> Exception:
    problem = f"cta_group::2 works on a pair of blocks, but the cluster's size is {m.cluster_size}."
    return m.fault("out-of-bounds", f"{problem}\nLikely mistake: no __cluster_dims__(2).", lane)


@inline
def first_of_group(m: Batch, lane: int, blocks: int) -> int:
    """The first of the blocks that a lane's instruction works on."""
    if m.cluster_size % blocks:
        raise _no_pair(m, lane)
    return m.block_of[lane >> 5] & -blocks


@host
def _bad_allocation(m: Batch, lane: int, count: int, is_relinquished: bool) -> Exception:
    problem = f"It asks for {count} columns of tensor memory, and not 32, 64, 128, 256 or 512."
    if is_relinquished:
        problem = "It allocates tensor memory after its block's tcgen05.relinquish_alloc_permit."
    return m.fault("out-of-bounds", problem, lane)


@native
def _allocate(m: Batch, lane: int, space: int, address: int, count: int, blocks: int) -> None:
    first_block, counts = first_of_group(m, lane, blocks), TensorMemories.of(m)
    memory = tensor_memory(m, m.block_of[lane >> 5])
    if count.bit_count() != 1 or not UNIT <= count <= COLUMNS or memory.is_relinquished:
        raise _bad_allocation(m, lane, count, memory.is_relinquished)
    answer = U32s.at(m.values.start)
    if memory.unclaimed:
        unit = lowest_bit(memory.unclaimed)
        memory.unclaimed &= memory.unclaimed - 1
        answer[0], memory.lanes[unit] = unit * UNIT, lane
    else:
        answer[0] = memory.allocate(m, lane, count)
        for block in range(first_block, first_block + blocks):
            if block != memory.block:
                peer = tensor_memory(m, block)
                peer.unclaimed |= 1 << peer.allocate(m, lane, count) // UNIT
    counts.most_columns = max(counts.most_columns, memory.allocated.bit_count() * UNIT)
    write_shared(m, lane, space, address, 4, m.values, m.ordering.thread_agent(lane))


@decoder("tcgen05.alloc")
def allocate(ins: Instruction) -> Code:
    """Take some columns, and store their address. In a pair, the first block to come takes them in both."""
    operands = ins.address(0), ins.source(1, U32)
    ins.converge()
    ins.touches(4, "shared")
    ins.keep([SPACES[ins.space], group_size(ins)])

    @native
    def run(m: Batch, ins: StaticInstruction) -> None:
        for lane, (address, count) in _each_warp(m, ins, operands):
            _allocate(m, lane, ins.numbers[0], address, count, ins.numbers[1])

    return run


@decoder("tcgen05.dealloc")
def free(ins: Instruction) -> Code:
    """Give the columns back."""
    operands = ins.source(0, U32), ins.source(1, U32)
    ins.converge()

    @native
    def run(m: Batch, ins: StaticInstruction) -> None:
        for lane, (address, count) in _each_warp(m, ins, operands):
            tensor_memory(m, m.block_of[lane >> 5]).free(m, lane, address, count)

    return run


@native
def _relinquish(m: Batch, ins: StaticInstruction) -> None:
    for lane, _ in _each_warp(m, ins, ()):
        tensor_memory(m, m.block_of[lane >> 5]).is_relinquished = True


@decoder("tcgen05.relinquish_alloc_permit")
def relinquish(ins: Instruction) -> Code:
    """Promise to allocate no more."""
    ins.converge()
    return _relinquish


@host
def _wrong_lanes(m: Batch, lane: int, top: int, height: int) -> Exception:
    warp = lane // WARP % m.block_warps
    own = warp % 4 * WARP
    if own <= top <= own + WARP - height:
        return m.fault("misaligned", f"It starts at lane {top} of tensor memory, not a multiple of 16.", lane)
    return m.fault(
        "out-of-bounds",
        f"It uses lanes {top} to {top + height - 1} of tensor memory, but warp {warp} can reach only "
        f"lanes {own} to {own + WARP - 1}.\nLikely mistake: the upper 16 bits of the address are not "
        "32 * (warp % 4), where warps are counted from the start of the block.",
        lane,
    )


@native
def _follow_undefined(m: Batch, ins: StaticInstruction, warp: int, written: U8s, first_cell: int) -> None:
    """Right kernels load cells that nothing wrote, and then drop the values."""
    undefined = Undefined.of(m)
    for entry in results(ins):
        offsets = ins.numbers + (_CELLS + (entry.row - 1) * WARP)
        undefined.define(entry.number, warp, FULL)
        for thread in range(WARP):
            cell = first_cell + offsets[thread]
            if not written[cell % COLUMNS] >> cell // (COLUMNS * BAND) & 1:
                undefined.put(m, entry.number, warp * WARP + thread, -1, arising(m, TENSOR_MEMORY))


@native
def _move(m: Batch, ins: StaticInstruction, lane: int, address: int) -> None:
    """The registers are the operands after the first."""
    form, warp, top, left = ins.numbers, lane >> 5, address >> 16, address & 0xFFFF
    block, own, height = m.block_of[warp], warp % m.block_warps % 4 * WARP, form[_HEIGHT]
    if block % m.cluster_size % 2 and top >= LANES + own:  # a pair's second block may count on from the first
        top -= LANES
    if not own <= top <= own + WARP - height or top % BAND:
        raise _wrong_lanes(m, lane, address >> 16, height)
    memory, bands = tensor_memory(m, block), (1 << height // BAND) - 1 << top // BAND
    memory.access(m, lane, form[_KIND], bands, left, form[_WIDTH])
    if form[_SECOND_HALF]:
        memory.access(m, lane, form[_KIND], bands, left + form[_SECOND_HALF], form[_WIDTH])
    span = form[_SECOND_HALF] + form[_WIDTH]
    if form[_KIND] == LOADS and (Undefined.of(m).has_doubts or not memory.is_written(bands, left, span)):
        _follow_undefined(m, ins, warp, memory.written, top * COLUMNS + left)
    cells, words, is_packed = memory.cells + (top * COLUMNS + left), U32s.at(m.values.start), form[_IS_PACKED]
    for register in range(form[_REGISTERS]):
        place, offsets = word_operand(1 + register).at(m, ins), form + (_CELLS + register * WARP)
        if form[_KIND] == LOADS:
            for thread in range(WARP):
                cell = cells + offsets[thread]
                words[thread] = cell[0] & 0xFFFF | cell[1] << 16 if is_packed else cell[0]
            place.write(warp, words.vector(), FULL)
            TensorMemories.of(m).loaded_bytes += 4 * WARP
            continue
        words.put(0, place.read(warp))
        for thread in range(WARP):
            cells[offsets[thread]] = words[thread] & 0xFFFF if is_packed else words[thread]
            if is_packed:
                cells[offsets[thread] + 1] = words[thread] >> 16
        TensorMemories.of(m).stored_bytes += 4 * WARP


@decoder("tcgen05.ld", "tcgen05.st")
def move(ins: Instruction) -> Code:
    """To or from registers. A packed register has the low halves of two neighbouring columns."""
    shape, loads = next((part for part in ins.parts if part in SHAPES), None), ins.parts[1] == "ld"
    if shape is None or "red" in ins.parts:
        raise NotImplementedError
    operands = (ins.address(int(loads)),)
    count = len(ins.results(0, U32) if loads else ins.sources(len(ins.operands) - 1, U32))
    second_half = ins.integer(2 if loads else 1) if shape == "16x32bx2" else 0
    step = 2 if any(part.endswith("pack::16b") for part in ins.parts) else 1
    register, thread = np.indices((count, WARP))
    lanes, columns = SHAPES[shape](thread, register)
    cells = lanes * COLUMNS + columns * step + thread // 16 * second_half
    extent = lanes.max() + 1, (columns.max() + 1) * step
    ins.keep([LOADS if loads else STORES, count, *extent, second_half, step > 1, *cells.ravel()])
    ins.converge()

    @native
    def run(m: Batch, ins: StaticInstruction) -> None:
        for lane, (address,) in _each_warp(m, ins, operands):
            _move(m, ins, lane, address & 0xFFFF_FFFF)

    return run


@native
def _wait(m: Batch, ins: StaticInstruction) -> None:
    for lane, _ in _each_warp(m, ins, ()):
        tensor_memory(m, m.block_of[lane >> 5]).finish(m, lane >> 5, ins.numbers[0])


@decoder("tcgen05.wait::ld", "tcgen05.wait::st")
def wait(ins: Instruction) -> Code:
    """Until this, nothing may count on the warp's loads or stores being over."""
    ins.converge()
    ins.keep([LOADS if "wait::ld" in ins.parts else STORES])
    return _wait


@native
def _using_loaded(m: Batch, ins: StaticInstruction) -> None:
    for warp, _ in m.executing():
        tensor_memory(m, m.block_of[warp]).finish(m, warp, LOADS)
    ins.after_guard(m, ins)


def wait_at_uses(instructions: Sequence[Instruction]) -> None:
    """An instruction that uses a loaded value waits for it, and here stands for `tcgen05.wait::ld`."""

    def is_waited_for(load: Instruction) -> bool:
        run = takewhile(lambda ins: ins.opcode.startswith("tcgen05"), instructions[load.pc : load.pc + 8])
        return any("wait::ld" in ins.parts for ins in run)

    loads = [ins for ins in instructions if ins.parts[:2] == ("tcgen05", "ld") and not is_waited_for(ins)]
    loaded = {slot for ins in loads for slot in ins.writes}
    moves = [ins for ins in instructions if ins.parts[0] == "mov"] if loaded else []
    while copies := {slot for ins in moves if ins.reads & loaded for slot in ins.writes} - loaded:
        loaded |= copies
    for ins in instructions:
        if ins.reads & loaded and ins.parts[0] != "mov":
            ins.after_guard, ins.handler = ins.handler, _using_loaded


@decoder("tcgen05.fence::before_thread_sync", "tcgen05.fence::after_thread_sync")
def fence(ins: Instruction) -> Code:
    """These are not asked for, since Triton's kernels and CUTLASS's do without them."""
    return nothing
