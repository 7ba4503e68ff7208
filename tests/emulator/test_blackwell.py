"""Blackwell's mistakes, pairs and launch control, in a kernel of inline PTX."""

import re
from functools import cache
from pathlib import Path

import numpy as np
import pytest

import gemmbook as gb
from gemmbook import views

SOURCE = Path(__file__).with_name("blackwell.cu").read_text(encoding="utf-8")
MISTAKES = re.findall(r"\w+", re.search(r"enum \{(.*?)\}", SOURCE, re.DOTALL)[1])
A, B = (np.random.default_rng(rows).integers(-4, 5, (rows, 32)).astype(np.float16) for rows in (1024, 64))
PRODUCT = A.astype(np.float32) @ B.T.astype(np.float32)


@cache
def kernel(blocks=1):
    return gb.Kernel(f"#define BLOCKS {blocks} {SOURCE}", "product", arch="sm_100a")


def arguments(mistake="NONE"):
    return A, B, np.zeros_like(PRODUCT), np.zeros(8, np.int32), MISTAKES.index(mistake)


def line_of(text):
    return SOURCE[: SOURCE.index(text)].count("\n") + 1


@pytest.mark.slow
@pytest.mark.parametrize("blocks", [1, 2])
def test_the_first_clusters_cancel_the_rest_and_do_their_tiles(blocks):
    _, _, c, by, _ = args = arguments()
    trace = kernel(blocks).trace(8, 128, args)
    assert (c == PRODUCT).all()
    assert {*by} == {*range(2 * blocks)}
    assert trace.tensor_flops == trace.lines[line_of("tcgen05.mma")].flops == 2 * 1024 * 64 * 32
    assert "tensor memory   64 columns; 262,144 bytes loaded, 0 stored" in repr(trace)


@pytest.mark.parametrize(
    ("mistake", "kind", "line", "words"),
    [
        ("NO_WAIT", "race", "tcgen05.ld", "no wait on the mbarrier of a tcgen05.commit"),
        ("EARLY_REFILL", "race", "tile[i / 256", "a stage is refilled while still in use"),
        ("WRONG_LANES", "out-of-bounds", "tcgen05.ld", "warp 1 can reach only lanes 32 to 63"),
        ("FEW_COLUMNS", "out-of-bounds", "tcgen05.mma", "its block holds columns 0 to 31"),
        ("NO_FREE", "leak", "tcgen05.alloc", "exits without freeing"),
        ("ODD_COUNT", "out-of-bounds", "tcgen05.alloc", "asks for 96 columns"),
        ("BAD_SHAPE", "out-of-bounds", "tcgen05.mma", "M = 32 and N = 64"),
        ("BAD_TYPE", "out-of-bounds", "tcgen05.mma", "the types 2 for A"),
        ("WGMMA_DESCRIPTOR", "out-of-bounds", "tcgen05.mma", "made for wgmma"),
        ("ADDS_FIRST", "uninitialized", "tcgen05.mma", "adds to its accumulator"),
        ("NO_FENCE", "race", "tcgen05.mma", "no fence.proxy.async"),
        ("EARLY_FREE", "race", "tcgen05.dealloc", "It frees columns 0 to 63"),
        ("ALL_ALLOCATE", "hang", "tcgen05.alloc", "already holds 512"),
        ("NO_STORE_WAIT", "race", "tcgen05.mma", "no tcgen05.wait::st"),
        ("WHOLE_WARP", "race", "tcgen05.mma", "issued by one thread"),
        ("LONG_STRIDE", "out-of-bounds", "tcgen05.mma", "of A gives a tile .* `a`, which has 8,192"),
    ],
)
def test_a_mistake_is_named(mistake, kind, line, words):
    with pytest.raises(gb.KernelFault, match=words) as caught:
        kernel().launch(1, 128, arguments(mistake), device="emulator")
    assert caught.value.kind == kind
    assert 0 <= caught.value.line - line_of(line) <= 2  # an asm statement has several lines


@pytest.mark.parametrize(
    ("mistake", "kind", "line", "words"),
    [
        ("PEER_LEAVES", "race", "tcgen05.mma", "one block of the pair leaves early|each block must wait"),
        ("ONE_FREES", "leak", "tcgen05.alloc", "one warp in each block"),
        ("BAD_SHAPE", "out-of-bounds", "tcgen05.mma", "those of the whole pair"),
    ],
)
def test_a_mistake_in_a_pair_is_named(mistake, kind, line, words):
    with pytest.raises(gb.KernelFault, match=words) as caught:
        kernel(2).launch(2, 128, arguments(mistake), device="emulator")
    assert caught.value.kind == kind
    assert 0 <= caught.value.line - line_of(line) <= 2 or "It frees" in str(caught.value)


def test_only_a_b200_runs_tcgen05_and_it_has_no_wgmma():
    source = f"#define BLOCKS 1 {SOURCE}"
    assert gb.Kernel(source, "product").program().target == "sm_100a"
    assert gb.Kernel.from_ptx(kernel().ptx, "product").program().target == "sm_100a"
    for arch in "sm_90a", "sm_120a":
        with pytest.raises(gb.CompileError, match=f"not supported on .target '{arch}'"):
            gb.Kernel(source, "product", arch=arch)
    hopper = gb.Kernel('__global__ void k() { asm volatile("wgmma.fence.sync.aligned;"); }', "k")
    with gb.emulate("b200"), pytest.raises(gb.DeviceError, match="sm_100 lacks"):
        hopper.launch(1, 128, (), device="emulator")
    hopper.launch(1, 128, (), device="emulator")


def test_a_form_that_no_known_code_has_checked_is_refused():
    with pytest.raises(gb.UnsupportedInstruction, match="negation"):
        kernel().launch(1, 128, arguments("NEGATED"), device="emulator")


def test_it_is_not_estimated_as_if_an_h100_could_run_it():
    with pytest.raises(ValueError, match="no estimate"):
        kernel().estimate(8, 128, arguments())


def test_a_stop_shows_tensor_memory():
    stop = kernel().stop(2, 128, arguments(), line=line_of("by[tile] ="), at_block=1, watch=["tile"])
    assert (stop.tensor_memory == PRODUCT[128:256]).all()
    assert "tensor memory = [[" in repr(stop)
    assert "tensor memory" in views.stopped(stop).alt


def test_a_kernel_for_sm_100a_sees_a_b200():
    source, out = (
        '__global__ void k(int* n) { asm("mov.u32 %0, %nsmid;" : "=r"(*n)); }',
        np.zeros(1, np.int32),
    )
    gb.Kernel(source, "k", arch="sm_100a").launch(1, 1, (out,), device="emulator")
    assert out == 148
    plain = gb.Kernel(source, "k")
    with gb.emulate("b200"):
        plain.launch(1, 1, (out,), device="emulator")
    assert out == 148
    plain.launch(1, 1, (out,), device="emulator")
    assert out == 132


def test_pairs_of_floats_and_extremes_of_three():
    source = """__global__ void k(const unsigned long long* x, unsigned long long* pairs, float* extremes) {
      const float* f = (const float*)x;
      asm("fma.rn.f32x2 %0, %1, %2, %3;" : "=l"(pairs[0]) : "l"(x[0]), "l"(x[1]), "l"(x[2]));
      asm("sub.f32x2 %0, %1, %2;" : "=l"(pairs[1]) : "l"(x[0]), "l"(x[1]));
      asm("mul.rz.ftz.f32x2 %0, %1, %2;" : "=l"(pairs[2]) : "l"(x[0]), "l"(x[1]));
      asm("max.f32 %0, %1, %2, %3;" : "=f"(extremes[0]) : "f"(f[0]), "f"(f[1]), "f"(f[2]));
      asm("min.f32 %0, %1, %2, %3;" : "=f"(extremes[1]) : "f"(f[0]), "f"(f[1]), "f"(f[2]));
    }"""
    x, pairs, extremes = np.float32([2, -3, 5, 7, 1, 4]), np.zeros(6, np.float32), np.zeros(2, np.float32)
    args = x.view(np.uint64), pairs.view(np.uint64), extremes
    gb.Kernel(source, "k", arch="sm_100a").launch(1, 1, args, device="emulator")
    assert (pairs.tolist(), extremes.tolist()) == ([11, -17, -3, -10, 10, -21], [5, -3])


def test_mixed_precision_and_reductions_of_floats():
    source = """__global__ void k(const unsigned short* h, const float* x, float* out) {
      float v = x[threadIdx.x];
      asm("add.f32.f16 %0, %1, %2;" : "=f"(out[0]) : "h"(h[0]), "f"(x[0]));
      asm("fma.rn.f32.bf16 %0, %1, %1, %2;" : "=f"(out[1]) : "h"(h[1]), "f"(x[0]));
      asm("max.abs.f32 %0, %1, %2, %3;" : "=f"(out[2]) : "f"(x[0]), "f"(x[1]), "f"(x[2]));
      asm("redux.sync.max.f32 %0, %1, -1;" : "=f"(out[3]) : "f"(v));
      asm("redux.sync.min.f32 %0, %1, -1;" : "=f"(out[4]) : "f"(v));
      asm("redux.sync.min.abs.f32 %0, %1, -1;" : "=f"(out[5]) : "f"(v));
      asm("redux.sync.min.NaN.f32 %0, %1, -1;" : "=f"(out[6]) : "f"(v));
    }"""
    x, out = np.float32([-4097.25, *range(-31, -1), np.nan]), np.zeros(7, np.float32)
    halves = np.uint16([np.float16(1.5).view(np.uint16), 0x4040])  # the second is 3 in bfloat16
    gb.Kernel(source, "k", arch="sm_100a").launch(1, 32, (halves, x, out), device="emulator")
    np.testing.assert_array_equal(out, [-4095.75, -4088.25, 4097.25, -2, -4097.25, 2, np.nan])


def test_matrices_of_bytes_are_transposed():
    source = """__global__ void k(const uint4* x, uint2* fragments, uint4* rows) {
      __shared__ uint4 tile[16];
      unsigned t = threadIdx.x, row = __cvta_generic_to_shared(tile + t % 16), a, b;
      if (t < 16) tile[t] = x[t];
      __syncwarp();
      asm volatile("ldmatrix.sync.aligned.m16n16.x1.trans.shared.b8 {%0, %1}, [%2];"
                   : "=r"(a), "=r"(b) : "r"(row) : "memory");
      fragments[t] = {a, b};
      asm volatile("stmatrix.sync.aligned.m16n8.x2.trans.shared.b8 [%0], {%1, %2};"
                   :: "r"(row), "r"(__byte_perm(a, b, 0x5410)), "r"(__byte_perm(a, b, 0x7632)) : "memory");
      if (t < 16) rows[t] = tile[t];
    }"""
    x, (fragments, rows) = np.arange(256, dtype=np.uint8).reshape(16, 16), np.zeros((2, 16, 16), np.uint8)
    args = [each.view(np.uint32) for each in (x, fragments, rows)]
    gb.Kernel(source, "k", arch="sm_100a").launch(1, 32, args, device="emulator")
    assert (fragments.reshape(8, 4, 2, 4).transpose(1, 3, 2, 0).reshape(16, 16) == x).all()
    assert (rows == x.reshape(4, 2, 2, 16).swapaxes(0, 1).reshape(16, 16)).all()
