"""Loads and stores: each is checked for races, counted, and made. `access` has checked its addresses."""

import time
from typing import Any

import numpy as np

from gemmbook.emulator import undefined, visits
from gemmbook.emulator.access import (
    CONTIGUOUS,
    CONTIGUOUS_GROUPS,
    GROUP,
    UNIFORM,
    UNIFORM_GROUPS,
    Access,
    Accesses,
    Request,
    displace,
    locate,
    locate32,
)
from gemmbook.emulator.batch import Batch
from gemmbook.emulator.datatypes import U8, U32, U64, WARP, unsigned
from gemmbook.emulator.footprints import READ, STRONG_READ, STRONG_WRITE, WRITE
from gemmbook.emulator.global_races import GlobalRaces
from gemmbook.emulator.handover import Handover
from gemmbook.emulator.jit import I32s, I64s, U8s, U32s, inline, native
from gemmbook.emulator.jit.values import (
    call,
    concatenate,
    copy,
    differ,
    fetch_and_add,
    fill,
    load,
    splat,
    store,
    symbolic,
    vector,
)
from gemmbook.emulator.lanes import each_lane
from gemmbook.emulator.operands import Place
from gemmbook.emulator.races import BACKGROUND, OVERWRITES, UNLOGGED, shadow_of, stamp_now
from gemmbook.emulator.recorder import ATOMIC, LOAD, STORE, Recorder
from gemmbook.emulator.regions import GLOBAL, SHARED
from gemmbook.emulator.scheduler import Scheduler
from gemmbook.emulator.static import StaticInstruction
from gemmbook.emulator.touch_log import STRONG, WRITES
from gemmbook.emulator.touches import touch

BY_THREADS, BY_COPIES = -1, -2  # who makes a store, unless it is one agent for all the lanes


def locate_lanes(m: Batch, access: Access, address: Place, masks: U32s) -> None:
    """Fill in an access that has been described, from an operand."""
    (locate if address.stored == U64 else locate32)(
        m, access, address.start, address.stride, address.offset, masks
    )


@inline
def located(m: Batch, ins: StaticInstruction, address: Place, space: int, stores: bool) -> Access:
    """The executing lanes' accesses. Those through the same pointers as the last are checked by warp."""
    access = Accesses.of(m).buffers[ins.buffer]
    repeats = ins.follows and access.pc == ins.follows and access.selection == m.selection
    if not (repeats and displace(access, address.offset)):
        access.describe(space, ins.width, stores)
        locate_lanes(m, access, address, m.mask)
    access.pc, access.selection, access.displacement = ins.pc + 1, m.selection, address.offset
    return access


@native
def check_reads(m: Batch, access: Access, shift: int, width: int, how: int) -> None:
    """Look for a race on `width` bytes that start `shift` into each lane's."""
    ins, stamp, is_global = m.instruction, 0, False
    for request in access.each():
        region = request.region
        touch(m, request, shift, width, STRONG * ins.is_strong)
        if region.space == SHARED:
            if not stamp:
                stamp = stamp_now(m, ins.atomic)
                if ins.meets_barrier_first and m.cluster_size == 1 and not Scheduler.of(m).count:
                    how |= UNLOGGED
            if ins.atomic:
                m.ordering.observe(request.warp)
            shadow_of(m, region).read(m, request, shift, width, stamp, how)
        elif region.footprint:
            races = GlobalRaces.of(m)
            if not is_global:
                races.begin(m)
                is_global = True
            for lane in each_lane(races.claim(request, STRONG_READ if ins.is_strong else READ, shift, width)):
                position = request.position + request.relative[lane] + shift
                races.read(m, region, request.warp * WARP + lane, position, width, ins.is_strong)
    if is_global and ins.is_strong and m.hands_over:
        Handover.of(m).exchange(m, access, True, None)


@native
def check_load(m: Batch, access: Access) -> None:
    """Check and count a load."""
    Accesses.of(m).last = access
    if m.instruction.check_reads:
        m.instruction.check_reads(m, access)
    else:
        check_reads(m, access, 0, access.width, 0)
    if m.cluster_size > 1:
        for request in access.each():
            visits.note_request(m, request, True)
    if m.is_recorded:
        Recorder.of(m).requests(m, access, LOAD, None)


@inline
def move(target: int, source: int, width: int) -> None:
    """Copy one lane's bytes."""
    if width == 4:
        store(target, load(source, U32))
    elif width == 16:
        store(target, load(source, U8, 16))
    elif width == 8:
        store(target, load(source, U64))
    elif width == 2:
        store(target, load(source, np.uint16))
    else:
        copy(target, source, width)


@native
def gather(request: Request, width: int, spare: int) -> int:
    """Where a request's lanes have their bytes side by side: in their region, or else copied to `spare`."""
    start, relative = request.region.data.place(request.position), request.relative
    if request.pattern == CONTIGUOUS:
        return start
    for size in 16, 8, 4:
        if width == size:
            for lane in range(WARP):
                store(spare + lane * size, load(start + relative[lane], U8, size))
            return spare
    for lane in range(WARP):
        move(spare + lane * width, start + relative[lane], width)
    return spare


@inline
def fetch(request: Request, size: int) -> Any:
    """One element of so many bytes for each lane, as a vector."""
    start, relative, dtype = request.region.data.place(request.position), request.relative, unsigned(8 * size)
    pattern, leaders = request.pattern, tuple(range(0, WARP, GROUP))
    if pattern == CONTIGUOUS:
        return load(start, dtype, WARP)
    if pattern == UNIFORM:
        return splat(load(start, dtype), WARP)
    if pattern == CONTIGUOUS_GROUPS:
        return concatenate([load(start + relative[lane], dtype, GROUP) for lane in leaders])
    if pattern == UNIFORM_GROUPS:
        return concatenate([splat(load(start + relative[lane], dtype), GROUP) for lane in leaders])
    return vector([load(start + relative[lane], dtype) for lane in tuple(range(WARP))])


@native
def _scatter(m: Batch, request: Request, lanes: int, width: int) -> None:
    start, relative = request.region.data.place(request.position), request.relative
    values = m.values.place(request.warp * WARP * width)
    if request.pattern == CONTIGUOUS and lanes == request.mask:
        for done in range(0, WARP * width, WARP):
            store(start + done, load(values + done, U8, WARP))
        return
    for lane in each_lane(lanes):
        move(start + relative[lane], values + lane * width, width)


@inline
def _prepare_shared(m: Batch, access: Access, stamp: int) -> None:
    """Check a write against the reads before it."""
    low, high, last, has_readers = 1 << 40, 0, 0, False
    for request in access.each():
        if request.region.space == SHARED:
            low, high = min(low, request.offset + request.low), max(high, request.offset + request.high)
    for request in access.each():
        if request.region.space == SHARED and shadow_of(m, request.region).is_checked:
            shadow = shadow_of(m, request.region)
            if shadow.start != last:
                has_readers, last = (
                    shadow.prepare(m, access.width, low, high + access.width, stamp),
                    shadow.start,
                )
            if has_readers:
                shadow.check_request_readers(m, request, access.width, stamp)


@native
def _store_shared(m: Batch, access: Access, agent: int) -> None:
    ordering, width = m.ordering, access.width
    stamp = stamp_now(m, m.instruction.atomic)
    if agent != BY_THREADS:
        stamp |= BACKGROUND
        ordering.has_background_work = True
    _prepare_shared(m, access, stamp)
    for request in access.each():
        region = request.region
        if region.space != SHARED:
            continue
        shadow, data, values = shadow_of(m, region), region.data, m.values
        first = ordering.first_agents[request.warp] + (m.threads if agent == BY_COPIES else 0)
        if not shadow.is_checked or (agent < 0 and shadow.claim(m, request, width, stamp + first)):
            _scatter(m, request, request.mask, width)
        else:
            for lane, position in request.each():
                own = stamp + (agent if agent >= 0 else first + (lane & 31))
                shadow.write(m, lane, position, width, values + lane * width, own)
                move(data.place(position), values.place(lane * width), width)
        if agent == BY_THREADS:
            visits.note_request(m, request, False)


@native
def _store_global(m: Batch, request: Request, width: int) -> None:
    races, region, strong = GlobalRaces.of(m), request.region, m.instruction.atomic
    left = races.claim(request, STRONG_WRITE if strong else WRITE, 0, width)
    if left != request.mask:
        _scatter(m, request, request.mask ^ left, width)
    for index in each_lane(left):
        lane, position = request.warp * WARP + index, request.position + request.relative[index]
        races.write(m, region, lane, position, width, m.values + lane * width, strong)
        if strong and differ(region.data.place(position), m.values.place(lane * width), width):
            m.chosen[request.warp] |= 1 << index
        move(region.data.place(position), m.values.place(lane * width), width)


@native
def _define(request: Request, width: int) -> None:
    marks = request.region.marks
    for _, position in request.each():
        if width == 4:
            U32s.at(marks.place(position))[0] = 0
        else:
            fill(marks.place(position), 0, width)


@native
def store_values(m: Batch, access: Access, agent: int, sources: I32s) -> None:
    """Check, count and make a store of `m.values`, which has `access.width` bytes for each lane.

    An `agent` other than `BY_THREADS` makes it in the background. `sources` is for `Recorder.requests`.
    """
    Accesses.of(m).last = access
    is_shared, is_global, releases = False, False, m.instruction.atomic and m.hands_over
    if releases:
        m.chosen.clear(m.warps)
    for request in access.each():
        region = request.region
        touch(m, request, 0, access.width, WRITES | STRONG * m.instruction.is_strong)
        if region.space == SHARED:
            is_shared = True
        elif region.footprint:
            if not is_global:
                GlobalRaces.of(m).begin(m)
                is_global = True
            _store_global(m, request, access.width)
        else:
            _scatter(m, request, request.mask, access.width)
        if region.marks:
            _define(request, access.width)
    if is_shared:
        _store_shared(m, access, agent)
    if is_global and releases:
        Handover.of(m).exchange(m, access, False, m.chosen)
    if m.is_recorded:
        Recorder.of(m).requests(m, access, STORE, sources)


def nanoseconds(spare: I64s) -> Any:
    call("clock_gettime", np.dtype(np.int32), 0, [symbolic(time.CLOCK_MONOTONIC, np.int32), spare.start])
    return spare[0] * 10**9 + spare[1]


@native
def wait_for_turn(m: Batch) -> None:
    """Atomic updates of global memory go in order of batch, so that the cores do not change the result."""
    queue = m.queue
    for core in range(queue.cores):
        if fetch_and_add(queue.running.place(core), 0) < m.first_block:
            start = nanoseconds(m.clock)
            while fetch_and_add(queue.running.place(core), 0) < m.first_block and not queue.is_cancelled:
                call("sched_yield", np.dtype(np.int32), 0, [])
            m.nanoseconds_waited += nanoseconds(m.clock) - start


@native
def _check_shared_update(m: Batch, request: Request, width: int, stamp: int, reads: bool) -> None:
    region, shadow = request.region, shadow_of(m, request.region)
    visits.note_request(m, request, False)
    if shadow.is_checked:
        for lane, position in request.each():
            shadow.write(m, lane, position, width, U8s.null(), stamp + m.ordering.thread_agent(lane))
    if region.marks:
        for lane, position in request.each():
            if reads and undefined.bits_in(region, position, min(width, 8)):
                undefined.refuse(m, lane, undefined.origin_in(region, position, 1), undefined.UPDATES)
        _define(request, width)


@native
def check_updates(m: Batch, access: Access, reads: bool) -> None:
    """Check and count an atomic update, which the caller then makes.

    `reads` is false for an exchange, which may be the first write to its place.
    """
    Accesses.of(m).last = access
    stamp, is_global, width = 0, False, access.width
    for request in access.each():
        region = request.region
        if region.space == SHARED:
            if not stamp:
                stamp = stamp_now(m, True)
                for each in access.each():
                    if each.region.space == SHARED:
                        m.ordering.observe(each.warp)
                        shadow_of(m, each.region).read(
                            m, each, 0, width, stamp, UNLOGGED | OVERWRITES * (not reads)
                        )
                _prepare_shared(m, access, stamp)
            _check_shared_update(m, request, width, stamp, reads)
        elif region.space == GLOBAL:
            touch(m, request, 0, width, STRONG)
            touch(m, request, 0, width, STRONG | WRITES)
            races = GlobalRaces.of(m)
            if not is_global:
                wait_for_turn(m)
                races.begin(m)
                is_global = True
            if region.footprint:
                races.claim(request, STRONG_WRITE, 0, width)
                for lane, position in request.each():
                    races.write(m, region, lane, position, width, None, True)
    if m.is_recorded:
        Recorder.of(m).requests(m, access, ATOMIC, None)


@native
def fence(m: Batch, reaches_other_clusters: bool) -> None:
    """The executing lanes offer what they have done to any that later read a flag or take a lock."""
    for warp, mask in m.executing():
        m.ordering.fence(warp, mask)
    if m.hands_over:
        Handover.of(m).fence(m, reaches_other_clusters)
