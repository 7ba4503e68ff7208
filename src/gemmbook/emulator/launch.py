"""One launch of a kernel: its blocks are run in batches.

Most kernels run in small batches, which stay in the host's caches, on all its cores. Their results do not
depend on that. Which fault comes first would, so a launch that meets one is undone and run again in order:
on one core, in large batches whose blocks keep in step. So are kernels that could show their order.
A launch that loads unwritten shared memory is run once more, more slowly, to see whether the values matter.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from gemmbook.emulator import cores, recorder, tensor_memory
from gemmbook.emulator.arguments import Allocation, KernelArgument
from gemmbook.emulator.children import hand_over_children
from gemmbook.emulator.datatypes import WARP, round_up
from gemmbook.emulator.executable import Executable, load_executable
from gemmbook.emulator.footprints import History
from gemmbook.emulator.global_races import cores_met
from gemmbook.emulator.launch_state import LaunchState
from gemmbook.emulator.machine import Machine
from gemmbook.emulator.regions import GLOBAL, Memory
from gemmbook.emulator.residency import check_residency, resident_blocks
from gemmbook.emulator.sampler import BlockLog, CutShort, Sampler
from gemmbook.emulator.static import StaticInstruction
from gemmbook.emulator.supervision import check_work, note_work
from gemmbook.emulator.trace import Dim3, Trace
from gemmbook.emulator.undo import copy_changes, undone_if_refused
from gemmbook.emulator.variables import ModuleVariables
from gemmbook.errors import IGNORABLE, KernelFault, WorkLimitError, ignored_kinds

SMALL_BATCH_LANES = 512
BATCH_LANES = 16384
BATCH_SHARED_BYTES = 8 << 20
BATCH_LOCAL_BYTES = 128 << 20
_CORES_WITH_ATOMICS = 4  # more would only wait for their turn
_CLUSTERS_THAT_CANCEL = 2  # few start at once, so that even a small grid has others for them to cancel


def run(
    ptx: str,
    entry: str,
    grid: Dim3,
    block: Dim3,
    args: Sequence[KernelArgument],
    *,
    shared_bytes: int = 0,
    source: str = "",
    filename: str = "kernel.cu",
    trace: bool = False,
    cluster: Dim3 | None = None,
    ignore: Iterable[str] = (),
    cooperative: bool = False,
    registers: int | None = None,
    variables: ModuleVariables | None = None,
    allocations: Iterable[Allocation] = (),
    headers: Mapping[str, str] | None = None,
    warnings: str = "",
) -> Trace | None:
    """Run the kernel `entry`, with one argument for each of its PTX parameters.

    Arrays are updated in place. `source` is the text of the file that the PTX calls `filename`, for messages
    and counters by line. A bug in the kernel raises `KernelFault`, and too large a job `WorkLimitError`,
    which leaves the arrays as they were.
    `cluster` is for a kernel that leaves its cluster's shape to the launch. `ignore` has the kinds of fault
    to let pass. A `cooperative` launch has all its blocks resident at once, and may sync its grid.
    `registers` is what ptxas gave each thread, which bounds such a grid and the pool of `setmaxnreg`.

    `variables` holds the module's `__device__` and `__constant__` variables from launch to launch; without
    it they start afresh. `allocations` are the arrays that raw pointers may reach. `headers` has the text
    of those headers, by their paths in the PTX, whose lines a fault should quote. The compiler's
    `warnings` tell where it has dropped a `setmaxnreg` or left a trap.
    """
    executable, launch = _prepare(
        ptx, entry, grid, block, args, shared_bytes, source, filename, cluster, variables, allocations
    )
    launch.registers, launch.headers, launch.warnings = registers, headers or {}, warnings
    if cooperative:
        check_residency(launch.blocks, _resident_blocks(launch))
        launch.grid_workspace = launch.memory.add_workspace("the grid's barrier", 8)
    launch.ignore = ignored_kinds(ignore)
    with undone_if_refused():
        machines = _run_judging_loads(executable, launch, trace)
        hand_over_children(launch.children)
    note_work(sum(each.work for each in machines))
    if not trace:
        return None
    result = Trace(kernel=launch.name, grid=grid, block=block, source=source)
    recorder.fill_in(result, machines, machines[0].executable.machine_code)
    tensor_memory.add_counts(result, machines)
    return result


@dataclass(frozen=True, eq=False)
class Sample:
    """The kernel's instructions, the blocks' logs, and each global array's address and bytes."""

    instructions: Sequence[StaticInstruction]
    blocks: list[BlockLog]
    arrays: list[tuple[int, int]]


def sample(
    ptx: str,
    entry: str,
    grid: Dim3,
    block: Dim3,
    args: Sequence[KernelArgument],
    *,
    blocks: Iterable[int],
    max_steps: int,
    forced: Mapping[int, bool] | None = None,
    until: int | None = None,
    shared_bytes: int = 0,
    source: str = "",
    filename: str = "kernel.cu",
    cluster: Dim3 | None = None,
    registers: int | None = None,
    variables: ModuleVariables | None = None,
    allocations: Iterable[Allocation] = (),
) -> Sample:
    """Log what some blocks do, each with the rest of its cluster, for at most so many steps.

    Blocks are numbered with x varying fastest. The other arguments are `run`'s. The faults that a kernel can
    run on past are ignored, nothing is printed, and the arrays are left as they were.
    The blocks run one after another. `forced` has the pcs of any branches that are always taken, or never.
    With `until`, each is followed by the blocks after it, up to that number or until one is cut short, and
    only the last of those has a log.
    """
    executable, launch = _prepare(
        ptx, entry, grid, block, args, shared_bytes, source, filename, cluster, variables, allocations
    )
    launch.forced = forced or {}
    launch.registers, launch.ignore, launch.most_steps = registers, frozenset(IGNORABLE), max_steps
    launch.grid_workspace = launch.memory.add_workspace("the grid's barrier", 8)
    size, clusters, logs = math.prod(launch.cluster), np.floor_divide(grid, launch.cluster), []
    corners = np.unravel_index(list(blocks), grid, order="F") // np.array(launch.cluster)[:, None]
    _start_afresh(launch)
    try:
        for number in dict.fromkeys(
            np.ravel_multi_index(tuple(corners), tuple(clusters), order="F").tolist()
        ):
            crew = cores.Crew(executable, launch, size, recorded=True)
            crew.queue.next, crew.queue.end = number * size, until or (number + 1) * size
            crew.run()
            for error in crew.errors.values():
                if not isinstance(error, CutShort):
                    raise error
            logs += Sampler.of(crew.machines[0]).logs(crew.machines[0], finished=not crew.errors)
    finally:
        _start_afresh(launch)
    arrays = [(each.address, each.size) for each in launch.memory.regions.values() if each.space == GLOBAL]
    return Sample(executable.instructions, logs, arrays)


def _prepare(
    ptx: str,
    entry: str,
    grid: Dim3,
    block: Dim3,
    args: Sequence[KernelArgument],
    shared_bytes: int,
    source: str,
    filename: str,
    cluster: Dim3 | None,
    variables: ModuleVariables | None,
    allocations: Iterable[Allocation],
) -> tuple[Executable, LaunchState]:
    executable = load_executable(ptx, entry, filename)
    kernel = executable.kernel
    memory = Memory(kernel, args, shared_bytes, variables or ModuleVariables(kernel.module), allocations)
    return executable, LaunchState(
        kernel, executable.liveness, grid, block, memory, shared_bytes, source, cluster
    )


def _run_judging_loads(executable: Executable, launch: LaunchState, recorded: bool) -> list[Machine]:
    try:
        return _run_batches(executable, launch, recorded)
    except KernelFault as fault:
        if fault not in launch.unwritten_loads or not executable.shows_only_results:
            raise
        launch.unwritten_loads = [fault]
    launch.liveness = executable.following_unwritten.liveness
    return _run_batches(executable.following_unwritten, launch, recorded)


def _run_batches(executable: Executable, launch: LaunchState, recorded: bool) -> list[Machine]:
    check_work(launch.blocks * math.prod(launch.block))
    _start_afresh(launch)
    small, large = _batch(launch, SMALL_BATCH_LANES), _batch(launch, BATCH_LANES)
    may_wait = bool(launch.grid_workspace) or executable.may_wait_for_other_blocks
    if may_wait and launch.blocks <= _resident_blocks(launch):
        large = launch.blocks
    if executable.cancels_clusters and not may_wait:
        large = min(large, _CLUSTERS_THAT_CANCEL * math.prod(launch.cluster))
    keeps_order = may_wait or executable.shows_its_order or bool(launch.ignore) or launch.history.has_races
    keeps_order |= executable.uses_numpy
    if small < large and not keeps_order and not (executable.has_atomics and launch.blocks <= large):
        most = (
            1
            if executable.needs_one_core
            else _CORES_WITH_ATOMICS
            if executable.has_atomics
            else launch.blocks
        )
        launch.cores = min(cores.available(), most, -(-launch.blocks // small))
        crew = cores.Crew(executable, launch, small, recorded)
        crew.run()
        if not crew.errors and not cores_met(crew.machines):
            return crew.machines
        for error in crew.errors.values():
            if isinstance(error, WorkLimitError):
                raise error
        if 0 in crew.errors and crew.machines[0].is_watched and launch.cores == 1:
            raise crew.errors[0]  # it took long to find, and nothing came before it
        _start_afresh(launch)
    crew = cores.Crew(executable, launch, large, recorded)
    crew.run()
    for error in crew.errors.values():
        raise error
    return crew.machines


def _start_afresh(launch: LaunchState) -> None:
    """Put back what the launch has written, and forget its accesses."""
    for region, before in launch.before.items():
        copy_changes(region.bytes, before)
    threads = launch.blocks * round_up(math.prod(launch.block), WARP)
    launch.before, launch.owners, launch.cores = {}, {}, 1
    launch.children, launch.last_errors = [], {}
    launch.history = History(launch.liveness, launch.memory, threads, "race" not in launch.ignore)


def _batch(launch: LaunchState, lanes: int) -> int:
    """The blocks in a batch of about so many lanes. It is a whole number of clusters."""
    threads, cluster_size = round_up(math.prod(launch.block), WARP), math.prod(launch.cluster)
    fitting = min(
        min(lanes, BATCH_LANES) // threads,
        BATCH_SHARED_BYTES // max(1, launch.memory.shared_bytes),
        BATCH_LOCAL_BYTES // max(1, threads * launch.kernel.stack_bytes),
        launch.blocks,
    )
    return max(1, fitting // cluster_size) * cluster_size


def _resident_blocks(launch: LaunchState) -> int:
    threads, card = math.prod(launch.block), launch.kernel.module.card
    return resident_blocks(threads, launch.registers or 1, launch.memory.shared_bytes, card)
