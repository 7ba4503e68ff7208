"""What this machine has, and what each step needs. Tests are skipped on these facts alone.

Nothing here asks gemmbook, or a bug in it could turn failures into skips.
"""

import os
from functools import cache
from importlib import metadata

import pytest


def _installed(wheel):
    return any(metadata.distributions(name=wheel))


# Beside CuPy for CUDA 12, NVRTC is 12 too.
HAS_TILE_COMPILER = _installed("nvidia-cuda-tileiras") and not _installed("cupy-cuda12x")
HAS_TRITON = _installed("triton")

# The steps that a T4 cannot run, besides CUDA Tile's, by the GPUs that can.
_FROM_AMPERE = {"tf32_mma", "mma", "mma_swizzled", "mma_pipelined", "cute_mma", "cute_pipelined"}
_FROM_AMPERE |= {"flash_grouped", "grouped_mma"}
_FROM_HOPPER = {"cute_tma"}
_ONLY_HOPPER = {"tma_wgmma", "warp_specialized", "persistent", "clustered", "overlapped", "hopper"}
_ONLY_HOPPER |= {"cute_hopper"}
_ONLY_HOPPER |= {"flash_wgmma", "flash_overlapped", "flash_pingpong", "flash_lazy", "backward_wgmma"}
_ONLY_HOPPER |= {"tf32_hopper", "split_direct", "split_hopper", "fp8_hopper", "grouped_hopper"}
_ONLY_HOPPER |= {"packed_hopper"}
_TENSOR_MEMORY = {"tma_tcgen05", "three_roles", "paired", "two_accumulators", "blackwell", "block_scaled"}


@cache
def gpu_arch():
    """The compute capability of the GPU, or None if there is none that the book supports."""
    try:
        import cupy

        arch = int(cupy.cuda.Device().compute_capability)
    except (ImportError, RuntimeError):
        return None
    return arch if arch >= 75 else None


def is_tile(step):
    return "__tile_global__" in step.path.read_text(encoding="utf-8")


def is_triton(step):
    return step.path.suffix == ".py"


def runs_on(step, arch):
    if step.name in _ONLY_HOPPER:
        return arch == 90
    if step.name in _TENSOR_MEMORY:
        return arch in (100, 103, 110)
    if step.name in _FROM_HOPPER:
        return arch >= 90
    return arch >= (80 if step.name in _FROM_AMPERE or is_tile(step) or is_triton(step) else 75)


def skip_unless_runnable(step, device):
    """With no Tile compiler, a cache that GEMMBOOK_CACHE names must hold the Tile steps."""
    if is_triton(step) and not HAS_TRITON:
        pytest.skip("needs the `triton` extra")
    if is_tile(step):
        if device == "emulator":
            pytest.skip("CUDA Tile code has no PTX to emulate")
        if not HAS_TILE_COMPILER and not os.environ.get("GEMMBOOK_CACHE"):
            pytest.skip("needs the `tile` extra")
    if device == "gpu" and not runs_on(step, gpu_arch()):
        pytest.skip(f"{step.name} does not run on sm_{gpu_arch()}")


needs_tile_compiler = pytest.mark.skipif(not HAS_TILE_COMPILER, reason="needs the `tile` extra")
