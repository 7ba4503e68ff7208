"""From sampled blocks to the time of a launch: the busiest SM is simulated, with its share of L2 and DRAM."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from operator import add
from typing import Any

import numpy as np

from gemmbook.estimator import footprints, hierarchy, simulator, streams, waits
from gemmbook.estimator.coalescer import LINE, SECTOR, Lines, spread
from gemmbook.estimator.machine import Machine
from gemmbook.estimator.operations import Unit, operations
from gemmbook.estimator.tables import table
from gemmbook.estimator.workload import Workload
from gemmbook.gpus import PARTITIONS, WARP

_SIMULATED, _MOST_WAVES = 600_000, 8  # instructions of a warp, and how often an SM is filled
_EXPONENTIAL = -np.log(np.random.RandomState(0).permutation(hierarchy.DRAWS) + 0.5) + np.log(hierarchy.DRAWS)
_UNLUCKY = 1.5  # standard deviations: less than the worst of random draws, as neighbours are dealt apart
_CONSTANT_LINE, _DENSE = 64, 0.05  # bytes; and the share of a warp's instructions at which misses pile up
_MOST_TRIES = 32  # a 16-bit sum of more soon stops changing, and then every try succeeds
_CROWD = 4  # blocks, of which one is then likely to be near any part of DRAM
_CARVEOUTS = (0, 8, 16, 32, 64, 100, 132, 164, 196, 228)  # the KiB of L1 that can be shared memory


@dataclass(frozen=True)
class Geometry:
    """An SM has room for `resident` blocks, each with `shared_bytes`."""

    grid: footprints.Grid
    warps: int
    resident: int
    shared_bytes: int

    @property
    def blocks(self) -> int:
        return math.prod(self.grid)


@dataclass
class Outcome:
    """In cycles of the busiest SM: its time, each unit's work for each instruction, and the warps' waits."""

    cycles: float
    busy: np.ndarray
    loads: np.ndarray
    waited: np.ndarray

    @property
    def work(self) -> np.ndarray:
        """The cycles for which each unit is busy: in an average partition, or in the busier direction."""
        work = self.busy.sum(axis=0)
        work[: Unit.L1] /= PARTITIONS
        work[Unit.PORT], work[Unit.L2] = (self.loads[list(each)].max() for each in hierarchy.DIRECTIONS)
        return work

    def extended(self, shorter: "Outcome", times: float) -> "Outcome":
        """With so many more stretches like the one by which this run outlasts a shorter one."""
        pairs = zip(vars(self).values(), vars(shorter).values(), strict=True)
        return Outcome(*(own + times * np.maximum(own - other, 0) for own, other in pairs))

    def __add__(self, other: "Outcome") -> "Outcome":
        return Outcome(*map(add, vars(self).values(), vars(other).values()))

    def scaled(self, factor: float) -> "Outcome":
        return Outcome(*(factor * each for each in vars(self).values()))


class Model:
    def __init__(self, work: Workload, shape: Geometry, machine: Machine) -> None:
        self.work, self.shape, self.machine = work, shape, machine
        self.turns = math.ceil(shape.blocks / machine.card.multiprocessors)  # the busiest SM's blocks
        # The SMs that share L2 and DRAM, if all were as busy.
        traffic = np.array([each.scale * (1 + len(each.lines.number)) for each in self._blocks])
        self._rivals = shape.blocks / self.turns * min(1, traffic.mean() / traffic[: self.turns].mean())
        self._bases = np.array([base // LINE for base, _ in work.arrays], np.int64)

    @property
    def overhead(self) -> float:
        """The cycles before the first instruction and after the last."""
        machine, card = self.machine, self.machine.card
        seconds = machine.launch_seconds + machine.fill_seconds * min(
            1, self.shape.blocks / card.multiprocessors
        )
        return seconds * card.clock_hz

    def whole(self) -> tuple["Model", Outcome]:
        """The model of the grid and its outcome, or those of its longest block if that takes longer."""
        model, outcome = self, self.outcome()
        if straggler := self.work.straggler:
            alone = self.alone(straggler)
            own = alone.outcome()
            start = outcome.cycles * max(0, straggler.number - self._wave) / self.shape.blocks
            cycles = max(outcome.cycles, start + own.cycles)
            model, outcome = (alone, own) if own.cycles > outcome.cycles else (model, outcome)
            outcome.cycles = cycles
        return model, outcome.scaled(self.work.times)

    def outcome(self) -> Outcome:
        """A few waves are simulated. The rest go as the last of those did."""
        resident, blocks = self.shape.resident, self._blocks
        waves = int(_SIMULATED / (resident * np.mean([len(each.path) for each in blocks])))
        waves = min(max(waves, 2), _MOST_WAVES)
        count = min(self.turns, waves * resident + self.turns % resident)
        outcome = self._simulate(count)
        if count < self.turns:
            fewer = count - waves // 2 * resident
            done, less = (sum(blocks[i % len(blocks)].work for i in range(n)) for n in (count, fewer))
            whole = self.turns * self.work.bias * np.mean([each.work for each in blocks]) + self._surplus(
                count
            )
            outcome = outcome.extended(self._simulate(fewer), max(whole - done, 0) / (done - less))
            outcome.cycles = max(outcome.cycles, outcome.work.max())
        simulated = [blocks[i % len(blocks)] for i in range(count)]
        outcome = outcome.scaled(
            sum(each.work for each in simulated) / sum(len(each.path) for each in simulated)
        )
        # One wave's time passes before the blocks' turns begin, or after they end.
        waves = math.ceil(self.turns / resident)
        for cycles, instructions in self._in_turn():
            if (longer := cycles - outcome.cycles * (1 - 1 / waves)) > 0:
                extra = longer / outcome.cycles * outcome.waited.sum() * instructions / instructions.sum()
                outcome.cycles, outcome.waited = outcome.cycles + longer, outcome.waited + extra
        return outcome

    def _in_turn(self) -> Iterator[tuple[float, np.ndarray]]:
        """The cycles of what the grid has to do in single file, and the instructions that wait for that."""
        work, machine, blocks = self.work, self.machine, self.shape.blocks
        if work.section:
            yield (
                blocks * (self.alone(work.section)._simulate(1).cycles + machine.handover_latency),
                work.polls,
            )
        elif work.looks_back:  # news travels back by so many blocks with each poll, which is half a handover
            yield blocks / work.looks_back * machine.handover_latency / 2, work.polls
        if work.swaps.any():
            yield waits.swapping(work.blocks, work.swaps, blocks, self._wave, machine), work.swaps

    @property
    def _wave(self) -> int:
        """The blocks that run at once."""
        return min(self.shape.blocks, self.shape.resident * self.machine.card.multiprocessors)

    def alone(self, block: streams.Block) -> "Model":
        """The model of a launch of this one block."""
        work = replace(self.work, blocks=[block], neighbours=[[], [], []], section=None, looks_back=0)
        return Model(work, replace(self.shape, grid=(1, 1, 1), warps=len(block.starts) - 1), self.machine)

    def _surplus(self, count: int) -> float:
        """The unluckiest SM's extra work in so many blocks. Later waves go where there is room."""
        at_once = min(self.turns, self.shape.resident)
        deviation = float(np.std([each.work for each in self.work.blocks]))
        return _UNLUCKY * deviation * math.sqrt(at_once) * min(1, count / at_once)

    @cached_property
    def _blocks(self) -> list[streams.Block]:
        """The samples, with the longest first, in an order whose every beginning is like the busiest SM's."""
        left = sorted(self.work.blocks, key=lambda each: each.work)
        mean, order = np.mean([each.work for each in left]), [left.pop()]
        while left:
            wanted = (
                mean * (len(order) + 1) + self._surplus(len(order) + 1) - sum(each.work for each in order)
            )
            order.append(left.pop(int(np.argmin([abs(each.work - wanted) for each in left]))))
        return order

    @cached_property
    def _traffic(self) -> tuple[np.ndarray, float]:
        """A row for each array and a last one for local memory; and the cycles that a byte of DRAM costs."""
        machine, shape, sizes = self.machine, self.shape, [size for _, size in self.work.arrays]
        samples = [footprints.Touches(each, self._bases) for each in self.work.blocks]
        neighbours = [[footprints.Touches(each, self._bases) for each in run] for run in self.work.neighbours]
        wave = self._wave

        def stretch() -> list[footprints.Touches]:
            return [footprints.Touches(each, self._bases) for each in self.work.stretch()]

        found = footprints.traffic(samples, neighbours, stretch, sizes, shape.grid, wave, machine)
        total = sum(each.dram_bytes for each in found.values())
        written = sum(each.dram_bytes for (_, writes), each in found.items() if writes) / max(total, 1)
        rate = machine.dram_bytes_a_second * (1 - machine.dram_turnaround * 4 * written * (1 - written))
        byte = machine.card.clock_hz / rate * self._rivals

        arrays = table(hierarchy.Array, len(sizes) + 1)
        arrays["lines"][:-1] = [size // LINE + 2 for size in sizes]
        crowds = np.zeros(len(arrays))
        for (array, writes), each in found.items():
            arrays["write_cycles" if writes else "read_cycles"][array] = byte * each.dram_bytes / each.sectors
            if not each.common:
                arrays["shift"][array] = arrays["lines"][array] * 0.381966 + 1
            if writes:
                crowds[array], passes = footprints.crowding(samples, array, each, shape.blocks, machine)
                arrays["crowding"][array] = crowds[array] / passes * self._rivals
            else:
                arrays["cold"][array], arrays["common"][array] = each.cold, each.common and wave >= _CROWD
        # Each array's busiest place is in a slice of its own, and the slices work side by side.
        arrays["crowding"] *= crowds.max() / (crowds.sum() or 1)
        # A sum by compare-and-swap is tried again for each other thread that is at the same word.
        own = samples[0].requests["instruction"][samples[0].request]
        for array in np.unique(samples[0].owner[self.work.retries[own] & (own >= 0)]).tolist():
            words = found[array, True].size * found[array, True].at_once / 4
            tries = min(wave * shape.warps * WARP / words, _MOST_TRIES)
            arrays["crowding"][array] += (
                tries * machine.atomic_cycles[1] * self._rivals / machine.card.multiprocessors
            )
        arrays["read_cycles"][-1] = arrays["write_cycles"][-1] = byte * SECTOR
        arrays["cold"][-1], arrays["luck"] = 1, 0.5
        arrays["least_cycles"][-1] = byte * machine.dram_lone_write_bytes
        first = self.work.blocks[0]
        local = SECTOR * first.lines.sectors_of(first.requests[first.requests["space"] == streams.LOCAL])
        arrays["evicted"][-1] = max(0, 1 - machine.l2_held_bytes / max(local * shape.warps * wave, 1))
        return arrays, byte

    @cached_property
    def _constant_bytes(self) -> int:
        """How much of constant memory a block reads."""
        block = self._blocks[0]
        return SECTOR * block.lines.sectors_of(block.requests[block.requests["space"] == streams.CONSTANT])

    @cached_property
    def _operations(self) -> np.ndarray:
        """The code's, with the misses of a loop in which all the lanes walk through a table of constants."""
        machine, code = self.machine, self.work.code
        found = operations(code, machine)
        walks = np.array([each.family == "ULDC" and "][UR" in each.operands for each in code])
        misses = 1 - _CONSTANT_LINE * machine.uniform_lines / max(self._constant_bytes, 1)
        if misses <= 0:
            return found
        widths = np.array([streams.width_of(each) for each in code])
        found["stall"] += (walks * widths / _CONSTANT_LINE * machine.constant_miss_latency).astype(np.int64)
        # Each block is at a line of its own. If they outnumber the lines, they evict what others wait for.
        blocks = min(self.turns, self.shape.resident)
        if blocks > machine.uniform_lines and walks[self._blocks[0].path].mean() > _DENSE:
            occupancy = blocks * self.shape.warps * WARP / machine.card.threads_per_sm
            cycles = (machine.constant_cycles + machine.constant_miss_cycles) * misses * occupancy**2
            found["pipe"][walks], found["interval"][walks] = Unit.UNIFORM_LOAD, max(2, PARTITIONS * cycles)
        return found

    @cached_property
    def _tables(self) -> dict[str, np.ndarray]:
        """The samples joined, as the simulator reads them."""
        blocks = self._blocks
        rows = np.cumsum([0, *(len(each.requests) for each in blocks)])
        steps = np.cumsum([0, *(len(each.path) for each in blocks)])
        firsts = np.cumsum([0, *(len(each.lines.number) for each in blocks)])
        given = np.concatenate([each.requests for each in blocks])
        given["first"] += np.repeat(firsts[:-1], np.diff(rows)).astype(np.int32)
        lines = Lines(*map(np.concatenate, zip(*(each.lines for each in blocks), strict=True)))
        owners = np.searchsorted(self._bases, lines.number, "right") - 1
        local = given[given["space"] == streams.LOCAL]
        owners[spread(local["first"], local["lines"])] = len(self._bases)
        offsets = zip(blocks, rows, strict=False)
        return {
            "path": np.concatenate([each.path for each in blocks]),
            "request": np.concatenate(
                [np.where(each.request < 0, -1, each.request + int(row)) for each, row in offsets]
            ),
            "requests": self._requests(given, lines),
            "starts": np.concatenate([each.starts + step for each, step in zip(blocks, steps, strict=False)]),
            "numbers": lines.number - np.append(self._bases, 0)[owners],
            "sectors": lines.sectors,
            "partial": lines.partial,
            "passes": lines.passes,
            "owners": owners.astype(np.int32),
        }

    def _requests(self, given: np.ndarray, lines: Lines) -> np.ndarray:
        machine, code = self.machine, self.work.code
        space, kind, instruction = given["space"], given["kind"], given["instruction"]

        def having(*words: str) -> np.ndarray:
            return np.array([any(word in each.opcode for word in words) for each in code])[instruction]

        requests = table(hierarchy.Request, len(given))
        requests["first"], requests["lines"] = given["first"], given["lines"]
        actions: list[tuple[np.ndarray, Any]] = [
            (space == streams.SHARED, hierarchy.IN_SM),
            (space == streams.CONSTANT, hierarchy.CONSTANT),
            (space == streams.BARRIER, np.where(having("ARV"), hierarchy.ARRIVE, hierarchy.MEET)),
            (space == streams.MBARRIER, np.where(kind == streams.LOAD, hierarchy.WAIT, hierarchy.ARRIVE)),
            (kind == streams.STORE, hierarchy.STORE),
            (kind == streams.ATOMIC, hierarchy.UPDATE),
            ((space == streams.BULK) | having("BYPASS", "STRONG.GPU", "STRONG.SYS"), hierarchy.UNCACHED_LOAD),
        ]
        requests["action"] = np.select(
            [test for test, _ in actions], [action for _, action in actions], hierarchy.LOAD
        )
        requests["in_background"] = having("LDGSTS") | (space == streams.BULK) & (kind != streams.LOAD)
        requests["by_tma"] = space == streams.BULK
        counted = (space == streams.MBARRIER) | (space == streams.BULK) & (given["key"] >= 0)
        requests["key"] = np.where(space == streams.BARRIER, given["key"], -1)
        requests["key"][counted] = simulator.BARRIERS + given["key"][counted]
        warps = np.where(given["count"] > 0, given["count"] // WARP, self.shape.warps)
        requests["count"] = np.where(space == streams.BARRIER, warps, given["count"])

        # L1 looks up a few lines a cycle, reads a word from each bank, and returns a word to each lane.
        words = np.array([streams.width_of(each) for each in code])[instruction] / 4
        least = np.where(
            space == streams.SHARED, words / 2, np.maximum(words, given["lookups"] * (given["lines"] > 2))
        )
        cycles = np.maximum(np.maximum(given["wavefronts"], least), 1)
        cycles = np.where(space == streams.BULK, given["lines"], cycles)
        constant = space == streams.CONSTANT
        misses = constant * max(0, 1 - machine.constant_bytes / max(self._constant_bytes, 1))
        cycles = np.where(
            constant, cycles * (machine.constant_cycles + misses * machine.constant_miss_cycles), cycles
        )
        # A sector that is written in part leaves L1 in two turns, as does each lane of an update of one word.
        slow = np.append(0, np.cumsum(np.where(lines.repeats > 1, lines.repeats, 0)))
        partial = np.append(0, np.cumsum(lines.partial != 0))
        first, end = given["first"], given["first"] + given["lines"]
        turns = np.select(
            [kind == streams.STORE, kind == streams.ATOMIC],
            [partial[end] - partial[first], slow[end] - slow[first]],
        )
        cycles = np.maximum(cycles, 2 * turns * (space != streams.BULK))
        cycles = np.maximum(cycles, given["remote"] * np.take(machine.remote_cycles, kind == streams.ATOMIC))
        loads = (kind == streams.LOAD) & np.isin(space, (streams.SHARED, streams.GLOBAL, streams.LOCAL))
        requests["pace"] = loads * given["wavefronts"] * machine.wavefront_cycles
        swaps = having(".CAST")
        requests["delay"] = swaps * (given["key"] - 1 + given["count"]) * machine.swap_latency
        requests["delay"] += (
            misses * machine.constant_miss_latency + (given["remote"] > 0) * machine.remote_latency
        )
        polls = self.work.polls[instruction]
        requests["delay"] += polls * (machine.handover_latency - machine.l2_latency)
        cycles = np.where(swaps, np.maximum(cycles, given["key"]) * machine.swap_cycles * words, cycles)
        requests["cycles"] = np.where(
            having("POPC.INC") & (given["remote"] == 0), np.ceil(cycles / np.maximum(given["key"], 1)), cycles
        )
        return requests

    def _hierarchy(self) -> hierarchy.Hierarchy:
        machine, shape, (arrays, byte) = self.machine, self.shape, self._traffic
        needed = shape.resident * (shape.shared_bytes + machine.card.reserved_shared_bytes)
        carved = min(size << 10 for size in _CARVEOUTS if size << 10 >= needed)
        sets = (machine.l1_bytes - carved) // (LINE * hierarchy.WAYS)
        share = self._rivals / machine.card.multiprocessors
        latencies = (
            "shared_latency",
            "l1_latency",
            "l2_latency",
            "atomic_latency",
            "dram_latency",
            "dram_nearest_latency",
            "dram_crowding",
            "barrier_cycles",
            "store_window",
        )
        return hierarchy.Hierarchy(
            **{name: self._tables[name] for name in ("numbers", "sectors", "partial", "passes", "owners")},
            **{name: float(getattr(machine, name)) for name in latencies},
            arrays=arrays.copy(),
            waits=_EXPONENTIAL * machine.dram_jitter,
            samples=len(self._blocks),
            store_lines=machine.store_lines,
            warps=min(self.turns, shape.resident) * shape.warps,
            l1=table(hierarchy.Line, sets * hierarchy.WAYS),
            l1_sets=sets,
            seen=table(hierarchy.Line, hierarchy.REMEMBERED + 1),
            free=np.zeros(hierarchy.QUEUES),
            loads=np.zeros(hierarchy.QUEUES),
            busy=np.zeros((len(self.work.code), len(Unit))),
            lifetime=machine.l2_held_bytes * byte / self._rivals,
            own_packet=machine.packet_cycles[0],
            own_sector=machine.sector_cycles[0],
            packet=machine.packet_cycles[1] * share,
            sector=machine.sector_cycles[1] * share,
            atomic=machine.atomic_cycles[1] * share,
        )

    def _simulate(self, count: int) -> Outcome:
        machine, shape, memory = self.machine, self.shape, self._hierarchy()
        resident = min(count, shape.resident)
        keys = max(simulator.BARRIERS, int(self._tables["requests"]["key"].max(initial=0)) + 1)
        slots, warps = table(simulator.Slot, resident), table(simulator.Warp, resident * shape.warps)
        partitions = table(simulator.Partition, PARTITIONS)
        rows = [
            _rows(slots, "arrivals", keys),
            _rows(slots, "latest", keys),
            _rows(warps, "times", simulator.WARP_TIMES),
            _rows(warps, "setters", simulator.SCOREBOARDS),
            _rows(partitions, "times", simulator.PARTITION_TIMES),
        ]
        warps["slot"] = slots.ctypes.data + np.arange(len(warps)) // shape.warps * slots.itemsize
        warps["ready"], partitions["next"], partitions["last"] = simulator.NEVER, simulator.NEVER, -1
        waited = np.zeros(len(self.work.code))
        sm = simulator.Sm(
            **{name: self._tables[name] for name in ("path", "request", "requests", "starts")},
            operations=self._operations,
            order=np.arange(count) % len(self._blocks) * (shape.warps + 1),
            blocks=count,
            resident=resident,
            warps_a_block=shape.warps,
            keys=keys,
            memory=memory,
            slots=slots,
            warps=warps,
            partitions=partitions,
            waited=waited,
            last_start=-float(machine.block_interval),
            start_interval=float(machine.block_interval),
            start_latency=float(machine.block_latency),
            barrier_latency=float(machine.barrier_latency),
            branch_cycles=float(machine.branch_cycles),
        )
        ended = simulator.run(sm)
        del rows  # which had to outlive the run
        own = vars(memory)
        return Outcome(max(ended, own["free"].max()), own["busy"], own["loads"], waited)


def _rows(records: np.ndarray, field: str, length: int) -> np.ndarray:
    """Point a field of each record at a zeroed row of its own."""
    rows = np.zeros((len(records), length))
    records[field] = rows.ctypes.data + np.arange(len(records)) * rows.strides[0]
    return rows
