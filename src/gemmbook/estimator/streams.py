"""What each warp of a sampled block does on the GPU: its machine instructions, and their requests."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from gemmbook.compiler.sass import Instruction
from gemmbook.estimator.coalescer import SECTOR, Lines, coalesce, runs, spread
from gemmbook.estimator.routes import Router, slow_path
from gemmbook.gpus import WARP

GLOBAL, SHARED, LOCAL, CONSTANT, BARRIER, MBARRIER, SLOW_PATH, BULK = range(8)  # the emulator's, and one more
LOAD, STORE, ATOMIC = range(3)
_SPILLS_AT = 1 << 20  # in a thread's local memory, beyond its arrays
_NEVER = 1 << 31  # a step

_REQUEST = np.dtype(
    [
        *((name, np.int32) for name in ("step", "warp", "instruction", "first", "lines", "key", "count")),
        *(
            (name, np.int16)
            for name in (
                "space",
                "kind",
                "width",
                "lanes",
                "wavefronts",
                "lookups",
                "jumps",
                "adds_floats",
                "remote",
            )
        ),
    ]
)
_MOVES = (
    "LD ST LDG STG LDS STS LDL STL LDC LDSM STSM LDGSTS UTMALDG UTMASTG UTMAREDG UBLKCP UBLKRED BAR "
    "SYNCS MATCH"
)
_UPDATES = ("ATOM", "ATOMG", "ATOMS", "RED", "REDG")


@dataclass
class Block:
    """`path` has the warps' instructions one after another, each from its entry in `starts`.

    Beside each instruction, `request` has a row of `requests`, or -1. A request names some of the `lines`.
    The `key` of a barrier is its number, and `count` is its threads. A wait on an mbarrier counts the
    arrivals and copies before it. `remote` counts the sectors of another block's shared memory.
    The whole block is `scale` times as long as the part that was sampled.
    """

    number: int
    scale: float
    starts: np.ndarray
    path: np.ndarray
    request: np.ndarray
    requests: np.ndarray
    lines: Lines

    @property
    def work(self) -> float:
        return len(self.path) * self.scale


def width_of(instruction: Instruction) -> int:
    """The bytes that a load or a store moves for each lane."""
    found = re.search(r"\.[US]?(8|16|64|128)\b", instruction.opcode)
    return int(found[1]) // 8 if found and instruction.family not in ("LDSM", "STSM") else 4


class Translator:
    """Turns the emulator's logs into `Block`s. `lines` and `pcs` tell where each instruction is from."""

    def __init__(
        self,
        code: Sequence[Instruction],
        ptx: Sequence[Any],
        ptx_lines: Sequence[int | None],
        logs: Sequence[Any],
    ) -> None:
        self._code, self._ptx = code, ptx
        ran = np.zeros(len(ptx), bool)
        for log in logs:
            ran[log.pcs] = True
        # A line may have several instructions, such as a guarded one and its branch. The access counts.
        order = sorted(
            range(len(ptx)), key=lambda pc: (ptx[pc].parts[0] not in ("bra", "ret"), _moves(ptx[pc]))
        )
        by_line = {ptx_lines[pc]: pc for pc in order}
        pcs = np.array([by_line.get(each.ptx_line, -1) for each in code])
        self.lines = [ptx[pc].line if pc >= 0 else None for pc in pcs]
        self.pcs = pcs
        origins = np.where((pcs >= 0) & ran[pcs], pcs, -1)
        traces = {key: log.pcs[steps] for log in logs for key, steps in _steps_by_warp(log)}
        self._router = Router(code, origins, ptx, list(traces.values()))
        self._routes: dict[Any, np.ndarray] = {}

        updates = np.array([each.parts[0] in ("atom", "red") for each in ptx])
        asks = [
            each.family in (_UPDATES if updates[pc] else _MOVES.split()) and not each.is_filler
            for each, pc in zip(code, pcs, strict=True)
        ]
        self._asks_for = np.where(asks, origins, -1)
        self._guarded = np.array([each.guarded for each in code])
        # Where all lanes update one address, ptxas may have them vote, so that one lane does it for all.
        self._voted = updates & np.isin(
            np.arange(len(ptx)), pcs[[each.family.startswith("VOTE") for each in code]]
        )
        self._adds_floats = updates & np.array([each.parts[-1].startswith(("f", "bf")) for each in ptx])
        self._slow_paths = {
            int(pcs[at]): slow_path(code, at)
            for at, each in enumerate(code)
            if each.family == "CALL" and each.targets
        }
        self._is_special = np.array([each.family == "MUFU" for each in code])
        self._is_wmma = np.array([each.parts[0] == "wmma" for each in ptx])
        self._waits = np.array([each.parts[0] == "mbarrier" and "wait" in each.parts[1] for each in ptx])
        local = np.unique(
            np.concatenate([log.pcs[log.requests["step"][log.requests["space"] == LOCAL]] for log in logs])
        )
        self.spills = np.array([each.family in ("LDL", "STL") for each in code]) & ~np.isin(pcs, local)
        self._asks_for[self.spills] = -1

    def block(self, log: Any, scale: float) -> Block:
        walks = [self._walk(log, warp, steps) for warp, (_, steps) in enumerate(_steps_by_warp(log))]
        path, times = (np.concatenate(each) for each in zip(*walks, strict=True))
        starts = np.cumsum([0, *(len(each) for each, _ in walks)])
        requests, lines = self._requests(log)
        logged = int(np.count_nonzero(requests["step"] < _NEVER - 1))
        request = self._bind(path, times, starts, requests[:logged], log.pcs)
        spills = np.full(len(self._code), -1)
        spills[self.spills] = np.arange(logged, len(requests))
        request = np.maximum(request, spills[path]).astype(np.int32)
        requests["instruction"] = -1
        requests["instruction"][request[request >= 0]] = path[request >= 0]
        return Block(log.number, scale, starts, path.astype(np.int32), request, requests, lines)

    def accesses(self, log: Any) -> Block:
        """A block's requests alone, which are quicker to work out than its instructions."""
        nothing = np.empty(0, np.int32)
        return Block(log.number, 1, nothing, nothing, nothing, *self._requests(log))

    def _walk(self, log: Any, warp: int, steps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """A warp's machine instructions, and for each a step of the log that it comes before."""
        steps = steps[self._router.is_landmark[log.pcs[steps]]]
        marks, masks = log.pcs[steps], log.masks[steps, warp]
        switches = np.append(False, masks[1:] & masks[:-1] == 0)
        key = marks.tobytes(), switches.tobytes(), log.finished
        if key not in self._routes:
            self._routes[key] = self._router.route(marks.tolist(), switches.tolist(), log.finished)
        start, stop, passed = self._routes[key].T
        path, times = spread(start, stop - start), np.repeat(np.append(steps, _NEVER)[passed], stop - start)

        # A division or a root takes its slow path as often as the log says, after its first approximation.
        slow = log.requests[(log.requests["space"] == SLOW_PATH) & (log.requests["warp"] == warp)]
        for pc, count in Counter(log.pcs[slow["step"]].tolist()).items():
            places = np.flatnonzero(self._is_special[path] & (self.pcs[path] == pc))
            if len(places) and (way := self._slow_paths.get(pc)):
                places = places[np.arange(count) * len(places) // count].repeat(len(way))
                path, times = (
                    np.insert(path, places + 1, way * count),
                    np.insert(times, places + 1, times[places]),
                )
        return path, times

    def _bind(
        self, path: np.ndarray, times: np.ndarray, starts: np.ndarray, requests: np.ndarray, pcs: np.ndarray
    ) -> np.ndarray:
        """Pair the requests of each warp and PTX instruction with the machine instructions made from it."""
        bound, size = np.full(len(path), -1), len(self._ptx)
        places = np.flatnonzero(self._asks_for[path] >= 0)
        groups = (np.searchsorted(starts, places, "right") - 1) * size + self._asks_for[path[places]]
        places, groups = places[order := np.argsort(groups, kind="stable")], groups[order]
        asked = requests["warp"].astype(np.int64) * size + pcs[requests["step"]]
        rows = np.argsort(asked, kind="stable")
        asked, every = asked[rows], (len(starts) - 1) * size
        slots, wants = np.bincount(groups, minlength=every), np.bincount(asked, minlength=every)
        first_slot, first_want = np.cumsum(slots) - slots, np.cumsum(wants) - wants
        skips = (np.bincount(groups, self._guarded[path[places]], every) > 0) & (slots > wants)

        # In order, and spread evenly where ptxas has merged or split them.
        on = ~skips[groups] & (wants[groups] > 0)
        group, rank = groups[on], np.flatnonzero(on) - first_slot[groups[on]]
        alike = abs(slots - wants) * 4 < wants
        rank = np.where(alike[group], rank, rank * wants[group] // slots[group])
        bound[places[on]] = rows[first_want[group] + np.minimum(rank, wants[group] - 1)]

        # WMMA asks for a tile at a time, where one ldmatrix takes the wavefronts of up to four.
        merged = self._is_wmma[asked % size] & (requests["space"][rows] == SHARED)
        requests["wavefronts"][rows[merged]] *= np.maximum(np.rint(wants / np.maximum(slots, 1)), 1).astype(
            np.int16
        )[asked[merged]]

        # A guarded instruction is issued whether or not it makes a request. Time tells which of them did.
        rows, asked = rows[on := skips[asked]], asked[on]
        earliest = np.searchsorted(
            (groups << 32) + times[places], (asked << 32) + requests["step"][rows], "right"
        )
        lift = (asked << 32) - np.arange(len(rows))
        slot = np.maximum.accumulate(earliest + lift) - lift
        bound[places[np.minimum(slot, first_slot[asked] + slots[asked] - 1)]] = rows
        return bound

    def _requests(self, log: Any) -> tuple[np.ndarray, Lines]:
        """Those of the log in order, and then one for each instruction that spills."""
        moves = log.requests["space"] != SLOW_PATH
        given, addresses = _reunited(log.requests[moves], log.addresses[moves])
        pcs, spills = log.pcs[given["step"]], [self._code[at] for at in np.flatnonzero(self.spills).tolist()]
        requests = np.zeros(len(given) + len(spills), _REQUEST)
        logged, made = requests[: len(given)], requests[len(given) :]
        for name in "step", "warp", "space", "kind", "width", "wavefronts":
            logged[name] = given[name]
        made["step"], made["space"], made["width"] = _NEVER - 1, LOCAL, [width_of(each) for each in spills]
        made["kind"] = [each.family == "STL" for each in spills]
        masks = np.append(given["mask"], [0xFFFFFFFF] * len(spills)).astype(np.int64)
        masks[np.flatnonzero(self._voted[pcs])] &= -masks[np.flatnonzero(self._voted[pcs])]
        requests["lanes"] = np.bitwise_count(masks)
        places = [re.search(r"\+(0x\w+)\]|$", each.operands) for each in spills]
        offsets = np.array([_SPILLS_AT + int((each and each[1]) or "0", 16) for each in places], np.int64)

        cached = np.flatnonzero(np.isin(requests["space"], (GLOBAL, LOCAL, CONSTANT)))
        touched = np.concatenate([addresses[cached[cached < len(given)]], offsets[:, None].repeat(WARP, 1)])
        found, lines = coalesce(
            touched, masks[cached], requests["width"][cached], requests["space"][cached] == LOCAL
        )
        for name in "lines", "wavefronts", "lookups", "jumps":
            requests[name][cached] = found[name]
        requests["first"][cached] = np.cumsum(found["lines"]) - found["lines"]
        constant = np.flatnonzero(logged["space"] == CONSTANT)
        logged["wavefronts"][constant] = _distinct(addresses[constant], masks[constant])

        updates = np.flatnonzero((logged["space"] == SHARED) & (logged["kind"] == ATOMIC))
        found, words = coalesce(addresses[updates], masks[updates], logged["width"][updates], updates < 0)
        logged["key"][updates] = np.maximum.reduceat(
            words.repeats, np.cumsum(found["lines"]) - found["lines"]
        )
        if len(updates):
            lanes = masks[updates, None] >> np.arange(WARP) & 1 == 1
            busiest = np.unique(addresses[updates][lanes], return_counts=True)[1].max()
            logged["count"][updates] = round(busiest / len(updates) * (log.masks.shape[1] - 1))
        remote = np.flatnonzero(given["is_remote"] * (given["space"] == SHARED))
        _, together = np.unique(_moment(given[remote]), return_inverse=True)  # there is a row for each block
        sectors = _distinct(addresses[remote] // SECTOR, masks[remote])
        logged["remote"][remote] = np.bincount(together, sectors)[together]
        logged["adds_floats"] = self._adds_floats[pcs]

        self._note_barriers(logged, addresses, self._waits[pcs])
        requests, lines = _with_copies(requests, lines, log.copies)
        return _joined(requests), lines

    @staticmethod
    def _note_barriers(requests: np.ndarray, addresses: np.ndarray, waits: np.ndarray) -> None:
        named = requests["space"] == BARRIER
        requests["key"][named], requests["count"][named] = addresses[named, 0], addresses[named, 1]
        rows = np.flatnonzero(requests["space"] == MBARRIER)
        requests["kind"][rows] = np.where(waits[rows], LOAD, STORE)
        for key, address in enumerate(np.unique(addresses[rows, 0])):
            own = rows[addresses[rows, 0] == address]
            requests["key"][own], requests["count"][own] = key, np.cumsum(~waits[own])


def _moves(instruction: Any) -> bool:
    return instruction.parts[0] in (
        "ld",
        "st",
        "atom",
        "red",
        "mbarrier",
        "cp",
        "wgmma",
        "bar",
        "barrier",
        "shfl",
        "match",
    )


def _steps_by_warp(log: Any) -> list[tuple[bytes, np.ndarray]]:
    """The steps in which each warp took part, after a key that is the same for the same instructions."""
    found = [np.flatnonzero(column) for column in np.ascontiguousarray(log.masks.T != 0)]
    return [(log.pcs[steps].tobytes(), steps) for steps in found]


def _distinct(addresses: np.ndarray, masks: np.ndarray) -> np.ndarray:
    words = np.sort(np.where(masks[:, None] >> np.arange(WARP) & 1, addresses, -1), axis=1)
    return np.count_nonzero(np.diff(words, axis=1, prepend=-1), axis=1)


def _moment(rows: np.ndarray) -> np.ndarray:
    return rows["step"].astype(np.int64) * 64 + rows["warp"]


def _reunited(rows: np.ndarray, addresses: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The emulator splits a request whose lanes are in different arrays, or far apart in a vast one."""
    first, second = rows[:-1], rows[1:]
    split = (_moment(first) == _moment(second)) & (first["mask"] & second["mask"] == 0)
    split &= (first["space"] == GLOBAL) & (second["space"] == GLOBAL)
    if not split.any():
        return rows, addresses
    starts = np.flatnonzero(np.append(True, ~split))
    whole = rows[starts]
    whole["mask"] = np.bitwise_or.reduceat(rows["mask"], starts)
    return whole, np.add.reduceat(addresses * (rows["mask"][:, None] >> np.arange(WARP) & 1), starts)


def _with_copies(requests: np.ndarray, lines: Lines, copies: np.ndarray) -> tuple[np.ndarray, Lines]:
    """Add a request for each of TMA's copies."""
    if not len(copies):
        return requests, lines
    counts, more = runs(copies["address"].astype(np.int64), copies["bytes"].astype(np.int64))
    firsts = np.flatnonzero(np.diff(_moment(copies), prepend=-1))
    bulk = np.zeros(len(firsts), _REQUEST)
    for name in "step", "warp", "kind":
        bulk[name] = copies[name][firsts]
    bulk["space"], bulk["key"], bulk["lines"] = BULK, -1, np.add.reduceat(counts, firsts)
    bulk["first"] = len(lines.number) + (np.cumsum(counts) - counts)[firsts]
    return np.append(requests, bulk), Lines(*map(np.append, lines, more))


def _joined(requests: np.ndarray) -> np.ndarray:
    """A copy has two rows. The one for global memory takes over the other's wavefronts, or its mbarrier."""
    requests = requests[np.lexsort((np.isin(requests["space"], (SHARED, MBARRIER)), _moment(requests)))]
    first, second = requests[:-1], requests[1:]
    together = (_moment(first) == _moment(second)) & (first["kind"] == LOAD) & (second["kind"] == STORE)
    staged = together & (first["space"] == GLOBAL) & (second["space"] == SHARED)
    counted = together & (first["space"] == BULK) & (second["space"] == MBARRIER)
    first["wavefronts"][staged], first["key"][counted] = second["wavefronts"][staged], second["key"][counted]
    return requests[np.append(True, ~(staged | counted))[: len(requests)]]
