"""Launching kernels, and asking about them."""

import math
import struct

from gemmbook.emulator.launch_state import MAX_CLUSTER, PORTABLE_CLUSTER
from gemmbook.gpus import DEFAULT_SHARED_BYTES, H100, MAX_THREADS, Card
from gemmbook.programs.calls.captures import spoiling
from gemmbook.programs.calls.emulation import run_kernel
from gemmbook.programs.calls.registration import kernel_at
from gemmbook.programs.calls.streams import check_on_device, enqueue, use
from gemmbook.programs.failures import CallRefused, check_flags, require
from gemmbook.programs.session import ProgramSession, Word, serves
from gemmbook.runtime import limits
from gemmbook.runtime.device import Dim3, Launch

_MAX_DYNAMIC_SHARED, _CARVEOUT, _WIDE_CLUSTERS, _LAST_ATTRIBUTE = 8, 9, 14, 15  # cudaFuncAttribute
_COOPERATIVE, _CLUSTER, _EARLY = 2, 4, 6  # cudaLaunchAttributeID
_ATTRIBUTE = "i4x3I52x"  # cudaLaunchAttribute


class PendingConfigurations(dict[int, list[tuple[int, ...]]]):
    """What stood between `<<<` and `>>>`, by thread, for each launch whose arguments are being worked out."""


class KernelAttributes(dict[tuple[int, int, int], int]):
    """Those that the program has set, by device, kernel and attribute."""


def _dim3(xy: int, z: int) -> Dim3:
    return xy & 0xFFFFFFFF, xy >> 32, z & 0xFFFFFFFF


def _setting(s: ProgramSession, function: int, attribute: int, default: int = 0) -> int:
    return s.unit(KernelAttributes).get((s.device, function, attribute), default)


def _shared_limit(s: ProgramSession, function: int) -> int:
    default = DEFAULT_SHARED_BYTES - kernel_at(s, function).program.static_shared_bytes
    return _setting(s, function, _MAX_DYNAMIC_SHARED, default)


@serves("__cudaPushCallConfiguration")
def push_configuration(s: ProgramSession) -> None:
    s.unit(PendingConfigurations).setdefault(s.call.thread, []).append(s.call.words[:6])


@serves("__cudaPopCallConfiguration")
def pop_configuration(s: ProgramSession, grid: Word, block: Word, shared: Word, stream: Word) -> None:
    if not (pending := s.unit(PendingConfigurations).get(s.call.thread)):
        raise CallRefused("MissingConfiguration", "a kernel was called as a function, with no <<<...>>>")
    words = pending.pop()
    s.process.put(grid, "3I", *_dim3(*words[:2]))
    s.process.put(block, "3I", *_dim3(*words[2:4]))
    s.process.put(shared, "Q", words[4])
    s.process.put(stream, "Q", words[5])


@serves("__cudaLaunchKernel", "cudaLaunchKernel", "cudaLaunchCooperativeKernel")
def launch_kernel(s: ProgramSession, function: Word) -> None:
    words = s.call.words
    shape = _dim3(*words[1:3]), _dim3(*words[3:5]), words[6]
    submit(s, function, *shape, words[5], words[7], None, "Cooperative" in s.call.name)


def _configuration(s: ProgramSession, address: int) -> tuple[list[int], int, int, dict[int, Dim3]]:
    """A cudaLaunchConfig_t's grid and block, shared bytes, stream and attributes."""
    *sizes, shared, stream, first, count = s.process.get(address, "6IQQQI")
    listed = (s.process.get(first + i * struct.calcsize(_ATTRIBUTE), _ATTRIBUTE) for i in range(count))
    return sizes, shared, stream, {number: (x, y, z) for number, x, y, z in listed}


@serves("cudaLaunchKernelExC")
def launch_with_attributes(s: ProgramSession, configuration: Word, function: Word, arguments: Word) -> None:
    sizes, shared, stream, given = _configuration(s, configuration)
    grid, block = (sizes[0], sizes[1], sizes[2]), (sizes[3], sizes[4], sizes[5])
    cooperative = _COOPERATIVE in given and bool(given[_COOPERATIVE][0])
    early = _EARLY in given and bool(given[_EARLY][0])
    submit(s, function, grid, block, shared, arguments, stream, given.get(_CLUSTER), cooperative, early)


def submit(
    s: ProgramSession,
    function: int,
    grid: Dim3,
    block: Dim3,
    shared: int,
    pointers: int,
    stream: int,
    cluster: Dim3 | None,
    cooperative: bool,
    early: bool = False,
) -> None:
    kernel = kernel_at(s, function)
    sizes = [parameter.size for parameter in kernel.program.parameters]
    launch = Launch(kernel.program, grid, block, shared, cluster, s.ignore, cooperative)
    with spoiling(s, use(s, stream)):
        _check(launch, _shared_limit(s, function), bool(_setting(s, function, _WIDE_CLUSTERS)), s.built.card)
        check_on_device(s, stream, s.device, "launch")
    addresses = s.process.get(pointers, f"{len(sizes)}Q") if sizes else ()
    arguments = [bytes(s.process.read(*each)) for each in zip(addresses, sizes, strict=True)]
    enqueue(s, stream, lambda: run_kernel(s, kernel, launch, arguments), early=early)


def _check(launch: Launch, limit: int, has_wide_clusters: bool, card: Card) -> None:
    try:
        limits.launch_shape(launch.grid, launch.block)
    except ValueError as error:
        raise CallRefused("InvalidValue", str(error)) from None
    if launch.shared_bytes > limit:
        raise CallRefused(
            "InvalidValue",
            f"it asks for {launch.shared_bytes:,} bytes of dynamic shared memory, and may have "
            f"{limit:,}. cudaFuncAttributeMaxDynamicSharedMemorySize raises that",
        )
    try:
        limits.check_resources(launch, H100.arch, MAX_CLUSTER if has_wide_clusters else PORTABLE_CLUSTER)
    except ValueError as error:
        codes = {"registers": "LaunchOutOfResources", "cluster": "InvalidClusterSize"}
        code = next((code for word, code in codes.items() if word in str(error)), "InvalidValue")
        reason = str(error).rstrip(".")
        if f"to {PORTABLE_CLUSTER} blocks" in reason:
            reason += f". cudaFuncAttributeNonPortableClusterSizeAllowed allows {MAX_CLUSTER}"
        raise CallRefused(code, reason) from None
    shared = launch.shared_bytes + launch.program.static_shared_bytes
    most = card.multiprocessors * card.resident_blocks(
        math.prod(launch.block), launch.program.registers, shared
    )
    if launch.cooperative and math.prod(launch.grid) > most:
        raise CallRefused("CooperativeLaunchTooLarge", f"at most {most:,} of its blocks can be resident")


@serves("cudaFuncSetAttribute")
def set_attribute(s: ProgramSession, function: Word, attribute: int, value: int) -> None:
    room = H100.max_shared_bytes - kernel_at(s, function).program.static_shared_bytes
    require(_MAX_DYNAMIC_SHARED <= attribute <= _LAST_ATTRIBUTE, f"a kernel has no attribute {attribute}")
    if attribute == _MAX_DYNAMIC_SHARED:
        require(0 <= value <= room, f"the kernel has room for {room:,} bytes, not {value:,}")
    require(attribute != _CARVEOUT or -1 <= value <= 100, f"a carveout is a percentage or -1, not {value}")
    s.unit(KernelAttributes)[s.device, function, attribute] = value


@serves("cudaFuncGetAttributes")
def get_attributes(s: ProgramSession, out: Word, function: Word) -> None:
    kernel = kernel_at(s, function)
    program = kernel.program
    threads = next(
        n for n in range(program.max_threads, 0, -1) if H100.resident_blocks(n, program.registers, 0)
    )
    sizes = program.static_shared_bytes, 0, kernel.local_bytes
    s.process.put(
        out,
        "3Q13i",
        *sizes,
        threads,
        program.registers,
        s.built.card.arch,
        s.built.card.arch,
        0,
        _shared_limit(s, function),
        _setting(s, function, _CARVEOUT, -1),
        0,
        *((*program.cluster, 1, 1)[:3] if math.prod(program.cluster) > 1 else (0, 0, 0)),
        0,
        _setting(s, function, _WIDE_CLUSTERS),
    )


def _resident_blocks(s: ProgramSession, function: int, threads: int, shared: int) -> int:
    """As CUDA does, this leaves out the kernel's launch bounds."""
    program = kernel_at(s, function).program
    require(threads > 0, f"a block cannot have {threads} threads")
    if threads > MAX_THREADS or shared > _shared_limit(s, function):
        return 0
    return H100.resident_blocks(threads, program.registers, shared + program.static_shared_bytes)


@serves(
    "cudaOccupancyMaxActiveBlocksPerMultiprocessor", "cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags"
)
def occupancy(s: ProgramSession, out: Word, function: Word, threads: int, shared: Word, flags: int) -> None:
    check_flags(flags if "Flags" in s.call.name else 0, 1)
    s.process.put(out, "i", _resident_blocks(s, function, threads, shared))


@serves("cudaOccupancyMaxActiveClusters")
def cluster_occupancy(s: ProgramSession, out: Word, function: Word, configuration: Word) -> None:
    """A real GPU may fit fewer, as its SMs come in groups that a cluster cannot span."""
    sizes, shared, _, given = _configuration(s, configuration)
    cluster = math.prod(given.get(_CLUSTER) or kernel_at(s, function).program.cluster)
    require(cluster, "a cluster cannot be empty", "InvalidClusterSize")
    blocks = _resident_blocks(s, function, math.prod(sizes[3:]), shared)
    s.process.put(out, "i", s.built.card.multiprocessors // cluster * blocks)
