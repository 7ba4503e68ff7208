"""Take any needed barrier or wait out of one of the book's kernels, and the emulator says so."""

import re
import shutil

import numpy as np
import pytest

import gemmbook as gb
from gemmbook.compiler import sources

SYNC = r"__syncthreads\(\)"
# Kernel, and what to take out of it: a pattern, and which of its matches.
REMOVALS = [
    ("tiled", SYNC, 0),
    ("tiled", SYNC, 1),
    ("registers_2d", SYNC, 0),
    ("registers_2d", SYNC, 1),
    ("prefetched", SYNC, 0),
    ("prefetched", SYNC, 1),
    ("two_stage", SYNC, 0),
    ("double_buffered", SYNC, 0),
    ("wmma_shared", SYNC, 0),
    ("wmma_shared", SYNC, 1),
    ("mma_swizzled", SYNC, 0),
    ("mma_swizzled", SYNC, 1),
    ("mma_pipelined", SYNC, 0),
    ("mma_pipelined", SYNC, 1),
    ("mma_pipelined", r"cp_async_wait<.*?>\(\)", 0),
    ("mma_pipelined", r"cp_async_wait<.*?>\(\)", 1),
    ("mma_pipelined", r"cp_async_commit\(\)", 0),
    ("tma_wgmma", SYNC, 0),
    ("tma_wgmma", SYNC, 1),
    ("tma_wgmma", r"full\.wait\(.*\)", 0),
    ("tma_wgmma", r"wgmma_commit\(\)", 0),
    ("tma_wgmma", r"wgmma_finish\(acc\)", 0),
    ("warp_specialized", SYNC, 0),
    ("warp_specialized", r"ring\.full\[.*\]\.wait\(.*?\)", 0),
    ("warp_specialized", r"ring\.empty\[.*\]\.wait\(.*?\)", 0),
    ("warp_specialized", r"wgmma_wait<1>\(\)", 0),
    ("warp_specialized", r"wgmma_finish\(acc\)", 0),
    ("clustered", r"cluster_sync\(\)", 0),
    ("clustered", r"cluster_sync\(\)", 1),
]
HOPPER_REMOVALS = [
    ("producer.cuh", r"ring\.empty\[.*\]\.wait\(.*?\)"),
    ("consumer.cuh", r"ring\.full\[.*\]\.wait\(.*?\)"),
    ("consumer.cuh", r"wgmma_wait<1>\(\)"),
    ("consumer.cuh", r"wgmma_finish\(acc\)"),
]
STAGING_REMOVALS = [
    (r"tma_store_wait<1>\(\)", 0),
    (r"fence_for_tma\(\)", 0),
    (r"__syncwarp\(\)", 0),
    (r"__syncwarp\(\)", 1),
]


@pytest.fixture
def kernels(tmp_path, monkeypatch):
    """A copy of the kernels' folder, which the steps then read."""
    copy = shutil.copytree(sources.KERNELS, tmp_path / "kernels")
    monkeypatch.setattr(sources, "KERNELS", copy)
    monkeypatch.setattr(sources, "INCLUDE", copy / "include")
    return copy


def remove(path, pattern, which):
    text = sources.without_comments(sources.read(path))
    found = list(re.finditer(pattern, text))[which]
    path.write_text(text[: found.start()] + "(void)0" + text[found.end() :], encoding="utf-8")


def fault_of(name, shape):
    # Setting parameters also makes a new step, which has not read its source yet.
    step = gb.step("matmul", name).with_parameters(**({"SPLITS": 1} if name == "hopper" else {}))
    (m, n, k), dtype = shape, np.float32 if step.family == "simt" else np.float16
    a, b = (np.random.default_rng(0).standard_normal(size).astype(dtype) for size in [(m, k), (k, n)])
    with pytest.raises(gb.KernelFault) as caught:
        gb.matmul(a, b, kernel=step, out_dtype="f4", device="emulator")
    return caught.value


@pytest.mark.parametrize(("name", "pattern", "which"), REMOVALS)
def test_a_kernel_without_a_wait_races(kernels, name, pattern, which):
    remove(kernels / "matmul" / f"{name}.cu", pattern, which)
    assert fault_of(name, (64, 64, 1024)).kind == "race"


@pytest.mark.parametrize(("header", "pattern"), HOPPER_REMOVALS)
def test_a_producer_or_consumer_without_a_wait_races(kernels, header, pattern):
    remove(kernels / "include" / "gemm" / header, pattern, 0)
    assert fault_of("hopper", (64, 64, 1024)).kind == "race"


@pytest.mark.parametrize(("pattern", "which"), STAGING_REMOVALS)
def test_a_staging_buffer_without_a_wait_races(kernels, pattern, which):
    remove(kernels / "include" / "gemm" / "staging.cuh", pattern, which)
    assert fault_of("overlapped", (128, 256, 64)).kind == "race"


@pytest.mark.parametrize(
    "pattern",
    [
        r"turn\.empty\[[\w.]*\]\.wait\(.*?\)",
        r"turn\.full\[[\w.]*\]\.wait\(.*?\)",
        r"ring\.full.*\.wait\(.*?\)",
    ],
)
def test_a_role_of_blackwells_without_its_wait_is_caught(kernels, pattern):
    remove(kernels / "matmul" / "blackwell.cu", pattern, 0)
    assert fault_of("blackwell", (256, 1536, 64)).kind in ("race", "hang")  # if a barrier is lapped


def test_a_ring_whose_stages_are_never_released_hangs(kernels):
    remove(kernels / "matmul" / "warp_specialized.cu", r"release\(slot\.previous\(\)\)", 0)
    fault = fault_of("warp_specialized", (64, 64, 1024))
    assert fault.kind == "hang"
    assert re.search(r"waits on the mbarrier at byte \d+ of `\w+`.* has had 0 of 8 arrivals", str(fault))
