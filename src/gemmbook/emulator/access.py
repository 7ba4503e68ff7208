"""One instruction's accesses to memory: which region each lane reaches, and whether it stays inside."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from gemmbook.emulator import undo
from gemmbook.emulator.batch import Batch, Part
from gemmbook.emulator.datatypes import S32, S64, U32, U64, WARP, round_up
from gemmbook.emulator.jit import I32s, Record, Records, U32s, host, inline, native
from gemmbook.emulator.jit.records import WORD, table
from gemmbook.emulator.jit.values import load, lowest_bit, symbolic, where
from gemmbook.emulator.lanes import FULL, LANES, each_lane, in_mask, unpacked
from gemmbook.emulator.regions import (
    CLUSTER,
    GENERIC,
    GLOBAL,
    LOCAL,
    PARAM,
    RANK_SHIFT,
    REGION_BITS,
    SHARED,
    SHORT_BITS,
    WINDOWS,
    Region,
)
from gemmbook.emulator.storage import uninitialized
from gemmbook.errors import KernelFault

# How a request's addresses lie. A group is eight lanes. Inactive lanes are taken to repeat the first.
CONTIGUOUS, UNIFORM, CONTIGUOUS_GROUPS, UNIFORM_GROUPS, SCATTERED = range(5)
GROUP = 8
BUFFERS = 6  # for loads and stores; two more serve other instructions
_REACH = 1 << 30  # bytes from a request's first lane


class Request(Record):
    """Lanes of one warp that each touch some bytes of one region."""

    region: Region
    warp: int
    mask: int
    offset: int  # of the first lane's bytes, from the start of the region
    position: int  # the same in `region.data`, which has a copy of the region for each block or thread
    low: int  # the least and the most that a lane's offset differs from that
    high: int
    pattern: int
    rank: int  # of the block whose shared memory it is, or -1 for the warp's own

    @property
    def relative(self) -> I32s:
        """Each lane's distance from `position`."""
        return I32s.at(self.start + _HEADER * WORD)

    @inline
    def each(self) -> Iterator[tuple[int, int]]:
        """Each lane, numbered over the batch, and its position."""
        first, position, relative = self.warp * WARP, self.position, self.relative
        for lane in each_lane(self.mask):
            yield first + lane, position + relative[lane]


_HEADER = round_up(Request.size_in_words, 4)
Request.size_in_words = _HEADER + WARP // 2


class Access(Record):
    """The lanes of an instruction each touch `width` bytes, which are aligned to `alignment`."""

    requests: Request
    count: int
    space: int
    width: int
    alignment: int
    stores: bool
    # What it was last filled for.
    pc: int
    selection: int
    displacement: int
    # Where `find` found an address.
    region: Region
    offset: int
    rank: int

    @inline
    def each(self) -> Iterator[Request]:
        requests = self.requests
        for index in range(self.count):
            yield requests + index

    def describe(self, space: Any, width: Any, stores: Any, alignment: Any = None) -> None:
        self.space, self.width, self.stores = space, width, stores
        self.alignment = width if alignment is None else alignment

    @inline
    def row(self, m: Batch, lane: int) -> int:
        """Which copy of the region a lane's address, once found, is in."""
        block = m.block_of[lane >> 5]
        if self.region.space == SHARED:
            return block if self.rank < 0 else block - block % m.cluster_size + self.rank
        return lane if self.region.space == LOCAL else 0

    def lanes_in(self, region: Region) -> tuple[np.ndarray, np.ndarray]:
        """In Python, the lanes that touch a region, in order, and their positions."""
        found = [
            (each.warp * WARP + lane, each.position + each.relative[lane])
            for each in self.each()
            if each.region is region
            for lane in np.flatnonzero(unpacked(np.array([each.mask]))).tolist()
        ]
        lanes, positions = np.array(sorted(found), np.int64).reshape(-1, 2).T
        return lanes, positions


class Accesses(Part):
    buffers: Records[Access]
    last: Access  # that of the last load or store

    def __init__(self, m: Batch) -> None:
        size = m.most_warps * WARP * Request.size_in_words * WORD
        self._storage = uninitialized((BUFFERS + 2) * (size + 320))
        start = self._storage.ctypes.data
        self._buffers = [Access(requests=start + number * (size + 320)) for number in range(BUFFERS + 2)]
        super().__init__(m, buffers=table(self._buffers))


def spare_access(m: Batch, number: int = 0) -> Access:
    return Accesses.of(m).buffers[BUFFERS + number]


def whole_address(address: Any) -> Any:
    """A parameter's address, from one of either 32 or 64 bits."""
    whole = address >> SHORT_BITS << REGION_BITS | address & (1 << SHORT_BITS) - 1
    return where(address >> 32 == 0, whole, address)


@inline
def _global_region(m: Batch, address: int) -> Region:
    low, high = 0, m.region_count
    while high - low > 1:
        middle = (low + high) // 2
        if m.regions[middle].address <= address:
            low = middle
        else:
            high = middle
    return m.regions[low] if high else Region.null()


@native
def find(m: Batch, access: Access, address: int, lane: int) -> None:
    """Check one lane's access, and note in `access` where it lies."""
    space, within, rank = access.space, address, -1
    if space == GENERIC and 0 <= address - WINDOWS["shared"] < 1 << REGION_BITS:
        space, within = CLUSTER, address - WINDOWS["shared"]
    elif space == GENERIC and 0 <= address - WINDOWS["local"] < 1 << REGION_BITS:
        space, within = LOCAL, address - WINDOWS["local"]
    if space == CLUSTER and 0 < within >> RANK_SHIFT <= m.cluster_size:
        rank, within = (within >> RANK_SHIFT) - 1, within % (1 << RANK_SHIFT)
    if space == SHARED and within >> RANK_SHIFT == m.block_of[lane >> 5] % m.cluster_size + 1:
        within %= 1 << RANK_SHIFT  # a block's own part of the cluster's memory is also plain shared memory
    if space == PARAM:
        within = whole_address(address)
    region = m.local
    if space in (SHARED, CLUSTER):
        region = Region.null()
        for number in range(m.shared_count):
            if m.shared[number].address <= within:
                region = m.shared[number]
    elif space != LOCAL:
        region = _global_region(m, within)
    if not region or not 0 <= within - region.address <= region.size - access.width:
        raise _out_of_bounds(m, access, address, lane)
    access.region, access.offset, access.rank = region, within - region.address, rank
    if within & access.alignment - 1:
        raise _misaligned(m, access, lane)
    if access.stores and not region.is_open:
        _open(m, region, lane)


@inline
def locate_one(
    m: Batch, space: int, address: int, size: int, stores: bool, lane: int, alignment: int = 1
) -> tuple[Region, int]:
    """Check one lane's access. Gives its region, and its position in that region's data."""
    access = spare_access(m, 1)
    access.describe(space, size, stores, alignment)
    find(m, access, address, lane)
    return access.region, access.row(m, lane) * access.region.pitch + access.offset


@inline
def _spread(request: Request, distances: Any, left: int, access: Access, size: int) -> None:
    """Leave in a request those of these lanes that are aligned, and lie in the same region as the first."""
    width, wide = access.width, distances.itemsize == 8
    near = distances if left == FULL else where(in_mask(left), distances, 0)
    relative = near.astype(S32)
    low, high = relative.reduce("min"), relative.reduce("max")
    strays = relative.reduce("or") & access.alignment - 1
    if wide:
        strays |= (near + _REACH).reduce("or") >> 31
    if strays or request.offset + low < 0 or request.offset + high + width > size:
        for lane in each_lane(left):
            distance = int(distances[lane])
            inside = 0 <= request.offset + distance <= size - width and -_REACH <= distance < _REACH
            if not inside or distance & access.alignment - 1:
                request.mask ^= 1 << lane
        relative = where(in_mask(request.mask), relative, 0)
        low, high = relative.reduce("min"), relative.reduce("max")
    request.low, request.high, request.pattern = low, high, SCATTERED
    request.relative.put(0, relative)
    within = relative - relative[LANES // GROUP * GROUP]
    if low == high:
        request.pattern = UNIFORM
    elif within.reduce("or") == 0:
        request.pattern = UNIFORM_GROUPS
    elif (within ^ symbolic(LANES % GROUP) * width).reduce("or") == 0:
        is_contiguous = (relative ^ symbolic(LANES) * width).reduce("or") == 0
        request.pattern = CONTIGUOUS if is_contiguous else CONTIGUOUS_GROUPS


@inline
def _locate(
    m: Batch, access: Access, start: int, stride: int, displacement: int, masks: U32s, dtype: Any
) -> None:
    request, width = access.requests, access.width
    steps = (symbolic(LANES) * width).astype(dtype)
    region, origin, size = Region.null(), 0, -1
    # Most warps' addresses lie as those of the warp before them did.
    known, low, high, pattern = steps, 0, (WARP - 1) * width, CONTIGUOUS
    relative = steps.astype(S32)
    for warp in range(m.first_warp, m.end_warp):
        left = masks[warp]
        while left:
            lane = lowest_bit(left)
            first = load(start + warp * stride + lane * dtype.itemsize, dtype)
            address = int(first + symbolic(displacement, dtype))
            if not 0 <= address - origin <= size - width or address & access.alignment - 1:
                find(m, access, address, warp * WARP + lane)
                region, origin, size = access.region, address - access.offset, access.region.size
            offset = address - origin
            request.region, request.warp, request.mask, request.rank = region, warp, left, access.rank
            request.offset, request.position = offset, access.row(m, warp * WARP) * region.pitch + offset
            distances = load(start + warp * stride, dtype, WARP) - first
            fits = offset + low >= 0 and offset + high + width <= size
            if left == FULL and fits and (distances ^ known).reduce("or") == 0:
                request.low, request.high, request.pattern = low, high, pattern
                request.relative.put(0, relative)
            else:
                _spread(request, distances.view(S64 if dtype == U64 else S32), left, access, size)
                if request.mask == FULL:
                    known, low, high, pattern = distances, request.low, request.high, request.pattern
                    relative = request.relative.vector()
            if region.space == LOCAL:
                request.relative.put(0, request.relative.vector() + symbolic(LANES) * region.pitch)
                request.pattern = SCATTERED
            left ^= request.mask
            request += 1
    access.count = (request.start - access.requests.start) // (Request.size_in_words * WORD)


@native
def locate32(m: Batch, access: Access, start: int, stride: int, displacement: int, masks: U32s) -> None:
    """`locate`, for addresses of 32 bits."""
    _locate(m, access, start, stride, displacement, masks, U32)


@native
def locate(m: Batch, access: Access, start: int, stride: int, displacement: int, masks: U32s) -> None:
    """Check that each lane's access lies within a region and is aligned, and group the lanes into requests.

    Each warp's addresses lie at `start`, and `stride` bytes on for each warp before it.
    """
    _locate(m, access, start, stride, displacement, masks, U64)


@native
def displace(access: Access, displacement: int) -> bool:
    """Move the requests to another displacement from the same pointers. False if some lane would stray."""
    shift = displacement - access.displacement
    for request in access.each():
        offset = request.offset + shift
        if offset + request.low < 0 or offset + request.high + access.width > request.region.size:
            return False
        request.offset = offset
        request.position += shift
    return True


@host
def _open(m: Batch, region: Region, lane: int) -> None:
    """A region is about to be written for the first time."""
    if not region.bytes.flags.writeable:
        block, thread = m.position(lane)
        raise ValueError(
            f"`{region.name}` is read-only, but {m.launch.place(m.instruction.line)} writes to it, in block "
            f"{block}, thread {thread}. Pass a writable array.{m.launch.quote(m.instruction.line)}"
        )
    with m.launch.lock:
        if not region.is_open and region.space == GLOBAL:
            m.launch.before[region] = undo.save(region.bytes)
            m.launch.history.watch(region)
        region.is_open = True


def peek(m: Batch, lane: int, address: int) -> np.ndarray:
    """In Python, the bytes that one lane sees from a generic address to the end of its region."""
    region, position = locate_one(m, GENERIC, address, 1, False, lane)
    return region.bytes[position:][: region.size - position % region.pitch]


_LIKELY = {
    GLOBAL: "a missing bounds check where the grid overhangs the array, or rows and columns swapped.",
    SHARED: "an index past the tile, a block larger than the tile, or too small a `shared_bytes`.",
}


def _nearest(m: Batch, space: int, address: int) -> tuple[Region | None, int]:
    """The region that an address was meant for, and the offset from its start."""
    if space == GENERIC:
        window = address + (1 << REGION_BITS - 1) >> REGION_BITS << REGION_BITS
        if window in (WINDOWS["shared"], WINDOWS["local"]):
            space, address = LOCAL if window == WINDOWS["local"] else CLUSTER, address - window
    if space == LOCAL:
        return m.local, address
    if space == CLUSTER and 0 < address >> RANK_SHIFT <= m.cluster_size:
        address %= 1 << RANK_SHIFT
    if space in (SHARED, CLUSTER):
        region = min(m.shared_regions, key=lambda each: each.distance(address), default=None)
    else:
        region = m.launch.memory.region_at(address)
    return region, address - (region.address if region else 0)


def _verb(access: Access) -> str:
    return "writes" if access.stores else "reads"


@host
def _out_of_bounds(m: Batch, access: Access, address: int, lane: int) -> KernelFault:
    (region, offset), size = _nearest(m, access.space, address), access.width
    if region is None:
        problem = f"{size} bytes at address {address % 2**64:#x}, which is in no array"
        advice = "a null or uninitialized pointer, or a wild index."
    else:
        problem = f"{size} bytes at byte {offset} of `{region.name}`, which has {region.size} bytes"
        if region.array is not None and region.array.dtype != np.uint8:
            problem += f" (element {offset // region.array.itemsize} of {region.array.size})"
        advice = _LIKELY.get(region.space, "an index past the end of an array.")
    return m.fault("out-of-bounds", f"It {_verb(access)} {problem}.\nLikely mistake: {advice}", lane)


@host
def _misaligned(m: Batch, access: Access, lane: int) -> KernelFault:
    return m.fault(
        "misaligned",
        f"It {_verb(access)} at byte {access.offset} of `{access.region.name}`, but the address must be a "
        f"multiple of {access.alignment}.\nLikely mistake: a vector or matrix access to rows whose length, "
        f"or start, is not a multiple of {access.alignment} bytes.",
        lane,
    )
