"""Ways for an exercise to ask which instructions did a kernel's work, and in what order."""

import dataclasses
import re
from collections.abc import Sequence
from typing import Any

from gemmbook.checker.card import Verbatim
from gemmbook.compiler.program import Program
from gemmbook.compiler.sources import library_header, without_comments
from gemmbook.emulator import Trace
from gemmbook.errors import KernelFault
from gemmbook.exercises.exercise import NotYet, require
from gemmbook.gpus import H100
from gemmbook.runtime import Kernel, TensorMap
from gemmbook.runtime.launchable import Shape

_FLOAT_PRODUCT = re.compile(r"\b(?:fma|mul|mad)\.[\w.]*f(?:16|32|64)")


def traced(kernel: Kernel, grid: Shape, block: Shape, args: Sequence[Any], where: str, **more: Any) -> Trace:
    """The trace of one launch. A fault ends the check, and `where` says on what it happened."""
    _require_kernel(kernel)
    try:
        return kernel.trace(grid, block, args, **more)
    except KernelFault as fault:
        raise NotYet(f"It fails {where}.", Verbatim(str(fault))) from None


def faults(kernel: Kernel, grid: Shape, block: Shape, args: Sequence[Any], **more: Any) -> bool:
    try:
        kernel.launch(grid, block, args, device="emulator", **more)
    except KernelFault:
        return True
    return False


def in_panels(matrix: Any) -> TensorMap:
    return TensorMap(matrix, (64, 64), swizzle=128)


def loads_from(space: str, trace: Trace) -> set[str]:
    """The opcodes with which the first block read "global" or "shared" memory."""
    return {each.opcode for each in trace.requests if (each.space, each.kind) == (space, "load")}


def library_headers(kernel: Kernel) -> list[str]:
    """Those of the book's headers that the kernel's own text includes."""
    _require_kernel(kernel)
    included = re.findall(r'#\s*include\s*["<](?:.*/)?(.+?)[">]', without_comments(kernel.source))
    return [name for name in included if library_header(name)]


def multiplies_only_with(opcode: str, kernel: Kernel) -> bool:
    """Whether the kernel has this tensor-core instruction, and no product on the plain cores."""
    _require_kernel(kernel)
    present = re.search(rf"(?<![\w.]){re.escape(opcode)}", kernel.ptx)
    return bool(present) and not _FLOAT_PRODUCT.search(kernel.ptx)


def require_a_fence(kernel: Kernel) -> None:
    """The emulator does not check tcgen05's fences, so we see at least that they were not forgotten."""
    require(
        "tcgen05.fence::after_thread_sync" in kernel.ptx,
        "It is right on the emulator, but a barrier alone does not order tcgen05 instructions. After a "
        "wait, a thread needs tcgen05_fence_after() before it starts a product or loads a result.",
    )


class Interrupted(Kernel):
    """A kernel whose threads exit after their `visit`th execution of an instruction, a regular expression.

    Its trace counts what had been done by then, and so tells the order of events.
    """

    def __init__(self, kernel: Kernel, instruction: str, visit: int) -> None:
        super().__init__(kernel.source, kernel.name, defines=kernel.defines)
        self._instruction, self._visit = instruction, visit

    def program(self, arch: int = H100.arch) -> Program:
        program = super().program(arch)
        declare = ".reg .u32 %visits; .reg .pred %enough; mov.u32 %visits, 0;"
        count = f"add.u32 %visits, %visits, 1; setp.eq.u32 %enough, %visits, {self._visit}; @%enough exit;"
        ptx = re.sub(rf"{self._instruction}[^;]*;", rf"\g<0> {count}", program.ptx)
        ptx = re.sub(r"\.(?:entry|func)\b[^{;]*\{", rf"\g<0> {declare}", ptx)
        return dataclasses.replace(program, ptx=ptx)


def _require_kernel(kernel: object) -> None:
    require(isinstance(kernel, Kernel), "Give the kernel itself: the name that your %%cuda cell defines.")
