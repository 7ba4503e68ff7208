"""`Kernel`: one function, in CUDA C++ or PTX, compiled on demand for whichever device runs it."""

import dataclasses
import os
import re
import warnings
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from gemmbook.compiler import blackwell, cache, includes, listing, ptxas, sources, tile
from gemmbook.compiler.program import Program, SourceMap, parse_arch, parse_target
from gemmbook.compiler.signature import Parameter
from gemmbook.compiler.unit import Folders, TranslationUnit
from gemmbook.errors import CompileError, CompileWarning, DeviceError
from gemmbook.gpus import H100
from gemmbook.runtime import limits, structs, variables
from gemmbook.runtime.choice import EMULATOR, get_device
from gemmbook.runtime.device import Device, Launch
from gemmbook.runtime.emulated import arch_for_kernels
from gemmbook.runtime.launchable import Launchable, Shape


class SourceChanged(CompileError):
    """A header is no longer what it was when the `Kernel` was made."""


def _built(unit: TranslationUnit) -> tuple[TranslationUnit, Program]:
    """The unit and its code. A name may go without its namespaces, if only one kernel has it."""
    try:
        return unit, cache.build(unit)
    except CompileError:
        if (name := listing.qualified(unit)) == unit.name:
            raise
    unit = dataclasses.replace(unit, name=name)
    return unit, cache.build(unit)


def _built_for_its_gpu(unit: TranslationUnit) -> tuple[TranslationUnit, Program]:
    """For Hopper, unless the source needs Blackwell."""
    if not blackwell.is_named_in(unit.source):
        try:
            return _built(unit)
        except CompileError as error:
            if not blackwell.is_asked_for_in(error.log):
                raise
    return _built(dataclasses.replace(unit, arch=blackwell.TARGET[0], suffix=blackwell.TARGET[1]))


def _source_map(unit: TranslationUnit) -> SourceMap:
    files = unit.snapshot.files[1:] if unit.snapshot else []
    headers = tuple((includes.spell(path), text) for path, text in files)
    for each in unit.linked:
        headers += ((each.label, each.source), *_source_map(each).headers)
    return SourceMap(unit.name, unit.label, unit.source, headers, unit=unit)


class Kernel(Launchable):
    """The `__global__` or `__tile_global__` function called `name` in the CUDA C++ text `source`.

    The text may be a whole program, whose host code is passed over. `include` has folders for `#include`.
    `defines` become preprocessor macros. `arch` fixes the compute capability to compile for; by default
    it is that of the device that runs the kernel, or "sm_100a" if the source needs that. A mistake in the
    source raises `CompileError` here, and each of the compiler's `warnings` is a `CompileWarning`.
    `link` has the files that define any `__device__` functions or variables that the source only declares.
    """

    def __init__(
        self,
        source: str,
        name: str,
        *,
        include: Folders = (),
        defines: Mapping[str, object] | None = None,
        arch: int | str | None = None,
        link: Iterable[str | os.PathLike[str]] = (),
        _path: Path | None = None,
    ) -> None:
        if not isinstance(source, str) or not isinstance(name, str):
            raise TypeError("source and name are strings; to read a file, use Kernel.from_file(path, name)")
        self.source = source.removeprefix("\ufeff")
        self.name = name
        self.defines = dict(defines or {})
        target = (H100.arch, "") if arch is None else parse_target(arch)
        unit = TranslationUnit.of(self.source, name, _path, include, defines, target)
        link = [link] if isinstance(link, str | os.PathLike) else link
        self._unit, program = (_built if arch else _built_for_its_gpu)(unit.linked_with(link, include))
        self.arch = self._unit.arch if arch or self._unit.arch != unit.arch else None
        self._source = _source_map(self._unit)
        self._programs = dict.fromkeys(
            [target[0], self._unit.arch], dataclasses.replace(program, source=self._source)
        )
        self.warnings = program.warnings
        for warning in self.warnings:
            warnings.warn(warning, CompileWarning, stacklevel=3 if _path else 2)

    @classmethod
    def from_file(
        cls,
        path: str | os.PathLike[str],
        name: str,
        *,
        include: Folders = (),
        defines: Mapping[str, object] | None = None,
        arch: int | str | None = None,
        link: Iterable[str | os.PathLike[str]] = (),
    ) -> "Kernel":
        """Read the source from `path`. Its `#include "..."` lines also look beside it.

        A file whose name ends in .ptx is taken as `from_ptx` takes its text.
        """
        file = Path(path).absolute()
        if file.suffix.lower() == ".ptx":
            if include or defines or link:
                raise ValueError(
                    f"{file.name} is already compiled, so include, defines and link cannot apply to it"
                )
            return PtxKernel(sources.read(file), name, None, file, arch)
        return cls(
            sources.read(file), name, include=include, defines=defines, arch=arch, link=link, _path=file
        )

    @staticmethod
    def from_ptx(
        ptx: str, name: str, *, source: str | None = None, arch: int | str | None = None
    ) -> "Kernel":
        """The kernel called `name` in PTX from any compiler. The name may be mangled or not.

        Faults, traces and stops follow the PTX's line information, and `source` is the text that it refers to
        if that is not on the disk. Without line information, they use the lines of the PTX itself.
        """
        return PtxKernel(ptx, name, source, None, arch)

    def __repr__(self) -> str:
        return f"<Kernel {self.name}>"

    @property
    def ptx(self) -> str:
        """The PTX that the emulator runs. A CUDA Tile kernel has none."""
        return self.program().ptx

    def program(self, arch: int = H100.arch) -> Program:
        """The compiled code for a device of `arch`, with its register and shared-memory use."""
        arch = self.arch or arch
        if arch not in self._programs:
            try:
                self._programs[arch] = self._compile_again(arch)
            except (tile.MissingCompiler, SourceChanged):
                raise
            except CompileError as error:
                if self.program().is_tile:
                    raise DeviceError(f"{self.name} does not compile for sm_{arch}: {error}") from None
                way = 'device="emulator"' + ', outside gb.emulate("b200")' * (arch == EMULATOR.shown_arch)
                raise DeviceError(
                    f"{self.name} needs a feature that sm_{arch} lacks. Use {way}.\n\n{error}"
                ) from None
        return self._programs[arch]

    def _compile_again(self, arch: int) -> Program:
        """For another architecture, from the same text as the first time, or not at all."""
        unit, first = self._unit, self._programs[self._unit.arch]
        try:
            return dataclasses.replace(cache.build(unit.for_arch(arch)), source=self._source)
        finally:
            # Where only the compiler can tell which headers are read, ask it.
            unknown = unit.snapshot and not unit.snapshot.complete
            if unit.is_stale() or (unknown and cache.build(unit).ptx != first.ptx):
                raise SourceChanged(
                    f"a header of {self._unit.filename} has changed since {self.name} was made, so it cannot "
                    f"be compiled for sm_{arch} from the same text. Make the Kernel again."
                ) from None

    def _fields(self, position: int) -> list[Parameter]:
        unit = self.program().source.unit
        return structs.fields(unit, position) if unit else []

    def specialize(self, args: Sequence[Any], arch: int) -> tuple[Program, Sequence[Any]]:
        return self.program(arch), args

    def configure(self, device: Device, grid: Shape, block: Shape, shared_bytes: int = 0) -> Launch:
        """A launch on `device`, checked against what a GPU accepts."""
        return limits.checked_launch(self.program(device.arch), device.arch, grid, block, shared_bytes)

    def get_variable(self, name: str, *, device: str | None = None) -> Any:
        """A copy of a `__device__` or `__constant__` variable. Each device and `Kernel` has its own."""
        chosen = get_device(device)
        return variables.read(self.program(arch_for_kernels(chosen)), name, chosen)

    def set_variable(self, name: str, value: Any, *, device: str | None = None) -> None:
        """Set such a variable for later launches: unless `device` says, on the emulator as well as a GPU."""
        for chosen in {get_device(device), get_device(device or "emulator")}:
            variables.write(self.program(arch_for_kernels(chosen)), name, value, chosen)


class PtxKernel(Kernel):
    """What `Kernel.from_ptx` gives. Each GPU gets machine code of its own, if the PTX's target allows."""

    def __init__(
        self, ptx: str, name: str, source: str | None, path: Path | None, arch: int | str | None
    ) -> None:
        if not isinstance(ptx, str) or not isinstance(name, str) or not isinstance(source, str | None):
            raise TypeError(
                "ptx, name and source are strings; to read a file, use Kernel.from_file(path, name)"
            )
        text = re.sub(r"\r\n?", "\n", ptx.removeprefix("\ufeff")).rstrip(
            "\0"
        )  # NVRTC ends its PTX with a NUL
        self.arch, self.defines = None if arch is None else parse_arch(arch), {}
        self._filename = path.name if path else "kernel.ptx"
        program = ptxas.assemble(text, name, self.arch or H100.arch, self._filename)
        if self.arch not in (None, program.arch):
            raise CompileError(
                f"{self._filename} is for {program.target}, and cannot be assembled for {arch}"
            )
        self._source = ptxas.source_map(program, path and path.parent, source)
        self._programs = {self.arch or H100.arch: dataclasses.replace(program, source=self._source)}
        self.name, self.source, self.warnings = name, self._source.text, program.warnings
        for warning in self.warnings:
            warnings.warn(warning, CompileWarning, stacklevel=3)

    def _compile_again(self, arch: int) -> Program:
        first = self.program()
        program = ptxas.assemble(first.ptx, first.entry, arch, self._filename)
        return dataclasses.replace(program, source=self._source)
