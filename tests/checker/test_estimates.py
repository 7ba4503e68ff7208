"""The estimate in a report, and a budget of time."""

import os
import pickle

import numpy as np
import pytest
from checker.plain import COALESCED, COPY
from cli.conftest import gemmbook  # noqa: F401
from IPython.lib.pretty import pretty

import gemmbook as gb
from gemmbook import ops
from gemmbook.checker import examples
from gemmbook.checker.estimates import must_run
from gemmbook.checker.files import Source
from gemmbook.checker.full_size import affordable_size, full_size
from gemmbook.checker.grading import Grader
from gemmbook.checker.marks import Scheme
from gemmbook.checker.settings import Settings
from gemmbook.checker.submission import Submission
from gemmbook.measure.case import Case
from gemmbook.measure.estimates import estimate_step

# ruff: noqa: F811
pytestmark = pytest.mark.slow

DOUBLE = gb.Problem("double", inputs={"x": "N"}, outputs={"y": "N"}, reference=lambda x: 2 * x)
TWICE = """__global__ void twice(const float* x, float* y, int N) {
  for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < N; i += gridDim.x * blockDim.x) y[i] = 2 * x[i];
}"""
LAUNCHERS = """
__global__ void number(int* at, int N) {
  int i = blockIdx.x * 256 + threadIdx.x;
  if (i < N) at[i] = i;
}
__global__ void scatter(const float* x, float* y, const int* at, int N) {
  int i = blockIdx.x * 256 + threadIdx.x;
  if (i < N) y[at[i]] = 2 * x[at[i]];
}
void one_warp(const float* x, float* y, int N) { twice<<<1, 32>>>(x, y, N); }
void ten_times(const float* x, float* y, int N) {
  for (int n = 0; n < 10; n++) twice<<<(N + 255) / 256, 256>>>(x, y, N);
}
void staged(const float* x, float* y, int N) {
  float* own;
  cudaMalloc(&own, N * sizeof(float));
  cudaMemcpy(own, x, N * sizeof(float), cudaMemcpyDeviceToDevice);
  cudaMemset(y, 0, N * sizeof(float));
  twice<<<(N + 255) / 256, 256>>>(own, y, N);
  cudaFree(own);
}
void indexed(const float* x, float* y, int N) {
  int* at;
  cudaMalloc(&at, N * sizeof(int));
  number<<<(N + 255) / 256, 256>>>(at, N);
  scatter<<<(N + 255) / 256, 256>>>(x, y, at, N);
  cudaFree(at);
}"""


def test_a_pass_has_an_estimate_which_is_made_when_it_is_shown(monkeypatch):
    monkeypatch.delenv("GEMMBOOK_ESTIMATE")
    report = COPY.check()
    assert report.ok and report.estimated is True
    assert "not a measurement, for size 16777216" in repr(report) and "machine-dependent" not in repr(report)
    assert "[machine-dependent]" in pretty(report) and "gb-varies" in report._repr_html_()
    own, book = report.estimates.own, {each.kernel: each for each in report.estimates.book}
    assert own.limit == "DRAM" and own.microseconds == pytest.approx(book[COPY.name].microseconds, rel=0.1)
    assert pickle.loads(pickle.dumps(report)).as_dict() == report.as_dict()


def test_a_kernel_that_cannot_be_estimated_passes_with_the_reason():
    kernel = gb.Kernel(TWICE.replace("{", "{ assert(N < 1 << 22);", 1), "twice")
    report = gb.check(kernel, DOUBLE, 256, tile=256, device="emulator", estimate=True)
    assert report.ok and not report.estimates and "not estimated, because at size 16777216" in repr(report)
    mark = Scheme(budget={"microseconds": 10**6}).mark("twice.cu", report, True)
    assert mark.points == 2 and "no estimate" in str(mark)


def test_a_steps_estimate_is_kept_for_its_code(monkeypatch):
    case, step = Case.of("transpose", 256), gb.step("transpose", "tiled")
    first = estimate_step(case, step)
    monkeypatch.setattr(ops, "estimate", None)
    assert estimate_step(case, step) == first
    with pytest.raises(TypeError, match="not callable"):
        estimate_step(Case.of("transpose", 257), step)


@pytest.mark.parametrize(
    ("inputs", "output", "expected"),
    [
        ({"x": "N", "w": "K"}, "N-K+1", (2**24, 9)),
        ({"x": "H W", "w": "R S"}, "H W", (4096, 4096, 9, 9)),
        ({"x": "M K", "w": "K N"}, "M N", (2048, 2048, 2048)),
        ({"x": "M", "w": "N"}, "M+N", (2**23, 2**23)),
        ({"x": "V+1", "w": "E"}, "V", (2**24, 2**24)),
        ({"x": "N", "w": "N"}, "B", (2**24, 256)),
    ],
)
def test_the_size_for_a_problem(inputs, output, expected):
    problem = gb.Problem("any", inputs=inputs, outputs={"y": output}, reference=lambda x, w: x)
    kernel = gb.Kernel("__global__ void f(const float* x, const float* w, float* y) {}", "f")
    assert full_size(Submission.each(kernel, problem)[0]) == expected


def test_the_size_is_lowered_for_data_that_would_not_fit():
    def data(rng, n):
        return {"x": np.ones((n, n), np.uint8)[0]}

    problem = gb.Problem("dear", inputs={"x": "N"}, outputs={"y": "N"}, reference=lambda x: x, data=data)
    assert affordable_size(Submission.each(gb.Kernel(TWICE, "twice"), problem)[0], run=False) == (4096,)


def test_a_launcher_pays_for_its_copies(tmp_path):
    torch = pytest.importorskip("torch")
    (path := tmp_path / "answers.cu").write_text(TWICE + LAUNCHERS)
    kernel = gb.Kernel(TWICE, "twice")

    def staged(x: torch.Tensor, y: torch.Tensor):
        kernel.launch(-(-len(x) // 256), 256, (x.clone(), y.fill_(0), len(x)))

    for submission in (
        Source(launcher="staged").submissions(path, Settings.of(DOUBLE))[0],
        Submission.of_function(staged, Settings.of(DOUBLE))[0],
    ):
        found = examples.estimate(submission, (2**22,), run=False)
        copies = 2 * 1.3e-6 + 3 * 2**24 / (0.8 * 3.35e12)
        assert found.seconds - found.launches[0].seconds == pytest.approx(copies, rel=0.01)
        assert "for copies" in found.remarks[-1]


def test_launchers_are_estimated_and_held_to_a_budget(tmp_path):
    (path := tmp_path / "answers.cu").write_text(TWICE + LAUNCHERS)
    settings = Settings.of(DOUBLE, estimate_at=(2**20,))
    for name, is_needed in ("ten_times", False), ("indexed", True):
        assert must_run(Source(launcher=name).submissions(path, settings)[0], [(50_000,)]) == is_needed
    found = examples.estimate(
        Source(launcher="ten_times").submissions(path, settings)[0], (2**20,), run=False
    )
    assert len(found.launches) == 10 and found.seconds == pytest.approx(10 * found.launches[0].seconds)
    for name, points in ("one_warp", 2), ("indexed", 3):
        (mark,) = Grader(settings, Source(launcher=name), Scheme(budget={"microseconds": 100})).marks([path])
        assert mark.points == points and mark.report.estimates.shape == (2**20,)


def test_a_file_whose_estimate_is_cut_short_still_passes(tmp_path, monkeypatch):
    (path := tmp_path / "twice.cu").write_text(TWICE)
    monkeypatch.setattr(examples, "estimate", lambda *_, **__: os._exit(3))
    (mark,) = Grader(Settings.of(DOUBLE, 256, tile=256), estimate=True).marks([path])
    assert mark.report.ok and "cut short" in mark.report.not_estimated


def test_the_command_estimates_unless_it_is_told_not_to(gemmbook, tmp_path, monkeypatch):
    monkeypatch.delenv("GEMMBOOK_ESTIMATE")
    (path := tmp_path / "copy.cu").write_text(COPY.source)
    words = "check --op copy --block 512 --tile 2048 --device emulator"
    assert "for size 65536 on an H100" in gemmbook(f"{words} --estimate-at 65536", path).out
    assert "H100" not in gemmbook(f"{words} --no-estimate", path).out
    assert gemmbook(f"{words} --estimate-at 99999999999", path).code == 2


@pytest.mark.parametrize(("a", "b"), [("e4m3", "e4m3"), ("e4m3", "e5m2")])
def test_an_fp8_matmul_can_be_checked(a, b):
    source = f"""#include <cuda_fp8.h>
    __global__ void fp8(const __nv_fp8_{a}* A, const __nv_fp8_{b}* B, float* C, int M, int N, int K) {{
      int row = blockIdx.y * 16 + threadIdx.y, col = blockIdx.x * 16 + threadIdx.x;
      if (row >= M || col >= N) return;
      float sum = 0;
      for (int k = 0; k < K; k++) sum += float(A[row * K + k]) * float(B[k * N + col]);
      C[row * N + col] = sum;
    }}"""
    launch = "scaled_matmul", COALESCED.block, COALESCED.grid
    report = gb.check(gb.Kernel(source, "fp8"), *launch, device="emulator")
    assert report.ok and a in report.dtypes[0] and b in report.dtypes[1]
    short = gb.check(gb.Kernel(source.replace("k < K", "k < min(K, 16)"), "fp8"), *launch, device="emulator")
    assert short.failure.shape == (1, 1, 17)


@pytest.mark.parametrize(
    ("op", "expected"), [("rope", (4, 16, 1024, 64)), ("attention", (4, 16, 1024, 64, 1024))]
)
def test_an_op_of_many_sizes_gets_enough_work_to_fill_a_gpu(op, expected):
    assert full_size(Submission(None, Settings.of(op), None, None)) == expected
