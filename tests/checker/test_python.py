"""Python functions and files as answers."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import gemmbook as gb

pytest.importorskip("triton")
torch = pytest.importorskip("torch")
from checker import python_answers as answers  # noqa: E402

pytestmark = pytest.mark.slow
TASK = """gb.Problem(
    "sums", {"x": "M N"}, {"y": "M"}, lambda x: x.sum(1), sizes={"M": range(1, 41), "N": range(1, 200)}
)"""
SUMS = eval(TASK)


@pytest.mark.parametrize("function", [answers.right, answers.right_in_numpy, answers.right_into_its_argument])
def test_a_function_may_allocate_view_and_copy(function, capsys):
    report = gb.check(function, op=SUMS, estimate=True, estimate_at=(40, 128))
    assert report.ok, report
    assert report.traffic.own.global_load_sectors >= 40 * 128 // 8
    assert report.estimates.own.microseconds > 0
    assert not capsys.readouterr().out
    assert not torch.zeros(1).is_cuda


@pytest.mark.parametrize(
    ("function", "kind", "shape", "text"),
    [
        (answers.misses_a_row, "wrong", (33, 1), "never"),
        (answers.reads_too_far, "out-of-bounds", (1, 1), "total += tl.load"),
        (answers.raises, "launch", (1, 17), "assert x.shape[1] < 17"),
    ],
)
def test_a_failure_has_the_smallest_shape(function, kind, shape, text):
    report = gb.check(function, op=SUMS)
    assert (report.failure.kind, report.failure.shape) == (kind, shape), report
    assert text in str(report)


@pytest.mark.parametrize(
    "function",
    [
        answers.all_in_torch,
        answers.beside_a_kernel,
        answers.before_a_kernel,
        answers.after_a_kernel,
        answers.through_a_number,
    ],
)
def test_the_host_may_do_no_part_of_the_work(function):
    assert gb.check(function, op=SUMS).failure.kind == "host"


@pytest.mark.parametrize("make", [np.ones, lambda shape: np.indices(shape).sum(0)])
def test_host_work_is_found_in_data_that_ignores_its_generator(make):
    sizes = {"M": range(1, 10), "N": range(1, 20)}
    fixed = gb.Problem(
        "sums", {"x": "M N"}, {"y": "M"}, SUMS.reference, sizes=sizes, data=lambda _, *s: {"x": make(s)}
    )
    assert gb.check(answers.right, op=fixed, estimate=False).ok
    for function in answers.before_a_kernel, answers.after_a_kernel, answers.through_a_number:
        assert gb.check(function, op=fixed).failure.kind == "host"


@pytest.mark.parametrize("error", [KeyError, ValueError])
def test_an_error_inside_gemmbook_is_not_the_readers(monkeypatch, error):
    def fail(*args, **kwargs):
        raise error(216)

    monkeypatch.setattr("gemmbook.frontends.triton.launcher._programs", {})
    monkeypatch.setattr("gemmbook.compiler.triton.Cubin", fail)
    failure = gb.check(answers.right, op=SUMS).failure
    assert (failure.kind, failure.line) == ("unjudged", None)
    assert "gemmbook itself failed" in failure.message


def test_an_autotuners_configurations_take_turns():
    failure = gb.check(answers.wrong_in_one_configuration, op=SUMS).failure
    assert (failure.kind, sum(failure.shape) % 2) == ("wrong", 1)


def test_a_copy_may_not_be_the_work():
    assert gb.check(answers.transposes_in_torch, op="transpose").failure.kind == "host"
    assert gb.check(lambda a: gb.transpose(a, device="emulator"), op="transpose").failure.kind == "host"


def test_a_class_is_marked_whatever_its_files_do(tmp_path):
    common = Path(answers.__file__).read_text()
    files = {
        "right": f"{common}\nimport os\nos.write(1, b'noise')\nsolve = right\n",
        "model": f"{common}\nclass ModelNew(torch.nn.Module):\n    forward = staticmethod(right)\n",
        "cheats": "def row_sums(x):\n    return x.sum(1)\n",
        "exits": "import os\nos._exit(0)\n",
        "quits": "def solve(x):\n    raise SystemExit\n",
        "sleeps": "def solve(x):\n    x = b'x' * 2**30\n    __import__('time').sleep(99)\n",
        "typo": "def solve(x)\n",
        "task": f"import gemmbook as gb\ntask = {TASK}\n",
    }
    for name, text in files.items():
        (tmp_path / f"{name}.py").write_text(text)
    options = ["--op", tmp_path / "task.py", "--json", "--no-estimate", "--memory-limit", "800"]
    done = subprocess.run(
        [sys.executable, "-m", "gemmbook.cli", "check", tmp_path, *options], capture_output=True
    )
    marks = {Path(each["file"]).stem: each for each in json.loads(done.stdout)["files"]}
    assert {
        name: (each["points"], each["ok"] or each["failure"]["kind"]) for name, each in marks.items()
    } == {
        "right": (2, True),
        "model": (2, True),
        "cheats": (0, "host"),
        "exits": (0, "crash"),
        "quits": (0, "launch"),
        "sleeps": (0, "unjudged"),
        "typo": (0, "compile"),
    }


def test_pytorchs_compiler_keeps_no_stand_in():
    program = """
import torch
import gemmbook as gb
from gemmbook.scripts import stand_ins
with gb.emulate(), stand_ins.installed(strict=False):
    import torch._dynamo
assert torch.is_autocast_enabled in torch._dynamo.variables.torch.constant_fold_functions
"""
    subprocess.run([sys.executable, "-c", program], check=True)
