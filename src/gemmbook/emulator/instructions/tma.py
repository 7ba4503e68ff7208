"""Bulk copies by the Tensor Memory Accelerator: boxes of tensors, and plain runs of bytes.

The bytes move at once. Until a thread has waited on the copy's mbarrier or group, or heard from one that
has, for it to touch them in shared memory is a race.
"""

from collections.abc import Iterator
from typing import Any

from gemmbook.emulator.access import locate_one
from gemmbook.emulator.batch import Batch, Part
from gemmbook.emulator.datatypes import S32, U16, U32, dtype_of
from gemmbook.emulator.decode import Instruction, decoder
from gemmbook.emulator.footprints import READ, STRONG_WRITE, WRITE, Footprint
from gemmbook.emulator.global_races import GlobalRaces
from gemmbook.emulator.instructions.atomics import updated
from gemmbook.emulator.instructions.groups import Groups
from gemmbook.emulator.instructions.mbarrier import Mbarriers
from gemmbook.emulator.instructions.pairs import in_block
from gemmbook.emulator.instructions.registers import rank_named
from gemmbook.emulator.jit import Code, I64s, Record, U8s, U32s, host, inline, native
from gemmbook.emulator.jit.values import copy, load, store
from gemmbook.emulator.load_store import move, wait_for_turn
from gemmbook.emulator.operands import Operand, places
from gemmbook.emulator.ordering import Agent
from gemmbook.emulator.races import BACKGROUND, CHUNK, shadow_of, stamp_now
from gemmbook.emulator.recorder import Count, Recorder
from gemmbook.emulator.regions import GENERIC, GLOBAL, LOCAL, SHARED, SPACES, Region
from gemmbook.emulator.sampler import Sampler
from gemmbook.emulator.static import StaticInstruction
from gemmbook.emulator.storage import uninitialized, zeros
from gemmbook.emulator.syntax import MemoryOperand
from gemmbook.emulator.tensor_arithmetic import round_to_tf32
from gemmbook.emulator.tensor_maps import ELEMENTS, LAYOUT, MOST_AXES, OFFSETS, PACKED_FP4, PADDED_FP6, TF32
from gemmbook.emulator.touch_log import STRONG, WRITES
from gemmbook.emulator.touches import Touches

_NAN_FILL = 0x7FF7_7FF7  # a NaN in every float type
_LARGEST_BOX = 256 << 10
_WORDS = {name: offset // 4 for name, offset in OFFSETS.items()}
_REDUCTIONS = ("add", "min", "max")
_MAP_TYPES = tuple(dict.fromkeys(ELEMENTS))  # that a reduction can have


def swizzle(address: Any, span: Any, base_offset: Any = 0, unit: Any = CHUNK) -> Any:
    """Where a chunk goes under a swizzle of 32, 64 or 128 bytes; 0 for none.

    Bits 7 and up of its address, which count 128-byte lines, flip the bits that count units.
    """
    return address ^ ((address >> 7) - base_offset) * unit & span - (span != 0) & -unit


class _Map(Record):
    """A tensor map. Axis 0 is the contiguous one, and its stride is an element's size."""

    base: int
    axes: int
    dims: I64s
    strides: I64s
    box: I64s
    swizzle: int
    unit: int  # of the swizzle
    tf32: bool
    narrow_bits: int  # of an element narrower than a byte, or 0. Axis 0 is then counted in bytes here
    is_padded: bool
    nan_fill: bool
    type: int  # its place in `_MAP_TYPES`
    is_fenced: bool  # whether the kernel is known to have the fence that a changed map needs

    @native
    def read(self, m: Batch, lane: int, address: int, axes: int) -> None:
        """Take the fields of the map at a generic address."""
        region, position = locate_one(m, GENERIC, address, LAYOUT.itemsize, False, lane)
        start = region.data.place(position)
        fields, words = U8s.at(start), U32s.at(start)
        if region.space in (SHARED, LOCAL) or fields[OFFSETS["rank"]] != axes - 1:
            raise _no_map(m, lane, axes)
        locate_one(m, GENERIC, address, LAYOUT.itemsize, False, lane, 64)
        if region.space == GLOBAL and region.is_open and not self.is_fenced:
            _check_fenced(m, lane)
            self.is_fenced = True
        size, element, swizzle_mode = 0, fields[OFFSETS["elemtype"]], fields[OFFSETS["swizzle_mode"]]
        for number, kind in enumerate(ELEMENTS):
            if element == number:
                size, self.type = dtype_of(kind).itemsize, _MAP_TYPES.index(kind)
        self.base, self.axes, self.tf32 = I64s.at(start)[0], axes, TF32 <= element < PACKED_FP4
        self.narrow_bits = 6 if element == PADDED_FP6 else 4 if element >= PACKED_FP4 else 0
        self.is_padded, atomicity = element > PACKED_FP4, fields[OFFSETS["swizzle_atomicity"]]
        self.unit = CHUNK << atomicity
        self.swizzle = 16 << swizzle_mode if swizzle_mode else 0
        is_plain = swizzle_mode < 4 and atomicity < 2 and not fields[OFFSETS["interleave_layout"]]
        self.nan_fill = fields[OFFSETS["fill_mode"]] != 0
        for axis in range(axes):
            self.dims[axis] = (words[_WORDS["global_dim"] + axis] - 1 & 0xFFFF_FFFF) + 1  # 0 is 2**32
            self.box[axis] = (fields[OFFSETS["box_dim"] + axis] - 1 & 255) + 1
            if self.narrow_bits and not axis:
                self.dims[0] = self.dims[0] * self.narrow_bits >> 3
                self.box[0] = self.box[0] * self.narrow_bits >> 3
            self.strides[axis], step = size, fields[OFFSETS["element_stride"] + axis]
            if axis:
                high = fields[OFFSETS["high_stride"] + axis - 1]
                self.strides[axis] = high << 32 | words[_WORDS["global_stride"] + axis - 1]
            if not size or not step or self.box[0] * size % CHUNK:
                raise _no_map(m, lane, axes)
            is_plain = is_plain and step == 1
        if not is_plain:
            raise _other_options(m)


class _Box(Part):
    """The global side of the current copy, or its source if both are shared. A run of bytes is one row."""

    last_map: _Map
    map: _Map  # null for a run of bytes
    corner: I64s
    extents: I64s  # of what lies within the tensor
    region: Region
    position: int  # of the first element inside
    size: int  # in bytes, as are the next four
    row: int
    row_inside: int
    inside: int
    alignment: int
    swizzle: int
    unit: int
    counted: int  # the bytes that a load reports to its mbarrier, which leave out padding
    bytes: U8s  # all of it, with zeros beyond the tensor's edges
    swizzles: I64s  # by site: the span plus the unit of all its loads so far, or -1 if they differ

    def __init__(self, m: Batch) -> None:
        super().__init__(
            m,
            last_map=_Map(dims=zeros(MOST_AXES), strides=zeros(MOST_AXES), box=zeros(MOST_AXES)),
            corner=zeros(MOST_AXES),
            extents=zeros(MOST_AXES),
            bytes=uninitialized(2 * _LARGEST_BOX),  # with room for padding
            swizzles=zeros(m.code_length),
        )

    @native
    def take_bytes(self, m: Batch, lane: int, space: int, address: int, size: int, stores: bool) -> None:
        if size % CHUNK:
            raise _ragged_size(m, lane, size)
        self.region, self.position = locate_one(m, space, address, size, stores, lane, CHUNK)
        self.size = self.row = self.row_inside = self.inside = size
        self.map, self.alignment, self.swizzle, self.unit = _Map.null(), CHUNK, 0, CHUNK

    @native
    def take_tensor(self, m: Batch, lane: int, address: int, axes: int, stores: bool) -> None:
        """The box whose `corner` has been set."""
        tensor = self.last_map
        tensor.read(m, lane, address, axes)
        size = tensor.strides[0]
        if tensor.is_padded and stores:
            raise _padded_store(m)
        if self.corner[0] * (tensor.narrow_bits if tensor.narrow_bits else 8 * size) & 8 * CHUNK - 1:
            raise _crooked_corner(m, lane, self.corner[0])
        if tensor.narrow_bits:
            self.corner[0] = self.corner[0] * tensor.narrow_bits >> 3
        self.map, self.swizzle, self.unit = tensor, tensor.swizzle, tensor.unit
        self.alignment, self.size, self.inside = 128, size, size
        start, span = tensor.base, size
        for axis in range(axes):
            corner = self.corner[axis]
            if stores and corner < 0:
                raise _negative_corner(m, self, lane, axes)
            extent = self.extents[axis] = max(
                min(corner + tensor.box[axis], tensor.dims[axis]) - max(corner, 0), 0
            )
            start += max(corner, 0) * tensor.strides[axis]
            span += (extent - 1) * tensor.strides[axis]
            self.size *= tensor.box[axis]
            self.inside *= extent
        self.row, self.row_inside = tensor.box[0] * size, self.extents[0] * size
        if self.inside:
            self.region, self.position = locate_one(m, GLOBAL, start, span, stores, lane)

    @inline
    def rows(self) -> Iterator[tuple[int, int]]:
        """For the inside part of each row, its offset in the box and its position in the region."""
        tensor = self.map
        for number in range(self.inside // self.row_inside if self.inside else 0):
            offset, position, left = 0, self.position, number
            if tensor:
                offset, step = max(-self.corner[0], 0) * tensor.strides[0], self.row
                for axis in range(1, tensor.axes):
                    index, left = left % self.extents[axis], left // self.extents[axis]
                    offset += (index + max(-self.corner[axis], 0)) * step
                    position += index * tensor.strides[axis]
                    step *= tensor.box[axis]
            yield offset, position

    @inline
    def chunks(self, region: Region, position: int) -> Iterator[tuple[int, int]]:
        """Each chunk's offset in the box and position in shared memory. A row has a span to itself."""
        origin = region.address - position // region.pitch * region.pitch
        size, row, span, unit = self.size, self.row, self.swizzle, self.unit
        for offset in range(0, size, CHUNK):
            spread = offset // row * span + offset % row if row < span else offset
            yield offset, swizzle(origin + position + spread, span, 0, unit) - origin

    @inline
    def in_shared(self, m: Batch, lane: int, space: int, address: int, stores: bool) -> tuple[Region, int]:
        region, position = locate_one(m, space, address, self.size, stores, lane, self.alignment)
        if self.swizzle:  # a swizzle can push the end of a short or narrow box further
            end = 0
            for _, place in self.chunks(region, position):
                end = max(end, place + CHUNK - position)
            locate_one(m, space, address, end, stores, lane)
        return region, position

    @native
    def check_global(self, m: Batch, lane: int, kind: int) -> None:
        """Check and count the global side."""
        region = self.region
        if not self.inside or region.space == SHARED:
            return
        if region.touches:
            for _, position in self.rows():
                if kind != WRITE:
                    Touches.of(m).span(m, region, lane, position, self.row_inside, STRONG * (kind != READ))
                if kind != READ:
                    way = WRITES | STRONG * (kind != WRITE)
                    Touches.of(m).span(m, region, lane, position, self.row_inside, way)
        if region.footprint:
            races = GlobalRaces.of(m)
            races.begin(m)
            for offset, position in self.rows():
                races.mark(Footprint.at(region.footprint), kind, position, self.row_inside)
                if kind == READ:
                    races.read(m, region, lane, position, self.row_inside, False)
                else:
                    values = self.bytes + offset if kind == WRITE else None
                    races.write(m, region, lane, position, self.row_inside, values, kind != WRITE)
        if m.is_sampled:
            sampler = Sampler.of(m)
            for _, position in self.rows():
                sampler.copies.add(
                    sampler.steps.count, lane >> 5, kind != READ, region.address + position, self.row_inside
                )
        elif m.is_recorded:
            Recorder.of(m).add(m, Count.bulk_bytes, self.inside)
            if kind != READ and region.element_bytes:
                for _, position in self.rows():
                    Recorder.of(m).own(m, region, lane, position, self.row_inside)

    @native
    def load(self, m: Batch, lane: int) -> None:
        """Fill `bytes`."""
        if self.size > _LARGEST_BOX:
            return  # `deliver` will find that it does not fit
        if self.inside < self.size:
            self.bytes.clear(self.size)
            for word in range(self.size // 4 if self.map.nan_fill else 0):
                U32s.at(self.bytes.start)[word] = _NAN_FILL
        for offset, position in self.rows():
            copy(self.bytes.place(offset), self.region.data.place(position), self.row_inside)
        if self.map and self.map.tf32:
            round_to_tf32(U32s.at(self.bytes.start), self.size // 4)
        self.check_global(m, lane, READ)
        self.counted = self.size
        if self.map and self.map.is_padded:
            group = 2 * self.map.narrow_bits  # the bytes of 16 elements
            for number in range(self.size // group - 1, 0, -1):
                move(self.bytes.place(number * CHUNK), self.bytes.place(number * group), CHUNK)
            self.size, self.row = self.size // group * CHUNK, self.row // group * CHUNK
        form, known = self.swizzle + self.unit if self.swizzle else -1, self.swizzles[m.instruction.site]
        self.swizzles[m.instruction.site] = form if known in (0, form) else -1

    @native
    def deliver(self, m: Batch, lane: int, space: int, address: int, reports_to: int) -> None:
        barrier = Mbarriers.of(m).find(m, space, reports_to, lane)
        if self.inside and self.region.space == SHARED:
            stamp = stamp_now(m) | BACKGROUND | barrier.agent
            for offset in range(0, self.size, CHUNK):
                shadow_of(m, self.region).read_in_background(m, lane, self.position + offset, stamp, False)
        region, position = self.in_shared(m, lane, space, address, True)
        shadow, stamp = shadow_of(m, region), stamp_now(m) | BACKGROUND | barrier.agent
        m.ordering.has_background_work = True
        if shadow.prepare(m, CHUNK, 0, region.size, stamp):
            for _, place in self.chunks(region, position):
                shadow.check_readers(m, lane, place, CHUNK, stamp)
        for offset, place in self.chunks(region, position):
            shadow.write(m, lane, place, CHUNK, self.bytes + offset, stamp)
            move(region.data.place(place), self.bytes.place(offset), CHUNK)
        barrier.receive(m, lane, self.counted)

    @native
    def collect(self, m: Batch, lane: int, address: int, kind: int) -> None:
        """Fill `bytes` from shared memory, for a store."""
        region, position = self.in_shared(m, lane, SHARED, address, False)
        agent = m.ordering.agent(Agent.BULK_STORE, m.block_of[lane >> 5], (lane >> 5) % m.block_warps)
        shadow, stamp = shadow_of(m, region), stamp_now(m) | BACKGROUND | agent
        for offset, place in self.chunks(region, position):
            # Beyond the tensor's edges a box need not have been written.
            shadow.read_in_background(m, lane, place, stamp, self.inside < self.size)
            move(self.bytes.place(offset), region.data.place(place), CHUNK)
        self.check_global(m, lane, kind)


@inline
def swizzle_of_loads(m: Batch, site: int) -> int:
    """The span plus the unit of the swizzle that all a site's loads have had, or else 0 or -1."""
    return _Box.of(m).swizzles[site] if site >= 0 else 0


@host
def _ragged_size(m: Batch, lane: int, size: int) -> Exception:
    return m.fault("misaligned", f"A bulk copy's size must be a multiple of 16 bytes, not {size}.", lane)


@host
def _no_map(m: Batch, lane: int, axes: int) -> Exception:
    return m.fault(
        "out-of-bounds",
        f"Its operand is not a tensor map of {axes} dimensions.\nLikely mistake: a map "
        "of another rank, or a thread's own copy of one. Take it as a `const __grid_constant__` parameter, "
        "or keep it in global or constant memory.",
        lane,
    )


@host
def _check_fenced(m: Batch, lane: int) -> None:
    """The map lies in global memory that the kernel has written."""
    code = [statement for statement, _ in m.launch.kernel.code]
    edit = next((each for each in code if each.family == "tensormap"), None)
    acquires = any(each.opcode.startswith("fence.proxy.tensormap::generic.acquire") for each in code)
    if edit and not acquires and m.checks_races:
        raise m.fault(
            "race",
            f"It uses a tensor map that the kernel changes, and may get the old one from TMA's cache."
            f"{m.launch.quote(edit.line)}\nPut fence.proxy.tensormap::generic.acquire before the copy.",
            lane,
        )


@host
def _other_options(m: Batch) -> Exception:
    return m.lacks("tensor maps that interleave or skip elements, or have this swizzle")


@host
def _padded_store(m: Batch) -> Exception:
    return m.lacks("TMA stores of padded elements")


@host
def _tall_rows(m: Batch, lane: int, rows: int) -> Exception:
    return m.fault(
        "out-of-bounds", f"To move four single rows, its map's box must be 1 high, not {rows}.", lane
    )


@host
def _crooked_corner(m: Batch, lane: int, element: int) -> Exception:
    return m.fault(
        "misaligned", f"A box must start a multiple of 16 bytes into a row, not at element {element}.", lane
    )


@host
def _negative_corner(m: Batch, box: _Box, lane: int, axes: int) -> Exception:
    return m.fault(
        "out-of-bounds",
        f"It stores a box whose corner is at {tuple(box.corner.numpy(axes).tolist()[::-1])}. A load may "
        "start before the tensor, but a store may not: a GPU stops with an illegal instruction.",
        lane,
    )


@host
def _stray_multicast(m: Batch, lane: int, blocks: int) -> Exception:
    return m.fault(
        "out-of-bounds",
        f"Its multicast mask is {blocks:#b}, but the cluster has {m.cluster_size} blocks.",
        lane,
    )


@inline
def receiving_ranks(m: Batch, lane: int, blocks: int) -> Iterator[int]:
    """The ranks in a multicast's mask."""
    if blocks >> m.cluster_size:
        raise _stray_multicast(m, lane, blocks)
    for rank in range(m.cluster_size):
        if blocks >> rank & 1:
            yield rank


def _box_operands(ins: Instruction, position: int) -> tuple[int, Operand, tuple[Operand, ...]]:
    """The space of a run of bytes, its address and its size; or -1, a tensor map's address and the corner."""
    operand = ins.operands[position]
    if "tensor" not in ins.parts:
        return (
            SPACES[ins.spaces[position]],
            ins.address(position, ins.spaces[position]),
            (ins.source(2, U32),),
        )
    if not isinstance(operand, MemoryOperand) or "im2col" in ins.opcode:
        raise NotImplementedError("this mode")
    return (
        -1,
        ins.address(position, "generic"),
        tuple([ins.source(item, S32) for item in operand.coordinates]),
    )


@inline
def _take(m: Batch, ins: StaticInstruction, lane: int, operands: Any, stores: bool, row: Any) -> _Box:
    """`row` is None, or counts the four rows of a gather or a scatter."""
    box, address = _Box.of(m), operands[1].at(m, ins).get(lane)
    numbers = [each.get(lane) for each in places(m, ins, operands[2])]
    if operands[0] >= 0:
        box.take_bytes(m, lane, operands[0], address, numbers[0], stores)
        return box
    for axis, number in enumerate(numbers):
        box.corner[axis] = number
    if row is None:
        box.take_tensor(m, lane, address, len(numbers), stores)
        return box
    box.corner[1] = box.corner[1 + row]
    box.take_tensor(m, lane, address, 2, stores)
    if box.map.box[1] != 1:
        raise _tall_rows(m, lane, box.map.box[1])
    box.alignment = CHUNK if row else box.alignment
    return box


def _by_rows(ins: Instruction) -> bool:
    return not {"tile::gather4", "tile::scatter4"}.isdisjoint(ins.parts)


@inline
def _lanes_and_rows(m: Batch, by_rows: bool) -> Iterator[tuple[int, int]]:
    for lane in m.executing_lanes():
        for row in range(4 if by_rows else 1):
            yield lane, row


@decoder("cp.async.bulk", "cp.reduce.async.bulk")
def bulk_copy(ins: Instruction) -> Code:
    """A copy to or from shared memory, by each executing lane."""
    ins.touches(CHUNK, ins.space)
    if ins.space == "global":
        return _store(ins)
    if "reduce" in ins.parts:
        raise NotImplementedError("a target in shared memory")
    source, space, after_box = _box_operands(ins, 1), SPACES[ins.space], 2 if "tensor" in ins.parts else 3
    target, barrier = ins.address(0), ins.address(after_box)
    receivers = ins.source(after_box + 1, U16) if "multicast::cluster" in ins.parts else None
    in_pairs, by_rows = "cta_group::2" in ins.parts, _by_rows(ins)

    @native
    def run(m: Batch, ins: StaticInstruction) -> None:
        for lane, row in _lanes_and_rows(m, by_rows):
            box = _take(m, ins, lane, source, False, row if by_rows else None)
            box.load(m, lane)
            addresses = (
                target.at(m, ins).get(lane) + row * max(box.row, box.swizzle),
                barrier.at(m, ins).get(lane),
            )
            if receivers is None:
                box.deliver(m, lane, space, *addresses)
                continue
            for rank in receiving_ranks(m, lane, receivers.at(m, ins).get(lane)):
                # In a pair, the bytes are counted in whichever block the mbarrier's address names.
                counter = rank & -2 | rank_named(m, lane >> 5, addresses[1]) & 1 if in_pairs else rank
                box.deliver(m, lane, space, in_block(addresses[0], rank), in_block(addresses[1], counter))

    return run


def _store(ins: Instruction) -> Code:
    target, source = _box_operands(ins, 0), ins.address(1)
    reduction = next((part for part in ins.parts if part in _REDUCTIONS), None)
    if "reduce" in ins.parts and not reduction:
        raise NotImplementedError("this reduction")
    if "cp_mask" in ins.parts:
        raise NotImplementedError("a mask of bytes")
    kinds, by_rows = tuple(ins.types[:1]) or _MAP_TYPES, _by_rows(ins)

    @native
    def run(m: Batch, ins: StaticInstruction) -> None:
        if reduction:
            wait_for_turn(m)
        for lane, row in _lanes_and_rows(m, by_rows):
            box = _take(m, ins, lane, target, True, row if by_rows else None)
            address = source.at(m, ins).get(lane) + row * max(box.row, box.swizzle)
            box.collect(m, lane, address, STRONG_WRITE if reduction else WRITE)
            for offset, position in box.rows():
                # A store writes whole chunks, so where a row ends within one, it also writes what follows the
                # row. The emulator has a view only as far as its last element.
                size = min(box.row_inside + CHUNK - 1 & -CHUNK, box.region.size - position)
                to, values = box.region.data + position, box.bytes + offset
                if not reduction:
                    to.copy(values, size)
                    continue
                for number, kind in enumerate(kinds):
                    if len(kinds) == 1 or box.map.type == number:
                        for done in range(0, size, dtype_of(kind).itemsize):
                            old, new = [load(each.place(done), dtype_of(kind)) for each in (to, values)]
                            store(to.place(done), updated(reduction, kind, old, new))

    return run


class _StoreGroups(Groups):
    """The groups of bulk stores."""


@native
def _commit(m: Batch, ins: StaticInstruction) -> None:
    _StoreGroups.of(m).commit(m)


@decoder("cp.async.bulk.commit_group")
def commit(ins: Instruction) -> Code:
    """Close a group of stores."""
    return _commit


@native
def _wait(m: Batch, ins: StaticInstruction) -> None:
    for warp, mask in m.executing():
        finished = _StoreGroups.of(m).wait(m, warp, ins.numbers[0]).vector().reduce("max")
        m.ordering.learn(
            warp, mask, m.ordering.agent(Agent.BULK_STORE, m.block_of[warp], warp % m.block_warps), finished
        )


@decoder("cp.async.bulk.wait_group")
def wait(ins: Instruction) -> Code:
    """Wait until all but the newest stores have read their shared memory."""
    ins.keep([ins.integer(0)])
    return _wait
