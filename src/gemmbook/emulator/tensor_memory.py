"""Blackwell's tensor memory: each block's 128 lanes by 512 columns of 32 bits, and the checks on its use.

An address has the lane in its upper 16 bits and the column in its lower. No instruction touches fewer than 16
lanes, so accesses are noted by column and by *band* of 16 lanes. A set of bands is a mask of 8 bits.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from gemmbook.emulator import tensor_reports as reports
from gemmbook.emulator.batch import Batch, Part
from gemmbook.emulator.datatypes import WARP
from gemmbook.emulator.jit import I64s, Record, Records, U8s, U32s, host, inline, native
from gemmbook.emulator.lanes import each_lane
from gemmbook.emulator.ordering import Agent
from gemmbook.emulator.storage import zeros
from gemmbook.emulator.tensor_reports import BY_PIPELINE, LOADS, STORES, UNIT, WRITES
from gemmbook.emulator.trace import Trace
from gemmbook.errors import KernelFault

LANES, COLUMNS, BAND = 128, 512, 16
ALL_BANDS = 0xFF
_PC_BITS = 24  # a stamp has a time above the pc. 0 is none
_PC = (1 << _PC_BITS) - 1


def pipeline_agent(m: Batch, warp: Any) -> Any:
    """No GPU has both `wgmma` and `tcgen05`, so they share a kind of agent."""
    return m.ordering.agent(Agent.WGMMA, m.block_of[warp], warp % m.block_warps)


@native
def _has_heard(m: Batch, lane: int, warp: int, time: int) -> bool:
    """A warp acts as one, so news from any of its threads will do. So will a relaxed cluster barrier."""
    if time < m.ordering.met[lane]:
        return True
    for other in range(warp * WARP, (warp + 1) * WARP):
        if m.ordering.knows(lane, m.ordering.thread_agent(other), time):
            return True
    return False


class _Accesses(Record):
    """Those of one `kind` by one warp: its loads, its stores, or its products' and copies' reads or writes.

    A load or a store is in flight until the warp waits for it, and its stamp then takes the time of the wait.
    """

    next: "_Accesses"
    warp: int
    kind: int
    stamps: I64s  # by band and column
    bands: int  # that it has touched
    latest: int
    settled: int  # the stamps after this one are in flight
    low: int  # the columns of those
    high: int
    is_overtaken: bool  # whether something has overwritten what a load in flight reads

    @inline
    def newest(self, bands: int, first: int, count: int) -> int:
        stamp = 0
        for band in each_lane(bands & self.bands):
            for column in range(band * COLUMNS + first, band * COLUMNS + first + count):
                stamp = max(stamp, self.stamps[column])
        return stamp

    @inline
    def is_known(self, m: Batch, lane: int, kind: int, stamp: int) -> bool:
        """Whether an access comes before a lane's. The tensor cores run in order what is issued in order."""
        time = stamp >> _PC_BITS
        if self.kind & BY_PIPELINE and m.ordering.knows(lane, pipeline_agent(m, self.warp), time):
            return True
        return (kind | ~self.kind) & BY_PIPELINE != 0 and _has_heard(m, lane, self.warp, time)

    @native
    def check(self, m: Batch, lane: int, kind: int, bands: int, first: int, count: int) -> None:
        """Check a lane's access against these, where one of the two writes."""
        is_own = self.warp == lane >> 5 and (self.kind ^ kind) & BY_PIPELINE == 0
        is_idle = self.latest <= self.settled
        if (is_own and kind != LOADS) or (is_idle and (is_own or self.is_known(m, lane, kind, self.latest))):
            return
        stamp = self.newest(bands, first, count)
        in_flight = stamp > self.settled
        if is_own:  # a warp's load waits for its own store. PTX does not say so, but CUTLASS counts on it
            if in_flight:
                self.finish(m)
            return
        if stamp and not self.is_known(m, lane, kind, stamp):
            raise reports.race(m, lane, first, count, self.warp, self.kind, stamp & _PC, False)
        if in_flight and self.kind == STORES:
            raise reports.race(m, lane, first, count, self.warp, self.kind, stamp & _PC, True)
        if in_flight and not self.is_overtaken:  # which matters only if the load's values are wanted
            self.is_overtaken = True
            TensorMemories.of(m).hold_race(m, lane, first, count, self.warp, stamp & _PC)

    @inline
    def note(self, m: Batch, bands: int, first: int, count: int) -> None:
        stamp = self.latest = m.ordering.tick() << _PC_BITS | m.instruction.pc
        for band in each_lane(bands):
            row = self.stamps + band * COLUMNS
            for column in range(first, first + count):
                row[column] = stamp
        self.bands |= bands
        self.low, self.high = min(self.low, first), max(self.high, first + count)
        if self.kind & BY_PIPELINE:
            self.settled = stamp

    @native
    def finish(self, m: Batch) -> None:
        if self.is_overtaken:
            raise TensorMemories.of(m).held_race(self.warp)
        if self.latest > self.settled:
            now = m.ordering.tick() << _PC_BITS
            for band in each_lane(self.bands):
                for column in range(band * COLUMNS + self.low, band * COLUMNS + self.high):
                    if self.stamps[column] > self.settled:
                        self.stamps[column] = now | self.stamps[column] & _PC
            self.latest = self.settled = now | _PC
            self.low, self.high = COLUMNS, 0


class TensorMemory(Record):
    """One block's. It is allocated in units of 32 columns, and the last three arrays are by unit."""

    block: int
    cells: U32s
    written: U8s  # by column: the bands
    accesses: _Accesses
    allocated: int  # a bit for each unit
    unclaimed: int  # likewise, the starts of what the other block of its pair has allocated for both
    is_relinquished: bool
    widths: I64s  # of the allocation that starts there
    lanes: I64s  # that last allocated or freed it
    stamps: I64s  # of that

    @inline
    def _of_kind(self, warp: int, kind: int) -> _Accesses:
        each = self.accesses
        while each and (each.warp != warp or each.kind != kind):
            each = each.next
        return each

    @native
    def access(self, m: Batch, lane: int, kind: int, bands: int, first: int, count: int) -> None:
        """Check and note a lane's access to `count` columns."""
        for unit in range(first // UNIT, (first + count + UNIT - 1) // UNIT):
            if unit >= COLUMNS // UNIT or not self.allocated >> unit & 1:
                self._refuse(m, lane, first, count, unit)
        other = self.accesses
        while other and m.checks_races:
            if (other.kind | kind) & WRITES and other.bands & bands:
                other.check(m, lane, kind, bands, first, count)
            other = other.next
        if kind & WRITES:
            for column in range(first, first + count):
                self.written[column] |= bands
        elif kind & BY_PIPELINE:
            self.require_written(m, lane, bands, first, count)
        own = self._of_kind(lane >> 5, kind)
        if not own:
            own = m.arena.record(_Accesses)
            own.next, own.warp, own.kind, own.low = self.accesses, lane >> 5, kind, COLUMNS
            own.stamps, self.accesses = m.arena.array(I64s, LANES // BAND * COLUMNS), own
        own.note(m, bands, first, count)

    @native
    def _refuse(self, m: Batch, lane: int, first: int, count: int, unit: int) -> None:
        stamp = self.stamps[unit] if unit < COLUMNS // UNIT else 0
        if not stamp:
            raise reports.unallocated(m, lane, first, count, self.block, self.allocated)
        is_certain = _has_heard(m, lane, self.lanes[unit] >> 5, stamp >> _PC_BITS)
        if is_certain or m.checks_races:
            raise reports.freed(m, lane, first, count, self.lanes[unit] >> 5, stamp & _PC, is_certain)

    @native
    def is_written(self, bands: int, first: int, count: int) -> bool:
        missing = 0
        for column in range(first, first + count):
            missing |= bands & ~self.written[column]
        return not missing

    @native
    def require_written(self, m: Batch, lane: int, bands: int, first: int, count: int) -> None:
        for column in range(first, min(first + count, COLUMNS)):
            if bands & ~self.written[column] and m.checks_undefined and not m.has_unwritten_read:
                reports.note_unwritten(m, lane, first, count, bands & ~self.written[column], column)

    @native
    def finish(self, m: Batch, warp: int, kind: int) -> None:
        """A warp's loads or stores are over."""
        own = self._of_kind(warp, kind)
        if own:
            own.finish(m)

    @inline
    def _mark(self, m: Batch, lane: int, first: int, count: int) -> None:
        self.allocated ^= (1 << count // UNIT) - 1 << first // UNIT
        for unit in range(first // UNIT, (first + count) // UNIT):
            self.lanes[unit], self.stamps[unit] = lane, m.ordering.tick() << _PC_BITS | m.instruction.pc

    @native
    def allocate(self, m: Batch, lane: int, count: int) -> int:
        """The first of so many columns."""
        first = 0
        while self.allocated >> first // UNIT & (1 << count // UNIT) - 1:
            first += count
        if first == COLUMNS:
            raise reports.full(m, lane, count, self.allocated)
        self.widths[first // UNIT] = count
        (self.written + first).clear(count)
        self._mark(m, lane, first, count)
        return first

    @native
    def free(self, m: Batch, lane: int, first: int, count: int) -> None:
        """Give back an allocation, which nothing may still be using."""
        if first % UNIT or first >= COLUMNS or not count or self.widths[first // UNIT] != count:
            raise reports.bad_free(m, lane, first, count, self.allocated)
        self.access(m, lane, STORES, ALL_BANDS, first, count)
        if m.checks_races:  # otherwise a late reader may still come
            (self.written + first).clear(count)
        each = self.accesses
        while each:
            for band in range(LANES // BAND):
                (each.stamps + (band * COLUMNS + first)).clear(count)
            each = each.next
        self.widths[first // UNIT] = 0
        self._mark(m, lane, first, count)

    def shown(self) -> np.ma.MaskedArray:
        """The columns up to the last that is allocated, as float32. What nothing wrote is masked."""
        end = self.allocated.bit_length() * UNIT
        values = self.cells.numpy(LANES * COLUMNS).reshape(LANES, -1)[:, :end].view(np.float32).copy()
        return np.ma.masked_array(
            values, self.written.numpy(end) >> np.arange(LANES)[:, None] // BAND & 1 == 0
        )


class TensorMemories(Part):
    """Those of a batch's blocks, and the counts of all the batches so far."""

    by_block: Records[TensorMemory]
    flops: I64s  # by pc
    most_columns: int
    loaded_bytes: int
    stored_bytes: int

    def __init__(self, m: Batch) -> None:
        super().__init__(m, by_block=zeros(m.most_blocks), flops=zeros(m.code_length))
        self._held: dict[int, KernelFault] = {}

    @native
    def reset(self, m: Batch) -> None:
        m.ordering.need_clocks()
        m.ordering.has_background_work = True
        self.by_block.clear(m.blocks)

    @host
    def hold_race(self, m: Batch, lane: int, first: int, count: int, warp: int, pc: int) -> None:
        self._held[warp] = reports.race(m, lane, first, count, warp, LOADS, pc, True)

    @host
    def held_race(self, warp: int) -> Exception:
        return self._held[warp]

    @native
    def check_freed(self, m: Batch) -> None:
        """Once all have exited."""
        for block in range(m.blocks):
            memory = self.by_block[block]
            for unit in each_lane(memory.allocated if memory else 0):
                lane, pc, is_alone = memory.lanes[unit], memory.stamps[unit] & _PC, memory.unclaimed != 0
                raise reports.leak(m, lane, unit * UNIT, memory.widths[unit], pc, is_alone)


@native
def tensor_memory(m: Batch, block: int) -> TensorMemory:
    """That of one of the batch's blocks."""
    by_block, arena = TensorMemories.of(m).by_block, m.arena
    if not by_block[block]:
        new = by_block[block] = arena.record(TensorMemory)
        new.block, new.cells, new.written = (
            block,
            arena.array(U32s, LANES * COLUMNS),
            arena.array(U8s, COLUMNS),
        )
        new.widths, new.lanes, new.stamps = [arena.array(I64s, COLUMNS // UNIT) for _ in (0, 1, 2)]
    return by_block[block]


def add_counts(trace: Trace, batches: Sequence[Batch]) -> None:
    """Put in a trace what depends on descriptors, and so is counted as the instructions run."""
    for m in batches:
        if not (counts := TensorMemories.at(m.made_parts[TensorMemories.number])):
            continue
        trace.tensor_memory_columns = max(trace.tensor_memory_columns, counts.most_columns)
        trace.tensor_memory_load_bytes += counts.loaded_bytes
        trace.tensor_memory_store_bytes += counts.stored_bytes
        for pc in np.flatnonzero(counts.flops.numpy(m.code_length)).tolist():
            trace.flops += counts.flops[pc]
            trace.tensor_flops += counts.flops[pc]
            if (line := m.code[pc].line) in trace.lines:
                trace.lines[line].flops += counts.flops[pc]
