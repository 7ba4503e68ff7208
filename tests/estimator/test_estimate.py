"""The estimate: its accuracy against recorded times, the limits that it names, and its interface."""

import statistics
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import gemmbook as gb
from benchmarks.estimate.__main__ import compared, corpus, in_order, recorded
from benchmarks.estimate.probes import probes
from gemmbook import views
from gemmbook.checker.marks import Scheme
from gemmbook.estimator.coalescer import coalesce
from gemmbook.programs import run_program

LAUNCHES = {launch.label: launch for launch in [*(each for _, _, each in corpus()), *probes()]}
SCALE = """__global__ void scale(const float* x, float* y, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) {
    float v = x[i];
    atomicAdd(y, v);
  }
}"""


def starting(text):
    (launch,) = [launch for label, launch in LAUNCHES.items() if label.startswith(text)]
    return launch


def test_every_launch_has_a_recorded_time():
    assert recorded("h200").keys() <= recorded("h100").keys() == LAUNCHES.keys()


@pytest.mark.slow
def test_accuracy_on_families_that_were_held_out():
    jobs = "10000 rows of 8", "7×7 256", "columns 1000×1000", "add up 10000", "options 4194304", "grey 4096"
    rows = list(compared([each for each in corpus() if each[2].job in jobs], "h100"))
    factors = [row.factor for row in rows]
    assert len(rows) == 16 and all(row.held_out for row in rows)
    assert statistics.median(factors) < 1.15 and max(factors) < 2
    assert statistics.mean(in_order(rows)) > 0.9


@pytest.mark.slow
@pytest.mark.parametrize(
    ("text", "limit"),
    [
        ("add 1000: by_fours", "launch"),
        ("add 2097152: by_fours", "DRAM"),
        ("add 2097152: plain<<<65536", "block starts"),
        ("add 262144: grid_stride<<<32,", "latency"),
        ("transpose 2048: read_rows<<<(8,", "L2"),
        ("transpose 2048: tiles<0>", "shared memory"),
        ("sum 1048576: all_atomic", "atomics"),
        ("sum 1048576: interleaved", "instruction issue"),
        ("sine 1048576: fast_sine", "special function pipe"),
        ("own_histogram of 8192", "local memory"),
        ("matvec 512×512: thread_a_row", "partial wave"),
        ("matmul 1024×1024×1024 float32: conflict_free(", "spills"),
        ("matmul 4096×4096×4096 float16→float32: overlapped", "tensor cores"),
        ("gravity 1024: exact<double>", "latency"),
        ("300 turns in float16: singly", "FP16 pipe"),
        ("look up among 1024: from_constant", "constant memory"),
        ("dot of 32768 floats: dot_in_shared", "atomics"),
        ("constant table of 1024, 1 uses: probe<<<1056, 256", "constant memory"),
        ("swap in 64:", "atomics"),
        ("lock of 16:", "other blocks"),
        ("scan 131072: scan<true, 1>", "other blocks"),
        ("diffuse 2097152: diffuse<<<132", "latency"),
        ("queue of 16000:", "latency"),
        ("softmax of 16777216:", "latency"),
        ("32768 segments: thread_a_segment", "latency"),
        ("reverse 4096:", "DRAM"),
        ("sweep in 33554432:", "L2"),
        ("smooth: smooth<4><<<128", "DRAM"),
        ("exchange 16777216:", "L1"),
        ("fragments of 2048: staged<0>", "shared memory"),
        ("flat transpose (3500, 4500): scatter", "L2"),
        ("match among 1000:", "shared memory"),
        ("shared latency, 32 in a bank ×2000", "latency"),
        ("L2 store, 4 words a lane ×16: probe<<<132, 32>", "L2"),
    ],
)
def test_each_limit_is_named(text, limit):
    launch = starting(text)
    found = launch.estimate("h100")
    assert found.limit == limit and found.advice in repr(found)
    assert 1 / 1.4 < found.seconds / recorded("h100")[launch.label] < 1.4


@pytest.mark.slow
def test_an_h200_has_faster_memory():
    launch = starting("add 33554432: by_fours")
    assert launch.estimate("h200").seconds == pytest.approx(recorded("h200")[launch.label], rel=0.1)


@pytest.mark.slow
def test_it_repeats_names_the_line_and_changes_nothing():
    kernel, x, y = gb.Kernel(SCALE, "scale"), np.ones(1 << 16, np.float32), np.zeros(1, np.float32)
    found = kernel.estimate(256, 256, (x, y, x.size))
    assert found == kernel.estimate(256, 256, (x, y, x.size))
    assert y[0] == 0 and found.remarks == ()
    assert found.lines[5] > 0.9 and sum(found.lines.values()) == pytest.approx(1)
    assert "estimated" in repr(found) and "atomicAdd(y, v);" in repr(found)
    assert "5: atomicAdd(y, v);" in views.estimated(found).alt

    from_ptx = gb.Kernel.from_ptx(kernel.ptx, "scale", source=SCALE).estimate(256, 256, (x, y, x.size))
    assert from_ptx.seconds == pytest.approx(found.seconds, rel=0.01) and from_ptx.lines[5] > 0.9
    with pytest.raises(ValueError, match="'h100', 'h200'; got 'a100'"):
        kernel.estimate(256, 256, (x, y, x.size), gpu="a100")


@pytest.mark.slow
def test_uneven_work_and_an_unknown_length_are_remarked_on():
    source = """__global__ void spin(float* x, float step) {
      for (float t = 0; t < blockIdx.x; t += step) x[blockIdx.x] = x[blockIdx.x] * t + 1;
    }"""
    kernel, x = gb.Kernel(source, "spin"), np.zeros(500, np.float32)
    assert "varies from block to block" in kernel.estimate(500, 1, (x, 1.0)).remarks[0]
    assert "lower bound" in kernel.estimate(2, 1, (x, 1e-7)).remarks[0]


@pytest.mark.slow
def test_blocks_that_go_one_at_a_time():
    source = """__global__ void chain(volatile int* done) {
      while (blockIdx.x && !done[blockIdx.x - 1]);
      done[blockIdx.x] = 1;
    }"""
    done = np.zeros(132, np.int32)
    found = gb.Kernel(source, "chain").estimate(132, 1, (done,))
    assert found.seconds == pytest.approx(recorded("h100")["relay ×1: probe<<<132, 1>>>"], rel=0.25)
    assert found.limit == "other blocks" and found.lines[2] > 0.9 and not done.any()
    assert "wait for one another" in found.remarks[0]


@pytest.mark.slow
def test_one_long_thread_is_found():
    source = """__global__ void repeat(const int* turns, float* y) {
      int i = blockIdx.x * 32 + threadIdx.x;
      for (int turn = turns[i]; turn > 0; turn--) y[i] = y[i] * y[i] + 1;
    }"""
    kernel, turns, y = gb.Kernel(source, "repeat"), np.ones(64_000, np.int32), np.zeros(64_000, np.float32)
    even = kernel.estimate(2000, 32, (turns, y))
    turns[12_345] = 100_000
    uneven = kernel.estimate(2000, 32, (turns, y))
    assert uneven.seconds > 50 * even.seconds and "varies" in uneven.remarks[0] and not even.remarks


@pytest.mark.slow
def test_a_cooperative_grid_has_to_fit():
    launch = starting("diffuse 32768: diffuse<<<132")
    with pytest.raises(ValueError, match="resident at once"):
        replace(launch, grid=5000).estimate("h100")


@pytest.mark.slow
def test_a_loop_around_one_that_is_too_long_to_run_is_counted():
    source = """__global__ void nested(float* x, int outer, int inner) {
      for (int i = 0; i < outer; i++) {
        float sum = x[i];
        for (int j = 0; j < inner; j++) sum = sum * sum + 1;
        x[i] = sum;
      }
    }"""
    kernel, x = gb.Kernel(source, "nested"), np.zeros(100, np.float32)
    once, often = (kernel.estimate(1, 32, (x, outer, 10**8)).seconds for outer in (1, 100))
    assert often / once == pytest.approx(100, rel=0.05)


@pytest.mark.slow
def test_a_loop_whose_turns_grow_takes_quadratic_time():
    source = """__global__ void triangle(float* x, int n) {
      for (int i = 0; i < n; i++) for (int j = 0; j < i; j++) x[j % 32] += 1;
    }"""
    kernel, x = gb.Kernel(source, "triangle"), np.zeros(32, np.float32)
    short, long = (kernel.estimate(1, 1, (x, n)).seconds for n in (10**4, 10**5))
    assert long / short == pytest.approx(100, rel=0.1)


@pytest.mark.slow
def test_zeros_divide_slowly():
    usual, zeros = (starting(f"divide {what}").estimate("h100") for what in ("normal numbers", "zeros"))
    assert zeros.seconds > 1.5 * usual.seconds


@pytest.mark.slow
def test_atomic_sums_of_halves_have_to_try_again():
    source = """#include <cuda_fp16.h>
    template <class T> __global__ void count(const int* at, T* sums) {
      atomicAdd(sums + at[blockIdx.x * 256 + threadIdx.x], T(1));
    }"""
    at = np.random.default_rng(0).integers(0, 50_000, 1 << 20, np.int32)
    single, half = (
        gb.Kernel(source, f"count<{name}>").estimate(4096, 256, (at, np.zeros(50_000, dtype)))
        for name, dtype in [("float", np.float32), ("__half", np.float16)]
    )
    assert half.seconds > 5 * single.seconds and "try again" in half.remarks[0] and not single.remarks


@pytest.mark.slow
def test_a_vast_output_is_not_copied():
    resource = pytest.importorskip("resource")
    kernel = gb.Kernel("__global__ void ones(float* y) { y[blockIdx.x * 256u + threadIdx.x] = 1; }", "ones")
    y, before = np.zeros(1 << 29, np.float32), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    assert kernel.estimate(y.size // 256, 256, (y,)).seconds > y.nbytes / 3.35e12
    assert resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before < 1 << 20 and not y[:256].any()  # KiB


@pytest.mark.slow
def test_tiles_that_tma_multicasts_come_from_l2_and_seldom_from_dram():
    a = np.zeros((6144, 6144), np.float16)
    found = gb.estimate("matmul", a, a, kernel="clustered")
    assert found.limit == "tensor cores" and found.busy["L2"] > 0.6 > found.busy["DRAM"]


@pytest.mark.slow
def test_an_op_adds_up_its_launches():
    found = gb.estimate("softmax", np.zeros((64, 32768), np.float32), kernel="split")
    assert len(found.launches) == 2 and found.seconds == sum(each.seconds for each in found.launches)
    with pytest.raises(ValueError, match="nothing to estimate"):
        gb.estimate("softmax", np.zeros((0, 8), np.float32))


@pytest.mark.slow
def test_a_budget_of_time_fails_a_right_but_serial_kernel():
    source = """
    __global__ void serial(const float* x, float* y, int N) {
      if (blockIdx.x == 0) for (int i = threadIdx.x; i < N; i += blockDim.x) y[i] = 2 * x[i];
    }
    __global__ void parallel(const float* x, float* y, int N) {
      int i = blockIdx.x * blockDim.x + threadIdx.x;
      if (i < N) y[i] = 2 * x[i];
    }"""
    problem = gb.Problem("double", inputs={"x": "N"}, outputs={"y": "N"}, reference=lambda x: 2 * x)
    scheme, marks = Scheme(budget={"microseconds": 200}), {}
    for name, launch in ("serial", {"grid": lambda n: 1}), ("parallel", {"tile": 256}):
        report = gb.check(gb.Kernel(source, name), problem, 256, device="emulator", estimate=True, **launch)
        assert "not a measurement" in repr(report)
        marks[name] = scheme.mark(Path(name), report, True)
    assert (marks["serial"].points, marks["parallel"].points) == (2, 3)
    assert "microseconds is" in marks["serial"].why_over


def test_requests_are_coalesced_as_sets_of_bytes_say():
    rng = np.random.default_rng(0)
    widths, masks = rng.choice([1, 4, 8, 16], 200), rng.integers(1, 1 << 32, 200)
    addresses = rng.integers(0, 1 << rng.integers(1, 12, (200, 1)), (200, 32)) * widths[:, None]
    found, lines = coalesce(addresses, masks, widths, np.zeros(200, bool))
    rows = iter(zip(*(each.tolist() for each in lines), strict=True))
    for row, mask, width, count in zip(addresses, masks, widths, found["lines"], strict=True):
        touched = {at + byte for lane, at in enumerate(row) if mask >> lane & 1 for byte in range(width)}
        own = [next(rows) for _ in range(count)]
        sectors = {
            4 * line + s: partial >> s & 1
            for line, bits, partial, *_ in own
            for s in range(4)
            if bits >> s & 1
        }
        assert sectors == {at // 32: not {*range(at & -32, (at & -32) + 32)} <= touched for at in touched}


@pytest.mark.slow
def test_a_programs_events_show_the_estimate(tmp_path, capfd):
    main = """int main() {
      float *x, *y, ms; cudaEvent_t start, stop;
      cudaMalloc(&x, 1 << 18), cudaMalloc(&y, 4), cudaMemset(x, 0, 1 << 18), cudaMemset(y, 0, 4);
      cudaEventCreate(&start), cudaEventCreate(&stop), cudaEventRecord(start);
      for (int i = 0; i < 3; i++) scale<<<256, 256>>>(x, y, 1 << 16);
      cudaEventRecord(stop), cudaEventSynchronize(stop), cudaEventElapsedTime(&ms, start, stop);
      printf("%f", ms);
    }"""
    (path := tmp_path / "timed.cu").write_text(f"#include <cstdio>\n{SCALE}\n{main}")
    assert run_program([path], estimate_for="h100") == 0
    x = np.zeros(1 << 16, np.float32)
    each = gb.Kernel(SCALE, "scale").estimate(256, 256, (x, x[:1].copy(), x.size))
    out, err = capfd.readouterr()
    assert float(out) == pytest.approx(3000 * each.seconds, rel=0.02) and err.count("limited by atomics") == 1


@pytest.mark.slow
def test_a_programs_events_count_cublas_and_copies_within_the_gpu(tmp_path, capfd):
    (path := tmp_path / "timed.cu").write_text("""#include <cstdio>
    #include <cublas_v2.h>
    int main() {
      float *a, *c, one = 1, zero = 0, ms, host[4]; cudaEvent_t start, stop; cublasHandle_t handle;
      cudaMalloc(&a, 1 << 20), cudaMalloc(&c, 1 << 20), cublasCreate(&handle);
      cudaEventCreate(&start), cudaEventCreate(&stop), cudaEventRecord(start);
      cudaMemset(a, 0, 1 << 20);
      cublasSgemm(handle, CUBLAS_OP_N, CUBLAS_OP_N, 512, 512, 512, &one, a, 512, a, 512, &zero, c, 512);
      cudaMemcpy(host, c, sizeof(host), cudaMemcpyDeviceToHost);
      cudaEventRecord(stop), cudaEventSynchronize(stop), cudaEventElapsedTime(&ms, start, stop);
      printf("%f", 1000 * ms);
    }""")
    assert run_program([path], estimate_for="h100") == 0
    microseconds = 2 * 1.3 + (2**20 / 3.35e6 + 2 * 512**3 / 66.9e6) / 0.8
    assert float(capfd.readouterr().out) == pytest.approx(microseconds, rel=0.01)
