"""The wording of races and of reads of unwritten shared memory."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from gemmbook.emulator import flow
from gemmbook.emulator.access import Accesses
from gemmbook.emulator.batch import Batch
from gemmbook.emulator.datatypes import WARP
from gemmbook.emulator.ordering import Agent
from gemmbook.emulator.regions import SHARED, Region
from gemmbook.emulator.scheduler import Scheduler
from gemmbook.emulator.static import StaticInstruction
from gemmbook.errors import KernelFault

# For each kind of background work: what to call it, and the likely mistake.
_BACKGROUND = {
    Agent.COPY: (
        "a cp.async copy",
        "a missing cp.async wait, one that leaves too many groups pending, or no barrier after it: "
        "a thread's wait covers only its own copies.",
    ),
    Agent.BULK_LOAD: (
        "a TMA load",
        "a missing wait on an mbarrier, a wait for the wrong stage or parity, or too few bytes expected.",
    ),
    Agent.BULK_STORE: (
        "a TMA store",
        "the buffer is reused before cp.async.bulk.wait_group, or with no barrier after that wait.",
    ),
    Agent.WGMMA: (
        "a wgmma",
        "a stage is refilled while still in use: it is released before wgmma.wait_group, "
        "or the producer does not wait for its release.",
    ),
}
_EARLY_REFILL = (
    "a stage is refilled while still in use: it is released by a plain arrival and not by tcgen05.commit, "
    "or the producer does not wait for its release."
)
_SECOND_LOAD = (
    "a stage is refilled while still in use: the producer does not wait for its release, or waits for the "
    "wrong stage or parity. Or two loads' boxes overlap."
)


@dataclass
class Conflict:
    """`lane` now reads or `writes` a byte that `other`, at `instruction`, `did` something to.

    In shared memory `other` is an agent. In global memory it is a lane, which may lie outside the batch.
    """

    lane: int
    writes: bool
    position: int
    other: int
    did: str
    instruction: StaticInstruction
    unfenced: bool = False

    @property
    def line(self) -> int | None:
        return self.instruction.line

    @property
    def does(self) -> str:
        return "writes" if self.writes else "reads"


def _crowd(m: Batch, region: Region, conflict: Conflict) -> tuple[int, int, list[int]] | None:
    """If the store's own lanes collide: the first that does, its position, and the later ones there.

    They are the likeliest cause, whichever of them the search came upon.
    """
    ins, access = m.instruction, Accesses.of(m).last
    is_own = conflict.instruction is ins and conflict.did == "wrote"
    if (
        not conflict.writes
        or "bulk" in ins.parts
        or ins.parts[0] in ("atom", "red")
        or not (ins.updates or is_own)
    ):
        return None
    lanes, positions = access.lanes_in(region)
    values = m.values.numpy(m.warps * WARP * access.width).reshape(-1, access.width)
    sharing = defaultdict(list)
    for lane, position in zip(lanes.tolist(), positions.tolist(), strict=True):
        sharing[position].append(lane)
    for lane, position in zip(lanes.tolist(), positions.tolist(), strict=True):
        later = sharing[position] = sharing[position][1:]
        if later and (ins.updates or (values[later[-(region.space == SHARED)]] != values[lane]).any()):
            return lane, position, later
    return None


_ATOMIC = (
    "several threads read, change and write back one place, so their updates overwrite each other. "
    "It needs an atomic, such as atomicAdd()."
)
_LOCKSTEP = (
    "it counts on a warp's lanes running in step, as they did before Volta. `volatile` does not order them: "
    "put a __syncwarp() between each read and write, or use __shfl_down_sync()."
)


def _is_in_lockstep(m: Batch, earlier: StaticInstruction, other: int, lane: int) -> bool:
    """Whether two lanes of one warp hand data over by volatile accesses, as in older reductions."""
    is_volatile = "volatile" in earlier.parts and "volatile" in m.instruction.parts
    return is_volatile and earlier is not m.instruction and other // WARP == lane // WARP


def _lacks_atomic(m: Batch, earlier: StaticInstruction) -> bool:
    """Whether both accesses belong to updates such as `x[i] += y`.

    Where `y` is from the same memory, as in a scan, a missing barrier is likelier, unless stores collide.
    """
    return earlier.updates and m.instruction.updates and (earlier is m.instruction or not earlier.combines)


def race(m: Batch, region: Region, conflict: Conflict) -> KernelFault:
    """The fault for two accesses that nothing orders."""
    if "async" not in m.instruction.parts and (crowd := _crowd(m, region, conflict)):
        conflict = Conflict(
            crowd[0], True, crowd[1], m.ordering.thread_agent(crowd[2][-1]), "wrote", m.instruction
        )
    kind, rank, number = m.ordering.identify(conflict.other)
    if kind == Agent.THREAD:
        row = conflict.lane // m.threads
        other_row = row - row % m.cluster_size + rank
        number += other_row * m.threads
        block, thread = m.position(number)
        other = f"thread {thread}" + (f" of block {block}" if other_row != row else "")
        problem = f"{other} {conflict.did} on line {conflict.line}, and nothing orders the two"
        advice = _advice(m, conflict, number, across_blocks=other_row != row)
    else:
        other, advice = _BACKGROUND[kind]
        if conflict.instruction.parts[0] == "tcgen05":
            other, advice = f"a tcgen05.{conflict.instruction.parts[1]}", _EARLY_REFILL
        elif kind == Agent.BULK_LOAD and conflict.writes and "bulk" in m.instruction.parts:
            advice = _SECOND_LOAD
        verb = "writing" if conflict.did == "wrote" else "reading"
        problem = f"{other} from line {conflict.line} may still be {verb}"
    quote = m.launch.quote(conflict.line) if conflict.line != m.instruction.line else ""
    return m.fault(
        "race",
        f"It {conflict.does} {_byte(region, conflict.position)}, which {problem}{':' if quote else '.'}"
        f"{quote}\nLikely mistake: {advice}",
        conflict.lane,
    )


def _skipped_barrier(m: Batch, conflict: Conflict) -> StaticInstruction | None:
    """A barrier on the way from the earlier access to this one, at which some of the block are waiting."""
    first, now, start = conflict.instruction.pc, m.instruction.pc, conflict.lane - conflict.lane % m.threads
    instructions, labels = m.launch.liveness.instructions, m.launch.kernel.labels
    for pc, lanes in Scheduler.of(m).waiting(m, parked=True):
        later_jumps = (label for ins in instructions[pc:] for label in flow.jump_targets(ins.statement))
        goes_round = first >= now and any(labels[label] <= now for label in later_jumps)
        is_between = first < pc < now or (goes_round and not now < pc < first)
        if is_between and instructions[pc].syncs_block and lanes[start : start + m.threads].any():
            return instructions[pc]
    return None


def _advice(m: Batch, conflict: Conflict, other_thread: int, across_blocks: bool) -> str:
    if not across_blocks and _is_in_lockstep(m, conflict.instruction, other_thread, conflict.lane):
        return _LOCKSTEP
    if conflict.unfenced:
        family = m.instruction.parts[0]
        reader = {"wgmma": "wgmma", "tcgen05": "tcgen05 instruction"}.get(family, "TMA store")
        return (
            f"no fence.proxy.async between the threads' stores and the {reader} that reads them. "
            "Each thread that stores needs one of its own, before the barrier."
        )
    if _lacks_atomic(m, conflict.instruction):
        return _ATOMIC
    if across_blocks:
        has_met = m.ordering.has_clocks and m.ordering.met.numpy(m.warps * WARP).any()
        relaxed = " A relaxed one does not order memory." if has_met else ""
        return f"a missing cluster barrier.{relaxed}"
    if m.instruction.parts[0] in ("wgmma", "tcgen05") or "bulk" in m.instruction.parts:
        return "a missing barrier, or wait on an mbarrier, before this instruction."
    if barrier := _skipped_barrier(m, conflict):
        return (
            f"the __syncthreads() on line {barrier.line} is under an `if`. Other threads are waiting there, "
            "and this one went past it. Every thread of the block must reach it, so move it out of the `if`."
        )
    if conflict.does == "reads":
        return "a missing __syncthreads() between writing shared memory and reading it."
    if conflict.did == "read":
        return (
            "a missing __syncthreads() between the read and this write. "
            "A loop over tiles needs one after using a tile, as well as one after loading it."
        )
    return "two threads compute the same index, or a __syncthreads() is missing between the two writes."


def global_race(m: Batch, region: Region, conflict: Conflict) -> KernelFault:
    """The fault for two accesses to global memory that nothing orders."""
    if crowd := _crowd(m, region, conflict):
        conflict = Conflict(crowd[0], True, crowd[1], crowd[2][0], "wrote", m.instruction)
    launch, line, (block, thread) = m.launch, conflict.line, m.position(conflict.other)
    other = f"thread {thread}"
    if across_blocks := conflict.other // m.threads != conflict.lane // m.threads:
        other += f" of block {block}"
    place = (
        f"byte {conflict.position}"
        if region.array is None or region.array.dtype == np.uint8
        else f"element {conflict.position // region.array.itemsize}"
    )
    quote = launch.quote(line) if line != m.instruction.line else ""
    advice = _global_advice(m, conflict, across_blocks)
    if across_blocks and region.array is None and conflict.instruction is m.instruction:
        advice += " The whole grid has one copy of this variable. For one in each block, it needs __shared__."
    return m.fault(
        "race",
        f"It {conflict.does} {place} of `{region.name}`, in global memory, which {other} {conflict.did} "
        f"on line {line}, and nothing orders the two{':' if quote else '.'}{quote}\n"
        f"Likely mistake: {advice}",
        conflict.lane,
    )


def _global_advice(m: Batch, conflict: Conflict, across_blocks: bool) -> str:
    first, second = conflict.instruction, m.instruction
    if not across_blocks and _is_in_lockstep(m, first, conflict.other, conflict.lane):
        return _LOCKSTEP
    if all(each.parts[0] in ("atom", "red") for each in (first, second)):
        return (
            "an atomic such as atomicAdd_block() is atomic only among the threads of its own block or "
            "cluster. Where other blocks update the same place, use plain atomicAdd()."
        )
    if _lacks_atomic(m, first):
        return f"{_ATOMIC} If each thread should have an element of its own, the index or stride is wrong."
    if first is second:
        return (
            "two threads compute the same index. Does it use both blockIdx and threadIdx, along every axis, "
            "with the right stride and a bounds check?"
        )
    if conflict.did == "read":
        wait = "" if across_blocks else ", or put a __syncthreads() between the read and the write"
        return (
            f"an array is changed in place while other threads still read it. Write to a second array{wait}."
        )
    if not across_blocks:
        return "a missing __syncthreads() between the two, or two threads compute the same index."
    return (
        "one block counts on another having got there first. Blocks run in any order, and __syncthreads() "
        "holds only one of them. Use two launches, or hand the data over with __threadfence() and then an "
        "atomic flag."
    )


UNFILLED = (
    "part of a tile is never filled, as when threads past the edge skip their store or return early "
    "instead of storing zero."
)
NOT_ZEROS = "Shared memory does not start as zeros."


def unwritten(m: Batch, region: Region, lane: int, position: int) -> KernelFault:
    """The fault for a read of a byte that nothing wrote."""
    advice = UNFILLED
    opcodes = {".".join(ins.parts[:2]) for ins in m.launch.liveness.instructions}
    if m.instruction.parts[0] == "tcgen05":
        advice = (
            "a descriptor does not fit its tile, in its address, offsets or swizzle, or in the instruction's "
            "M or N. Or part of the tile is never filled, or there is no wait for its load."
        )
    elif "tcgen05.ld" in opcodes and "tcgen05.alloc" not in opcodes:
        advice = "the kernel has no tcgen05.alloc, which would store the address of its tensor memory."
    return m.fault(
        "uninitialized",
        f"It reads {_byte(region, position)}, which nothing has written.\n"
        f"Likely mistake: {advice} {NOT_ZEROS}",
        lane,
    )


def _byte(region: Region, position: int) -> str:
    return f"byte {position % region.pitch} of the shared array `{region.name}`"
