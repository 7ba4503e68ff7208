"""`gb.emulate()`: inside it, launches in the languages of `languages` go to the emulator."""

import dataclasses
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from gemmbook.compiler.program import Program
from gemmbook.emulator import Trace, undo
from gemmbook.emulator.launch_state import MAX_CLUSTER
from gemmbook.errors import DeviceError, FaultKind, KernelFault, ignored_kinds
from gemmbook.frontends import languages, memory
from gemmbook.gpus import Card, card
from gemmbook.runtime import limits
from gemmbook.runtime.choice import EMULATOR
from gemmbook.runtime.device import Argument, Dim3, Launch
from gemmbook.runtime.launchable import Shape
from gemmbook.runtime.stop import Stop, run_to_stop

if TYPE_CHECKING:
    from gemmbook.estimator import Estimate

Stopper = Callable[[Launch, list[Argument]], Stop]

_runs: list["Run"] = []  # shared by all threads, as the hooks are


@dataclass(eq=False)
class Run:
    """What the launches inside one `gb.emulate()` did, in their order.

    `launches` has each one's compiled kernel and shape. `traces` and `estimates` have an item for each, if
    they were asked for. `stops` has one for each use of `stop_at`.
    """

    gpu: str
    traced: bool = False
    estimated: bool = False
    executed: bool = True
    ignore: frozenset[FaultKind] = frozenset()
    launches: list[Launch] = field(default_factory=list, repr=False)
    traces: list[Trace] = field(default_factory=list, repr=False)
    estimates: list["Estimate"] = field(default_factory=list, repr=False)
    stops: list[Stop] = field(default_factory=list, repr=False)
    _stop: Stopper | None = field(default=None, repr=False)

    @property
    def card(self) -> Card:
        return card(self.gpu)

    def stop_at(
        self,
        line: int | None = None,
        *,
        ptx_line: int | None = None,
        at_block: Shape = 0,
        visit: int = 1,
        watch: Sequence[str] | None = None,
    ) -> None:
        """Have the next launch stop at a line of the kernel's file, as `Kernel.stop` does."""
        self._stop = lambda launch, args: run_to_stop(launch, args, line, ptx_line, at_block, visit, watch)

    def launch(
        self,
        program: Program,
        grid: Shape,
        block: Shape,
        values: Sequence[Any],
        *,
        shared_bytes: int = 0,
        cluster: Dim3 | None = None,
        cooperative: bool = False,
        arrays: Sequence[Any] = (),
    ) -> None:
        """For a front end: run a compiled kernel. `values` and `arrays` are those of `memory.placed`.

        The address of any other live array works too, as an argument or in a table of 64-bit integers.
        """
        launch = Launch(
            program, *limits.launch_shape(grid, block), shared_bytes, cluster, self.ignore, cooperative
        )
        limits.check_resources(launch, self.card.arch, MAX_CLUSTER)  # these languages opt in
        stop, self._stop = self._stop, None
        try:
            with undo.saving() as written:
                self._run(launch, values, arrays, stop)
        except KernelFault as fault:
            # It may have followed a table of pointers. The search for their arrays is too slow to make first.
            if fault.kind != "out-of-bounds" or not (others := memory.pointed_to(values, arrays)):
                raise
            undo.put_back(written)
            try:
                self._run(launch, values, [*arrays, *others], stop)
            except KernelFault as second:
                raise second from None
        self.launches.append(launch)

    def _run(
        self, launch: Launch, values: Sequence[Any], arrays: Sequence[Any], stop: Stopper | None
    ) -> None:
        names = [each.name for each in launch.program.parameters]
        with memory.placed(values, names, arrays) as (args, allocations):
            launch = dataclasses.replace(launch, allocations=allocations)
            if stop:
                self.stops.append(stop(launch, args))
            else:
                self._estimate_and_execute(launch, args)

    def _estimate_and_execute(self, launch: Launch, args: list[Argument]) -> None:
        # The estimate is of the data as the launch finds them, and so comes first.
        estimate = EMULATOR.estimate(launch, args, self.gpu) if self.estimated else None
        if self.executed and (trace := EMULATOR.run(launch, args, trace=self.traced)):
            self.traces.append(trace)
        if estimate:
            self.estimates.append(estimate)


@contextmanager
def emulate(
    gpu: str = "h100",
    trace: bool = False,
    estimate: bool = False,
    *,
    execute: bool = True,
    ignore: Iterable[str] = (),
) -> Iterator[Run]:
    """Run Triton, CuTe DSL and Numba kernels on the emulator, inside `with gb.emulate() as run:`.

    The kernels are compiled for `gpu`, and take NumPy arrays and PyTorch tensors. With `trace` or `estimate`,
    each launch adds an item to `run.traces` or `run.estimates`. With `execute=False`, kernels are not run and
    no array changes, so a launch of any size can be estimated. `ignore` lists the kinds of fault to let pass,
    as for `Kernel.launch`.
    """
    card(gpu, estimate)
    if trace and not execute:
        raise ValueError("a trace needs the kernels to run; leave out trace=True or execute=False")
    run = Run(gpu, trace, estimate, execute, ignored_kinds(ignore))
    hooks = nullcontext() if _runs else languages.all_hooked()
    shown = run.card.arch if run.card.arch != EMULATOR.arch else None
    _runs.append(run)
    try:
        with hooks, languages.replaced(EMULATOR, "shown_arch", shown):
            yield run
    finally:
        _runs.remove(run)


def current() -> Run:
    """That of the innermost `gb.emulate()`."""
    if not _runs:
        raise DeviceError("this kernel was loaded for the emulator, so launch it inside `with gb.emulate():`")
    return _runs[-1]
