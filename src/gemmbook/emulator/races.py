"""Finds races on shared memory, and reads of it that nothing wrote.

A region is divided into cells as wide as the narrowest write to it so far. Each cell has a stamp: the time
and agent of its last write. Reads are many and a barrier usually follows them, so they are only logged. They
are entered in their cells' lists of readers once a write comes near. `Ordering` says whether the earlier
access of a pair happens before the later.
"""

from typing import Any

import numpy as np

from gemmbook.emulator import race_reports, replicas
from gemmbook.emulator.access import CONTIGUOUS, Request
from gemmbook.emulator.batch import Batch, Part
from gemmbook.emulator.datatypes import S64, WARP
from gemmbook.emulator.jit import I64s, Record, Records, U8s, U32s, host, inline, native
from gemmbook.emulator.jit.records import WORD, table
from gemmbook.emulator.jit.values import copy, differ, lowest_bit, symbolic
from gemmbook.emulator.lanes import LANES, each_lane
from gemmbook.emulator.regions import Region
from gemmbook.emulator.storage import uninitialized, zeros
from gemmbook.emulator.syntax import RESERVED_SHARED
from gemmbook.errors import KernelFault

# A stamp's fields, from the top: by a background agent, the time, the site, atomic, the agent. 0 is none.
BACKGROUND = 1 << 62
_TIME_SHIFT = 32
_SITE_SHIFT = 17
_ATOMIC = 1 << 16
LATEST_TIME = (BACKGROUND >> _TIME_SHIFT) - 1
CHUNK = 16  # bytes: the unit in which TMA and wgmma address shared memory

_LOGGED = 128  # requests for each warp
_PASSED_OVER = 32  # times that writes search the log, before all of it is entered
_READERS = 1 << 20  # beyond these, all the earlier ones are forgotten


def _time(stamp: Any) -> Any:
    return (stamp & BACKGROUND - 1) >> _TIME_SHIFT


def _agent(stamp: Any) -> Any:
    return stamp & _ATOMIC - 1


def stamp_now(m: Batch, atomic: Any = False) -> Any:
    """The stamp for the current instruction's accesses, to which each adds its agent."""
    site = m.instruction.site % (1 << _TIME_SHIFT - _SITE_SHIFT)
    return m.ordering.tick() << _TIME_SHIFT | site << _SITE_SHIFT | atomic * _ATOMIC


class _Reader(Record):
    """Some lanes of a warp have read a cell. The stamp has the agent of the warp's first lane."""

    stamp: int
    mask: int
    next: "_Reader"


class _BackgroundReader(Record):
    agent: int
    stamps: I64s  # by chunk
    next: "_BackgroundReader"


class Shadow(Record):
    """What is known about the accesses to one shared region, in all the blocks of a batch."""

    region: Region
    is_checked: bool  # the driver's own shared memory starts as zeros, and only NVIDIA's headers use it
    has_replicas: bool
    shift: int  # the logarithm of a cell's size, or -1 until it is touched
    cells: int
    stamps: I64s
    unwritten: int  # how many cells are
    last_write: int  # the latest stamp
    last_plain_write: int
    cowriters: U32s  # for each cell, bits for the warps that stored its value unordered; made when needed

    log: Request  # with the stamp in place of the rank, and the width in place of the pattern
    logged: int
    log_room: int
    searches: int
    since: int  # the time at which the log and the lists were last emptied
    heads: I64s  # for each cell, its newest reader, beneath the generation in which that was entered
    generation: int
    readers: _Reader
    reader_count: int
    background_readers: _BackgroundReader

    def __init__(self, m: Batch, region: Region) -> None:
        size, room = region.bytes.size, _LOGGED * m.most_warps
        super().__init__(region=region, is_checked=region.name != RESERVED_SHARED.name, log_room=room)
        self.has_replicas = replicas.rules.get() is not None
        self.stamps, self.log = uninitialized(size * WORD), uninitialized(room * Request.size_in_words * WORD)

    @host
    def _make_lists(self) -> None:
        self.heads = zeros(self.region.bytes.size)
        self.readers = uninitialized(_READERS * _Reader.size_in_words * WORD)

    @inline
    def _forget_reads(self) -> None:
        self.logged = self.searches = self.reader_count = 0
        self.generation += 1 << 32

    @native
    def _divide(self, m: Batch, width: int) -> None:
        """Make the cells no wider than this."""
        region, shift = self.region, min(lowest_bit(width), 4)
        if self.shift < 0:
            self.cells = m.blocks * region.pitch >> shift
            self.stamps.clear(self.cells)
            self.unwritten = m.blocks * (region.size + (1 << shift) - 1 >> shift)
        else:
            parts, cowriters = self.shift - shift, self.cowriters
            self.cells <<= parts
            self.unwritten <<= parts
            if cowriters:
                self.cowriters = m.arena.array(U32s, self.cells)
            for cell in range(self.cells - 1, -1, -1):
                self.stamps[cell] = self.stamps[cell >> parts]
                if self.reader_count:
                    self.heads[cell] = self.heads[cell >> parts]
                if cowriters:
                    self.cowriters[cell] = cowriters[cell >> parts]
        self.shift = shift

    @inline
    def _fit(self, m: Batch, width: int) -> None:
        if self.shift < 0 or width >> self.shift == 0:
            self._divide(m, width)

    @inline
    def _is_unordered(self, m: Batch, lane: int, old: int, stamp: int) -> bool:
        """Whether an earlier access may not be over when a lane makes the one with this stamp."""
        return old != 0 and not old & stamp & _ATOMIC and not m.ordering.knows(lane, _agent(old), _time(old))

    @native
    def read(self, m: Batch, request: Request, shift: int, width: int, stamp: int, how: int) -> None:
        """Check and log a load by threads, of `width` bytes that start `shift` into each lane's."""
        if not self.is_checked:
            return
        if self.shift < 0:
            self._divide(m, width)
        settled = m.ordering.settled << _TIME_SHIFT
        if self.unwritten or (self.last_plain_write if stamp & _ATOMIC else self.last_write) >= settled:
            self._check_request(m, request, shift, width, stamp, how)
        if how & UNLOGGED:
            return
        if self.since < settled:
            self._forget_reads()
            self.since = settled
        if self.logged == self.log_room:
            self._enter_reads(m, 0, self.region.size)
        entry = self.log + self.logged
        self.logged += 1
        entry.warp, entry.mask, entry.position = request.warp, request.mask, request.position + shift
        entry.low, entry.high = request.offset + request.low, request.offset + request.high + shift + width
        entry.rank, entry.pattern = stamp + m.ordering.first_agents[request.warp], width
        entry.relative.put(0, request.relative.vector())

    @native
    def _check_request(
        self, m: Batch, request: Request, shift: int, width: int, stamp: int, how: int
    ) -> None:
        padded, overwrites = how & PADDED != 0, how & OVERWRITES != 0
        stamps, cell_shift, settled = self.stamps, self.shift, m.ordering.settled << _TIME_SHIFT
        count, relative, position = max(width >> cell_shift, 1), request.relative, request.position + shift
        if count == 1 and self.last_write < BACKGROUND:
            doubt = 0  # whose sign is set by a stamp that is 0, or not yet settled
            for lane in range(WARP):
                old = stamps[position + relative[lane] >> cell_shift]
                doubt |= old - 1 | settled - 1 - old
            if doubt >= 0:
                return
        for lane, start in request.each():
            self._check_read(m, lane, start + shift, count, stamp, padded and cell_shift < 2, overwrites)

    @inline
    def _check_read(
        self, m: Batch, lane: int, start: int, count: int, stamp: int, padded: bool, may_be_unwritten: bool
    ) -> None:
        """With padding, only some of the lane's bytes need be set."""
        checked, missing, first = 0, -1, start >> self.shift
        for cell in range(first, first + count):
            old = self.stamps[cell]
            if not old:
                missing = cell if missing < 0 else missing
            elif old != checked and self._is_unordered(m, lane, old, stamp) and m.checks_races:
                if not self.cowriters or not self.cowriters[cell] >> (lane >> 5) % m.block_warps & 1:
                    raise _race(m, self, lane, max(start, cell << self.shift), old, False, False, False)
            else:
                checked = old
        is_missing = missing >= 0 and not may_be_unwritten and not (padded and checked)
        if (
            is_missing
            and m.checks_undefined
            and not (m.has_unwritten_read or m.instruction.follows_unwritten)
        ):
            _note_unwritten(m, self, lane, max(start, missing << self.shift))

    @native
    def unwritten_bytes(self, position: int, size: int) -> int:
        """A bit for each of these bytes that nothing has written."""
        found = 0
        for byte in range(size if self.unwritten else 0):
            if self.shift < 0 or not self.stamps[position + byte >> self.shift]:
                found |= 1 << byte
        return found

    @native
    def _enter_reads(self, m: Batch, low: int, high: int) -> None:
        """Move from the log to the lists those reads that come near these offsets."""
        if not self.heads:
            self._make_lists()
        kept = 0
        for index in range(self.logged):
            entry = self.log + index
            if entry.high <= low or entry.low >= high:
                if kept != index:
                    copy((self.log + kept).start, entry.start, Request.size_in_words * WORD)
                kept += 1
                continue
            self._fit(m, entry.pattern)
            stamp, count = entry.rank, entry.pattern >> self.shift
            if self.reader_count + WARP * count >= _READERS:
                self.reader_count = 0
                self.generation += 1 << 32
            heads, shift, generation, readers = self.heads, self.shift, self.generation, self.readers
            for lane, position in entry.each():
                for cell in range(position >> shift, (position >> shift) + count):
                    newest = self._newest(cell)
                    if newest and newest.stamp == stamp:
                        newest.mask |= 1 << (lane & 31)
                        continue
                    if (
                        newest
                        and newest.mask == 1 << (lane & 31)
                        and (newest.stamp ^ stamp) & 2 * _ATOMIC - 1 == 0
                    ):
                        newest = newest.next  # a thread's later read stands for its earlier one
                    new = readers + self.reader_count
                    new.stamp, new.mask, new.next = stamp, 1 << (lane & 31), newest
                    heads[cell] = generation + self.reader_count
                    self.reader_count += 1
        self.logged = kept

    @inline
    def _newest(self, cell: int) -> _Reader:
        index = self.heads[cell] - self.generation
        return self.readers + index if index >= 0 else _Reader.null()

    @native
    def read_in_background(
        self, m: Batch, lane: int, position: int, stamp: int, may_be_unwritten: bool
    ) -> None:
        """Check and note a read of a chunk that goes on until the agent in its stamp is waited for."""
        if self.shift < 0:
            self._divide(m, CHUNK)
        first, count = position >> self.shift, CHUNK >> self.shift
        self._check_read(m, lane, position, count, 0, False, may_be_unwritten)
        for cell in range(first, first + count):
            old = self.stamps[cell]
            if (
                0 < old < BACKGROUND
                and m.checks_races
                and not m.ordering.knows_fenced(lane, _agent(old), _time(old))
            ):
                raise _race(m, self, lane, cell << self.shift, old, False, False, True)
        reader = self.background_readers
        while reader and reader.agent != _agent(stamp):
            reader = reader.next
        if not reader:
            m.ordering.has_background_work = True
            reader = m.arena.record(_BackgroundReader)
            reader.agent, reader.next = _agent(stamp), self.background_readers
            reader.stamps = m.arena.array(I64s, m.blocks * self.region.pitch // CHUNK)
            self.background_readers = reader
        reader.stamps[position // CHUNK] = stamp

    @native
    def prepare(self, m: Batch, width: int, low: int, high: int, stamp: int) -> bool:
        """Writes of this width are coming between these offsets. True if anything has read there."""
        self._fit(m, width)
        self.last_write = max(self.last_write, stamp)
        if not stamp & _ATOMIC:
            self.last_plain_write = max(self.last_plain_write, stamp)
        if self.since < m.ordering.settled << _TIME_SHIFT:
            self._forget_reads()
            self.since = m.ordering.settled << _TIME_SHIFT
        if self.logged:
            self.searches += 1
            everything = self.searches % _PASSED_OVER == 0
            self._enter_reads(m, 0 if everything else low, self.region.size if everything else high)
        return m.checks_races and (self.reader_count != 0 or self.background_readers.start != 0)

    @inline
    def check_readers(self, m: Batch, lane: int, position: int, width: int, stamp: int) -> None:
        """A lane is about to write these bytes."""
        background, ordering = self.background_readers, m.ordering
        while background:
            for chunk in range(position // CHUNK, (position + width + CHUNK - 1) // CHUNK):
                if self._is_unordered(m, lane, background.stamps[chunk], 0):
                    raise _race(m, self, lane, position, background.stamps[chunk], True, True, False)
            background = background.next
        for cell in range(position >> self.shift, position + width >> self.shift if self.reader_count else 0):
            reader = self._newest(cell)
            while reader:
                if not reader.stamp & stamp & _ATOMIC:
                    for other in each_lane(reader.mask):
                        if not ordering.knows(lane, _agent(reader.stamp) + other, _time(reader.stamp)):
                            raise _read_race(m, self, lane, cell, reader, stamp)
                reader = reader.next
            if not stamp & _ATOMIC:
                self.heads[cell] = 0

    @native
    def check_request_readers(self, m: Batch, request: Request, width: int, stamp: int) -> None:
        for lane, position in request.each():
            self.check_readers(m, lane, position, width, stamp)

    @inline
    def write(self, m: Batch, lane: int, position: int, width: int, values: U8s, stamp: int) -> None:
        """Check and stamp one lane's store of `values`, or else its atomic update, before it is made."""
        stamps, shift, settled = self.stamps, self.shift, m.ordering.settled << _TIME_SHIFT
        for cell in range(position >> shift, position + width >> shift):
            old = stamps[cell]
            if not old:
                self.unwritten -= 1
            elif old >= settled and self._is_unordered(m, lane, old, stamp):
                self._meet(m, lane, cell, values + ((cell << shift) - position) if values else None, stamp)
            elif self.cowriters:
                self.cowriters[cell] = 0
            stamps[cell] = stamp

    @native
    def _meet(self, m: Batch, lane: int, cell: int, values: U8s, stamp: int) -> None:
        """Unordered stores to a cell, by this instruction or an earlier one, must agree on its value."""
        old, shift = self.stamps[cell], self.shift
        is_crowd = m.instruction.updates and _time(old) == _time(stamp)
        are_replicas = self.has_replicas and old >> _SITE_SHIFT == stamp >> _SITE_SHIFT and stamp < BACKGROUND
        if not are_replicas and (
            is_crowd
            or not values
            or stamp & _ATOMIC
            or differ(values.start, self.region.data.place(cell << shift), 1 << shift)
        ):
            if m.checks_races:
                raise _race(m, self, lane, cell << shift, old, True, False, False)
            return
        if not self.cowriters:
            self.cowriters = m.arena.array(U32s, self.cells)
        for each in old, stamp:
            if each < BACKGROUND:
                self.cowriters[cell] |= 1 << _agent(each) % m.ordering.span // WARP

    @inline
    def claim(self, m: Batch, request: Request, width: int, stamp: int) -> bool:
        """Stamp a request whose lanes write neighbouring cells, if the earlier writes there are settled."""
        if request.pattern != CONTIGUOUS or width != 1 << self.shift or self.cowriters:
            return False
        old = self.stamps.vector(request.position >> self.shift)
        if ((m.ordering.settled << _TIME_SHIFT) - 1 - old).reduce("or") < 0:
            return False
        self.unwritten -= (old == 0).ballot().bit_count()
        self.stamps.put(request.position >> self.shift, symbolic(LANES).astype(S64) + stamp)
        return True

    @inline
    def site_of_write(self, position: int) -> int:
        """That of the copy in the background that last wrote a byte, or -1."""
        stamp = self.stamps[position >> self.shift]
        return stamp % (1 << _TIME_SHIFT) >> _SITE_SHIFT if stamp >= BACKGROUND else -1

    def written(self, block: int) -> np.ndarray:
        """In Python, for each byte of one block's copy, whether anything has written it."""
        if self.shift < 0:
            return np.zeros(self.region.size, bool)
        cells = self.region.pitch >> self.shift
        return ((self.stamps + block * cells).numpy(cells) != 0).repeat(1 << self.shift)[: self.region.size]


PADDED, UNLOGGED, OVERWRITES = 1, 2, 4  # how a read is checked


class Shadows(Part):
    by_region: Records[Shadow]

    def __init__(self, m: Batch) -> None:
        self._shadows = [Shadow(m, region) for region in m.shared_regions]
        super().__init__(m, by_region=table(self._shadows))

    @native
    def reset(self, m: Batch) -> None:
        for number in range(m.shared_count):
            shadow = self.by_region[number]
            shadow.shift, shadow.unwritten, shadow.last_write, shadow.since = -1, 1, 0, 0
            shadow.last_plain_write = 0
            shadow.cowriters, shadow.background_readers = U32s.null(), _BackgroundReader.null()


def shadow_of(m: Batch, region: Region) -> Shadow:
    return Shadows.of(m).by_region[region.number]


@host
def _race(
    m: Batch, shadow: Shadow, lane: int, start: int, stamp: int, writes: bool, was_read: bool, unfenced: bool
) -> KernelFault:
    earlier = m.launch.history.sites[stamp % (1 << _TIME_SHIFT) >> _SITE_SHIFT]
    did = "read" if was_read else "wrote"
    conflict = race_reports.Conflict(lane, writes, start, _agent(stamp), did, earlier, unfenced)
    return race_reports.race(m, shadow.region, conflict)


@host
def _read_race(m: Batch, shadow: Shadow, lane: int, cell: int, reader: _Reader, stamp: int) -> KernelFault:
    """Of the reads that the write may overtake, name the first."""
    racing = []
    while reader:
        if not reader.stamp & stamp & _ATOMIC:
            stamps = (reader.stamp + other for other in each_lane(reader.mask))
            racing += [each for each in stamps if not m.ordering.knows(lane, _agent(each), _time(each))]
        reader = reader.next
    return _race(m, shadow, lane, cell << shadow.shift, min(racing), True, True, False)


@host
def _note_unwritten(m: Batch, shadow: Shadow, lane: int, start: int) -> None:
    m.unwritten_read = race_reports.unwritten(m, shadow.region, lane, start)
    if m.instruction.parts[0] == "ld":
        m.launch.unwritten_loads.append(m.unwritten_read)
    m.has_unwritten_read = True
