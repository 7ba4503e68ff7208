"""The emulator as a device."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING, Any, Literal
from weakref import WeakKeyDictionary

import numpy as np

from gemmbook import emulator
from gemmbook.compiler import tile
from gemmbook.compiler.program import Program
from gemmbook.emulator.arguments import KernelArgument
from gemmbook.emulator.replicas import run_with_replicas
from gemmbook.emulator.residency import check_residency, resident_blocks
from gemmbook.errors import KernelFault, UnsupportedInstruction
from gemmbook.gpus import H100
from gemmbook.runtime import range_errors
from gemmbook.runtime.device import Address, Argument, Device, Launch, MappedAddress, StructBytes

if TYPE_CHECKING:
    from gemmbook.estimator import Estimate


@dataclass(eq=False)
class Emulator:
    """Presents itself as an H100. Another `arch` makes ops choose and compile as they would for that GPU."""

    arch: int = H100.arch
    multiprocessors: int = H100.multiprocessors
    name: str = "emulator"
    kind: Literal["gpu", "emulator"] = "emulator"
    shown_arch: int | None = None  # what it is to a reader's own kernels, inside `gb.emulate("b200")`
    _variables: WeakKeyDictionary[Program, emulator.ModuleVariables] = field(
        default_factory=WeakKeyDictionary, repr=False, init=False
    )
    _report: np.ndarray = field(default_factory=range_errors.blank_report, repr=False, init=False)

    def scratch(self, arrays: Sequence[tuple[tuple[int, ...], np.dtype]], stream: int) -> list[Address]:
        # All ones is NaN in every float type, so a result that depends on fresh memory shows it.
        return [Address(np.full(shape, -1, f"i{dtype.itemsize}").view(dtype), 0) for shape, dtype in arrays]

    def range_report(self) -> Address:
        return Address(self._report, 0)

    def bind(self, launch: Launch, args: Sequence[Argument]) -> Callable[[int], object]:
        return lambda stream: self.run(launch, args, trace=False)

    def run(self, launch: Launch, args: Sequence[Argument], *, trace: bool) -> emulator.Trace | None:
        self._report[:] = 0  # a launch that ended in a fault may have left one
        traced = emulate(launch, _values(launch.program, args), self.variables(launch.program), trace=trace)
        range_errors.raise_reported(self._report.data)
        return traced

    def estimate(self, launch: Launch, args: Sequence[Argument], gpu: str) -> "Estimate":
        return estimate(launch, _values(launch.program, args), self.variables(launch.program), gpu=gpu)

    def variables(self, program: Program) -> emulator.ModuleVariables:
        if program not in self._variables:
            self._variables[program] = emulator.ModuleVariables(program.ptx)
        return self._variables[program]

    def share_variables(self, program: Program, variables: emulator.ModuleVariables) -> None:
        """For kernels of one module."""
        self._variables[program] = variables

    def copy_variables(self, source: Program, target: Program) -> None:
        """Start the variables of `target`, which is `source` with more code, as those of `source` now are."""
        for symbol in {*self.variables(source).symbols} & {*self.variables(target).symbols}:
            self.write_variable(target, symbol, self.read_variable(source, symbol))

    def read_variable(self, program: Program, symbol: str) -> bytes:
        return self.variables(program).storage(symbol).data.tobytes()

    def write_variable(self, program: Program, symbol: str, data: bytes) -> None:
        self.variables(program).storage(symbol).data[:] = np.frombuffer(data, np.uint8)


def arch_for_kernels(device: Device) -> int:
    """What a reader's kernel is compiled for."""
    return (isinstance(device, Emulator) and device.shown_arch) or device.arch


def emulate(
    launch: Launch,
    args: Sequence[KernelArgument],
    variables: emulator.ModuleVariables,
    allocations: Iterable[emulator.Allocation] = (),
    *,
    trace: bool,
) -> emulator.Trace | None:
    """Hand a compiled kernel to the emulator. Every launch there, in any language, passes through this."""
    program, source = launch.program, launch.program.source
    run = partial(
        emulator.run,
        program.emulated_ptx,
        program.entry,
        launch.grid,
        launch.block,
        args,
        shared_bytes=launch.shared_bytes,
        source=source.text,
        filename=source.filename,
        trace=trace,
        cluster=launch.cluster,
        ignore=launch.ignore,
        cooperative=launch.cooperative,
        registers=program.registers,
        variables=variables,
        allocations=[*allocations, *launch.allocations],
        headers=dict(source.headers),
        warnings="\n".join(program.warnings),
    )
    try:
        result = run_with_replicas(run, checks_shared=source.triton == "gluon") if source.triton else run()
    except (KernelFault, UnsupportedInstruction) as error:  # the emulator leaves a nested name mangled
        error.args = (error.args[0].replace(program.entry, source.name), *error.args[1:])
        raise
    return replace(result, kernel=source.name) if result and result.kernel == program.entry else result


def estimate(
    launch: Launch,
    args: Sequence[KernelArgument],
    variables: emulator.ModuleVariables,
    allocations: Sequence[emulator.Allocation] = (),
    *,
    gpu: str,
) -> "Estimate":
    """Let the model of `gpu` run some of a launch's blocks on the emulator. No array is changed."""
    from gemmbook import estimator  # which is slow to import

    program = launch.program
    if any(each in program.ptx for each in ("tcgen05.", "clusterlaunchcontrol.")):
        raise ValueError(
            f"{program.source.name} has Blackwell's instructions, for which there is no estimate"
        )

    def sample(blocks: Sequence[int], steps: int, forced: Mapping[int, bool], until: int | None) -> Any:
        return emulator.sample(
            program.emulated_ptx,
            program.entry,
            launch.grid,
            launch.block,
            args,
            blocks=blocks,
            max_steps=steps,
            forced=forced,
            until=until,
            shared_bytes=launch.shared_bytes,
            cluster=launch.cluster,
            registers=program.registers,
            variables=variables,
            allocations=[*allocations, *launch.allocations],
            filename=program.source.filename,
            source=program.source.text,
        )

    if launch.cooperative:
        threads, shared = math.prod(launch.block), launch.shared_bytes + program.static_shared_bytes
        check_residency(math.prod(launch.grid), resident_blocks(threads, program.registers, shared))
    return estimator.estimate(program, launch.grid, launch.block, launch.shared_bytes, sample, gpu)


def _values(program: Program, args: Sequence[Argument]) -> list[KernelArgument]:
    if program.is_tile:
        raise tile.not_emulated(f"the kernel in {program.source.filename}")
    return [_convert(arg, parameter.name) for arg, parameter in zip(args, program.parameters, strict=True)]


def _convert(arg: Argument, name: str) -> KernelArgument:
    if isinstance(arg, StructBytes):
        pointers = ((offset, emulator.Pointer(*address, path)) for offset, address, path in arg.pointers)
        return emulator.Struct(arg.data, tuple(pointers))
    if isinstance(arg, MappedAddress):
        base, tiling = emulator.Pointer(*arg.address, name), arg.tiling
        return emulator.TiledMap(base, **vars(tiling))
    return emulator.Pointer(*arg, name) if isinstance(arg, Address) else arg
