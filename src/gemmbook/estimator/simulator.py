"""One SM, an instruction at a time: four warp schedulers, their pipes, scoreboards and barriers.

Every unit is a queue that knows when it will next be free. Instructions are issued in order of time, so the
moment at which each one's result arrives is known as soon as it is issued. Times are in cycles.
"""

from gemmbook.emulator.jit import F64s, I32s, I64s, Record, inline, native
from gemmbook.estimator import hierarchy
from gemmbook.estimator.hierarchy import Hierarchy, Request
from gemmbook.estimator.operations import (
    ASYNC_MMA,
    COMMIT,
    FENCE,
    INVALIDATE,
    MEMORY,
    ON_CHIP,
    WAIT_FOR_COPIES,
    WAIT_FOR_MMA,
    Operation,
    Unit,
)
from gemmbook.gpus import PARTITIONS

NEVER = 1e30
SCOREBOARDS, GROUPS, QUEUE, BARRIERS = 8, 16, 8, 16
# A warp's row of times: its scoreboards, then the ends of its last groups of copies, and of MMAs.
_COPIES, _MMAS = SCOREBOARDS, SCOREBOARDS + GROUPS
WARP_TIMES = SCOREBOARDS + 2 * GROUPS
# A partition's row: when each pipe is free, each bank of registers, and each place in its memory queue.
_BANKS = len(Unit)
_PLACES = _BANKS + 2
PARTITION_TIMES = _PLACES + QUEUE
_ISSUE, _TENSOR, _QUEUE, _STARTS = map(int, (Unit.ISSUE, Unit.TENSOR, Unit.MEMORY_QUEUE, Unit.BLOCK_STARTS))


class Slot(Record):
    """Room for one block. For each barrier and then each mbarrier, it has a count of arrivals and a time."""

    instance: int
    live: int
    ended: float
    arrivals: I64s
    latest: F64s


class Warp(Record):
    position: int
    stop: int
    age: int
    pipe: int
    ready: float
    issued: float
    blame: int  # the instruction that it is waiting for
    held_at: int  # a barrier, plus one
    needs: int
    copied: float
    copy_groups: int
    multiplied: float
    mma_groups: int
    outstanding: float
    slot: Slot
    times: F64s
    setters: I64s  # the instruction behind each of its scoreboards


class Partition(Record):
    next: float
    last: int
    queued: int
    paced: float  # when it will have taken the last wavefront of its requests
    times: F64s


class Sm(Record):
    """Block number i is like the one whose warps are at `starts[order[i]]`.

    `waited` has the cycles that warps spent on account of each instruction.
    """

    operations: Operation
    path: I32s
    request: I32s
    requests: Request
    starts: I64s
    order: I64s
    blocks: int
    resident: int
    warps_a_block: int
    keys: int
    memory: Hierarchy
    slots: Slot
    warps: Warp
    partitions: Partition
    waited: F64s
    started: int
    last_start: float
    start_interval: float
    start_latency: float
    barrier_latency: float
    branch_cycles: float


@inline
def _wake(sm: Sm, index: int, time: float) -> None:
    """Let a warp go on to its next instruction, no sooner than `time`."""
    warp = sm.warps + index
    op = sm.operations + sm.path[warp.position]
    waits, board = op.waits, 0
    while waits:
        if waits & 1 and warp.times[board] > time:
            time, warp.blame = warp.times[board], warp.setters[board]
        waits, board = waits >> 1, board + 1
    warp.ready, warp.pipe, warp.held_at = time, op.pipe, 0
    partition = sm.partitions + index % PARTITIONS
    partition.next = min(partition.next, time)


@native
def _start_block(sm: Sm, number: int, time: float) -> None:
    slot, first = sm.slots + number, sm.order[sm.started]
    sm.last_start = max(time, sm.last_start + sm.start_interval)
    sm.memory.charge(_STARTS, sm.path[sm.starts[first]], sm.start_interval)
    slot.instance, slot.live, slot.ended = sm.started, sm.warps_a_block, 0.0
    slot.arrivals.clear(sm.keys)
    slot.latest.clear(sm.keys)
    for own in range(sm.warps_a_block):
        # Blocks start at different partitions, so that none gets all their first warps.
        index = number * sm.warps_a_block + (own + sm.started) % sm.warps_a_block
        warp = sm.warps + index
        warp.position, warp.stop, warp.age = sm.starts[first + own], sm.starts[first + own + 1], sm.started
        warp.times.clear(WARP_TIMES)
        warp.copy_groups, warp.mma_groups, warp.outstanding = 0, 0, 0.0
        warp.issued, warp.blame = sm.last_start, sm.path[warp.position]
        _wake(sm, index, warp.issued)
    sm.started += 1


@native
def _release(sm: Sm, number: int, key: int, at_once: bool) -> None:
    """Let go those warps of a block that have what they wait for at a barrier or an mbarrier."""
    slot, released = sm.slots + number, False
    for index in range(number * sm.warps_a_block, (number + 1) * sm.warps_a_block):
        warp = sm.warps + index
        needs = min(warp.needs, slot.live) if key < BARRIERS else warp.needs
        if warp.held_at == key + 1 and (at_once or slot.arrivals[key] >= needs):
            _wake(sm, index, max(warp.issued, slot.latest[key]) + sm.barrier_latency)
            released = True
    if released and key < BARRIERS:
        slot.arrivals[key] = 0


@inline
def _arrive(sm: Sm, warp: Warp, key: int, time: float) -> None:
    warp.slot.arrivals[key] += 1
    warp.slot.latest[key] = max(warp.slot.latest[key], time)


@inline
def _group_end(warp: Warp, row: int, closed: int, pending: int) -> float:
    return warp.times[row + (closed - pending - 1) % GROUPS] if closed > pending else 0.0


@inline
def _issue(sm: Sm, partition: Partition, index: int, now: float) -> None:
    warp, memory, times = sm.warps + index, sm.memory, partition.times
    instruction, row = sm.path[warp.position], sm.request[warp.position]
    op = sm.operations + instruction
    sm.waited[warp.blame] += max(warp.ready - warp.issued, 0.0)
    sm.waited[instruction] += now - max(warp.ready, warp.issued)

    # Each bank gives one operand a cycle, and an instruction has three cycles in which to get its own.
    follows = partition.last == index
    even, odd = op.even_reused if follows else op.even, op.odd_reused if follows else op.odd
    start = max(now, times[_BANKS] + even - 3 if even else 0.0, times[_BANKS + 1] + odd - 3 if odd else 0.0)
    times[_BANKS], times[_BANKS + 1] = max(times[_BANKS], start) + even, max(times[_BANKS + 1], start) + odd
    times[_ISSUE] = start + 1
    memory.charge(_ISSUE, instruction, start + 1 - now)
    done, read, ready, key = start + op.latency, start + 8, start + op.stall, -1

    if op.kind == ASYNC_MMA:
        times[_TENSOR] = max(times[_TENSOR], start) + op.interval
        memory.charge(_TENSOR, instruction, op.interval)
        warp.multiplied = times[_TENSOR] + op.latency
        done, read = warp.multiplied, times[_TENSOR]
        if op.count:
            warp.times[_MMAS + warp.mma_groups % GROUPS] = done
            warp.mma_groups += 1
    elif op.pipe != _ISSUE and op.kind != FENCE:
        times[op.pipe] = start + op.interval
        memory.charge(op.pipe, instruction, op.interval)

    if op.kind == ON_CHIP or (op.kind == MEMORY and row < 0):  # an access with no lanes still takes a turn
        done = hierarchy.pass_through_l1(memory, instruction, start, 1.0)
    elif op.kind == COMMIT:
        warp.times[_COPIES + warp.copy_groups % GROUPS] = warp.copied
        warp.copy_groups += 1
        done = max(start, warp.copied)
    elif op.kind == WAIT_FOR_COPIES:
        ready = max(ready, _group_end(warp, _COPIES, warp.copy_groups, op.count))
    elif op.kind == WAIT_FOR_MMA:
        ready = max(ready, _group_end(warp, _MMAS, warp.mma_groups, op.count))
    elif op.kind == FENCE:
        ready = memory.queue(hierarchy.L1_QUEUE, instruction, start, op.interval) + op.latency
    elif op.kind == INVALIDATE:
        memory.invalidated = start

    if row >= 0:
        request = sm.requests + row
        key = request.key
        if request.action < hierarchy.MEET:
            done = hierarchy.serve(memory, request, instruction, start, warp.slot.instance, index)
            if request.pace:
                partition.paced = max(partition.paced, memory.accepted) + request.pace
                done = max(done, partition.paced + memory.shared_latency - 2)
            if request.in_background:
                warp.copied = max(warp.copied, done)
        if request.action == hierarchy.MEET or request.action == hierarchy.WAIT:
            warp.held_at, warp.needs = key + 1, request.count
        if key >= 0 and request.action != hierarchy.WAIT:
            _arrive(
                sm, warp, key, done if request.action < hierarchy.MEET else hierarchy.arrival(memory, start)
            )
    if (op.kind == ON_CHIP) | (op.kind == MEMORY):
        read = max(read, memory.accepted)
        times[_PLACES + partition.queued % QUEUE] = memory.accepted
        partition.queued += 1
        times[_QUEUE] = max(times[_QUEUE], times[_PLACES + partition.queued % QUEUE])

    if done > warp.times[op.writes]:
        warp.times[op.writes], warp.setters[op.writes] = done, instruction
    if read > warp.times[op.reads]:
        warp.times[op.reads], warp.setters[op.reads] = read, instruction
    warp.position += 1
    warp.issued, warp.blame, warp.ready, partition.last = start, instruction, NEVER, index
    number = index // sm.warps_a_block
    if warp.position == warp.stop:
        warp.held_at = 0
        _retire(sm, number, max(ready, warp.multiplied), key)
        return
    if warp.held_at == 0:
        _wake(sm, index, ready + (sm.branch_cycles if sm.path[warp.position] != instruction + 1 else 0.0))
    if key >= 0:
        _release(sm, number, key, False)


@native
def _retire(sm: Sm, number: int, time: float, key: int) -> None:
    """A warp has ended. The barriers no longer wait for it, and the last one makes room for another block."""
    slot = sm.slots + number
    slot.live, slot.ended = slot.live - 1, max(slot.ended, time)
    for each in range(BARRIERS):
        if slot.arrivals[each]:
            slot.latest[each] = max(slot.latest[each], time)
            _release(sm, number, each, False)
    if key >= BARRIERS:
        _release(sm, number, key, False)
    if slot.live == 0 and sm.started < sm.blocks:
        _start_block(sm, number, slot.ended + sm.start_latency)


@inline
def _choose(sm: Sm, partition: Partition, number: int, now: float) -> int:
    """The warp that issued last, if it can go on, or else the oldest that can. With none, -1."""
    times, chosen, soonest = partition.times, -1, NEVER
    last = sm.warps + partition.last
    if partition.last >= 0 and max(last.ready, times[last.pipe], times[_ISSUE]) <= now:
        return partition.last
    for index in range(number, sm.resident * sm.warps_a_block, PARTITIONS):
        warp = sm.warps + index
        time = max(warp.ready, times[warp.pipe], times[_ISSUE])
        soonest = min(soonest, time)
        if time <= now and (chosen < 0 or warp.age < (sm.warps + chosen).age):
            chosen = index
    if chosen < 0:
        partition.next = soonest
    return chosen


@native
def run(sm: Sm) -> float:
    """Run all the blocks, and give the time at which the last warp ends."""
    for number in range(min(sm.resident, sm.blocks)):
        _start_block(sm, number, 0.0)
    while True:
        first = 0
        for number in range(1, PARTITIONS):
            if (sm.partitions + number).next < (sm.partitions + first).next:
                first = number
        partition = sm.partitions + first
        if partition.next < NEVER:
            now = partition.next
            index = _choose(sm, partition, first, now)
            if index >= 0:
                _issue(sm, partition, index, now)
                partition.next = partition.times[_ISSUE]
            continue
        # Where a block was cut short, a warp may wait for an arrival that is past the cut.
        held, ended = -1, 0.0
        for index in range(sm.resident * sm.warps_a_block):
            ended = max(ended, (sm.warps + index).slot.ended)
            if (sm.warps + index).held_at:
                held = index
        if held < 0:
            return ended
        _release(sm, held // sm.warps_a_block, (sm.warps + held).held_at - 1, True)
