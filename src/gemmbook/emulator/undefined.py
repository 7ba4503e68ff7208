"""Which bits of registers, local memory and shared memory hold no defined value, and where each came from.

To hold, copy or compute with such a value is no fault, as right kernels do that and then drop it.
`instructions/undefined_flow.py` follows it through each instruction, until it matters.
"""

from typing import Any

from gemmbook.emulator.batch import Batch, Part
from gemmbook.emulator.datatypes import WARP
from gemmbook.emulator.jit import I64s, Record, Records, U8s, U32s, host, inline, native
from gemmbook.emulator.jit.values import copy, fill
from gemmbook.emulator.lanes import FULL
from gemmbook.emulator.race_reports import NOT_ZEROS, UNFILLED
from gemmbook.emulator.regions import LOCAL, Region
from gemmbook.emulator.storage import zeros
from gemmbook.emulator.tensor_reports import note_unwritten_load
from gemmbook.errors import KernelFault

# An origin says why a value is undefined. From the bottom it has a cause; whether the value has only been
# copied, and so may be padding; 1 + the pc that first computed with it; 1 + the pc that put it in shared
# memory; and the thread of the cluster that did that.
VARIABLE, LOCAL_ARRAY, ABSENT, UNNAMED, TENSOR_MEMORY, UNWRITTEN = range(1, 7)
COPIED = 8
_USED, _STORED, _STORER = 4, 26, 48
_PC_MASK = (1 << _STORED - _USED) - 1

# What a lane does with an undefined value.
ADDRESSES, STORES, BRANCHES, UPDATES, GIVES = range(5)

_NOT_SHARED = (
    "a tile that the threads fill together lacks __shared__, so each fills part of a copy of its own."
)

# For each cause: what the value comes from, and the likely mistake.
_CAUSES = {
    VARIABLE: (
        "a variable that was never set",
        "a variable is declared with no value, as in `float sum;`, or is set in only one branch. "
        "Variables and fragments do not start as zero.",
    ),
    LOCAL_ARRAY: (
        "an element of a local array that was never written",
        "an array is declared with no values, as in `float bins[16];`, or only part of it is filled. "
        "Local arrays do not start as zeros.",
    ),
    ABSENT: (
        "a shuffle from a lane that has exited or does not exist",
        "threads past the edge return before the shuffle, or the block ends in part of a warp. "
        "Keep every lane in, with a value that changes nothing, such as zero for a sum.",
    ),
    UNNAMED: (
        "a shuffle from a lane outside its mask",
        "the shuffle reaches further than the lanes that take part. Start from half their number, "
        "or drop what comes from beyond them.",
    ),
}


def arising(m: Batch, cause: Any) -> Any:
    """The origin of a value that the current instruction makes undefined."""
    return cause | m.instruction.pc + 1 << _USED


@inline
def computed(m: Batch, origin: int) -> int:
    """The origin of what the current instruction computes from a value."""
    return arising(m, origin ^ COPIED) if origin & COPIED else origin


class Doubt(Record):
    """What is undefined in one register."""

    warps: int  # how many have any such lane
    lanes: U32s
    unset: U32s  # those of them that hold a variable that was never set, for which the next two are not kept
    bits: I64s
    origins: I64s

    @inline
    def within(self, warp: int) -> int:
        """A warp's lanes that hold an undefined value. This may be a null `Doubt`."""
        return self.lanes[warp] if self else 0

    @inline
    def bits_at(self, lane: int) -> int:
        if not self.within(lane >> 5) >> (lane & 31) & 1:
            return 0
        return -1 if self.unset[lane >> 5] >> (lane & 31) & 1 else self.bits[lane]

    @inline
    def origin_at(self, lane: int) -> int:
        if not self.within(lane >> 5) >> (lane & 31) & 1:
            return 0
        return VARIABLE | COPIED if self.unset[lane >> 5] >> (lane & 31) & 1 else self.origins[lane]

    @inline
    def mark(self, warp: int, mask: int, lanes: int, unset: int) -> None:
        """Say which of the lanes in `mask` are undefined."""
        old = self.lanes[warp]
        self.lanes[warp] = old & ~mask | lanes
        self.unset[warp] = self.unset[warp] & ~mask | unset
        self.warps += (self.lanes[warp] != 0) - (old != 0)


class Undefined(Part):
    """A region's `marks` have the undefined bits of each byte, and its `origins` one for every 4 bytes."""

    doubts: Records[Doubt]  # null for a register that has had none in this batch
    count: int
    unset: int  # the first so many start undefined
    has_doubts: bool
    has_marks: bool

    def __init__(self, m: Batch) -> None:
        liveness = m.launch.liveness
        count = len(liveness.doubtful)
        super().__init__(m, doubts=zeros(count), count=count, unset=len(liveness.unset))

    @native
    def reset(self, m: Batch) -> None:
        if self.has_doubts:
            self.doubts.clear(self.count)
        self.has_doubts = self.has_marks = False
        if m.checks_undefined:
            for number in range(self.unset):
                doubt = self.doubt(m, number)
                for warp in range(m.warps):
                    doubt.mark(warp, FULL, FULL, FULL)
            if m.local.size:
                self._make_marks(m, m.local)

    @native
    def doubt(self, m: Batch, number: int) -> Doubt:
        if not self.doubts[number]:
            new = self.doubts[number] = m.arena.record(Doubt)
            new.lanes, new.unset = m.arena.array(U32s, m.warps), m.arena.array(U32s, m.warps)
            new.bits = I64s.at(m.arena.reserve(2 * 8 * m.warps * WARP))
            new.origins = new.bits + m.warps * WARP
            self.has_doubts = True
        return self.doubts[number]

    @inline
    def define(self, number: int, warp: int, mask: int) -> None:
        """These lanes have given a register a defined value."""
        if self.doubts[number]:
            self.doubts[number].mark(warp, mask, 0, 0)

    @native
    def put(self, m: Batch, number: int, lane: int, bits: int, origin: int) -> None:
        """A lane has written a register, of which these bits are undefined."""
        bit = 1 << (lane & 31)
        if bits and m.checks_undefined:
            doubt = self.doubt(m, number)
            doubt.mark(lane >> 5, bit, bit, 0)
            doubt.bits[lane], doubt.origins[lane] = bits, origin
        else:
            self.define(number, lane >> 5, bit)

    @native
    def _make_marks(self, m: Batch, region: Region) -> None:
        size = _copies(m, region) * region.pitch
        region.marks, region.origins = U8s.at(m.arena.reserve(size)), I64s.null()
        fill(region.marks.start, 0xFF if region.space == LOCAL else 0, size)
        self.has_marks = True

    @native
    def write(
        self, m: Batch, region: Region, lane: int, position: int, size: int, bits: int, origin: int
    ) -> None:
        """A lane has stored an element, of which these bits are undefined, in local or shared memory."""
        if not region.marks:
            self._make_marks(m, region)
        if not region.origins:
            region.origins = m.arena.array(I64s, _copies(m, region) * region.pitch // 4)
        if region.space != LOCAL and not origin >> _STORED:
            origin |= m.instruction.pc + 1 << _STORED | lane % (m.cluster_size * m.threads) << _STORER
        for byte in range(size):
            region.marks[position + byte] = bits >> 8 * byte
            region.origins[position + byte >> 2] = origin


@inline
def _copies(m: Batch, region: Region) -> int:
    return m.warps * WARP if region.space == LOCAL else m.blocks


@inline
def bits_in(region: Region, position: int, size: int) -> int:
    """What is undefined in an element, of 8 bytes at most, of a region that has marks."""
    if size == 4:
        return U32s.at(region.marks.place(position))[0]
    bits = 0
    for byte in range(size):
        bits |= region.marks[position + byte] << 8 * byte
    return bits


@inline
def origin_in(region: Region, position: int, size: int) -> int:
    origin = (
        max(region.origins[position >> 2], region.origins[position + size - 1 >> 2]) if region.origins else 0
    )
    return origin if origin else LOCAL_ARRAY | COPIED


@inline
def copy_marks(region: Region, target: int, source: int, size: int) -> None:
    """Bytes have been copied within a region."""
    if region.marks:
        copy(region.marks.place(target), region.marks.place(source), size)
        if region.origins:
            (region.origins + (target >> 2)).copy(region.origins + (source >> 2), size + 3 >> 2)


@native
def refuse(m: Batch, lane: int, origin: int, action: int) -> None:
    """A load from tensor memory may only have come too soon. Its fault waits to see if a race follows."""
    if origin % COPIED != TENSOR_MEMORY:
        raise _refusal(m, lane, origin, action)
    if not m.has_unwritten_read:
        note_unwritten_load(m, lane, (origin >> _USED & _PC_MASK) - 1)


@host
def _refusal(m: Batch, lane: int, origin: int, action: int) -> KernelFault:
    """The fault for a lane that does something which matters with an undefined value."""
    does = ("takes an address from", "stores", "branches on", "updates", f"gives `{m.instruction.parts[0]}`")[
        action
    ]
    used, stored = origin >> _USED & _PC_MASK, origin >> _STORED & _PC_MASK
    if origin % COPIED == UNWRITTEN:
        return _unwritten_load(m, lane, used, does)
    (source, advice), sequel = _CAUSES[origin % COPIED], ""
    if origin % COPIED == LOCAL_ARRAY and any(ins.syncs_block for ins in m.launch.liveness.instructions):
        advice = f"{_NOT_SHARED} Or else {advice}"
    if stored:
        sequel = f"\nLine {m.instruction.line} then {does} an undefined value that comes from it."
        m.instruction, size = m.code[stored - 1], m.cluster_size * m.threads
        lane, does = lane - lane % size + (origin >> _STORER), "stores, in shared memory,"
    line, ending = m.code[used - 1].line if used else None, "."
    if line and line != m.instruction.line:
        where = "and is first used on" if origin % COPIED in (VARIABLE, LOCAL_ARRAY) else "on"
        ending = f", {where} line {line}:{m.launch.quote(line)}"
    message = f"It {does} an undefined value, which comes from {source}{ending}{sequel}"
    return m.fault("uninitialized", f"{message}\nLikely mistake: {advice}", lane)


def _unwritten_load(m: Batch, lane: int, used: int, does: str) -> KernelFault:
    """The first such load has a fault ready, with its array and byte. But its value may have been dropped."""
    first, user = m.launch.unwritten_loads[0], m.instruction
    if not used or m.code[used - 1].line == first.line:
        return first
    m.instruction = m.code[used - 1]
    message = (
        f"It reads shared memory that nothing has written, and line {user.line} {does} what comes of it."
    )
    return m.fault("uninitialized", f"{message}\nLikely mistake: {UNFILLED} {NOT_ZEROS}", lane)
