"""The launches that a GPU refuses. Both devices are held to these rules before anything runs."""

import math
import operator
from collections.abc import Sequence

from gemmbook.compiler.program import Program
from gemmbook.emulator.launch_state import PORTABLE_CLUSTER
from gemmbook.gpus import MAX_BLOCK, MAX_GRID, MAX_THREADS, architecture
from gemmbook.runtime.device import Dim3, Launch


def dim3(what: str, value: int | Sequence[int], limits: Dim3) -> Dim3:
    """(x, y, z) from an integer or from one to three of them."""
    try:
        sizes = [operator.index(size) for size in (value if isinstance(value, Sequence) else [value])]
    except TypeError:
        raise TypeError(f"{what} is an integer or a tuple of up to three integers; got {value!r}") from None
    if not 1 <= len(sizes) <= 3 or not all(1 <= n <= most for n, most in zip(sizes, limits, strict=False)):
        raise ValueError(f"{what} needs one to three sizes, from 1 up to {limits}; got {value!r}")
    x, y, z = [*sizes, 1, 1][:3]
    return x, y, z


def launch_shape(grid: int | Sequence[int], block: int | Sequence[int]) -> tuple[Dim3, Dim3]:
    threads = dim3("block", block, MAX_BLOCK)
    if math.prod(threads) > MAX_THREADS:
        raise ValueError(f"a block holds at most {MAX_THREADS} threads; {block} is {math.prod(threads)}")
    return dim3("grid", grid, MAX_GRID), threads


def checked_launch(
    program: Program, arch: int, grid: int | Sequence[int], block: int | Sequence[int], shared_bytes: int
) -> Launch:
    launch = Launch(program, *launch_shape(grid, block), operator.index(shared_bytes))
    check_resources(launch, arch)
    return launch


def check_resources(launch: Launch, arch: int, most_in_cluster: int = PORTABLE_CLUSTER) -> None:
    arch = max(arch, launch.program.arch)  # the emulator also runs a B200's code
    gpu, program, threads = architecture(arch), launch.program, math.prod(launch.block)
    if program.is_tile and (threads, launch.shared_bytes) != (1, 0):
        raise ValueError(
            "the compiler chooses a CUDA Tile kernel's threads and shared memory, so launch it with "
            f"block=1 and shared_bytes=0; got {launch.block} and {launch.shared_bytes}"
        )
    if program.is_tile and program.static_shared_bytes > gpu.max_shared_bytes:
        raise ValueError(f"the tiles need more shared memory than an sm_{arch} block has")
    if program.required_block and launch.block != (*program.required_block, 1, 1)[:3]:
        raise ValueError(
            f"the kernel's .reqntid fixes the block at {program.required_block}; got {launch.block}"
        )
    if threads > program.max_threads:
        raise ValueError(f"__launch_bounds__ allows {program.max_threads} threads a block; got {threads}")

    warps_that_fit = gpu.resident_warps(program.registers)
    if threads > 32 * warps_that_fit:
        raise ValueError(
            f"the kernel uses {program.registers} registers a thread, so a block holds at most "
            f"{32 * warps_that_fit} threads; got {threads}. Use a smaller block or __launch_bounds__."
        )

    room = gpu.max_shared_bytes - program.static_shared_bytes
    if not 0 <= launch.shared_bytes <= room:
        raise ValueError(
            f"shared_bytes must be from 0 to {room}: an sm_{arch} block has {gpu.max_shared_bytes} bytes "
            f"of shared memory, and the kernel declares {program.static_shared_bytes}; "
            f"got {launch.shared_bytes}"
        )

    cluster = launch.cluster or program.cluster
    if min(cluster) < 1 or math.prod(cluster) > most_in_cluster:
        raise ValueError(f"a cluster holds from 1 to {most_in_cluster} blocks; got {cluster}")
    if math.prod(program.cluster) > 1 and (*program.cluster, 1, 1)[:3] != (*cluster, 1, 1)[:3]:
        raise ValueError(f"__cluster_dims__ fixes the cluster at {program.cluster}; got {cluster}")
    if any(blocks % size for blocks, size in zip(launch.grid, cluster, strict=False)):
        raise ValueError(f"the grid must be a multiple of the cluster {cluster}; got {launch.grid}")
