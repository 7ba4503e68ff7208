"""The compiled kernel, in which every compiler ends, and the targets that it is compiled for."""

import math
import re
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, Self

from gemmbook.compiler import ptx as text
from gemmbook.compiler.signature import Parameter
from gemmbook.gpus import MAX_THREADS, OLDEST_ARCH, architecture

if TYPE_CHECKING:
    from gemmbook.compiler.unit import TranslationUnit

_FIRST_WITH_SUFFIX = {"": OLDEST_ARCH, "a": 90, "f": 100}


def parse_target(arch: int | str) -> tuple[int, str]:
    """(100, "a") from "sm_100a"; (80, "") from 80, "80" or "sm_80". Hopper's "a" goes without saying."""
    match = re.fullmatch(r"(?:sm_|compute_)?(\d{2,3})([af]?)", str(arch))
    if not match or int(match[1]) < OLDEST_ARCH:
        raise ValueError(f"arch is a compute capability from 75 up, such as 80 or 'sm_90'; got {arch!r}")
    number, suffix = int(match[1]), match[2]
    if number < _FIRST_WITH_SUFFIX[suffix]:
        raise ValueError(
            f"the suffix {suffix!r} exists from sm_{_FIRST_WITH_SUFFIX[suffix]} up; got {arch!r}"
        )
    return number, "" if architecture(number).has("wgmma") else suffix


def parse_arch(arch: int | str) -> int:
    """90 from 90, "90", "sm_90" or "sm_90a"."""
    return parse_target(arch)[0]


def target_name(arch: int, suffix: str = "") -> str:
    # Hopper's own instructions, wgmma among them, exist only in the "a" variant.
    return f"sm_{arch}{'a' if architecture(arch).has('wgmma') else suffix}"


def runs_on(own: int, suffix: str, arch: int) -> bool:
    """Whether PTX for the target `own`, with that suffix, can be assembled for a GPU of `arch`."""
    if arch <= own or suffix == "a":
        return arch == own
    return suffix != "f" or arch // 10 == own // 10


@dataclass(frozen=True, eq=False)
class SourceMap:
    """What the line numbers of a compiled kernel refer to, and what messages call it.

    `filename` is the file that defines the kernel, as the PTX spells it. `text` is that file's, or empty if
    it is not known. `headers` has the path and text of other files that a fault may quote.
    """

    name: str = "kernel"
    filename: str = "kernel.cu"
    text: str = ""
    headers: tuple[tuple[str, str], ...] = ()
    is_ptx: bool = False  # the lines are those of the PTX itself
    triton: Literal["triton", "gluon"] | None = None  # the language, if Triton's compiler chose the threads
    # CUDA C++ that can be compiled again, to lay out a struct or to evaluate an expression at a breakpoint.
    unit: "TranslationUnit | None" = None

    @classmethod
    def of_ptx(cls, name: str, filename: str, ptx: str) -> Self:
        return cls(name, re.sub(r"[^\w .+-]", "_", filename, flags=re.ASCII), ptx, is_ptx=True)


@dataclass(frozen=True, eq=False)
class Program:
    """A compiled kernel: PTX and machine code, with its signature, source map and target.

    Launching, tracing and stopping need nothing else, so a new language has only to make one of these.
    A CUDA Tile kernel has no PTX. Its compiler chooses the block's `threads`, and leaves `remarks`.
    """

    ptx: str
    cubin: bytes
    entry: str
    arch: int
    cuda_major: int
    parameters: tuple[Parameter, ...]
    registers: int
    spill_bytes: int
    static_shared_bytes: int
    max_threads: int
    cluster: tuple[int, ...]
    threads: int | None = None
    remarks: str = ""
    suffix: str = ""
    warnings: tuple[str, ...] = ()
    source: SourceMap = SourceMap()  # it holds paths, so the cache leaves it out

    @property
    def target(self) -> str:
        return target_name(self.arch, self.suffix)

    def runs_on(self, arch: int) -> bool:
        """Whether a GPU of `arch` can load the machine code, or else have its driver compile the PTX."""
        if self.is_tile:
            return arch == self.arch
        return runs_on(self.arch, self.target[-1], arch)

    @property
    def is_tile(self) -> bool:
        return self.threads is not None

    @cached_property
    def waits_for_predecessor(self) -> bool:
        """Whether the kernel itself waits for the one before it in the stream, and so may start early."""
        return text.reaches(self.ptx, self.entry, "griddepcontrol.wait")

    @cached_property
    def required_block(self) -> tuple[int, ...]:
        """The one block shape that the kernel may be launched with, if it has one, as Triton's kernels do."""
        return text.directive(self.ptx, self.entry, "reqntid")

    @cached_property
    def emulated_ptx(self) -> str:
        """The PTX, with line information that agrees with the source map."""
        if not self.source.is_ptx:
            return self.ptx
        return text.renumbered(self.ptx, self.source.filename, text.instruction_lines(self.ptx))


def reported(log: str, entry: str, what: str) -> int:
    """A figure in ptxas's report on one kernel, such as its "registers"."""
    report = log.partition(f"entry function '{entry}'")[2].partition("Compiling entry")[0]
    found = re.search(rf"(\d+) {what}", report)
    return int(found[1]) if found else 0


def resources(ptx: str, entry: str, log: str) -> dict[str, Any]:
    """The fields of a `Program` that come from the kernel's directives and from ptxas's report."""
    return {
        "registers": reported(log, entry, "registers"),
        "spill_bytes": reported(log, entry, "bytes spill stores"),
        "static_shared_bytes": reported(log, entry, "bytes smem"),
        "max_threads": math.prod(text.directive(ptx, entry, "maxntid") or (MAX_THREADS,)),
        "cluster": text.directive(ptx, entry, "reqnctapercluster") or (1,),
    }
