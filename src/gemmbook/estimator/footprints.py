"""What the whole grid asks of L2 and DRAM, worked out from the lines that a few blocks touch."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial, reduce

import numpy as np

from gemmbook.estimator.coalescer import LINE, SECTOR, SECTORS, spread
from gemmbook.estimator.machine import Machine
from gemmbook.estimator.streams import ATOMIC, BULK, GLOBAL, LOAD, STORE, Block
from gemmbook.gpus import WARP

Grid = tuple[int, int, int]
_MANY = 16  # samples, which then show how much of an array the grid uses


@dataclass
class Use:
    """One block's reads of an array, or its writes: the distinct `sectors`, and their eventual `total`."""

    sectors: np.ndarray
    total: float = 0
    stored_bytes: float = 0
    partial: float = 0  # the share of its sectors that it writes only in part
    scattered: bool = False
    apart: bool = False  # most of its lanes touch lines of their own


@dataclass
class Traffic:
    """The grid's reads of an array, or its writes. DRAM moves `dram_bytes` for the blocks' `sectors`.

    `cold` is the share of those that a block has to wait for. If `common`, all blocks touch the same ones.
    They lie within `size` bytes, and the blocks that run together touch the share `at_once` of them.
    """

    sectors: float = 0
    dram_bytes: float = 0
    cold: float = 0
    common: bool = True
    size: int = 0
    at_once: float = 1


class Touches:
    """The lines of one block's requests to global memory, by array."""

    def __init__(self, block: Block, bases: np.ndarray) -> None:
        self.block = block
        requests = block.requests[
            np.isin(block.requests["space"], (GLOBAL, BULK)) & (block.requests["lines"] > 0)
        ]
        self.requests = requests
        self.rows = spread(requests["first"], requests["lines"])
        self.request = np.repeat(np.arange(len(requests)), requests["lines"])
        self.owner = np.searchsorted(bases, block.lines.number[self.rows], "right") - 1
        self.kind = requests["kind"][self.request]

    def use(self, array: int, writes: bool) -> Use:
        own = (self.owner == array) & (self.kind != (LOAD if writes else STORE))
        if not own.any():
            return Use(np.empty(0, np.int64))
        lines, rows, counts = self.block.lines, self.rows[own], np.bincount(self.request[own])
        requests = self.requests[np.flatnonzero(counts)]
        masks = lines.sectors[rows]
        if not writes:
            masks = masks | (masks & 5) << 1 | (masks & 10) >> 1  # DRAM reads two sectors at a time
        order = np.argsort(lines.number[rows], kind="stable")
        numbers = lines.number[rows][order]
        firsts = np.flatnonzero(np.diff(numbers, prepend=-1))
        numbers, masks, steps = (
            numbers[firsts],
            masks[order],
            self.requests["step"][self.request[own][order[firsts]]],
        )
        masks = np.bitwise_or.reduceat(masks, firsts)
        sectors = (numbers[:, None] * SECTORS + np.arange(SECTORS))[
            masks[:, None] >> np.arange(SECTORS) & 1 == 1
        ]

        # A block that was cut short goes on finding new lines as it did in its sample's second half.
        late = float(
            np.mean(steps > self.block.requests["step"][self.block.requests["space"] != 2].max() / 2)
        )
        growth = 1 + min(2 * late, 1) * (self.block.scale - 1)
        irregular = (requests["lines"] > 2) & (requests["jumps"] > 0.75 * requests["lanes"])
        stored = requests["lanes"].astype(np.int64) * requests["width"]
        return Use(
            sectors,
            len(sectors) * growth,
            stored[requests["kind"] == STORE].sum() * self.block.scale,
            float(np.mean(lines.partial[rows] != 0)) * bool(stored[requests["kind"] == STORE].any()),
            requests["lines"][irregular].sum() > len(rows) / 2,
            len(rows) > WARP / 2 * len(requests) and BULK not in requests["space"],
        )

    def first_reads(self, array: int) -> tuple[np.ndarray, np.ndarray]:
        """Each pair of sectors that is read, and the step at which it is first wanted."""
        own = (self.owner == array) & (self.kind != STORE)
        lines, rows = self.block.lines, self.rows[own]
        row, half = np.nonzero(lines.sectors[rows][:, None] & np.array([3, 12]))
        pairs, firsts = np.unique(2 * lines.number[rows][row] + half, return_index=True)
        return pairs, self.requests["step"][self.request[own][row[firsts]]]

    def updates(self, array: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each line that is written or updated, its passes through a slice of L2, and its float sums."""
        own = (self.owner == array) & (self.kind != LOAD)
        lines, rows, atomic = self.block.lines, self.rows[own], self.kind[own] == ATOMIC
        requests = self.requests[self.request[own]]
        # A slice adds only two doubles at a time, so a sector of them takes two passes.
        halves = 1.0 + requests["adds_floats"] * (requests["width"] == 8)
        passes = np.where(atomic, lines.passes[rows] * halves, np.bitwise_count(lines.sectors[rows]))
        return (
            lines.number[rows],
            passes,
            lines.repeats[rows] * requests["adds_floats"],
        )


def _distinct(numbers: np.ndarray) -> np.ndarray:
    """`np.unique`, whose hashing is many times slower than this on runs that are nearly in order."""
    ordered = np.sort(numbers, kind="stable")
    return ordered[np.diff(ordered, prepend=-1) != 0]


def _cost(sectors: np.ndarray, writes: bool, machine: Machine) -> float:
    """What each of these sectors costs DRAM, in bytes. It is fastest on long runs."""
    lines, counts = np.unique(sectors // SECTORS, return_counts=True)
    adjacent = np.diff(lines) == 1
    least = np.where(np.append(adjacent, False) | np.append(False, adjacent), machine.dram_open_row, 1)
    least = least * (machine.dram_lone_write_bytes if writes else machine.dram_lone_read_bytes)
    return float(np.maximum(counts * SECTOR, least).sum() / len(sectors))


def _overlap(run: Sequence[np.ndarray]) -> float:
    """The share of a block's sectors that those before it in a run of blocks have already touched."""
    further = sum(map(len, run[1:]))
    return 1 - (len(_distinct(np.concatenate(run))) - len(run[0])) / further if further else 0.0


def _fetched_by(neighbour: Touches, own: Touches, array: int) -> float:
    """The share of a block's reads that its neighbours along one axis have already brought into L2.

    Where two blocks want a sector at different steps, as they do a halo, only one has to wait for DRAM.
    """
    (theirs, their_steps), (ours, our_steps) = neighbour.first_reads(array), own.first_reads(array)
    _, i, j = np.intersect1d(theirs, ours, assume_unique=True, return_indices=True)
    return np.count_nonzero(their_steps[i] != our_steps[j]) / max(len(ours), 1)


class Footprint:
    """The sectors of an array that a run of blocks reads, or writes."""

    def __init__(self, uses: Sequence[Use], overlaps: Sequence[float], grid: Grid, size: int) -> None:
        self._overlaps, self._grid, self.blocks = overlaps, grid, math.prod(grid)
        self.size = math.ceil(size / 2 / SECTOR) * 2
        touched = [use.sectors for use in uses if len(use.sectors)]
        if len(touched) >= _MANY and all(use.total == len(use.sectors) for use in uses):
            span = max(each[-1] for each in touched) - min(each[0] for each in touched) + 1
            if span < self.size / 2:  # the rest is not used
                self.size = int(span)
        self.each = min(float(np.mean([use.total for use in uses])), self.size)
        self.stored = float(np.mean([use.stored_bytes for use in uses])) * self.blocks
        self.partial = float(np.mean([use.partial for use in uses if len(use.sectors)] or 0))
        self.scattered = sum(use.scattered for use in uses) * 2 > sum(len(use.sectors) > 0 for use in uses)
        everywhere = reduce(partial(np.intersect1d, assume_unique=True), touched) if len(touched) > 1 else ()
        self.common = len(everywhere) / np.mean([len(each) for each in touched]) if len(everywhere) else 0.0
        self._irregular, self._growth = self.scattered, np.empty(0)
        # Lanes that lie far apart, in blocks that share nothing with their neighbours, meet by chance.
        crowded = (
            self.each * (1 - self.common) * self.blocks * math.prod(1 - each for each in overlaps)
            > 4 * self.size
        )
        self.scattered |= crowded and all(use.apart for use in uses) and not self.stored

    def of(self, count: float) -> float:
        """For so many blocks in the order of their numbers."""
        apart = self.each * (self.common + count * (1 - self.common))
        if self.scattered:
            return max(self.each, self.size * -math.expm1(-apart / self.size))
        whole = min(self.size, self.each * (self.common + self.blocks * (1 - self.common)))
        return min(whole, max(self._tiled(count), whole * count / self.blocks))

    def _tiled(self, count: float) -> float:
        tiled, left = self.each, count
        for extent, overlap in zip(self._grid, self._overlaps, strict=True):
            tiled *= 1 + (max(1, min(left, extent)) - 1) * (1 - overlap)
            left /= extent
        if not (seen := len(self._growth)):
            return tiled
        pace = (self._growth[-1] - self._growth[seen // 2 - 1]) / (seen - seen // 2)
        return min(tiled, self._growth[min(int(count), seen) - 1] + pace * max(count - seen, 0))

    @property
    def is_shared_afar(self) -> bool:
        """Whether the blocks have to share more than neighbours do, as the array is too small otherwise."""
        return not self._irregular and self._tiled(self.blocks) > 2 * self.size

    def follow(self, run: Sequence[np.ndarray]) -> None:
        """Go by the sectors of these consecutive blocks, if they share more than was expected."""
        lengths = [len(each) for each in run]
        if len(run) > 1 and any(lengths):
            firsts = np.unique(np.concatenate(run), return_index=True)[1]
            new = np.bincount(np.repeat(np.arange(len(run)), lengths)[firsts], minlength=len(run))
            growth = np.cumsum(new) * self.each / np.mean(lengths)
            if growth[-1] < 0.8 * self.of(len(run)):
                self._growth, self.scattered = growth, False


def traffic(
    samples: Sequence[Touches],
    neighbours: Sequence[Sequence[Touches]],
    stretch: Callable[[], Sequence[Touches]],
    sizes: Sequence[int],
    grid: Grid,
    wave: int,
    machine: Machine,
) -> dict[tuple[int, bool], Traffic]:
    """For each array, and for whether it is written. `neighbours` are next to the first sample, by axis."""
    prints, costs = {}, {}
    for array in np.flatnonzero(np.bincount(np.concatenate([each.owner for each in samples]))).tolist():
        for writes in False, True:
            uses = [each.use(array, writes) for each in samples]
            if first := next((use for use in uses if len(use.sectors)), None):
                runs = [
                    [first.sectors, *(each.use(array, writes).sectors for each in run)] for run in neighbours
                ]
                overlaps = [_overlap(run) for run in runs]
                costs[array, writes] = _cost(_distinct(np.concatenate(runs[0])), writes, machine)
                prints[array, writes] = Footprint(uses, overlaps, grid, sizes[array])

    # Blocks share through L2 if they run together, or if L2 can hold all that is touched between them.
    blocks, held = math.prod(grid), machine.l2_held_bytes / SECTOR
    afar = [key for key, each in prints.items() if each.is_shared_afar]
    if afar and sum(each.of(blocks) for each in prints.values()) > held:
        consecutive = stretch()
        for key in afar:
            prints[key].follow([each.use(*key).sectors for each in consecutive])
    window = float(blocks)
    while window > wave and sum(each.of(window) for each in prints.values()) > held:
        window = max(wave, window / 1.25)
    found = {}
    for (array, writes), each in prints.items():
        asked = each.each * blocks
        missed = each.of(window) * blocks / window
        if each.scattered:
            # Any SM may want any of it, so each half of L2 keeps a copy.
            kept = machine.card.l2_bytes / 2 / SECTOR
            missed = max(each.of(blocks), asked * (1 - each.common) * (1 - kept / each.size))
        # L2 gathers the writes to an array that is written all over, before DRAM sees them.
        dense = each.of(blocks) > 0.95 * each.size and missed < 2 * each.size
        dense &= not (each.scattered and each.size > held)
        cost = missed * (SECTOR if dense and writes else costs[array, writes])
        if writes and (array, False) not in prints:  # a sector that is left partly written has to be read
            filled = each.stored / (missed * SECTOR) > 0.9 and not each.scattered
            cost *= (
                1 + each.partial * (not filled) * machine.dram_lone_read_bytes / machine.dram_lone_write_bytes
            )
        together = asked if each.scattered else each.of(wave) * blocks / wave
        cold = min(1, missed / together)
        if not writes and asked > 1.1 * missed and each.common < 0.9:
            cold *= math.prod(1 - _fetched_by(run[0], samples[0], array) for run in neighbours if run)
            cold = max(cold, missed / asked)
        found[array, writes] = Traffic(
            asked, cost, cold, each.common > 0.9, each.size * SECTOR, each.of(wave) / each.of(blocks)
        )
    return found


def crowding(
    samples: Sequence[Touches], array: int, writes: Traffic, blocks: int, machine: Machine
) -> tuple[float, float]:
    """The cycles of the busiest place in L2 for the samples' writes and updates, and how many those are."""
    parts = [each.updates(array) for each in samples]
    numbers, passes, additions = map(np.concatenate, zip(*parts, strict=True))
    if not len(numbers):
        return 0.0, 1.0
    sample = np.repeat(np.arange(len(parts)), [len(each[0]) for each in parts])
    cycles = 0.0
    for span, weights, share in (
        (machine.slice_bytes, passes * machine.slice_cycles, writes.at_once),
        (LINE, additions * machine.float_atomic_cycles, 1),
    ):
        places, place = np.unique(numbers // (span // LINE), return_inverse=True)
        loads = np.bincount(place, weights)
        visitors = np.bincount(_distinct(place * len(parts) + sample) // len(parts))
        # A place that most samples visit is everyone's. The rest is spread over what is then in use.
        popular = loads[(visitors > 1) & (visitors * 2 > len(parts))]
        spanned = max(1, share * min(math.ceil(writes.size / span), len(places) * blocks / len(parts)))
        cycles = max(cycles, popular.max(initial=0), loads.sum() / spanned)
    return cycles, passes.sum()
