"""What each kind of instruction makes of undefined operands.

A rule runs the instruction's handler and records what is undefined in its results, or raises.
`ins.doubted` starts with how many sources and results may be undefined, when the rule is needed, and a detail
for the rule. An `Entry` for each of those sources and results follows.
"""

from collections.abc import Iterator

from gemmbook.emulator.access import Accesses
from gemmbook.emulator.batch import Batch, Part
from gemmbook.emulator.datatypes import BOOL, U32, U64, WARP
from gemmbook.emulator.jit import I64s, Record, U8s, host, inline, native
from gemmbook.emulator.lanes import each_lane, first_lane
from gemmbook.emulator.operands import Operand
from gemmbook.emulator.races import Shadow, shadow_of
from gemmbook.emulator.regions import LOCAL, SHARED
from gemmbook.emulator.static import StaticInstruction
from gemmbook.emulator.storage import uninitialized, zeros
from gemmbook.emulator.undefined import (
    ADDRESSES,
    COPIED,
    STORES,
    UNWRITTEN,
    VARIABLE,
    Doubt,
    Undefined,
    arising,
    bits_in,
    computed,
    origin_in,
    refuse,
)

HEADER = 4
WITH_DOUBTS, WITH_MARKS, ALWAYS = range(3)
NOWHERE, UPWARDS, OVER_HALVES, EVERYWHERE = range(4)  # how `probing` spreads a difference
_MOST_RESULTS = 8  # of an instruction that is probed


class Entry(Record):
    number: int  # of the register's `Doubt`
    row: int
    bits: int
    is_address: bool

    def doubt(self, m: Batch) -> Doubt:
        return Undefined.of(m).doubts[self.number]


@inline
def _entries(ins: StaticInstruction, first: int, end: int) -> Iterator[Entry]:
    for index in range(first, end):
        yield Entry.at(ins.doubted.place(HEADER)) + index


def sources(ins: StaticInstruction) -> Iterator[Entry]:
    return _entries(ins, 0, ins.doubted[0])


def results(ins: StaticInstruction) -> Iterator[Entry]:
    return _entries(ins, ins.doubted[0], ins.doubted[0] + ins.doubted[1])


@native
def number_of(ins: StaticInstruction, row: int) -> int:
    """That of an operand's `Doubt`, or -1 if it can have none."""
    for entry in _entries(ins, 0, ins.doubted[0] + ins.doubted[1] if ins.doubted else 0):
        if entry.row == row:
            return entry.number
    return -1


@inline
def doubt_of(m: Batch, ins: StaticInstruction, row: int) -> Doubt:
    number = number_of(ins, row)
    return Doubt.at(Undefined.of(m).doubts[number].start if number >= 0 else 0)


@native
def following(m: Batch, ins: StaticInstruction) -> None:
    """The handler alone, unless there is something undefined for the rule to follow."""
    undefined = Undefined.of(m)
    is_needed = ins.doubted[2] == ALWAYS or (ins.doubted[2] == WITH_MARKS and undefined.has_marks)
    if undefined.has_doubts:
        for entry in _entries(ins, 0, ins.doubted[0] + ins.doubted[1]):
            if undefined.doubts[entry.number] and undefined.doubts[entry.number].warps:
                is_needed = True
    (ins.rule if is_needed else ins.after_rule)(m, ins)


@native
def _define_results(m: Batch, ins: StaticInstruction) -> None:
    for entry in results(ins):
        if entry.doubt(m):
            for warp, mask in m.executing():
                entry.doubt(m).mark(warp, mask, 0, 0)


@inline
def _doubtful_lanes(m: Batch, ins: StaticInstruction, warp: int) -> int:
    lanes = 0
    for entry in sources(ins):
        lanes |= entry.doubt(m).within(warp)
    return lanes & m.mask[warp]


@native
def _origin(m: Batch, ins: StaticInstruction, lane: int) -> int:
    origin = 0
    for entry in sources(ins):
        origin = max(origin, entry.doubt(m).origin_at(lane))
    return origin


@native
def _refuse(m: Batch, entry: Entry, action: int) -> None:
    doubt = entry.doubt(m)
    for warp, mask in m.executing():
        if doubt.within(warp) & mask:
            lane = first_lane(warp, doubt.within(warp) & mask)
            refuse(m, lane, doubt.origin_at(lane), ADDRESSES if entry.is_address else action)


@native
def copying(m: Batch, ins: StaticInstruction) -> None:
    """A move of one register to another."""
    ins.after_rule(m, ins)
    source = doubt_of(m, ins, 0)
    if not source or not source.warps:
        _define_results(m, ins)
        return
    target = Undefined.of(m).doubt(m, number_of(ins, 1))
    for warp, mask in m.executing():
        lanes, unset = source.lanes[warp] & mask, source.unset[warp] & mask
        for lane in each_lane(lanes ^ unset):
            target.bits[warp * WARP + lane] = source.bits[warp * WARP + lane]
            target.origins[warp * WARP + lane] = source.origins[warp * WARP + lane]
        target.mark(warp, mask, lanes, unset)


@native
def computing(m: Batch, ins: StaticInstruction) -> None:
    """Any undefined bit spoils the whole result."""
    ins.after_rule(m, ins)
    undefined = Undefined.of(m)
    for warp, mask in m.executing():
        lanes = _doubtful_lanes(m, ins, warp)
        for lane in each_lane(lanes):
            origin = computed(m, _origin(m, ins, warp * WARP + lane))
            for entry in results(ins):
                undefined.put(m, entry.number, warp * WARP + lane, -1, origin)
        for entry in results(ins):
            undefined.define(entry.number, warp, mask ^ lanes)


class _Folded(Part):
    verdicts: U8s  # by pc: 0 until it is known, and then 1 + whether its NaN stands for an unset variable

    def __init__(self, m: Batch) -> None:
        super().__init__(m, verdicts=zeros(len(m.launch.kernel.code), "u1"))

    @host
    def judge(self, m: Batch, ins: StaticInstruction) -> None:
        suspect = ins.parts[0] != "mov" or "is used before its value is set" in m.launch.warnings
        self.verdicts[ins.pc] = 1 + (suspect and "nan" not in m.launch.quote(ins.line).lower())


@native
def folded(m: Batch, ins: StaticInstruction) -> None:
    """A literal NaN, which is what the compiler leaves of a sum that it saw was never set.

    Nobody does arithmetic on one. A plain move of one counts only if the compiler has warned of such a sum.
    """
    computing(m, ins)
    if not _Folded.of(m).verdicts[ins.pc]:
        _Folded.of(m).judge(m, ins)
    if _Folded.of(m).verdicts[ins.pc] == 2:
        for lane in m.executing_lanes():
            for entry in results(ins):
                Undefined.of(m).put(m, entry.number, lane, -1, arising(m, VARIABLE))


class _Probe(Part):
    """For each result, the lanes of one warp: before the instruction, and after it with the bits set."""

    before: I64s
    high: I64s
    origins: I64s

    def __init__(self, m: Batch) -> None:
        size = m.most_warps * WARP * 8
        rows = {name: uninitialized(_MOST_RESULTS * size) for name in ("before", "high")}
        super().__init__(m, origins=uninitialized(size), **rows)


@native
def _read_raw(m: Batch, entry: Entry, warp: int, values: I64s) -> None:
    for bits, dtype in (1, BOOL), (32, U32), (64, U64):
        if (32 if 1 < entry.bits < 32 else entry.bits) == bits:
            values.put(0, Operand(entry.row, dtype, bits).at(m, m.instruction).read(warp))


@native
def _write_raw(m: Batch, entry: Entry, warp: int, values: I64s) -> None:
    for bits, dtype in (1, BOOL), (32, U32), (64, U64):
        if (32 if 1 < entry.bits < 32 else entry.bits) == bits:
            kept = values.vector() & 1 if bits == 1 else values.vector()
            Operand(entry.row, dtype, bits).at(m, m.instruction).write(warp, kept.astype(dtype), m.mask[warp])


@inline
def _suspect_warps(m: Batch, ins: StaticInstruction) -> Iterator[int]:
    for warp, _ in m.executing():
        if _doubtful_lanes(m, ins, warp):
            yield warp


@native
def _run_with(m: Batch, ins: StaticInstruction, ones: bool) -> None:
    """Run the handler with the undefined bits all set, or all clear."""
    values = m.addresses
    for warp in _suspect_warps(m, ins):
        for entry in sources(ins):
            doubt = entry.doubt(m)
            if doubt.within(warp):
                _read_raw(m, entry, warp, values)
                for lane in each_lane(doubt.within(warp)):
                    bits = doubt.bits_at(warp * WARP + lane)
                    values[lane] = values[lane] | bits if ones else values[lane] & ~bits
                _write_raw(m, entry, warp, values)
    ins.after_rule(m, ins)


@inline
def _spread(bits: int, how: int) -> int:
    if how == UPWARDS:  # as a carry does
        return bits | -bits
    if how == OVER_HALVES:
        return (bits & 0xFFFF != 0) * 0xFFFF | (bits >> 16 != 0) * 0xFFFF_0000
    return -1 if how == EVERYWHERE and bits else bits


@inline
def _each_result(m: Batch, ins: StaticInstruction) -> Iterator[tuple[Entry, int, int]]:
    """Each result in each executing warp, and its place in a `_Probe`."""
    place = 0
    for entry in results(ins):
        for warp, _ in m.executing():
            yield entry, warp, place
            place += WARP


@native
def probing(m: Batch, ins: StaticInstruction) -> None:
    """Run it with the undefined bits all set, and again with them clear: what differs is undefined.

    That is exact for instructions which only pick and move bits. Others spread the difference.
    """
    probe, undefined, anywhere, how = _Probe.of(m), Undefined.of(m), 0, ins.doubted[3]
    for warp, _ in m.executing():
        m.left[warp] = _doubtful_lanes(m, ins, warp)
        for lane in each_lane(m.left[warp]):
            probe.origins[warp * WARP + lane] = _origin(m, ins, warp * WARP + lane)
            anywhere = max(anywhere, probe.origins[warp * WARP + lane])
    if not anywhere:
        ins.after_rule(m, ins)
        _define_results(m, ins)
        return
    for entry, warp, place in _each_result(m, ins):
        _read_raw(m, entry, warp, probe.before + place)
    _run_with(m, ins, True)
    for entry, warp, place in _each_result(m, ins):
        _read_raw(m, entry, warp, probe.high + place)
        _write_raw(m, entry, warp, probe.before + place)
    _run_with(m, ins, False)
    for entry, warp, place in _each_result(m, ins):
        _read_raw(m, entry, warp, m.addresses)
        differences = (m.addresses.vector() ^ probe.high.vector(place)) & (2 << entry.bits - 1) - 1
        m.addresses.put(0, differences)
        lanes = (differences != 0).ballot() & m.mask[warp]
        undefined.define(entry.number, warp, m.mask[warp] ^ lanes)
        for lane in each_lane(lanes):
            # It may have come from another lane.
            origin = probe.origins[warp * WARP + lane] if m.left[warp] >> lane & 1 else anywhere
            bits = _spread(m.addresses[lane], how)
            undefined.put(m, entry.number, warp * WARP + lane, bits, computed(m, origin) if how else origin)


@native
def accumulating(m: Batch, ins: StaticInstruction) -> None:
    """A `wgmma`, whose accumulators stay undefined only if it adds to them. It leaves that in `m.ready`."""
    ins.after_rule(m, ins)
    for entry in results(ins):
        doubt = entry.doubt(m)
        if doubt and doubt.warps:
            for warp, mask in m.executing():
                lanes = doubt.lanes[warp] & mask if m.ready[warp] else 0
                for index in each_lane(lanes):
                    lane = warp * WARP + index
                    doubt.bits[lane], doubt.origins[lane] = (
                        doubt.bits_at(lane),
                        computed(m, doubt.origin_at(lane)),
                    )
                doubt.mark(warp, mask, lanes, 0)


@native
def refusing(m: Batch, ins: StaticInstruction) -> None:
    """A branch, or anything else whose operands all matter."""
    for entry in sources(ins):
        _refuse(m, entry, ins.doubted[3])
    ins.after_rule(m, ins)
    _define_results(m, ins)


@native
def loading(m: Batch, ins: StaticInstruction) -> None:
    """An `ld`, whose results are as undefined as the memory that it reads."""
    refusing(m, ins)
    size = ins.doubted[3]
    for request in Accesses.of(m).last.each():
        region = request.region
        if region.marks:
            for entry in results(ins):
                for lane, position in request.each():
                    bits = bits_in(region, position + entry.row * size, size)
                    if bits:
                        origin = origin_in(region, position + entry.row * size, size)
                        Undefined.of(m).put(m, entry.number, lane, bits, origin)
        if ins.follows_unwritten and region.space == SHARED:
            for lane, position in request.each():
                _load_unwritten(m, ins, shadow_of(m, region), lane, position)


@native
def _load_unwritten(m: Batch, ins: StaticInstruction, shadow: Shadow, lane: int, position: int) -> None:
    """Among fields narrower than a word, bytes that nothing wrote may be a struct's padding."""
    size, unwritten = ins.doubted[3], shadow.unwritten_bytes(position, ins.width)
    may_be_padding = shadow.shift < 2 and unwritten.bit_count() < ins.width
    origin = UNWRITTEN | COPIED if may_be_padding else arising(m, UNWRITTEN)
    for entry in results(ins):
        bits = 0
        for byte in range(size):
            bits |= (unwritten >> entry.row * size + byte & 1) * 0xFF << 8 * byte
        if bits:
            Undefined.of(m).put(m, entry.number, lane, bits | entry.doubt(m).bits_at(lane), origin)


@inline
def _is_wholly_undefined(m: Batch, ins: StaticInstruction, lane: int, size: int) -> bool:
    count = 0
    for entry in sources(ins):
        for byte in range(0 if entry.is_address else size):
            count += entry.doubt(m).bits_at(lane) >> 8 * byte & 0xFF != 0
    return count == ins.width


@native
def storing(m: Batch, ins: StaticInstruction) -> None:
    """An `st`. The value is followed into local memory, and perhaps shared, and is a fault in any other.

    A struct is copied with its padding, so bytes that nothing computed with may go along with defined ones.
    """
    through_shared, may_be_padding, size = ins.doubted[3] & 1, ins.doubted[3] & 2, ins.numbers[3]
    for entry in sources(ins):
        if entry.is_address:
            _refuse(m, entry, ADDRESSES)
    ins.after_rule(m, ins)
    for entry in sources(ins):
        doubt = entry.doubt(m)
        for request in Accesses.of(m).last.each():
            region = request.region
            for index in each_lane(0 if entry.is_address else doubt.within(request.warp) & request.mask):
                lane = request.warp * WARP + index
                bits, origin = doubt.bits_at(lane) & (2 << 8 * size - 1) - 1, doubt.origin_at(lane)
                if not bits:
                    continue
                if region.space == LOCAL or (region.space == SHARED and through_shared):
                    position = request.position + request.relative[index] + (entry.row - 1) * size
                    Undefined.of(m).write(m, region, lane, position, size, bits, origin)
                elif not origin & COPIED or (not may_be_padding and _is_wholly_undefined(m, ins, lane, size)):
                    refuse(m, lane, origin, STORES)
