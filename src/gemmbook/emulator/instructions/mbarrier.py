"""Barriers in shared memory, which count arrivals and bytes."""

from collections.abc import Iterator

from gemmbook.emulator.access import locate_one
from gemmbook.emulator.batch import Batch, Part
from gemmbook.emulator.datatypes import BOOL, S64, U32, WARP
from gemmbook.emulator.decode import Instruction, decoder
from gemmbook.emulator.jit import Code, I32s, I64s, Record, Records, U32s, host, inline, native
from gemmbook.emulator.jit.values import splat, where
from gemmbook.emulator.lanes import each_lane, in_mask
from gemmbook.emulator.operands import Place
from gemmbook.emulator.ordering import MBARRIERS, Agent
from gemmbook.emulator.regions import SHARED, SPACES, Region
from gemmbook.emulator.scheduler import Scheduler
from gemmbook.emulator.static import StaticInstruction
from gemmbook.emulator.storage import zeros
from gemmbook.emulator.syntax import Immediate
from gemmbook.emulator.visits import Visits


class Mbarrier(Record):
    """One barrier. `agent` stands for the TMA loads that report to it."""

    next: "Mbarrier"  # in its block
    region: Region
    position: int
    block: int
    agent: int
    expected: int
    pending: int
    bytes_pending: int
    phase: int
    clock: I32s  # what has been released to it so far
    completed: I32s  # the same, as the last phase ended
    initialized_by: int
    initialized_at: int
    initialized_in: StaticInstruction

    @native
    def update(self, m: Batch, lane: int, arrivals: int, expected_bytes: int) -> None:
        """Count arrivals and bytes, and end the phase if nothing is left."""
        self.bytes_pending += expected_bytes
        while True:
            counted = min(arrivals, self.pending)
            self.pending, arrivals = self.pending - counted, arrivals - counted
            if self.pending == 0 and self.bytes_pending == 0:
                self.clock[self.agent] = m.ordering.now
                self.completed.copy(self.clock, m.ordering.agents)
                self.phase += 1
                self.pending = self.expected
                Scheduler.of(m).stalls = 0
            if arrivals == 0:
                return
            if self.pending == 0:
                raise self._overrun(m, lane)

    @native
    def receive(self, m: Batch, lane: int, size: int) -> None:
        """Bytes have landed in its block, from a lane's copy or store."""
        if m.cluster_size > 1:
            Visits.of(m).note(m, self.block, lane, self.agent, False)
            m.ordering.tick()
        self.update(m, lane, 0, -size)

    @host
    def _overrun(self, m: Batch, lane: int) -> Exception:
        return m.fault(
            "race",
            f"It arrives at {_name(self.region, self.position)}, whose phase has had all its {self.expected} "
            f"arrivals, and {self.describe_bytes()}.\nLikely mistake: a wrong count of bytes or of "
            "arrivals, or a missing wait before the barrier is used again.",
            lane,
        )

    def describe_bytes(self) -> str:
        """The state of the count of bytes, in words."""
        if self.bytes_pending < 0:
            return f"has received {-self.bytes_pending} bytes more than it was told to expect"
        return f"still expects {self.bytes_pending} bytes"

    @inline
    def check_user(self, m: Batch, lane: int) -> None:
        """A lane must know the barrier to be initialized.

        A relaxed cluster barrier tells of that if its block has a `fence.mbarrier_init`. The fence may even
        come too soon, as it does for one barrier in each of CUTLASS's paired kernels.
        """
        ordering, time = m.ordering, self.initialized_at
        is_fenced = ordering.mbarriers_fenced[self.block] != 0 and time < ordering.met[lane]
        if m.checks_races and not is_fenced and not ordering.knows(lane, self.initialized_by, time):
            raise _too_early(m, self, lane)


class Mbarriers(Part):
    """The barriers of a batch."""

    newest: Records[Mbarrier]  # by block
    counts: I64s
    answers: U32s  # of the wait that is executing

    def __init__(self, m: Batch) -> None:
        super().__init__(m, newest=zeros(m.most_blocks), counts=zeros(m.most_blocks), answers=m.masks())

    @native
    def reset(self, m: Batch) -> None:
        self.newest.clear(m.blocks)
        self.counts.clear(m.blocks)
        m.ordering.need_clocks()

    @inline
    def _search(self, m: Batch, space: int, address: int, lane: int) -> tuple[Mbarrier, Region, int]:
        region, position = locate_one(m, space, address, 8, True, lane, 8)
        if region.space != SHARED:
            raise _not_shared(m, lane)
        barrier = self.newest[position // region.pitch]
        while barrier and (barrier.position != position or barrier.region.start != region.start):
            barrier = barrier.next
        return barrier, region, position

    @native
    def initialize(self, m: Batch, space: int, address: int, lane: int, expected: int) -> None:
        """Make a barrier or, with no arrivals to expect, unmake one."""
        barrier, region, position = self._search(m, space, address, lane)
        ordering, block = m.ordering, position // region.pitch
        if not barrier:
            barrier = m.arena.record(Mbarrier)
            barrier.next, barrier.region, barrier.position = self.newest[block], region, position
            barrier.clock = I32s.at(m.arena.reserve(2 * 4 * ordering.agents))
            self.newest[block] = barrier
        barrier.clock.clear(2 * ordering.agents)
        barrier.completed, barrier.block = barrier.clock + ordering.agents, block
        barrier.agent = ordering.agent(Agent.BULK_LOAD, block, self.counts[block] % MBARRIERS)
        barrier.expected = barrier.pending = expected
        barrier.bytes_pending = barrier.phase = 0
        barrier.initialized_by, barrier.initialized_in = ordering.thread_agent(lane), m.instruction
        barrier.initialized_at = ordering.tick() if expected else 0
        self.counts[block] += expected != 0

    @native
    def find(self, m: Batch, space: int, address: int, lane: int) -> Mbarrier:
        """The barrier at a lane's address."""
        barrier, region, position = self._search(m, space, address, lane)
        if not barrier or not barrier.initialized_at:
            raise _uninitialized(m, region, position, lane)
        barrier.check_user(m, lane)
        return barrier


@inline
def used_mbarriers(m: Batch, address: Place, space: int) -> Iterator[tuple[int, int, Mbarrier]]:
    """Each block, its first lane to name a barrier, and that barrier. `m.chosen` has all such lanes."""
    for block in m.executing_blocks():
        for place, lane in address.split(m, block):
            barrier = Mbarriers.of(m).find(m, space, place, lane)
            if barrier.initialized_at >= m.ordering.settled:
                _check_users(m, barrier, block)
            yield block, lane, barrier


@native
def _check_users(m: Batch, barrier: Mbarrier, block: int) -> None:
    ordering = m.ordering
    for warp in m.warps_of(block):
        is_known = barrier.initialized_at < ordering.clock(warp)[barrier.initialized_by]
        for lane in each_lane(m.chosen[warp] & ordering.behind[warp] if is_known else m.chosen[warp]):
            barrier.check_user(m, warp * WARP + lane)


def _name(region: Region, position: int) -> str:
    return f"the mbarrier at byte {position % region.pitch} of `{region.name}`"


@host
def _not_shared(m: Batch, lane: int) -> Exception:
    return m.fault("out-of-bounds", "An mbarrier must be in shared memory.", lane)


@host
def _uninitialized(m: Batch, region: Region, position: int, lane: int) -> Exception:
    return m.fault(
        "uninitialized",
        f"It uses {_name(region, position)}, which has not been initialized.\nLikely mistake: a missing "
        "mbarrier.init, no barrier after it, or an index past the last stage.",
        lane,
    )


@host
def _too_early(m: Batch, barrier: Mbarrier, lane: int) -> Exception:
    return m.fault(
        "race",
        f"It uses {_name(barrier.region, barrier.position)}, which another thread may not yet have "
        "initialized.\nLikely mistake: no __syncthreads() after mbarrier.init, or no cluster barrier if "
        "other blocks use it.",
        lane,
    )


@host
def _bad_count(m: Batch, lane: int, expected: int) -> Exception:
    return m.fault("out-of-bounds", f"An mbarrier counts 1 to 1048575 arrivals, not {expected}.", lane)


@inline
def _total(m: Batch, block: int, amount: Place) -> int:
    total = 0
    for warp in m.warps_of(block):
        if m.chosen[warp]:
            total += where(in_mask(m.chosen[warp]), amount.read(warp), 0).reduce("add")
    return total


@decoder("mbarrier.init", "mbarrier.inval")
def initialize(ins: Instruction) -> Code:
    """Make or unmake a barrier."""
    address, space, makes = ins.address(0), SPACES[ins.space], "init" in ins.parts
    count = ins.source(1 if makes else Immediate("0"), U32)

    @native
    def run(m: Batch, ins: StaticInstruction) -> None:
        for lane in m.executing_lanes():
            expected = count.at(m, ins).get(lane)
            if makes and not 0 < expected < 1 << 20:
                raise _bad_count(m, lane, expected)
            Mbarriers.of(m).initialize(m, space, address.at(m, ins).get(lane), lane, expected)

    return run


@decoder("mbarrier.arrive", "mbarrier.arrive_drop")
def arrive(ins: Instruction) -> Code:
    """Arrive, perhaps expecting bytes. The result is a token for the phase."""
    result, address, space = ins.result(0, S64), ins.address(1), SPACES[ins.space]
    amount = ins.source(ins.operands[2] if len(ins.operands) > 2 else Immediate("1"), U32)
    expects, drops = "expect_tx" in ins.parts, "arrive_drop" in ins.parts
    ins.touches(8)

    @native
    def run(m: Batch, ins: StaticInstruction) -> None:
        for block, lane, barrier in used_mbarriers(m, address.at(m, ins), space):
            total, lanes = _total(m, block, amount.at(m, ins)), 0
            for warp in m.warps_of(block):
                for index in each_lane(m.chosen[warp] if barrier.block != block else 0):
                    visitor = warp * WARP + index
                    Visits.of(m).note(m, barrier.block, visitor, m.ordering.thread_agent(visitor), False)
            m.ordering.tick()
            for warp in m.warps_of(block):
                m.ordering.release(warp, m.chosen[warp], barrier.clock)
                result.at(m, ins).write(warp, splat(barrier.phase, WARP), m.chosen[warp])
                lanes += m.chosen[warp].bit_count()
            if drops:
                barrier.expected -= lanes if expects else total
            barrier.update(m, lane, lanes if expects else total, total if expects else 0)
        if m.has_unwritten_read:  # let its writer catch up: the report is then of the race
            Scheduler.of(m).give_way(m, ins.pc + 1)

    return run


@decoder("mbarrier.expect_tx", "mbarrier.complete_tx")
def count_bytes(ins: Instruction) -> Code:
    """Raise or lower the bytes that a phase waits for."""
    address, amount, space = ins.address(0), ins.source(1, U32), SPACES[ins.space]
    sign = 1 if "expect_tx" in ins.parts else -1

    @native
    def run(m: Batch, ins: StaticInstruction) -> None:
        for block, lane, barrier in used_mbarriers(m, address.at(m, ins), space):
            barrier.update(m, lane, 0, sign * _total(m, block, amount.at(m, ins)))

    return run


@decoder("cp.async.mbarrier.arrive")
def arrive_after_copies(ins: Instruction) -> Code:
    """Make a phase wait for the `cp.async` copies that each thread has begun."""
    address, space, counts = ins.address(0), SPACES[ins.space], "noinc" in ins.parts

    @native
    def run(m: Batch, ins: StaticInstruction) -> None:
        for block, lane, barrier in used_mbarriers(m, address.at(m, ins), space):
            lanes = 0
            for warp in m.warps_of(block):
                for index in each_lane(m.chosen[warp]):
                    barrier.clock[m.ordering.thread_agent(warp * WARP + index) + m.threads] = m.ordering.now
                    lanes += 1
            barrier.update(m, lane, lanes if counts else 0, 0)

    return run


@decoder("mbarrier.try_wait", "mbarrier.test_wait")
def wait(ins: Instruction) -> Code:
    """Whether a phase is over. A lane is held until it is, or until nothing else can run."""
    result, address, space = ins.result(0, BOOL), ins.address(1), SPACES[ins.space]
    by_parity = "parity" in ins.parts
    phase = ins.source(2, U32 if by_parity else S64)
    ins.touches(8)

    @native
    def is_over(m: Batch, ins: StaticInstruction) -> bool:
        answers, scheduler = Mbarriers.of(m).answers, Scheduler.of(m)
        answers.clear(m.warps)
        for block, _, barrier in used_mbarriers(m, address.at(m, ins), space):
            for warp in m.warps_of(block):
                if m.chosen[warp]:
                    wanted = phase.at(m, ins).read(warp)
                    passing = (
                        m.chosen[warp]
                        & (
                            (wanted ^ barrier.phase) & 1 == 1 if by_parity else wanted < barrier.phase
                        ).ballot()
                    )
                    m.ordering.acquire(warp, passing, barrier.completed)
                    answers[warp] |= passing
        m.ready.copy(answers, m.warps)
        return scheduler.giving_up[ins.pc] == scheduler.round

    @native
    def run(m: Batch, ins: StaticInstruction) -> None:
        for warp, mask in m.executing():
            result.at(m, ins).write_mask(warp, Mbarriers.of(m).answers[warp], mask)

    ins.wait_until(is_over, lambda m: _explain(m, space, address.at(m, ins)))
    return run


def _explain(m: Batch, space: int, address: Place) -> str:
    barrier = Mbarriers.of(m).find(m, space, int(address.fetch(m)[m.first()]), m.first())
    state = f"has had {barrier.expected - barrier.pending} of {barrier.expected} arrivals"
    if barrier.bytes_pending:
        state += f" and {barrier.describe_bytes()}"
    advice = " Are its counts of arrivals and bytes right, and the parity waited for?"
    if not barrier.phase and barrier.pending == barrier.expected:
        advice += " A first wait for a stage that starts out free must be for parity 1."
    if barrier.phase and not m.ordering.knows(m.first(), barrier.agent, barrier.completed[barrier.agent] - 1):
        advice = (
            f"\nLikely mistake: it waits for the wrong parity, since phase {barrier.phase - 1} has ended and "
            "it has not waited for that. Or nothing stops the barrier from running ahead."
        )
    return (
        f"waits on {_name(barrier.region, barrier.position)} (initialized on line "
        f"{barrier.initialized_in.line}), whose phase {barrier.phase} {state}.{advice}"
    )
