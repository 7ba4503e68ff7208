"""A batch of blocks that run in step, with a lane for each thread: what the machine's parts share."""

import math
from collections.abc import Iterator
from typing import Any, ClassVar, Self

import numpy as np

from gemmbook.emulator.datatypes import U32, WARP, round_up
from gemmbook.emulator.jit import Code, I32s, I64s, Record, Records, U8s, U32s, host, inline, native
from gemmbook.emulator.jit.records import table
from gemmbook.emulator.lanes import each_lane, first_lane, packed, unpacked
from gemmbook.emulator.launch_state import LaunchState, Queue
from gemmbook.emulator.ordering import Ordering
from gemmbook.emulator.regions import LOCAL, Region
from gemmbook.emulator.static import StaticInstruction
from gemmbook.emulator.storage import Arena, uninitialized, zeros
from gemmbook.emulator.trace import Dim3
from gemmbook.errors import FaultKind, KernelFault, UnsupportedInstruction

WIDEST = 32  # bytes that one lane moves at once
_LEAST_SCRATCH = 4096  # bytes

_TITLES: dict[FaultKind, str] = {
    "out-of-bounds": "Out-of-bounds access",
    "misaligned": "Misaligned access",
    "race": "Race",
    "uninitialized": "Use of an uninitialized value",
    "divergence": "Divergence",
    "hang": "Hang",
    "assert": "Failed assertion",
    "leak": "Leak",
}
PARTS: list[Any] = []


class Batch(Record):
    """Blocks, warps and lanes are numbered over the batch, with each block padded to whole warps.

    A set of lanes is an array with a mask for each warp. One `Batch` serves for many batches in turn.
    """

    instruction: StaticInstruction
    pc: int  # where the executing lanes go next
    next_runnable: int  # they run on until they reach or pass it
    mask: U32s  # the executing lanes
    first_warp: int  # the range of warps that has them
    end_warp: int
    selection: int  # changes whenever `mask` does
    live: U32s  # the lanes that have not exited
    steps: int  # instructions executed, in all batches so far
    first_step: int

    blocks: int
    warps: int
    threads: int  # in a block
    block_warps: int
    cluster_size: int
    first_block: int  # its place in the order of running
    block_of: I32s  # by warp
    block_numbers: I64s  # in the grid, with x varying fastest

    code: Records[StaticInstruction]
    code_length: int
    operands: I64s  # see `operands.Place`
    ordering: Ordering
    regions: Records[Region]  # those in global, constant and parameter memory, in order of address
    region_count: int
    shared: Records[Region]
    shared_count: int
    local: Region

    checks_races: bool
    checks_undefined: bool
    checks_divergence: bool
    has_unwritten_read: bool
    is_recorded: bool
    is_sampled: bool
    is_watched: bool
    is_due: bool  # whether the watchdog should look
    hands_over: bool  # whether blocks may hand data to each other through flags
    queue: Queue
    core: int
    nanoseconds_waited: int  # for other cores
    clock: I64s  # room to read the host's

    arena: Arena  # emptied after each batch
    parts: I64s  # those that this batch has used
    made_parts: I64s
    # For passing use, within one instruction.
    ready: U32s
    left: U32s
    chosen: U32s
    values: U8s  # `WIDEST` bytes a lane
    staging: U8s  # likewise
    addresses: I64s

    def __init__(self, launch: LaunchState, blocks: int) -> None:
        threads, cluster_size = round_up(math.prod(launch.block), WARP), math.prod(launch.cluster)
        self.launch, self.most_blocks, self.most_warps = launch, blocks, blocks * threads // WARP
        self.unwritten_read: KernelFault | None = None
        self.shared_regions = [region.copies(blocks) for region in launch.memory.shared]
        self._parts: list[Any] = []
        regions = launch.memory.in_order()
        super().__init__(
            threads=threads,
            block_warps=threads // WARP,
            cluster_size=cluster_size,
            block_of=np.arange(self.most_warps, dtype=np.int32) // (threads // WARP),
            block_numbers=zeros(blocks),
            ordering=Ordering(blocks, threads, cluster_size, launch.kernel.has_proxy_fences),
            regions=table(regions),
            region_count=len(regions),
            shared=table(self.shared_regions),
            shared_count=len(self.shared_regions),
            local=Region("local memory", LOCAL, 0, launch.kernel.stack_bytes).copies(blocks * threads),
            checks_races="race" not in launch.ignore,
            checks_undefined="uninitialized" not in launch.ignore,
            checks_divergence="divergence" not in launch.ignore,
            clock=zeros(2),
            arena=Arena(),
            parts=zeros(len(PARTS)),
            made_parts=zeros(len(PARTS)),
            values=uninitialized(blocks * threads * WIDEST),
            staging=uninitialized(blocks * threads * WIDEST),
            addresses=uninitialized(max(blocks * threads * 8, _LEAST_SCRATCH)),
            **{name: self.masks() for name in ("mask", "live", "ready", "left", "chosen")},
        )
        self._first_mask = vars(self)["mask"]  # the scheduler swaps it for others

    def masks(self, count: int = 1) -> Any:
        """Storage for so many sets of lanes."""
        return zeros(count * self.most_warps, U32)

    @host
    def _make_part(self, number: int) -> int:
        self._parts.append(PARTS[number](self))
        self.made_parts[number] = self._parts[-1].start
        return self.made_parts[number]

    @native
    def start_part(self, number: int) -> int:
        part = Part.at(self.made_parts[number] if self.made_parts[number] else self._make_part(number))
        self.parts[number] = part.start
        part.restart(part, self)
        return part.start

    @native
    def note_selection(self) -> None:
        """`mask` has changed."""
        first, end = 0, self.warps
        while first < end and not self.mask[first]:
            first += 1
        while first < end and not self.mask[end - 1]:
            end -= 1
        self.first_warp, self.end_warp = first, end
        self.selection += 1

    @inline
    def executing(self) -> Iterator[tuple[int, int]]:
        """Each warp that has executing lanes, with their mask."""
        masks = self.mask
        for warp in range(self.first_warp, self.end_warp):
            mask = masks[warp]
            if mask:
                yield warp, mask

    @inline
    def executing_lanes(self) -> Iterator[int]:
        for warp, mask in self.executing():
            for lane in each_lane(mask):
                yield warp * WARP + lane

    @inline
    def executing_blocks(self) -> Iterator[int]:
        last = -1
        for warp, _ in self.executing():
            if self.block_of[warp] != last:
                last = self.block_of[warp]
                yield last

    @inline
    def warps_of(self, block: int) -> Iterator[int]:
        for warp in range(block * self.block_warps, (block + 1) * self.block_warps):  # noqa: UP028
            yield warp

    def first(self) -> int:
        """The first lane that is executing."""
        return first_lane(self.first_warp, self.mask[self.first_warp])

    def lanes(self, masks: U32s | None = None) -> np.ndarray:
        """In Python, whether each lane is in a set, by default the executing one."""
        return unpacked((masks or self.mask).numpy(self.warps))

    def select(self, lanes: np.ndarray) -> None:
        """In Python, make these the executing lanes."""
        self.mask.numpy(self.warps)[:] = packed(lanes)
        self.note_selection()

    def position(self, lane: int) -> tuple[Dim3, Dim3]:
        """A lane's `blockIdx` and `threadIdx`. It may lie in another batch."""
        block, thread = divmod(int(lane), self.threads)
        width, height, _ = self.launch.block
        index = self.launch.block_index(self.first_block + block)
        return index, (thread % width, thread // width % height, thread // (width * height))

    def report(self, fault: KernelFault) -> None:
        """Raise a fault that the kernel could run on past, unless the launch ignores its kind."""
        if fault.kind not in self.launch.ignore:
            raise fault

    def fault(self, kind: FaultKind, message: str, lane: int | None = None) -> KernelFault:
        """The error for a bug at this instruction, in `lane` or else in the first that is executing."""
        lane = self.first() if lane is None else int(lane)
        line = self.instruction.line or self.calling_line(lane)
        block, thread = self.position(lane)
        heading = f"{_TITLES[kind]} in {self.launch.place(line)}, block {block}, thread {thread}:"
        quotes = self.launch.quote(line) + self.launch.quote_header(self.instruction.statement)
        quotes += self.launch.list_calls(self.instruction.statement)
        return KernelFault(f"{heading}{quotes}\n{message}", kind, line, block, thread)

    def lacks(self, what: str) -> UnsupportedInstruction:
        """The error for something at this instruction that the emulator cannot run."""
        line = self.instruction.line
        return UnsupportedInstruction(
            f"The emulator lacks {what}, in {self.launch.place(line)}.{self.launch.quote(line)}"
            "\nRun this kernel on a GPU."
        )

    def calling_line(self, lane: int) -> int | None:
        """The reader's line from which a lane came to a header's function that is not inlined."""
        return None


class Part(Record):
    """The state of a check, or of a family of instructions. It is made when it is first used.

    Its constructor takes the `Batch` and makes room for the largest. Its native `reset` starts each batch.
    """

    number: ClassVar[int]
    restart: Code

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        cls.number = len(PARTS)
        PARTS.append(cls)

    def __init__(self, m: Batch, **fields: Any) -> None:
        super().__init__(restart=type(self).reset, **fields)

    @native
    def reset(self, m: Batch) -> None:
        pass

    @classmethod
    @inline
    def of(cls, m: Batch) -> Self:
        return cls.at(m.parts[cls.number] if m.parts[cls.number] else m.start_part(cls.number))

    @classmethod
    def if_used(cls, m: Batch) -> Self:
        """The part, or a null one if this batch has not used it."""
        return cls.at(m.parts[cls.number])
