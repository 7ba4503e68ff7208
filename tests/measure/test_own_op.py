"""An op that gemmbook has never heard of, in one file, gets every tool."""

import json

import numpy as np
import pytest
from arrays import assert_same, integers, on

import gemmbook as gb
from gemmbook import ops, views
from gemmbook.cli import main
from gemmbook.plan import edits

SOURCE = """
#include "types.cuh"
constexpr int THREADS = 64;
extern "C" __global__ void row_a_thread(const Input* A, const Input* x, Output* y, int M, int N) {
  int row = blockIdx.x * THREADS + threadIdx.x;
  if (row >= M) return;
  float sum = 0;
  for (int col = 0; col < N; col++) sum += float(A[row * N + col]) * float(x[col]);
  y[row] = sum;
}
"""


class Matvec(ops.Spec):
    name = "matvec"
    exact_on_integers = True

    def __init__(self, folder):
        self.inputs, self.outputs = {"A": "M N", "x": "N"}, {"y": "M"}
        launcher = ops.DenseLauncher(lambda p, m, n: ((-(-m // p.THREADS),), (p.THREADS,)))
        step = "matvec", "row_a_thread", "simt", "One thread for each row", self.dtypes, launcher
        self.ladder = (ops.Step(*step, space={"THREADS": (32, 64, 128)}, folder=folder),)

    def reference(self, a, x):
        return a @ x

    def flops(self, m, n):
        return 2 * m * n


@pytest.fixture(autouse=True)
def matvec(tmp_path):
    (tmp_path / "row_a_thread.cu").write_text(SOURCE)
    ops.register(Matvec(tmp_path))
    yield
    del ops.registry.SPECS["matvec"]
    edits.forget()


@pytest.fixture
def command(capsys):
    def run(*words):
        with pytest.raises(SystemExit) as ending:
            main([*map(str, words), "--json"])
        return ending.value.code, json.loads(capsys.readouterr().out)

    return run


def test_it_runs_on_any_view(device):
    a, x, y = integers((19, 70), np.float16), integers((19,), np.float16), np.zeros(140, np.float16)
    out = on(device, y)
    ops.run("matvec", on(device, a).T, on(device, x), out=out[::2], device=device)
    y[::2] = a.T @ x
    assert_same(out, y)
    with pytest.raises(ValueError, match=r"x must have shape \(N\), with N = 70; got \(19,\)"):
        ops.run("matvec", a, x)


def test_trace():
    trace = gb.trace("matvec", np.ones((32, 1), np.float32), np.ones(1, np.float32))
    assert (trace.global_load_sectors, trace.global_store_sectors) == (5, 4)


def test_bench_and_its_table(pretend_gpu, command):
    code, run = command("bench", "matvec", "-s", "50x30")
    assert code == 0 and [row["kernel"] for row in run["rows"]] == ["row_a_thread", "auto"]
    assert (run["rows"][0]["baseline"], run["rows"][0]["gflops"]) == ("memcpy", 2 * 50 * 30 / 1e6)
    assert command("results", "--saved")[1][0]["rows"] == run["rows"]
    assert "✓ row_a_thread is right on 33×65" in repr(views.correctness("matvec", "row_a_thread"))


def test_tune_and_then_auto(pretend_gpu, command):
    pretend_gpu.clock = lambda label, case: 0.5 if "THREADS=128" in label else 1.0
    assert command("tune", "matvec", "row_a_thread", "-s", "50x30")[1]["parameters"] == {"THREADS": 128}
    a = np.ones((50, 30), np.float32)
    assert "THREADS=128" in gb.explain("matvec", a, a[0], device=pretend_gpu)


@pytest.mark.gpu
def test_bench_and_tune_on_a_gpu(command):
    assert command("bench", "matvec", "-s", "2000x300", "-i", "2")[1]["rows"][0]["share"] > 0
    assert command("tune", "matvec", "row_a_thread", "-s", "2000x300")[1]["ms"] > 0


def test_check(command, tmp_path):
    assert command("check", tmp_path / "row_a_thread.cu", "--op", "matvec", "--block", "64")[0] == 0
    report = gb.check(gb.Kernel(SOURCE.replace("col = 0", "col = 1"), "row_a_thread"), "matvec", block=64)
    assert (report.failure.kind, report.failure.shape) == ("wrong", (1, 1))
    assert "fails on M×N = 1×1" in repr(report)


def test_build(command, tmp_path):
    code, built = command("build", "matvec", "--arch", "80", "--dtype", "fp32", "--out", tmp_path / "built")
    assert (code, built["programs"]) == (0, 4)  # the step; an overlapping result's copy, in three widths
