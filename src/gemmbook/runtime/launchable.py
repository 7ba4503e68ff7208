"""`Launchable`: launching, tracing and stopping a kernel of any language, given its compiled kernel."""

import dataclasses
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from gemmbook.compiler.program import Program
from gemmbook.emulator import Trace
from gemmbook.errors import DeviceError, ignored_kinds
from gemmbook.runtime import limits
from gemmbook.runtime.binding import bound
from gemmbook.runtime.choice import EMULATOR, get_device
from gemmbook.runtime.device import Argument, Device, Launch
from gemmbook.runtime.emulated import arch_for_kernels
from gemmbook.runtime.stop import Stop, run_to_stop

if TYPE_CHECKING:
    from gemmbook.estimator import Estimate

Shape = int | Sequence[int]


class Launchable(ABC):
    """What every kernel can do, whichever compiler made it. `source` is the text that its lines refer to."""

    name: str
    source: str

    @abstractmethod
    def specialize(self, args: Sequence[Any], arch: int) -> tuple[Program, Sequence[Any]]:
        """The compiled kernel for these arguments and this GPU, and a value for each of its parameters."""

    @contextmanager
    def _bound(
        self,
        device: Device,
        shape: tuple[Shape, Shape, int],
        args: Sequence[Any],
        ignore: Iterable[str],
        cooperative: bool,
        arrays: Sequence[Any],
    ) -> Iterator[tuple[Launch, list[Argument], int]]:
        """The checked launch, its arguments and its stream, while the arrays are on `device`."""
        program, values = self.specialize(args, arch := arch_for_kernels(device))
        if arch != device.arch and not program.runs_on(arch):
            raise DeviceError(f"this kernel is compiled for {program.target}, which sm_{arch} cannot run")
        launch = limits.checked_launch(program, device.arch, *shape)
        launch = dataclasses.replace(launch, ignore=ignored_kinds(ignore), cooperative=cooperative)
        with bound(program, values, arrays, device) as (arguments, stream):
            yield launch, arguments, stream

    def launch(
        self,
        grid: Shape,
        block: Shape,
        args: Sequence[Any],
        *,
        shared_bytes: int = 0,
        device: str | None = None,
        ignore: Iterable[str] = (),
        cooperative: bool = False,
        arrays: Sequence[Any] = (),
    ) -> None:
        """Run the kernel. Arrays in `args` are updated in place, wherever they live.

        A struct is a tuple or a dict of its fields. `arrays` are any others whose raw addresses `args` hold.
        A `cooperative` launch may sync its grid. `ignore` has the kinds of fault that the emulator lets
        pass: "race", "uninitialized", "divergence".
        """
        chosen = get_device(device)
        shape = grid, block, shared_bytes
        with self._bound(chosen, shape, args, ignore, cooperative, arrays) as (launch, arguments, stream):
            chosen.bind(launch, arguments)(stream)

    def trace(
        self,
        grid: Shape,
        block: Shape,
        args: Sequence[Any],
        *,
        shared_bytes: int = 0,
        ignore: Iterable[str] = (),
        cooperative: bool = False,
        arrays: Sequence[Any] = (),
    ) -> Trace:
        """Run the kernel on the emulator, and count its memory traffic and instructions."""
        shape = grid, block, shared_bytes
        with self._bound(EMULATOR, shape, args, ignore, cooperative, arrays) as (launch, arguments, _):
            trace = EMULATOR.run(launch, arguments, trace=True)
        assert trace is not None
        return trace

    def estimate(
        self,
        grid: Shape,
        block: Shape,
        args: Sequence[Any],
        *,
        shared_bytes: int = 0,
        gpu: str = "h100",
        cooperative: bool = False,
        arrays: Sequence[Any] = (),
    ) -> "Estimate":
        """The launch's time on an "h100" or an "h200", what limits it, and the lines that cost most.

        It comes from a model, which needs no GPU and takes a launch of any size. The arrays are left as they
        were. They should hold realistic data, if the kernel's branches or addresses depend on them.
        """
        shape = grid, block, shared_bytes
        with self._bound(EMULATOR, shape, args, (), cooperative, arrays) as (launch, arguments, _):
            return EMULATOR.estimate(launch, arguments, gpu)

    def stop(
        self,
        grid: Shape,
        block: Shape,
        args: Sequence[Any],
        *,
        line: int | None = None,
        ptx_line: int | None = None,
        at_block: Shape = 0,
        visit: int = 1,
        watch: Sequence[str] | None = None,
        shared_bytes: int = 0,
        ignore: Iterable[str] = (),
        cooperative: bool = False,
        arrays: Sequence[Any] = (),
    ) -> Stop:
        """Run on the emulator up to a breakpoint, and return one block's variables and shared memory.

        Each thread of the block `at_block` stops before `line`, when it has come there `visit` times. The
        block's other threads run until they end or wait. `watch` lists C++ expressions to evaluate in each
        stopped thread, and by default has the local variables. Arrays keep what was written so far.

        In a kernel that is not CUDA C++, `watch` lists PTX registers such as "%r5", and by default has those
        that the line reads. The same holds if you give `ptx_line`, a line of the PTX, in place of `line`.
        """
        shape = grid, block, shared_bytes
        with self._bound(EMULATOR, shape, args, ignore, cooperative, arrays) as (launch, arguments, _):
            return run_to_stop(launch, arguments, line, ptx_line, at_block, visit, watch)


class UntypedKernel(Launchable):
    """One whose parameters have only names, as in Python. It is compiled for the types that it is given."""

    parameter_names: list[str]
