"""Blackwell's 16-bit matmuls: right on the emulator, and kept from GPUs that have not run them."""

import numpy as np
import pytest
from arrays import assert_same, integers, product
from hypothesis import given, settings
from hypothesis import strategies as st

import gemmbook as gb
from gemmbook.measure import prebuild, qualification
from gemmbook.measure.case import Case
from gemmbook.plan.launch_record import code_hash
from gemmbook.runtime.emulated import Emulator

STEPS = [step for step in gb.kernels("matmul") if step.family == "blackwell"]
each_step = pytest.mark.parametrize("step", STEPS, ids=lambda step: step.name)
SQUARE = np.ones((256, 256), np.float16)


@pytest.mark.slow
@each_step
@settings(max_examples=6)
@given(st.integers(1, 600), st.integers(1, 600), st.integers(1, 520))
def test_exact_on_ragged_shapes(step, m, n, k):
    """On four multiprocessors, so that a persistent pair has several tiles."""
    a, b = integers((m, k), np.float16), integers((k, n), np.float16, 1)
    got = gb.matmul(a, b, kernel=step, out_dtype=np.float32, device=Emulator(100, 4))
    assert_same(got, product(a, b, np.float32))


@pytest.mark.slow
@pytest.mark.parametrize("kernel", ["two_accumulators(BN=128)", "blackwell(BN=128, STAGES=2)"])
def test_a_pair_goes_round_its_accumulators_and_its_ring_of_answers(kernel):
    a, b = integers((300, 72), np.float16), integers((72, 1400), np.float16, 1)  # 22 tiles
    assert_same(gb.matmul(a, b, kernel=kernel, device=Emulator(100, 2)), product(a, b, np.float16))


@pytest.mark.slow
def test_the_last_step_takes_any_layout_and_fuses():
    step = gb.step("matmul", "blackwell")
    found = dict(qualification.trials(step, "emulator", [], step.dtypes[:1]))
    assert len(found) == 9 and all(found.values()), found
    batch, bias = np.ones((3, 256, 256), np.float16), SQUARE[0]
    plan = gb.explain("matmul", batch, SQUARE.T, bias=bias, activation="gelu", kernel=step, device="emulator")
    assert len(plan.splitlines()) == 1


@each_step
def test_it_assembles_with_no_spills(step):
    for dtype, out_dtype in ("float16", "float32"), ("bfloat16", "bfloat16"):
        (call,) = Case.of("matmul", 256, dtype, out_dtype).plan(step, Emulator(100)).calls
        program = call.variant.compile(100).program(100)
        assert (program.target, program.spill_bytes) == ("sm_100a", 0)
        assert program.cubin.startswith(b"\x7fELF") and "tcgen05.mma" in program.ptx


@pytest.mark.parametrize("arch", [103, 110])
def test_other_gpus_with_tensor_memory_get_their_own_target(arch):
    plan = Case.of("matmul", 256, "float16").plan("paired", Emulator(arch))
    assert plan.calls[0].variant.compile(arch).program(arch).target == f"sm_{arch}a"
    assert {job.target for job in prebuild.jobs(arch, ["matmul"], ["paired"]) if job.name == "paired"} == {
        f"sm_{arch}a"
    }
    assert code_hash(plan)


@pytest.mark.parametrize("arch", [80, 90, 120])
def test_the_rest_are_refused(arch):
    with pytest.raises(
        gb.DeviceError, match=rf"sm_{arch}\) cannot run paired, which needs the tensor memory"
    ):
        gb.matmul(SQUARE, SQUARE, kernel="paired", device=Emulator(arch))


def test_a_copy_of_a_step_needs_no_arch_and_passes_the_checker():
    kernel = gb.Kernel(STEPS[0].source, STEPS[0].name)
    assert kernel.program().target == "sm_100a"
    with pytest.raises(gb.DeviceError, match="sm_120 lacks"):
        kernel.program(120)
    panel = {"box": (64, 64), "swizzle": 128, "dtype": "float16"}
    grid, maps = "(N + 127) // 128, (M + 127) // 128", {"A": panel, "B": panel}
    report = gb.check(kernel, block=128, grid=grid, multiple_of=8, tensor_maps=maps, estimate=True)
    assert report.ok and "no estimate" in str(report)


def test_there_is_traffic_and_no_estimate():
    kib = [gb.trace("matmul", SQUARE, SQUARE, kernel=step).bulk_bytes / 1024 for step in STEPS]
    assert kib == [512, 384, 256, 256, 256 + 128]
    with pytest.raises(ValueError, match="no estimate"):
        gb.estimate("matmul", SQUARE, SQUARE, kernel="paired")
