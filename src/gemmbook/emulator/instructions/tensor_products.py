"""The `tcgen05` instructions that one thread issues to the tensor cores: products, copies and commits.

The work is done at once. Until a thread has waited on the mbarrier of a later commit, or heard from one that
has, it is a race for that thread to touch the result or to overwrite the inputs.
"""

import numpy as np

from gemmbook.emulator.batch import Batch, Part
from gemmbook.emulator.datatypes import BOOL, U16, U32, U64, WARP
from gemmbook.emulator.decode import Instruction, decoder
from gemmbook.emulator.instructions import matrix_descriptors as matrices
from gemmbook.emulator.instructions.fragments import elements, packed_word, widened
from gemmbook.emulator.instructions.mbarrier import Mbarriers
from gemmbook.emulator.instructions.pairs import in_block
from gemmbook.emulator.instructions.tensor_descriptors import (
    F16,
    F32,
    K_BYTES,
    KINDS,
    S32,
    Input,
    Product,
    kind_of,
    read_product,
)
from gemmbook.emulator.instructions.tensor_moves import first_of_group, group_size
from gemmbook.emulator.instructions.tma import receiving_ranks
from gemmbook.emulator.jit import Code, F64s, I32s, Records, U8s, U32s, host, inline, native
from gemmbook.emulator.jit.values import intrinsic, load, splat
from gemmbook.emulator.load_store import move
from gemmbook.emulator.operands import places
from gemmbook.emulator.races import CHUNK
from gemmbook.emulator.regions import CLUSTER, SPACES
from gemmbook.emulator.static import StaticInstruction
from gemmbook.emulator.storage import zeros
from gemmbook.emulator.syntax import MemoryOperand, Vector
from gemmbook.emulator.tensor_memory import (
    BAND,
    COLUMNS,
    LANES,
    TensorMemories,
    TensorMemory,
    pipeline_agent,
    tensor_memory,
)
from gemmbook.emulator.tensor_reports import PIPELINE_READS, PIPELINE_WRITES
from gemmbook.emulator.visits import Visits

_QUARTERS = 4  # of tensor memory. Each has a tensor core of its own, which needs its own copy of the scales
_ADDRESS = (1 << 30) - 1  # CUTLASS leaves the number of a scale's byte above these bits
_DEPTH, _WIDTH = 128, 256 + 8  # the rows of the staged A and B. B's are padded for the host's caches
_GROUP = 8  # columns that are summed together
_EVEN_BANDS = 0x55


@host
def _wrong_first_lane(m: Batch, lane: int, top: int, height: int) -> Exception:
    return m.fault(
        "out-of-bounds",
        f"Its matrix in tensor memory starts at lane {top}. It must start at lane "
        f"{'0' if height == WARP else '0 or 16'}.\nLikely mistake: a warp's own lane is added to the "
        "address. Only tcgen05.ld and tcgen05.st take that.",
        lane,
    )


@host
def _transposed_in_tensor_memory(m: Batch, lane: int) -> Exception:
    return m.fault(
        "out-of-bounds", "Its instruction descriptor transposes A, which is in tensor memory.", lane
    )


@host
def _issued_by_many(m: Batch, lane: int) -> Exception:
    return m.fault(
        "race",
        "Several lanes of its warp issue the same product, so it is added once for each.\nLikely mistake: "
        "no elect.sync or test of the lane. Unlike wgmma, tcgen05.mma is issued by one thread.",
        lane,
    )


@host
def _lacking(m: Batch, has_mask: bool) -> Exception:
    what = "lanes that are switched off" if has_mask else "this shape or type of A in tensor memory"
    return m.lacks(f"`{m.instruction.opcode}` with {what}")


def _bands(address: int, height: int) -> int:
    """Those of a matrix that has `height` lanes of each quarter."""
    return _EVEN_BANDS * (height // 8 - 1) << (address >> 16) // BAND % 2


@native
def _cells(
    m: Batch, lane: int, memory: TensorMemory, address: int, height: int, count: int, kind: int
) -> U32s:
    """Check and note an access to `count` columns of `height` lanes in each quarter. Gives the first cell."""
    top, left = address >> 16, address & 0xFFFF
    if top != 0 and top != WARP - height:
        raise _wrong_first_lane(m, lane, top, height)
    memory.access(m, lane, kind, _bands(address, height), left, count)
    return memory.cells + (top * COLUMNS + left)


class _Core(Part):
    """A product's operands, and its inputs as float64: A by lane of tensor memory, and B by k."""

    form: Product
    forms: Records[Product]  # by pc: the last
    lane: int
    d_at: int
    a_at: int
    b_at: int
    positions_at: int  # of a sparse A's numbers
    a_scales_at: int
    b_scales_at: int
    is_a_in_tensor_memory: bool
    adds: bool
    factor: float  # of what it adds to
    a: F64s
    b: F64s
    scaled_b: F64s
    spare: F64s  # a row of either
    chunks: I32s
    chunk: U8s

    def __init__(self, m: Batch) -> None:
        sizes = {"a": LANES * _DEPTH, "b": _DEPTH * _WIDTH, "scaled_b": _DEPTH * _WIDTH, "spare": _WIDTH}
        arrays = {name: zeros(size, np.float64) for name, size in sizes.items()}
        super().__init__(m, forms=zeros(m.code_length), chunks=zeros(2048), chunk=zeros(CHUNK), **arrays)

    @inline
    def _widen(self, form: Input, source: int, staged: F64s, step: int) -> None:
        """Stage the numbers of one chunk, `step` apart."""
        chunk, bits, values = self.chunk, form.bits, form.values
        move(chunk.start, source, CHUNK)
        if not values:
            numbers = widened(load(chunk.start, U32, 4), "tf32")
            for index in (0, 1, 2, 3):
                staged[index * step] = numbers[index]
            return
        for index in range(form.count):
            word = int(load(chunk.place(index * bits >> 3), U16))
            staged[index * step] = values[word >> (index * bits & 7) & (1 << bits) - 1]

    @native
    def _stage_shared(self, m: Batch, block: int, is_a: bool, rows: int, staged: F64s) -> None:
        """So many rows of A, or columns of B."""
        form = self.form.a if is_a else self.form.b
        depth, count = 2 * form.count if is_a else self.form.k, form.count
        lines, length = depth if form.mn_major else rows, rows if form.mn_major else depth
        row_step, k_step = _DEPTH if is_a else 1, 1 if is_a else _WIDTH
        line_step, step = k_step if form.mn_major else row_step, row_step if form.mn_major else k_step
        way = matrices.IS_A if is_a else matrices.IS_B
        way |= matrices.MN_MAJOR * int(form.mn_major) | matrices.OF_WORDS * int(form.bits == 32)
        way |= matrices.PADDED * int(count * form.bits < 8 * CHUNK)
        each_line, at = length // count, self.a_at if is_a else self.b_at
        region = matrices.read_matrix(m, self.lane, block, at, lines, each_line * CHUNK, way, self.chunks)
        for line in range(lines):
            for chunk in range(each_line):
                source = region.data.place(self.chunks[line * each_line + chunk])
                self._widen(form, source, staged + (line * line_step + chunk * count * step), step)

    @native
    def _stage_from_cells(self, m: Batch, memory: TensorMemory, height: int, blocks: int) -> None:
        form = self.form.a
        if form.mn_major:
            raise _transposed_in_tensor_memory(m, self.lane)
        if form.bits < 8 or _QUARTERS * height * blocks != self.form.m:
            raise _lacking(m, False)
        cells = _cells(m, self.lane, memory, self.a_at, height, K_BYTES // 4, PIPELINE_READS)
        for row in range(_QUARTERS * height):
            first = cells + (row // height * WARP + row % height) * COLUMNS
            for chunk in range(K_BYTES // CHUNK):
                self._widen(
                    form, first.start + chunk * CHUNK, self.a + (row * _DEPTH + chunk * form.count), 1
                )

    @native
    def _spread(self, m: Batch, memory: TensorMemory) -> None:
        """Put a sparse A's numbers at their places among zeros. Two bits place each, or each packed pair.

        With 8 groups of four places to a row, two rows that are 8 apart share the cells of their two lanes.
        """
        form, stored = self.form, self.spare
        groups, depth = 8 if form.a.bits == 16 else 16, form.k // 2
        address, together = self.positions_at + form.selector, depth // (2 * groups)
        cells = _cells(m, self.lane, memory, address, WARP, groups // 8, PIPELINE_READS)
        for row in range(LANES):
            staged = self.a + row * _DEPTH
            stored.copy(staged, depth)
            staged.clear(form.k)
            for k in range(depth):
                slot = k // together
                cell, bit = row * COLUMNS + slot // 16, slot % 16 * 2
                if groups == 8:
                    cell, bit = (row & ~8 | slot & 8) * COLUMNS, 2 * (row & 8 | slot & 7)
                place = slot // 2 * 4 + (cells[cell] >> bit & 3)
                staged[place * together + k % together] = stored[k]

    @inline
    def _scale(self, cells: U32s, quarter: int, row: int, byte: int) -> float:
        """Row r has lane r % 32 of column r // 32."""
        cell = cells[(quarter * WARP + row % WARP) * COLUMNS + row // WARP]
        return float(self.form.scale_values[cell >> 8 * byte & 0xFF])

    @native
    def _apply_scales(self, a_scales: U32s, b_scales: U32s, quarter: int) -> None:
        """To a quarter's rows of A, and to its copy of B."""
        form, factors = self.form, self.spare
        size = form.k // form.scales
        for number in range(form.scales):
            for row in range(quarter * WARP, (quarter + 1) * WARP):
                factor = self._scale(a_scales, quarter, row, form.a.first_scale + number)
                first = row * _DEPTH + number * size
                for k in range(first, first + size, _GROUP):
                    self.a.put(k, self.a.vector(k, _GROUP) * factor)
            for column in range(form.n):
                factors[column] = self._scale(b_scales, quarter, column, form.b.first_scale + number)
            for k in range(number * size * _WIDTH, (number + 1) * size * _WIDTH, _WIDTH):
                for n in range(0, form.n, _GROUP):
                    self.scaled_b.put(k + n, self.b.vector(k + n, _GROUP) * factors.vector(n, _GROUP))

    @inline
    def _accumulate(self, cells: U32s, products: tuple[object, ...]) -> None:
        """Into a group of columns of several rows. A sum is rounded once, into its cell's low bits."""
        for number, kind in (F32, "f32"), (F16, "f16"), (S32, "s32"):
            if self.form.d_type == number:
                for row, product in enumerate(products):
                    total = product
                    if self.adds:
                        total += elements(cells.vector(row * COLUMNS, _GROUP), kind)[0] * self.factor
                    cells.put(row * COLUMNS, packed_word([total], kind))

    @native
    def _multiply(self, a: F64s, b: F64s, cells: U32s, height: int, columns: int) -> None:
        """One quarter's share, four rows at a time."""
        depth = self.form.k
        for column in range(0, columns, _GROUP):
            for row in range(0, height, 4):
                first = second = third = fourth = splat(0.0, _GROUP)
                for k in range(depth):
                    x, y = a + (row * _DEPTH + k), b.vector(k * _WIDTH + column, _GROUP)
                    first, second, third, fourth = [
                        intrinsic("fma", splat(x[index * _DEPTH], _GROUP), y, total)
                        for index, total in enumerate((first, second, third, fourth))
                    ]
                self._accumulate(cells + (row * COLUMNS + column), (first, second, third, fourth))

    @native
    def _run_in(self, m: Batch, block: int, blocks: int) -> None:
        """64 rows take 16 lanes of each quarter or, in a pair, have their right half below their left."""
        form, lane, memory = self.form, self.lane, tensor_memory(m, block)
        rows = form.m // blocks
        is_folded = rows < LANES and blocks == 2
        height, columns = WARP if is_folded else rows // _QUARTERS, form.n // 2 if is_folded else form.n
        if self.is_a_in_tensor_memory:
            self._stage_from_cells(m, memory, height, blocks)
        else:
            self._stage_shared(m, block, True, rows, self.a)
            if is_folded:
                (self.a + rows * _DEPTH).copy(self.a, rows * _DEPTH)
        if form.is_sparse:
            self._spread(m, memory)
        a_scales, b_scales = U32s.null(), U32s.null()
        if form.scales:
            a_scales = _cells(m, lane, memory, self.a_scales_at, WARP, _QUARTERS, PIPELINE_READS)
            b_scales = _cells(m, lane, memory, self.b_scales_at, WARP, (form.n + 31) // WARP, PIPELINE_READS)
        if self.adds:
            memory.require_written(m, lane, _bands(self.d_at, height), self.d_at & 0xFFFF, columns)
        cells = _cells(m, lane, memory, self.d_at, height, columns, PIPELINE_WRITES)
        for quarter in range(_QUARTERS):
            b = self.b + (quarter // 2 * columns if is_folded else 0)
            if form.scales:
                self._apply_scales(a_scales, b_scales, quarter)
                b = self.scaled_b
            a = self.a + quarter * height * _DEPTH
            self._multiply(a, b, cells + quarter * WARP * COLUMNS, height, columns)

    @native
    def run(self, m: Batch, lane: int, descriptor: int, blocks: int) -> None:
        """Each block of a pair has half the rows of A and D, and half of B."""
        pc, first = m.instruction.pc, first_of_group(m, lane, blocks)
        if not self.forms[pc] or self.forms[pc].descriptor != descriptor:
            self.forms[pc] = read_product(m, lane, descriptor)
        form = self.form = self.forms[pc]
        self.lane, columns = lane, form.n // blocks
        for rank in range(blocks):
            self._stage_shared(m, first + rank, False, columns, self.b + rank * columns)
        for rank in range(blocks):
            self._run_in(m, first + rank, blocks)
        TensorMemories.of(m).flops[pc] += 2 * form.m * form.n * form.k


@decoder("tcgen05.mma")
def multiply(ins: Instruction) -> Code:
    """D = A B, plus D if asked."""
    if kind_of(ins.parts) not in KINDS or not {"ws", "ashift"}.isdisjoint(ins.parts):
        raise NotImplementedError
    # Discarding the collector buffer is the default, which the CuTe DSL spells out.
    if any(part.startswith("collector") and part != "collector::a::discard" for part in ins.parts):
        raise NotImplementedError("a collector buffer")
    in_tensor_memory, at = isinstance(ins.operands[1], MemoryOperand), 3 + ("sp" in ins.parts)
    is_scaled, has_mask = "block_scale" in ins.parts, isinstance(ins.operands[at + 1], Vector)
    given = ins.address(0), ins.address(1) if in_tensor_memory else ins.source(1, U64), ins.source(2, U64)
    descriptor, adds = ins.source(at, U32), ins.source(at + 1 + has_mask + 2 * is_scaled, BOOL)
    scales = (ins.address(at + 1), ins.address(at + 2)) if is_scaled else ()
    mask, positions = ins.sources(at + 1, U32) if has_mask else (), (ins.address(3),) if at > 3 else ()
    has_shift = len(ins.operands) > at + 2 + has_mask + 2 * is_scaled
    ins.keep([group_size(ins), in_tensor_memory, 1 << ins.integer(-1) if has_shift else 1])
    ins.touches(CHUNK)

    @native
    def run(m: Batch, ins: StaticInstruction) -> None:
        core = _Core.of(m)
        core.is_a_in_tensor_memory, core.factor = ins.numbers[1] != 0, 1 / float(ins.numbers[2])
        for lane in m.executing_lanes():
            d, a, b = [each.get(lane) for each in places(m, ins, given)]
            is_repeat = core.d_at == d and core.a_at == a and core.b_at == b
            core.d_at, core.a_at, core.b_at, core.adds = d, a, b, adds.at(m, ins).get(lane)
            if is_repeat and core.adds and m.mask[lane >> 5] & (1 << (lane & 31)) - 1 and m.checks_races:
                raise _issued_by_many(m, lane)
            if scales:
                core.a_scales_at, core.b_scales_at = [x.get(lane) & _ADDRESS for x in places(m, ins, scales)]
            for each in places(m, ins, positions):
                core.positions_at = each.get(lane)
            for each in places(m, ins, mask):
                if each.get(lane):
                    raise _lacking(m, True)
            core.run(m, lane, descriptor.at(m, ins).get(lane), ins.numbers[0])

    return run


@native
def _copy(m: Batch, lane: int, target: int, descriptor: int, rows: int, row_bytes: int, blocks: int) -> None:
    first, chunks, each_row = first_of_group(m, lane, blocks), _Core.of(m).chunks, row_bytes // CHUNK
    for block in range(first, first + blocks):
        region = matrices.read_matrix(m, lane, block, descriptor, rows, row_bytes, 0, chunks)
        cells = _cells(m, lane, tensor_memory(m, block), target, WARP, row_bytes // 4, PIPELINE_WRITES)
        for row in range(LANES):
            for chunk in range(each_row):
                source = region.data.place(chunks[row % rows * each_row + chunk])
                move(cells.place(row * COLUMNS) + chunk * CHUNK, source, CHUNK)


@decoder("tcgen05.cp")
def copy(ins: Instruction) -> Code:
    """From shared memory to tensor memory. With `warpx4`, each quarter gets the same 32 rows."""
    shapes = {"32x128b": (WARP, 16), "128x128b": (LANES, 16), "128x256b": (LANES, 32)}
    shape = next((shapes[part] for part in ins.parts if part in shapes), None)
    if shape is None or "b8x16" in ins.parts:
        raise NotImplementedError
    operands = ins.address(0), ins.source(1, U64)
    ins.keep([*shape, group_size(ins)])
    ins.touches(CHUNK)

    @native
    def run(m: Batch, ins: StaticInstruction) -> None:
        for lane in m.executing_lanes():
            target, descriptor = [each.get(lane) for each in places(m, ins, operands)]
            _copy(m, lane, target, descriptor, ins.numbers[0], ins.numbers[1], ins.numbers[2])

    return run


@native
def _arrive(m: Batch, lane: int, space: int, address: int) -> None:
    barrier, ordering = Mbarriers.of(m).find(m, space, address, lane), m.ordering
    if m.cluster_size > 1:
        Visits.of(m).note(m, barrier.block, lane, ordering.thread_agent(lane), False)
    ordering.tick()
    ordering.release(lane >> 5, 1 << (lane & 31), barrier.clock)
    barrier.clock[pipeline_agent(m, lane >> 5)] = ordering.now
    barrier.update(m, lane, 1, 0)


@decoder("tcgen05.commit")
def commit(ins: Instruction) -> Code:
    """Arrive at an mbarrier, or at the same one in several blocks, once all that was issued is over."""
    barrier, space = ins.address(0), SPACES[ins.space]
    receivers = ins.source(1, U16) if any(part.startswith("multicast") for part in ins.parts) else None
    ins.touches(8)

    @native
    def run(m: Batch, ins: StaticInstruction) -> None:
        for lane in m.executing_lanes():
            address = barrier.at(m, ins).get(lane)
            if receivers is None:
                _arrive(m, lane, space if address >> 32 else CLUSTER, address)
                continue
            for rank in receiving_ranks(m, lane, receivers.at(m, ins).get(lane)):
                _arrive(m, lane, CLUSTER, in_block(address, rank))

    return run
