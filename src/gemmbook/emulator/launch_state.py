"""The state of a launch that outlives a batch of its blocks."""

import itertools
import math
import posixpath
import re
import threading
from collections.abc import Mapping
from itertools import takewhile
from typing import Any

import numpy as np

from gemmbook.emulator.children import ChildLaunch
from gemmbook.emulator.footprints import History
from gemmbook.emulator.jit import I64s, Record
from gemmbook.emulator.linker import LinkedKernel
from gemmbook.emulator.liveness import Liveness
from gemmbook.emulator.regions import Memory, Region
from gemmbook.emulator.syntax import Statement
from gemmbook.emulator.trace import Dim3, Owners
from gemmbook.errors import FaultKind, KernelFault

PORTABLE_CLUSTER, MAX_CLUSTER = 8, 16  # blocks; a kernel must opt in to more than the first
_ASM = re.compile(r"\b(asm|__asm__)\b[^;]*?\(")
_INSTRUCTIONS = re.compile(r'\s*"[^"]*"(?!\s*\()')  # a string, but not an operand's constraint


class Queue(Record):
    """The blocks that are still to run, by their places in the order of running. Cores take them in turn."""

    next: int
    end: int
    batch: int  # the blocks in a batch
    share: int  # and those that a core takes at once
    cores: int
    running: I64s  # for each core, the first block of its batch
    is_cancelled: bool


class LaunchState:
    """The kernel, its grid, global memory, and what is known of the accesses to that."""

    history: History

    def __init__(
        self,
        kernel: LinkedKernel,
        liveness: Liveness,
        grid: Dim3,
        block: Dim3,
        memory: Memory,
        shared_bytes: int,
        source: str,
        cluster: Dim3 | None = None,
    ) -> None:
        self.cluster = cluster = cluster or kernel.entry.cluster
        if any(blocks % size for blocks, size in zip(grid, cluster, strict=True)):
            raise ValueError(f"The grid {grid} must be a multiple of the kernel's cluster size {cluster}.")
        if math.prod(cluster) > MAX_CLUSTER:
            raise ValueError(f"A cluster holds at most {MAX_CLUSTER} blocks; got {cluster}.")
        self.kernel, self.liveness = kernel, liveness
        self.name = _plain_name(kernel.entry.name)
        self.grid, self.block = grid, block
        self.shared_bytes: int = shared_bytes
        self.blocks = math.prod(grid)
        self.memory: Memory = memory
        self.ignore: frozenset[FaultKind] = frozenset()
        self.headers: Mapping[str, str] = {}  # the text of those that a fault may quote, by path
        self.registers: int | None = None  # of each thread at the start, if that is known
        self.warnings = ""  # the compiler's, which may explain a trap
        self.grid_workspace = 0  # the address of a cooperative launch's barrier
        self.cores = 1
        self.most_steps = 0  # of a sample, if this is one
        self.forced: Mapping[int, bool] = {}  # in a sample, whether each of these branches is taken
        self.lock = threading.Lock()
        self.before: dict[Region, np.ndarray] = {}  # a copy of each region that has been written
        self.owners: dict[Region, Owners] = {}
        self.unwritten_loads: list[KernelFault] = []  # faults that stand only if the values matter
        self.children: list[ChildLaunch] = []
        self.handles = itertools.count()  # of the streams that it launches them into
        self.last_errors: dict[tuple[Dim3, Dim3], int] = {}  # of those launches, by block and thread
        self.source_lines = source.split("\n")

    def block_index(self, place: Any) -> Any:
        """The `blockIdx` at a place in the order of running, in which a cluster's blocks are side by side."""
        return block_index(place, self.grid, self.cluster)

    def place(self, line: int | None) -> str:
        """A place in the kernel, in words."""
        return f"{self.name}, line {line}" if line else self.name

    def quote(self, line: int | None) -> str:
        """A line of the source, to follow a sentence; nothing if its text is unknown."""
        return _quoted(self.source_lines, line)

    def quote_header(self, statement: Statement) -> str:
        """The line of a header that a statement comes from, likewise. NVIDIA's headers are passed over."""
        for path, line in reversed(statement.places):
            # PTX from a cache may have been compiled in another folder, so only a path's end is trusted.
            name = posixpath.basename(path)
            if namesakes := [each for each in self.headers if posixpath.basename(each) == name]:
                header = max(
                    namesakes, key=lambda each: len(posixpath.commonprefix([each[::-1], path[::-1]]))
                )
                lines = self.headers[header].split("\n")
                start = _start_of_asm(lines, line)
                return f"\nThe call leads to {name}, line {start}:{_quoted(lines, start)}"
            if line == statement.line:
                break
        return ""

    def list_calls(self, statement: Statement) -> str:
        """Each call on the way to a statement in a kernel of CUTLASS's, whose own line says nothing."""
        if len(statement.places) < 2 or "/cutlass/" not in statement.places[0][0]:
            return ""
        calls = (f"{posixpath.basename(path)}:{line}" for path, line in statement.places)
        return f"\nThe calls that lead there: {', '.join(calls)}"


def block_index(place: Any, grid: Any, cluster: Any) -> Any:
    size = cluster[0] * cluster[1] * cluster[2]
    outer, inner, index = place // size, place % size, []
    for blocks, width in zip(grid, cluster, strict=True):
        index.append(outer % (blocks // width) * width + inner % width)
        outer, inner = outer // (blocks // width), inner // width
    return tuple(index)


def _start_of_asm(lines: list[str], line: int) -> int:
    """Newer compilers place an `asm` statement of several lines among its operands, and not at its start."""
    while 1 < line <= len(lines) and lines[line - 1].lstrip().startswith((":", '"')):
        line -= 1
    return line


def _quoted(lines: list[str], line: int | None) -> str:
    """The line, and up to three more over which an `asm` statement's instructions run on."""
    if not line or line > len(lines) or not lines[line - 1].strip():
        return ""
    is_asm = _ASM.search(lines[line - 1]) or _INSTRUCTIONS.fullmatch(lines[line - 1].rstrip())
    more = takewhile(_INSTRUCTIONS.match, lines[line : line + 3]) if is_asm else ()
    numbered = enumerate([lines[line - 1], *more], line)
    return "".join(f"\n  {number:>4} | {text.strip()}" for number, text in numbered)


def _plain_name(symbol: str) -> str:
    """`scale` for `_Z5scalePf`; a name that is not mangled so simply stays as it is."""
    found = re.match(r"_Z(\d+)", symbol)
    return symbol[found.end() :][: int(found[1])] if found else symbol
