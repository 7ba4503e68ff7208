"""Every registered kernel, on the shapes that trip up other people's."""

import re

import numpy as np
import pytest
from arrays import assert_same, host, integers, on, product
from facts import HAS_TILE_COMPILER, HAS_TRITON, is_tile, is_triton, runs_on, skip_unless_runnable

import gemmbook as gb
from gemmbook.measure import verify
from gemmbook.measure.case import Case
from gemmbook.ops.registry import SPECS, why_not_runnable
from gemmbook.runtime.emulated import Emulator

ARCHS = 75, 80, 86, 89, 90, 100, 120
SHAPES = [
    (1, 1, 1),
    (2, 4, 3),
    (33, 32, 32),
    (35, 79, 19),
    (128, 128, 64),
    (256, 128, 256),
    (1, 705, 705),
    (0, 5, 3),
    (5, 0, 3),
    (5, 3, 0),
]


def each(*ops):
    steps = [step for op in ops for step in gb.kernels(op)]
    return pytest.mark.parametrize("step", steps, ids=lambda step: f"{step.op}-{step.name}")


@pytest.mark.slow
@each("matmul")
def test_matmul_is_exact_on_awkward_shapes(step, device):
    skip_unless_runnable(step, device)
    dtype = step.dtypes[0]
    for m, n, k in SHAPES:
        a, b = integers((m, k), dtype), integers((k, n), dtype, 1)
        got = gb.matmul(on(device, a), on(device, b), kernel=step.name, out_dtype=np.float32, device=device)
        assert_same(got, product(a, b, np.float32))


@each("matmul")
def test_matmul_is_within_tolerance_in_its_last_type(step, device):
    skip_unless_runnable(step, device)
    assert verify("matmul", step, (135, 179, 83), step.dtypes[-1], device=device).ok


@each("matmul")
def test_alpha_and_beta_on_views_that_start_one_element_in(step, device):
    skip_unless_runnable(step, device)
    dtype = step.dtypes[0]
    a, b, c = integers((20, 25), dtype), integers((24, 41), dtype, 1), integers((20, 42), np.float32, 2)
    out = on(device, c)
    inputs = on(device, a)[:, 1:], on(device, b)[:, 1:]
    gb.matmul(*inputs, kernel=step, out=out[:, 1:-1], alpha=2, beta=-0.5, device=device)
    c[:, 1:-1] = product(a[:, 1:], b[:, 1:], np.float32, 2, -0.5, c[:, 1:-1])
    assert_same(out, c)


@each("transpose", "copy")
def test_movement_keeps_every_bit_and_writes_nothing_outside(step, device):
    skip_unless_runnable(step, device)
    op = getattr(gb, step.op)
    for shape in [(1, 1), (33, 65), (64, 128), (130, 67), (0, 4)]:
        bits = np.random.default_rng(0).integers(0, 2**32, shape, np.uint32)  # NaNs of all kinds among them
        expected = bits.T if step.op == "transpose" else bits
        room = on(device, np.full(bits.size + 16, 7, np.uint32))
        out = room[8 : 8 + bits.size].view(np.float32).reshape(expected.shape)
        op(on(device, bits.view(np.float32)), kernel=step.name, out=out, device=device)
        np.testing.assert_array_equal(host(room), np.concatenate([[7] * 8, expected.ravel(), [7] * 8]))


@each(*SPECS)
def test_assembles_for_the_oldest_gpu_that_it_supports(step):
    if is_tile(step) and not HAS_TILE_COMPILER:
        pytest.skip("needs the `tile` extra")
    if is_triton(step) and not HAS_TRITON:
        pytest.skip("needs the `triton` extra")
    arch = next(arch for arch in ARCHS if runs_on(step, arch))
    calls = Case.of(step.op, 256, step.dtypes[0]).plan(step, Emulator(arch)).calls
    assert any(call.main for call in calls)
    for call in calls:
        program = call.variant.compile(arch).program(arch)
        assert program.cubin.startswith(b"\x7fELF") and arch in program.cubin[48:52]  # the ELF's flags
        if call.main and is_tile(step):
            # There is no PTX, but the compiler names its instruction. TF32's and float64's are less deep.
            assert re.findall(r"Tensor-core (\w+)\s+= note: Shape = (.*)", program.remarks) == [
                ("SM80", "[16, 8, 16]")
            ]
        else:
            assert f".entry {program.entry}(" in program.ptx
            # Before sm_89, NVIDIA's header rounds to FP8 in software, by way of a double.
            assert ".f64" not in program.ptx or (call.main and step.op == "quantize")
            uses_tf32 = step.op == "tf32_matmul" or step.name == "split_direct"  # whose halves are TF32
            assert (".tf32" in program.ptx) == (call.main and uses_tf32)


@each(*SPECS)
def test_a_step_claims_the_devices_that_can_run_it(step):
    claimed = [arch for arch in ARCHS if step.supports(arch)]
    assert claimed == [arch for arch in ARCHS if runs_on(step, arch)], "the tests' own list is in facts.py"
    assert step.emulated != is_tile(step)
    accepted = [arch for arch in ARCHS if not why_not_runnable(step, step.dtypes[0], Emulator(arch))]
    assert accepted == ([] if is_tile(step) or (is_triton(step) and not HAS_TRITON) else claimed)


def test_every_file_in_an_ops_folder_is_launched():
    launched = {step.path for step in gb.kernels()}
    launched |= {
        call.variant.path
        for op, spec in SPECS.items()
        for pattern in [(256,), (4096, 16), (1, 1, 2**15)]
        for call in Case.of(op, spec.fitted(pattern), spec.dtypes[0]).plan("auto", Emulator()).calls
    }
    for folder in {step.path.parent for step in gb.kernels()}:
        assert set(folder.glob("*.[cp][uy]")) <= launched
