"""Logs all that a few blocks do, step by step, for a model of the machine's time."""

import math
from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import numpy as np

from gemmbook.emulator.access import Request
from gemmbook.emulator.batch import Batch, Part
from gemmbook.emulator.datatypes import BOOL, S64, U32, WARP
from gemmbook.emulator.jit import I64s, U32s, host, inline, native
from gemmbook.emulator.jit.values import load, symbolic
from gemmbook.emulator.lanes import LANES, each_lane, first_lane
from gemmbook.emulator.loop_exits import exit_at
from gemmbook.emulator.operands import ROW, Operand
from gemmbook.emulator.regions import CONST, GLOBAL, LOCAL, SHARED
from gemmbook.emulator.static import StaticInstruction
from gemmbook.emulator.storage import Log

SPACES = GLOBAL, SHARED, LOCAL, CONST  # a request's `space` is a place here, or one of the next three
BARRIER, MBARRIER, SLOW_PATH = 4, 5, 6
_MATCH, _SHARED = 7, SPACES.index(SHARED)
REQUEST = np.dtype(
    [
        ("step", "i4"),
        ("warp", "i2"),
        ("space", "i1"),
        ("kind", "i1"),
        ("width", "i2"),
        ("mask", "u4"),
        ("wavefronts", "i2"),
        ("is_remote", "i1"),
    ]
)
COPY = np.dtype([("step", "i4"), ("warp", "i2"), ("kind", "i1"), ("address", "i8"), ("bytes", "i8")])
_TREND = 8  # the turns of a loop that it takes to show one
_FIELDS = len(REQUEST.descr)


@dataclass(frozen=True, eq=False)
class BlockLog:
    """What one block did. Its warps run in step, the lowest program counter first.

    `masks` has each warp's executing lanes at each of `pcs`. A predicated instruction is a branch around it.
    `requests` has a row for each warp's load (kind 0), store (1) or atomic update (2), and `addresses` has
    its lanes'. At a barrier they start with its number and its count of threads; at an mbarrier, with its
    address. An exact division or root has a row if any lane needs its slow path.
    `copies` has a row for each run of bytes that TMA moves in global memory.
    """

    number: int
    finished: bool
    remaining: float  # if not, the steps to come as a multiple of those logged; inf if its loops do not tell
    branch: int  # the pc of the one that tells, or -1
    looks: int  # how often one thread was seen to pass it
    pcs: np.ndarray
    masks: np.ndarray
    requests: np.ndarray
    addresses: np.ndarray
    copies: np.ndarray


class CutShort(Exception):
    """Ends a sample that has taken all its steps."""


def _signal(ins: StaticInstruction) -> tuple[int, int, int, int]:
    """For an instruction that is logged though it moves no data: its space, a row, and that row's bytes.

    The last number is a barrier's row for its count of threads or -1, or else the bits of a float's exponent.
    """
    results = [index for index, each in enumerate(ins.rows) if each.role == "result"]
    if results and ins.parts[0] in ("div", "sqrt", "rcp") and "rn" in ins.parts:
        return (
            (SLOW_PATH, results[0], 8, 0x7FF << 20)
            if "f64" in ins.parts
            else (SLOW_PATH, results[0], 4, 0xFF << 23)
        )
    if results and ins.parts[:2] == ("match", "any"):
        return _MATCH, results[0], 4, 0
    if ins.lack is None and ins.parts[0] in ("bar", "barrier") and {"warp", "cluster"}.isdisjoint(ins.parts):
        return BARRIER, 0, 4, 1 if ins.numbers[0] else -1
    if ins.width and (ins.parts[0] == "mbarrier" or "mbarrier::complete_tx::bytes" in ins.parts):
        row = max(index for index, each in enumerate(ins.rows) if each.role == "address")
        return MBARRIER, row, ins.rows[row].bits // 8, -1
    return 0, 0, 0, 0


@inline
def _word(m: Batch, row: int, size: int, lane: int, offset: int) -> int:
    place = m.operands + (m.instruction.first_row + row) * ROW
    return (
        (load(place[0] + (lane >> 5) * place[1] + (lane & 31) * size + offset, U32) + symbolic(place[2], U32))
        .view("i4")
        .astype(S64)
    )


class Sampler(Part):
    steps: Log
    requests: Log
    copies: Log
    comparisons: Log  # the step, the pc, the first lane, and the difference between its two sides
    signals: I64s
    most_steps: int
    guards: I64s  # for each branch that is forced, 1 + the value that its predicate is given

    def __init__(self, m: Batch) -> None:
        widths = {
            "steps": 1 + (m.most_warps + 1) // 2,
            "requests": _FIELDS + WARP,
            "copies": len(COPY.descr),
            "comparisons": 4,
        }
        signals = np.array([_signal(ins) for ins in m.launch.liveness.instructions])
        code = m.launch.liveness.instructions
        guards = np.zeros(len(code) + 1, np.int64)
        for pc, taken in m.launch.forced.items():
            guard = code[pc].statement.guard
            guards[pc] = 1 + (taken != bool(guard and guard.negated))
        logs = {name: Log(width=width) for name, width in widths.items()}
        super().__init__(m, signals=signals, most_steps=m.launch.most_steps, guards=guards, **logs)

    @native
    def reset(self, m: Batch) -> None:
        self.steps.count = self.requests.count = self.copies.count = self.comparisons.count = 0

    @host
    def _cut_short(self) -> Exception:
        return CutShort()

    @native
    def instruction(self, m: Batch) -> None:
        """The executing lanes have been through an instruction."""
        ins, step = m.instruction, self.steps.count
        if m.first_warp == m.end_warp:
            return
        U32s.at(self.steps.add(ins.pc).place(1)).copy(m.mask, m.warps)
        signal = self.signals + 4 * ins.pc
        if signal[0] >= SLOW_PATH:
            self._note_values(m, signal)
        elif signal[0]:
            for warp, mask in m.executing():
                lane = first_lane(warp, mask)
                first = _word(m, signal[1], signal[2], lane, 0) & 0xFF_FFFF
                self.requests.add(
                    step,
                    warp,
                    signal[0],
                    0,
                    0,
                    mask,
                    0,
                    0,
                    first,
                    _word(m, 1, 4, lane, 0) if signal[3] > 0 else 0,
                )
        if 2 < ins.compares <= 6:  # integers of 32 or 64 bits
            size = 4 if ins.compares <= 4 else 8
            difference = _word(m, 0, size, m.first(), 0) - _word(m, 1, size, m.first(), 0)
            self.comparisons.add(step, ins.pc, m.first(), symbolic(difference, "i4"))
        if self.guards[ins.pc + 1]:
            guard = Operand(0, BOOL, 1).at(m, m.code[ins.pc + 1])
            for warp, mask in m.executing():
                guard.write_mask(warp, mask * (self.guards[ins.pc + 1] - 1), mask)
        if step + 1 >= self.most_steps:
            raise self._cut_short()

    @native
    def _note_values(self, m: Batch, signal: I64s) -> None:
        """A match takes two wavefronts for each different value. Zeros, infinities and NaNs divide slowly."""
        for warp, mask in m.executing():
            count = 0
            for lane in each_lane(mask):
                word = _word(m, signal[1], signal[2], warp * WARP + lane, signal[2] - 4)
                if signal[0] == _MATCH:
                    count += word & -word & 0xFFFF_FFFF == 1 << lane
                else:
                    count += (word & signal[3] == 0) | (word & signal[3] == signal[3])
            if count:
                space = _SHARED if signal[0] == _MATCH else SLOW_PATH
                self.requests.add(self.steps.count - 1, warp, space, 0, 4, mask, 2 * count, 0)

    @native
    def request(self, request: Request, kind: int, width: int, wavefronts: int) -> None:
        region = request.region
        for number, space in enumerate(SPACES):
            if region.space == space:
                row = self.requests.add(
                    self.steps.count,
                    request.warp,
                    number,
                    kind,
                    width,
                    request.mask,
                    wavefronts,
                    request.rank >= 0,
                )
                relative = request.relative.vector() - symbolic(LANES) * (
                    region.pitch if space == LOCAL else 0
                )
                row.put(_FIELDS, relative.astype(S64) + (region.address + request.offset))

    def logs(self, m: Batch, finished: bool) -> list[BlockLog]:
        steps, requests, copies = self.steps.rows(), self.requests.rows(), self.copies.rows()
        pcs, masks = steps[:, 0].astype(np.int32), np.ascontiguousarray(steps[:, 1:]).view(U32)
        (remaining, branch, looks), logs = (0.0, -1, 0) if finished else self._remaining(m), []
        for block in range(m.blocks):
            warps = range(block * m.block_warps, (block + 1) * m.block_warps)
            own = masks[:, warps.start : warps.stop]
            active, has_ended = np.any(own, axis=1), not m.live.numpy(m.warps)[warps.start : warps.stop].any()
            (asked, rows), (copied, _) = (
                _of_block(*each, warps, active) for each in [(requests, REQUEST), (copies, COPY)]
            )
            left = 0.0 if has_ended else remaining
            logs.append(
                BlockLog(
                    m.block_numbers[block],
                    has_ended,
                    left,
                    -1 if has_ended else branch,
                    looks,
                    pcs[active],
                    own[active],
                    asked,
                    rows[:, _FIELDS:],
                    copied,
                )
            )
        return logs

    def _remaining(self, m: Batch) -> tuple[float, int, int]:
        """By the comparison that ends a loop, closes in steadily, and has the furthest to go."""
        history, code, longest = defaultdict(list), m.launch.liveness.instructions, (0.0, -1, 0)
        for step, pc, lane, difference in self.comparisons.rows().tolist():
            history[pc, lane].append((step, difference))
        for (pc, _), seen in history.items():
            when, gaps = np.array(seen).T
            pace = np.diff(gaps)
            branches = [
                ins.pc
                for ins in code[pc + 1 : pc + 5]
                if ins.parts[0] == "bra" and ins.reads & code[pc].writes and exit_at(code, ins.pc)
            ]
            if branches and len(pace) and pace[0] and (pace == pace[0]).all() and gaps[-1] * pace[0] <= 0:
                left = _steps_of(-gaps[-1] / pace[0], np.diff(when)) - (self.steps.count - when[-1])
                longest = max(longest, (left, branches[0], len(seen)))
        return float(longest[0]) / self.steps.count or math.inf, *longest[1:]


def _steps_of(turns: float, lengths: np.ndarray) -> float:
    """For so many more turns of a loop. If those so far have steadily grown or shrunk, the rest do too."""
    order = np.arange(1 - len(lengths), 1)
    if len(lengths) < _TREND or np.ptp(lengths) == 0 or abs(np.corrcoef(order, lengths)[0, 1]) < 0.9:
        return float(turns * lengths.mean())
    slope, last = np.polyfit(order, lengths, 1)
    turns = min(turns, last / -slope) if slope < 0 else turns
    return float(turns * (last + slope * turns / 2))


def _of_block(rows: np.ndarray, dtype: np.dtype, warps: range, active: Any) -> tuple[Any, np.ndarray]:
    """The rows of these warps, as records that count their own steps and warps, and as they were."""
    rows = rows[(rows[:, 1] >= warps.start) & (rows[:, 1] < warps.stop) & (rows[:, 0] < len(active))]
    records = np.empty(len(rows), dtype)
    for column, name in enumerate(dtype.names or ()):
        records[name] = rows[:, column]
    records["step"], records["warp"] = (np.cumsum(active) - 1)[rows[:, 0]], rows[:, 1] - warps.start
    return records, rows
