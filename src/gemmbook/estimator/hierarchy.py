"""The way from one SM to memory: L1, the SM's port, and its share of L2 and of DRAM. Times are in cycles."""

from gemmbook.emulator.jit import F64s, I32s, I64s, Record, U8s, inline
from gemmbook.estimator.operations import Unit

# What a request does. Those from MEET on are about barriers.
IN_SM, CONSTANT, LOAD, UNCACHED_LOAD, STORE, UPDATE, MEET, ARRIVE, WAIT = range(9)
WAYS, REMEMBERED, DRAWS = 8, 1 << 18, 1021
UNITS = len(Unit)
# The queues. Packets go out and sectors come in, first through the SM's own port and then through the fabric.
L1_QUEUE, _OWN_OUT, _OWN_IN, _OUT, _IN, _DRAM_QUEUE, _SLICES, _CONSTANT_QUEUE, _BARRIER_QUEUE = range(9)
QUEUES, DIRECTIONS = 9, ((_OWN_OUT, _OWN_IN), (_OUT, _IN))
_L1, _PORT, _L2, _DRAM, _ATOMICS, _CONSTANTS = map(
    int, (Unit.L1, Unit.PORT, Unit.L2, Unit.DRAM, Unit.ATOMICS, Unit.CONSTANTS)
)
_UNIT_OF = (_L1, _PORT, _PORT, _L2, _L2, _DRAM, _ATOMICS, _CONSTANTS, 0)
_BACKLOG = 1500.0  # the cycles of requests that may queue outside an SM before it has to stop


class Request(Record):
    """It takes `cycles` of L1, and its result may come `delay` later still. It has some of the lines.

    Its partition takes `pace` cycles over its wavefronts, however idle L1 is.
    """

    action: int
    cycles: float
    delay: float
    pace: float
    first: int
    lines: int
    key: int
    count: int
    in_background: int
    by_tma: int


class Array(Record):
    """What the whole grid does with an array, as it bears on each sector that is new to a block.

    That costs DRAM so many cycles, and has to wait for DRAM with the chance `cold`. A block that stands for
    another one is moved along the array by a multiple of `shift` lines. Local memory has no `lines`.
    """

    lines: int
    shift: int
    read_cycles: float
    write_cycles: float
    cold: float
    luck: float
    common: int  # whether many SMs read it together, so that the one nearest to DRAM fetches for all
    crowding: float  # the cycles that a slice of L2 is busy with other SMs, for each write or update
    evicted: float  # the share of its lines that L2 loses between one use and the next
    least_cycles: float  # of DRAM, for any part of a line


class Line(Record):
    """An entry of L1, or of the record of what this SM has had from L2."""

    tag: int
    sectors: int
    used: float
    filled: float
    gathering: int  # the sectors of a store that later ones may join
    sent: float  # when that store leaves


class Hierarchy(Record):
    """`busy` has the cycles of each unit on behalf of each instruction. `free` has when each queue ends."""

    numbers: I64s
    sectors: U8s
    partial: U8s
    passes: U8s
    owners: I32s
    arrays: Array
    samples: int
    l1: Line
    l1_sets: int
    seen: Line
    free: F64s
    busy: F64s
    loads: F64s
    accepted: float  # when L1 took the last request
    answered: float  # when it will have answered the last miss
    invalidated: float  # when L1 last had to forget global memory
    fetched: float  # the cycles of DRAM so far
    lifetime: float  # of a line in L2, in such cycles
    shared_latency: float
    l1_latency: float
    l2_latency: float
    atomic_latency: float
    dram_latency: float
    dram_nearest_latency: float
    dram_crowding: float
    waits: F64s  # for DRAM, in a fixed order that looks random
    draws: int
    pressure: float  # how busy DRAM was, up to the time when it was last `looked` at
    looked: float
    had: float
    barrier_cycles: float
    store_window: float
    store_lines: int
    warps: int
    own_packet: float
    own_sector: float
    packet: float
    sector: float
    atomic: float

    @inline
    def charge(self, unit: int, instruction: int, cycles: float) -> None:
        self.busy[instruction * UNITS + unit] += cycles

    @inline
    def queue(self, which: int, instruction: int, time: float, cycles: float) -> float:
        """Join a queue, and give the time of leaving it."""
        self.free[which] = max(self.free[which], time) + cycles
        self.loads[which] += cycles
        if which != _BARRIER_QUEUE:
            self.charge(_UNIT_OF[which], instruction, cycles)
        return self.free[which]


@inline
def pass_through_l1(memory: Hierarchy, instruction: int, time: float, cycles: float) -> float:
    memory.accepted = memory.queue(L1_QUEUE, instruction, time, cycles) - cycles
    return memory.accepted + cycles - 1 + memory.shared_latency


@inline
def arrival(memory: Hierarchy, time: float) -> float:
    """When a barrier has counted a warp."""
    return memory.queue(_BARRIER_QUEUE, 0, time, memory.barrier_cycles)


@inline
def _scrambled(tag: int) -> int:
    return tag * 0x2545F4914F6CDD1D >> 32 & 0x7FFFFFFF


@inline
def _in_l1(memory: Hierarchy, array: Array, tag: int, time: float) -> Line:
    """A line's entry. If it has none, it takes that of the line which was used longest ago."""
    ways = memory.l1 + _scrambled(tag) % memory.l1_sets * WAYS
    chosen = 0
    for way in range(WAYS):
        if (ways + way).tag == tag:
            chosen = way
            break
        if (ways + way).used < (ways + chosen).used:
            chosen = way
    entry = ways + chosen
    if entry.tag != tag or (array.lines > 0 and entry.used <= memory.invalidated):
        entry.tag, entry.sectors, entry.filled, entry.sent = tag, 0, 0.0, 0.0
    entry.used = time + 1
    return entry


@inline
def _dram_latency(memory: Hierarchy, array: Array, time: float) -> float:
    """Reads take different times, the more so the busier DRAM is. A warp waits for its slowest."""
    if time > memory.looked + _BACKLOG:
        memory.pressure = min((memory.fetched - memory.had) / (time - memory.looked), 1.0)
        memory.looked, memory.had = time, memory.fetched
    memory.draws += 1
    wait = memory.waits[memory.draws % DRAWS] / (1 - memory.dram_crowding * memory.pressure)
    return (memory.dram_nearest_latency if array.common else memory.dram_latency) + wait


@inline
def _behind_l2(
    memory: Hierarchy, array: Array, tag: int, reads: int, writes: int, by: int, time: float
) -> float:
    """When the sectors are in L2. Those that the block has not had lately cost their share of DRAM."""
    entry = memory.seen + (_scrambled(tag >> 16) + tag % (1 << 16)) % REMEMBERED
    evicted = _scrambled(tag) % 1024 < 1024 * array.evicted
    if entry.tag != tag or evicted or memory.fetched - entry.used > memory.lifetime:
        entry.tag, entry.sectors, entry.filled = tag, 0, 0.0
    bursts = reads | (reads & 5) << 1 | (reads & 10) >> 1
    unread, unwritten = bursts & ~entry.sectors, writes << 4 & ~entry.sectors
    entry.sectors, entry.used = entry.sectors | bursts | writes << 4 | writes, memory.fetched
    if unread | unwritten:
        cycles = unread.bit_count() * array.read_cycles + unwritten.bit_count() * array.write_cycles
        cycles = max(cycles, array.least_cycles)
        memory.fetched += cycles
        served = memory.queue(_DRAM_QUEUE, by, time, cycles)
        if unread:
            array.luck += array.cold
            if array.luck >= 1:
                array.luck -= 1
                entry.filled = served + _dram_latency(memory, array, time) - memory.l2_latency
    return max(time, entry.filled)


@inline
def _send(memory: Hierarchy, instruction: int, time: float, packets: int) -> float:
    own = memory.queue(_OWN_OUT, instruction, time, packets * memory.own_packet)
    return max(own, memory.queue(_OUT, instruction, time, packets * memory.packet))


@inline
def _receive(memory: Hierarchy, instruction: int, time: float, sectors: int) -> float:
    own = memory.queue(_OWN_IN, instruction, time, sectors * memory.own_sector)
    return max(own, memory.queue(_IN, instruction, time, sectors * memory.sector))


@inline
def serve(memory: Hierarchy, request: Request, instruction: int, time: float, block: int, warp: int) -> float:
    """Carry out a request of the SM's block number `block`, and give the time of its result."""
    if request.action == CONSTANT:
        return (
            memory.queue(_CONSTANT_QUEUE, instruction, time, request.cycles)
            + memory.shared_latency
            + request.delay
        )
    done = pass_through_l1(memory, instruction, time, request.cycles)
    if request.action == IN_SM:
        return done + request.delay
    start, behind, missed = memory.accepted, 0.0, 0.0
    done += memory.l1_latency - memory.shared_latency
    # L1 joins a warp's stores to the fields of a struct. Once they queue, all the warps' come in between.
    rivals = memory.warps if memory.free[_OUT] > start + 0.9 * _BACKLOG else 2
    gathers = request.lines * rivals <= memory.store_lines
    for row in range(request.first, request.first + request.lines):
        array, sectors = memory.arrays + memory.owners[row], memory.sectors[row]
        number, user = memory.numbers[row] + (warp << 20), 0
        if array.lines:
            number, user = (memory.numbers[row] + block // memory.samples * array.shift) % array.lines, block
        tag = memory.owners[row] + 1 << 32 | number
        own_tag = tag | user << 52
        if request.action == LOAD or request.action == UNCACHED_LOAD:
            entry = _in_l1(memory, array, tag, time) if request.action == LOAD else memory.seen + REMEMBERED
            missing = sectors & ~entry.sectors
            if missing:
                sent = _send(memory, instruction, start, 1)
                back = max(sent, _receive(memory, instruction, start, missing.bit_count()))
                held = _behind_l2(memory, array, own_tag, missing, 0, instruction, start)
                entry.filled = max(back, held) + memory.l2_latency
                entry.sectors |= missing if request.action == LOAD else 0
                behind = max(behind, back)
            missed = max(missed, entry.filled - 1)
            continue
        passes = memory.passes[row] if request.action == UPDATE else sectors.bit_count()
        if request.action == STORE:
            entry = _in_l1(memory, array, tag, time)
            entry.sectors |= sectors & ~memory.partial[row] if array.lines else sectors
            if gathers and array.lines and start < entry.sent and sectors & ~entry.gathering == 0:
                continue
            entry.gathering, entry.sent = sectors, start + memory.store_window
            sent = _send(memory, instruction, start, passes + (memory.partial[row] != 0))
            served = memory.queue(_SLICES, instruction, start, passes * array.crowding)
            _behind_l2(memory, array, own_tag, 0, sectors, instruction, start)
        else:
            sent = _send(memory, instruction, start, passes)
            served = memory.queue(_SLICES, instruction, start, passes * (memory.atomic + array.crowding))
            held = _behind_l2(memory, array, own_tag, sectors, sectors, instruction, start)
            done = max(done, max(sent, served, held) + memory.atomic_latency)
        behind = max(behind, sent, served)
    memory.free[L1_QUEUE] = max(memory.free[L1_QUEUE], max(behind, memory.free[_DRAM_QUEUE]) - _BACKLOG)
    if missed > start and request.action <= UNCACHED_LOAD and not request.by_tma:
        # L1 answers its misses in order, and reads their words out only once they have come.
        memory.answered = max(done, max(memory.answered, missed) + request.cycles)
        return memory.answered + request.delay
    return max(done, missed) + request.delay
