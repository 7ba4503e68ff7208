"""The route that a warp takes through the machine code, found from the one that it took through the PTX.

ptxas unrolls loops, merges blocks and moves instructions, so the two routes differ. Each basic block of the
PTX therefore gets a *landmark*: one of its instructions that ptxas is unlikely to have moved or removed.
The route through the machine code is the shortest one that passes copies of the same landmarks.
"""

import heapq
from collections import Counter, defaultdict, deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

import numpy as np

from gemmbook.compiler.sass import Instruction

# What each PTX instruction becomes, and how far it can be trusted as a landmark. The compiler never runs a
# firm one unless the program does.
_FIRM, _COUNTING = 8, 1
_BECOMES = {
    "bar barrier": ("BAR", 16),
    "mma wgmma": ("HMMA IMMA QMMA DMMA HGMMA QGMMA IGMMA", 16),
    "atom red": ("ATOM ATOMG ATOMS RED REDG", 16),
    "mbarrier cp": ("SYNCS LDGSTS UTMALDG UTMASTG UBLKCP", 12),
    "shfl match ldmatrix stmatrix": ("SHFL MATCH LDSM STSM", 12),
    "ld st": ("LDG STG LD ST", _FIRM),
    "fma ex2 lg2 sin cos rsqrt tanh": ("FFMA DFMA HFMA2 MUFU", 4),
    "st ld": ("LDS STS LDL STL", 3),
    "add sub mul max min": ("FADD FMUL FFMA DADD DMUL DFMA FMNMX HADD2 HMUL2", 2),
    "div rcp sqrt rem": ("MUFU", 2),
    "wmma": ("HMMA IMMA", 2),
    "xor and or shr mul mad selp setp cvt popc": (
        "LOP3 SHF IMAD SEL FSEL FSETP DSETP F2I I2F I2FP F2F POPC",
        1,
    ),
    "add sub setp": ("IADD3 VIADD UIADD3 ISETP", 0.1),
}
_TRUST = {(a, b): trust for ptx, (sass, trust) in _BECOMES.items() for a in ptx.split() for b in sass.split()}
_JUMPS = ("BRA", "BRX", "JMP", "CALL", "RET", "EXIT", "BPT")
_DETOUR = 40  # instructions that a route may add, to avoid a call or code that the warp did not run
_EXIT = -1


@dataclass
class _Block:
    """A basic block of machine code. `holds` counts its landmarks, and `needs` those that have no guard."""

    start: int
    stop: int
    successors: list[int] = field(default_factory=list)
    holds: Counter[int] = field(default_factory=Counter)
    needs: Counter[int] = field(default_factory=Counter)
    cost: int = 0
    routine: list[tuple[int, int]] = field(
        default_factory=list
    )  # the way through one of ptxas's that it calls


def _is_routine(instruction: Instruction) -> bool:
    """Whether it calls code that ptxas has added, such as a division's slow path. The PTX lacks it."""
    return instruction.family == "CALL" and "$__cuda_" in instruction.operands and bool(instruction.targets)


def _way_out(code: Sequence[Instruction], blocks: dict[int, _Block], start: int) -> list[tuple[int, int]]:
    """From a routine's start to its return, taking only the branches that must be taken."""
    way: list[tuple[int, int]] = []
    while start in blocks and (start, blocks[start].stop) not in way:
        way.append((start, stop := blocks[start].stop))
        last = code[stop - 1]
        if last.family == "RET" and not last.guarded:
            break
        start = last.targets[0] if last.family == "BRA" and not last.guarded else stop
    return way


def slow_path(code: Sequence[Instruction], call: int) -> list[int]:
    """The instructions of a call, by the shortest way through its routine, which is the one for a zero."""
    ways, seen = deque([[call, *code[call].targets]]), set()
    while ways:
        way = ways.popleft()
        last = code[at := way[-1]]
        if last.family == "RET":
            return way
        if at not in seen and at + 1 < len(code):
            seen.add(at)
            jumps = last.targets if last.family == "BRA" else ()
            ways += ([*way, each] for each in [*jumps, *[at + 1] * (last.guarded or not jumps)])
    return []


def _basic_blocks(code: Sequence[Instruction]) -> dict[int, _Block]:
    """Those that can be reached, by their starts. The slow ways round for diverged warps are left out."""
    jumps = {at: each for at, each in enumerate(code) if each.family in _JUMPS}
    leaders = {
        0,
        len(code),
        *(at + 1 for at in jumps),
        *(to for each in jumps.values() for to in each.targets),
    }
    returns = [at + 1 for at, each in jumps.items() if each.family == "CALL" and not _is_routine(each)]
    every = {start: _Block(start, stop) for start, stop in pairwise(sorted(leaders))}
    found, waiting = {}, [0]
    while waiting:
        if (start := waiting.pop()) in found or start not in every:
            continue
        block = found[start] = every[start]
        last = code[block.stop - 1]
        if _is_routine(last):
            block.routine, block.successors = _way_out(code, every, last.targets[0]), [block.stop]
        elif last.family in _JUMPS and not last.opcode.startswith("BRA.DIV"):
            ends = {"EXIT": [_EXIT], "RET": returns}
            block.successors += ends.get(last.family, last.targets)
        outside = last.family == "CALL" and not last.targets
        if (
            last.family not in _JUMPS
            or last.guarded
            or outside
            or (last.family == "BRA" and "," in last.operands)
        ):
            block.successors.append(block.stop)
        waiting += block.successors
    return found


class Router:
    """`origins` has the PTX instruction of each machine instruction, or -1 if no sampled warp ran it.

    `ptx` has the PTX's instructions, and `traces` the sequence of them that each sampled warp ran.
    """

    def __init__(
        self,
        code: Sequence[Instruction],
        origins: np.ndarray,
        ptx: Sequence[Any],
        traces: Sequence[np.ndarray],
    ) -> None:
        self._blocks = _basic_blocks(code)
        self._firm: set[int] = set()
        self._homes: dict[int, list[_Block]] = defaultdict(list)
        self.is_landmark = np.zeros(len(ptx), bool)
        self._choose_landmarks(code, origins, ptx, _ptx_blocks(ptx, traces))
        for block in self._blocks.values():
            own = range(block.start, block.stop)
            unrun = sum(origins[at] < 0 and not code[at].guarded for at in own)
            calls = code[block.stop - 1].family == "CALL"
            block.cost = len(own) + 2 * unrun + _DETOUR * (calls + block.needs.total())
        self._reach = {
            mark: 2 * max(each.holds.total() for each in homes) for mark, homes in self._homes.items()
        }
        self._ways: dict[int, dict[int, tuple[int, tuple[_Block, ...]]]] = {}
        self._moves: dict[Any, Any] = {}

    def _choose_landmarks(
        self, code: Sequence[Instruction], origins: np.ndarray, ptx: Sequence[Any], ptx_block: np.ndarray
    ) -> None:
        copies: dict[tuple[int, str], list[tuple[int, bool]]] = defaultdict(list)
        for block in self._blocks.values():
            for at in range(block.start, block.stop):
                pc = int(origins[at])
                spins = (
                    ".CAS" in code[at].opcode and "cas" not in ptx[pc].parts
                )  # in a loop that the PTX lacks
                if pc >= 0 and not spins and (ptx[pc].parts[0], code[at].family) in _TRUST:
                    copies[pc, code[at].opcode].append((block.start, code[at].guarded))
        # Most of a block's instructions were copied to the same places. The rest were hoisted or merged.
        votes: dict[int, dict[Any, list[tuple[float, int, str]]]] = defaultdict(lambda: defaultdict(list))
        for (pc, opcode), places in copies.items():
            if ptx[pc].parts[0] == "wmma":  # which becomes two instructions
                del places[1::2]
            trust = _TRUST[ptx[pc].parts[0], opcode.partition(".")[0]]
            votes[ptx_block[pc]][tuple(start for start, _ in places)].append((trust, pc, opcode))
        counters = set()
        for ballots in votes.values():
            trust, pc, opcode = max(
                max(ballots.values(), key=lambda all_: sum(each[0] ** 2 for each in all_))
            )
            self.is_landmark[pc] = True
            if trust >= _FIRM:
                self._firm.add(pc)
            for start, guarded in copies[pc, opcode]:
                block = self._blocks[start]
                if pc not in block.holds:
                    self._homes[pc].append(block)
                block.holds[pc] += 1
                block.needs.update([pc] * (not guarded))
            if trust <= _COUNTING:
                counters.add(pc)
        # Where ptxas unrolls a loop, one step of its counter stands for all the turns.
        for block in self._blocks.values():
            turns = min((count for pc, count in block.holds.items() if pc not in counters), default=1)
            for pc in counters.intersection(block.holds):
                block.holds[pc] = max(block.holds[pc], turns)

    def _ways_from(self, start: int | None) -> dict[int, tuple[int, tuple[_Block, ...]]]:
        """The cost of reaching each block after this one, and the blocks between, with no firm landmark."""
        key = _EXIT if start is None else start
        if key not in self._ways:
            ways = self._ways[key] = {}
            first = [0] if start is None else self._blocks[start].successors
            queue: list[tuple[int, int, tuple[int, ...]]] = sorted((0, each, ()) for each in first)
            while queue:
                cost, at, between = heapq.heappop(queue)
                if at in ways:
                    continue
                ways[at] = cost, tuple(self._blocks[each] for each in between)
                if (block := self._blocks.get(at)) and self._firm.isdisjoint(block.needs):
                    for following in block.successors:
                        heapq.heappush(queue, (cost + block.cost, following, (*between, at)))
        return self._ways[key]

    def _options(
        self, at: int | None, ahead: tuple[int, ...], owed: Counter[int], switches: bool
    ) -> Iterator[tuple[Any, ...]]:
        """Each way to the next landmark, after what ranks it: its doubt, the landmarks passed, its cost."""
        for home in self._homes[ahead[0]]:
            room, left, passed = home.holds.copy(), owed.copy(), 0
            onward, strays = self._ways_from(home.start), False
            for count, mark in enumerate(ahead, 1):
                if (source := room if room[mark] else left)[mark]:
                    if strays and room[mark] < home.holds[mark]:  # it is in another turn of some loop
                        break
                    source[mark] -= 1
                    passed, strays = count, False
                elif mark in self._firm or mark in home.holds:
                    break
                elif any(
                    each.start in each.successors and each.start in onward for each in self._homes[mark]
                ):
                    break  # nothing is hoisted into a loop, so that loop comes next
                else:  # ptxas may have hoisted it out of this block
                    strays |= any(each.start in onward for each in self._homes[mark])
            unmet = home.needs - (home.holds - room)
            doubt = sum(count * (10 if mark in self._firm else 1) for mark, count in unmet.items())
            cost, between = self._ways_from(at).get(home.start, (None, ()))
            crossed = sum((block.needs for block in between), Counter[int]())
            if cost is not None and not (switches and (crossed or home.start <= (at or 0))):
                credit = Counter(dict(left) | dict(unmet + crossed))
                yield doubt + crossed.total(), -passed, cost, (*between, home), +credit
            elif switches or ahead[0] in self._firm or not doubt:
                yield doubt + 3 * (not switches), -passed, 0, (home,), +Counter(dict(left) | dict(unmet))

    def route(self, marks: Sequence[int], switches: Sequence[bool], finished: bool) -> np.ndarray:
        """The start and stop of each block on the route, and how many landmarks are behind it after that.

        At a landmark that `switches`, a diverged warp turns to its other lanes, along no edge of the code.
        """
        route: list[tuple[int, int, int]] = []
        at, done, marks = None, 0, tuple(marks)
        owed: tuple[tuple[int, int], ...] = ()  # landmarks that the machine code has passed early
        while done < len(marks):
            key = at, marks[done : done + self._reach[marks[done]]], owed, switches[done]
            if key not in self._moves:
                self._moves[key] = self._move(*key)
            passed, blocks, owed = self._moves[key]
            route += _stretches(blocks[:-1], done) + _stretches(blocks[-1:], done + passed)
            at, done = blocks[-1].start if blocks else at, done + passed
        if finished:
            route += _stretches(self._ways_from(at).get(_EXIT, (0, ()))[1], done)
        return np.array(route or [(0, 1, 0)], np.int64)

    def _move(self, at: int | None, ahead: tuple[int, ...], owed: Any, switches: bool) -> tuple[Any, ...]:
        credit = Counter(dict(owed))
        best = min(self._options(at, ahead, credit, switches), key=lambda each: each[:3], default=None)
        if best is None or (credit[ahead[0]] and (best[0] or best[3][-1].start <= (at or 0))):
            return 1, (), tuple((credit - Counter(ahead[:1])).items())
        return -best[1], best[3], tuple(sorted(best[4].items()))


def _stretches(blocks: Sequence[_Block], done: int) -> list[tuple[int, int, int]]:
    return [(*each, done) for block in blocks for each in [(block.start, block.stop), *block.routine]]


def _ptx_blocks(ptx: Sequence[Any], traces: Sequence[np.ndarray]) -> np.ndarray:
    """The number of each PTX instruction's basic block."""
    leads = np.roll([each.parts[0] in ("bra", "brx", "call", "ret", "exit") for each in ptx], 1)
    leads[[each.target for each in ptx if each.parts[0] in ("bra", "loop") and each.target < len(ptx)]] = True
    for trace in traces:
        leads[trace[1:][np.diff(trace) != 1]] = True
    return np.cumsum(leads)
