"""Which blocks of a launch the emulator runs, and how far."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain, pairwise
from typing import Any

import numpy as np

from gemmbook.compiler.program import Program
from gemmbook.emulator.executable import load_executable
from gemmbook.emulator.loop_exits import Exit, bodies, exit_at
from gemmbook.errors import KernelFault
from gemmbook.estimator import loops, waits
from gemmbook.estimator.coalescer import LINE
from gemmbook.estimator.streams import GLOBAL

# `emulator.sample`, given its blocks, max_steps, forced and until.
Sampler = Callable[[Sequence[int], int, Mapping[int, bool], int | None], Any]

# In instructions of a warp: for all the samples, for a short one, for as many as an SM holds, for a long one.
_FOR_ALL, _FOR_A_BLOCK, _FOR_AN_SM, _LONG = 1_000_000, 400_000, 1_000_000, 4_000_000
_START = 200  # what it costs to start a block
_REQUEST = 4  # what one costs beside an instruction, as does a row that TMA copies
_SHORT_STEPS, _FEWEST_BLOCKS, _MOST_BLOCKS, _LONGEST_RUN = 60_000, 3, 48, 8
_STRETCH = 256  # blocks
_MOST_PHASES, _SLIGHT = 5, 0.03  # long loops in one block, and the share of its work that may be left out
_FOR_A_MEAN, _MOST_FOR_A_MEAN, _FOR_A_SEARCH, _MOST_FINDS, _UNEVEN = 6_000_000, 256, 16_000_000, 6, 1.3
# Steps along each axis of the grid that never fall into a pattern.
_STRIDES = np.array([0.8191725134, 0.6710436067, 0.5497004779])


def _scattered(grid: tuple[int, ...], count: int) -> list[int]:
    """Blocks from all over the grid, with the middle one first."""
    if count >= math.prod(grid) > _MOST_BLOCKS:
        return list(range(math.prod(grid)))
    points = (0.5 + np.arange(4 * count)[:, None] * _STRIDES) % 1 * grid
    numbers = np.ravel_multi_index(tuple(points.astype(np.int64).T), grid, order="F")
    return list(dict.fromkeys(numbers.tolist()))[:count]


class Runner:
    """Runs samples, which leave the `skipped` loops after one turn.

    Once one is found to wait for a block that has not run, it is `impatient`: they leave such waits too.
    """

    def __init__(self, program: Program, sampler: Sampler) -> None:
        self.ptx = load_executable(program.emulated_ptx, program.entry, program.source.filename).instructions
        self._sampler, self._spins = sampler, list(loops.spins(self.ptx))
        self.polls = [pc for polls, _ in self._spins for pc in polls]
        self.skipped: list[Exit] = []
        self.impatient = False
        self.has_roles = any(ins.parts[0] == "mbarrier" for ins in self.ptx)  # whose loops run side by side

    def __call__(self, blocks: Sequence[int], steps: int, until: int | None = None) -> Any:
        exits = self.skipped + [each for _, each in self._spins if self.impatient]
        sample = self._sampler(blocks, steps, {each.branch: each.taken for each in exits}, until)
        if not self.impatient and any(waits.is_polling(log, self.polls) for log in sample.blocks):
            self.impatient = True
            return self(blocks, steps, until)
        return sample

    def way_on(self, log: Any) -> Exit | None:
        """The exit of the loop that a block was cut short in, if that loop can be skipped."""
        if log.branch < 0 or self.has_roles:
            return None
        return exit_at(self.ptx, log.branch)


def _cost(logs: Sequence[Any]) -> int:
    total: Any = 0
    for log in logs:
        lines = log.addresses[log.requests["space"] == GLOBAL] // LINE
        total += np.count_nonzero(log.masks) + np.count_nonzero(np.diff(lines)) // 2
        total += _REQUEST * (len(log.requests) + len(log.copies))
    return int(total)


def scale(log: Any) -> float:
    """How many times as long as its log a block is, if that can be told."""
    return 1 + (log.remaining if math.isfinite(log.remaining) else 0)


def _steps(log: Any) -> float:
    return len(log.pcs) * scale(log)


def _is_guess(log: Any) -> bool:
    """Whether its length is foretold from one turn of a loop, whose next turn may take a different stride."""
    return log.branch >= 0 and int(log.looks) < 3


def _vary(logs: Iterable[Any]) -> bool:
    lengths = list(map(_steps, logs))
    return max(lengths) > _UNEVEN * min(lengths)


def _length(log: Any) -> float:
    """The steps that a block is expected to take in all."""
    return len(log.pcs) * (1 if log.finished else 1 + log.remaining)


def _pilot(number: int, steps: int, resident: int, run: Runner, may_go_on: bool) -> tuple[Any, int]:
    """A first sample, and the steps to allow each one.

    A short one shows only the loop that it was cut in. So if the block's end may be within reach, it is run
    that far; and if the end is not where the short sample foretold, all the samples are long ones.
    """
    short = run([number], steps)
    if short.blocks[0].finished or not may_go_on:
        return short, steps
    foretold = _length(short.blocks[0])
    reach = int(len(short.blocks[0].pcs) * _LONG / _cost(short.blocks) / max(1, resident / 4))
    if reach < 2 * steps or 2 * reach < foretold < math.inf:
        return short, steps
    long = run([number], reach)
    if long.blocks[0].finished and _is_guess(short.blocks[0]) and _cost(long.blocks) < 2 * _FOR_ALL:
        return long, reach
    as_foretold = math.isclose(_length(long.blocks[0]), foretold, rel_tol=0.1)
    by_phases = not long.blocks[0].finished and run.way_on(short.blocks[0])
    return (short, steps) if as_foretold or by_phases else (long, reach)


@dataclass
class Choice:
    """The `logs` by their blocks' numbers, which of them stand for the grid, and the runs `beside` the first.

    A log has the work of so many `blocks_each`. The other fields are a `Workload`'s.
    """

    arrays: list[tuple[int, int]]
    logs: dict[int, Any]
    typical: list[int]
    beside: Sequence[list[int]] = ([], [], [])
    blocks_each: int = 1
    handover: waits.Handover | None = None
    longest: Any = None  # the log of a block that takes far longer than most
    bias: float = 1
    unseen_data: bool = False
    times: float = 1

    @property
    def pilot(self) -> Any:
        return self.logs[self.typical[0]]


def _affordable(logs: Sequence[Any], budget: int, most: int) -> int:
    """How many blocks like these to run."""
    return min(max(budget * len(logs) // (_cost(logs) + _START * len(logs)), _FEWEST_BLOCKS), most)


def _in_order(grid: tuple[int, ...], steps: int, run: Runner) -> Choice | None:
    """The first blocks of the grid, if each waits for those before it."""
    logs = run(range(min(math.prod(grid), _FEWEST_BLOCKS)), steps).blocks
    if run.impatient or len(logs) < 2 or not waits.handover(logs[-2], logs[-1], run.polls):
        return None
    sample = run(range(min(math.prod(grid), _affordable(logs, _FOR_ALL, _MOST_BLOCKS))), steps)
    logs, numbers = sample.blocks, [log.number for log in sample.blocks]
    link, beside = waits.handover(logs[-2], logs[-1], run.polls), [numbers[2 : 2 + _LONGEST_RUN], [], []]
    return Choice(sample.arrays, dict(zip(numbers, logs, strict=True)), numbers[1:], beside, handover=link)


def _shares_a_queue(pilot: Any, steps: int, run: Runner) -> bool:
    """Whether the pilot has less to do after another block has run, by as much as that one did."""
    alone = pilot.blocks[0]
    if not alone.number or not loops.takes_tickets(run.ptx):
        return False
    logs = run([0, alone.number], steps).blocks
    after = next(log for log in logs if log.number == alone.number)
    return _length(alone) - _length(after) > len(logs[0].pcs) / 2


def _from_all_over(
    grid: tuple[int, ...], steps: int, resident: int, run: Runner, may_go_on: bool = True
) -> Choice:
    (middle,) = _scattered(grid, 1)
    pilot, steps = _pilot(middle, steps, resident, run, may_go_on)
    logs = {log.number: log for log in pilot.blocks}
    if _shares_a_queue(pilot, steps, run):
        return Choice(pilot.arrays, logs, [middle], blocks_each=math.prod(grid))

    def add(numbers: Iterable[int]) -> None:
        if others := [number for number in dict.fromkeys(numbers) if number not in logs]:
            for log in run(others, steps).blocks:
                like_pilot = _is_guess(log) and _is_guess(logs[middle])
                logs.setdefault(
                    log.number, replace(log, remaining=logs[middle].remaining) if like_pilot else log
                )

    add(_scattered(grid, _FEWEST_BLOCKS))
    budget = _FOR_ALL * (2 if _vary(logs.values()) else 1)
    chosen = _scattered(grid, _affordable(list(logs.values()), budget // len(pilot.blocks), _MOST_BLOCKS))
    # Narrow blocks share a sector with several others, so it takes a run along x to see what each adds.
    reach = [min(_LONGEST_RUN, len(chosen) // 2), 1, 1]
    beside = [
        [middle - step * math.prod(grid[:axis]) for step in range(1, min(reach[axis], grid[axis] // 2) + 1)]
        for axis in range(3)
    ]
    ends = [0, math.prod(grid) - 1] if len(chosen) > _FEWEST_BLOCKS or _vary(logs.values()) else []
    add([*chosen, *chain(*beside), *ends])

    # Where blocks differ, many more are run for their lengths alone.
    usual = mean = np.mean([_steps(logs[number]) for number in chosen])
    if _vary(logs[number] for number in chosen):
        add(more := _scattered(grid, _affordable(list(logs.values()), _FOR_A_MEAN, _MOST_FOR_A_MEAN)))
        mean = np.mean([_steps(logs[number]) for number in more])

    # Where the data could make any one block long, all are run that can be afforded, until one runs over.
    ran = np.flatnonzero(np.bincount(np.concatenate([log.pcs for log in logs.values()]))).tolist()
    unseen = math.prod(grid) - len(logs) if loops.follows_data(run.ptx, ran) else 0
    if unseen and len(pilot.blocks) == 1:
        start, end = 0, _affordable(list(logs.values()), _FOR_A_SEARCH, math.prod(grid))
        for _ in range(_MOST_FINDS):
            bar = int(_UNEVEN * max(map(_steps, logs.values())))
            if bar > steps or start >= end:
                break
            (last,) = run([start], bar, end).blocks
            add([last.number])
            start = last.number + 1
        unseen = min(unseen, math.prod(grid) - start)
    longest = max(logs.values(), key=_steps)
    kept = {number: logs[number] for number in [*chosen, *chain(*beside)]}
    return Choice(
        pilot.arrays,
        kept,
        chosen,
        beside,
        longest=longest if _steps(longest) > _UNEVEN * mean else None,
        bias=float(mean / usual),
        unseen_data=unseen > 0 and not _vary(logs.values()),
    )


def stretch(grid: tuple[int, ...], pilot: Any, run: Runner) -> list[Any]:
    """The logs of many consecutive blocks. Of long ones, only the beginnings are run."""
    count = min(_STRETCH, math.prod(grid))
    first = min(pilot.number, math.prod(grid) - count)
    steps = len(pilot.pcs) * _FOR_A_MEAN // (count * _cost([pilot]))
    return sorted(run(range(first, first + count), max(steps, 1)).blocks, key=lambda log: log.number)


def choices(grid: tuple[int, ...], warps: int, resident: int, run: Runner) -> tuple[list[Choice], bool]:
    """One for the launch, or one for each loop if its blocks are too long to run; and whether that is all."""
    steps = min(_SHORT_STEPS, _FOR_A_BLOCK // warps, _FOR_AN_SM // (warps * resident))
    phases = [(run.polls and _in_order(grid, steps, run)) or _from_all_over(grid, steps, resident, run)]
    number, pilots = phases[0].typical[0], [phases[0].pilot]
    while (way := run.way_on(pilots[-1])) and len(phases) < _MOST_PHASES and phases[0].blocks_each == 1:
        if bodies(run.ptx)[-1] == way.body:
            break
        run.skipped.append(way)
        try:
            pilots.append(next(log for log in run([number], steps).blocks if log.number == number))
            if pilots[-1].finished and len(pilots[-1].pcs) < _SLIGHT * _length(pilots[0]):
                break
            phases.append(_from_all_over(grid, steps, resident, run, may_go_on=False))
        except KernelFault:  # for want of what the loop would have done
            return phases, False

    # A skipped loop is entered as often as a later pilot passes it.
    for index, way in reversed(list(enumerate(run.skipped))):
        for later, log in enumerate(pilots[index + 1 :], index + 1):
            if (entries := np.count_nonzero(log.pcs == way.branch)) > 1:
                again = phases[later].times if later < len(phases) else 1
                phases[index].times = max(phases[index].times, again * entries * scale(log))
    # The loop that finishes an unrolled one would do all the skipped turns again.
    for before, phase in pairwise(phases):
        if not phase.pilot.finished and phase.pilot.branch >= 0 and before.times == 1:
            phase.times *= run.ptx[phase.pilot.branch].line != run.ptx[before.pilot.branch].line
    last = pilots[-1]
    unseen = not last.finished and any(body.start > last.pcs.max() for body in bodies(run.ptx))
    return phases, run.has_roles or not unseen
