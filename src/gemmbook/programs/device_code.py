"""The kernels and variables of one source file, as the emulator needs them."""

from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from gemmbook.compiler import ptx_types, ptxas
from gemmbook.compiler.program import Program, SourceMap, reported, resources
from gemmbook.compiler.signature import demangled
from gemmbook.emulator import ModuleVariables
from gemmbook.emulator.linker import ASKS_FOR_BUFFER
from gemmbook.emulator.parser import Module
from gemmbook.gpus import H100

_LONGEST_NAME = 200


class RegisteredKernel(NamedTuple):
    """A compiled kernel, the module that it is in, the size of its stack frame, and the GPU that runs it."""

    code: "DeviceCode"
    program: Program
    local_bytes: int
    device: int = 0

    @property
    def variables(self) -> ModuleVariables:
        return self.code.variables[self.device]


def _short_name(entry: str) -> str:
    """The arguments of one of CUTLASS's templates would fill a page."""
    name = demangled(entry).name
    return f"{name.partition('<')[0]}<...>" if len(name) > _LONGEST_NAME and "<" in name else name


class DeviceCode:
    """PTX, with the `report` that ptxas gave on it. `sources` has the text of the reader's files, by path."""

    def __init__(self, ptx: str, report: str, sources: dict[str, str], devices: int = 1) -> None:
        self._devices = devices
        self.ptx, self._report, self._sources = ptx, report, sources
        self._kernels: dict[str, RegisteredKernel] = {}

    @cached_property
    def _module(self) -> Module:
        return Module(self.ptx, "")

    @cached_property
    def variables(self) -> list[ModuleVariables]:
        """Each GPU has its own."""
        return [ModuleVariables(self._module) for _ in range(self._devices)]

    @cached_property
    def launches_kernels(self) -> bool:
        return ASKS_FOR_BUFFER in self.ptx

    def kernel(self, entry: str) -> RegisteredKernel:
        if entry not in self._kernels:
            self._kernels[entry] = self._read(entry)
        return self._kernels[entry]

    def _read(self, entry: str) -> RegisteredKernel:
        function = self._module.function(entry)
        assert function is not None
        path = next((each.places[0][0] for each in function.body if each.places), "kernel.cu")
        own = str(Path(path).resolve())
        headers = tuple((other, text) for other, text in self._sources.items() if other != own)
        program = Program(
            ptx=self.ptx,
            cubin=b"",
            entry=entry,
            arch=H100.arch,
            cuda_major=13,
            parameters=ptx_types.parameters(function, set()),
            warnings=ptxas.warnings_in(self._report),
            source=SourceMap(_short_name(entry), path, self._sources.get(own, ""), headers),
            **resources(self.ptx, entry, self._report),
        )
        return RegisteredKernel(self, program, reported(self._report, entry, "bytes stack"))
