"""`gemmbook run script.py`."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from gemmbook.scripts import running

pytestmark = pytest.mark.slow
HERE = Path(__file__).parent


def run(script, *options, given="", device=("--device", "emulator")):
    command = [sys.executable, "-m", "gemmbook.cli", "run", *device, HERE / script, *options]
    return subprocess.run(command, input=given, capture_output=True, text=True)


def quoted(script, text):
    lines = (HERE / script).read_text().splitlines()
    return next(f"{number} | {line.strip()}" for number, line in enumerate(lines, 1) if text in line)


def test_a_script_keeps_its_streams_and_its_times_are_estimates():
    done = run("raw_kernel.py", "--estimate", "--", "0", given="100")
    is_right, milliseconds, seconds = done.stdout.split()
    assert (done.returncode, is_right) == (7, "True")
    assert 50e-3 < float(milliseconds) < 200e-3
    assert float(seconds) == pytest.approx(float(milliseconds) / 1000, rel=0.01)
    assert "is an estimate for an H100" in done.stderr


def test_a_fault_quotes_the_scripts_lines():
    done = run("raw_kernel.py", "--", "1", given="100")
    assert done.returncode == 1
    assert quoted("raw_kernel.py", "if (i < n)") in done.stderr
    assert "scale((2,), (64,)" in done.stderr
    assert "emulator/" not in done.stderr


def test_tensors_and_timers_find_a_gpu():
    pytest.importorskip("triton")
    pytest.importorskip("torch")
    done = run("for_triton.py", "--gpu", "h200")
    assert done.returncode == 0, done.stderr
    gigabytes, copy, product, _ = map(float, done.stdout.split())
    assert gigabytes == 141
    assert 2**28 / 4.92e9 < copy < 2**29 / 4.92e9  # bytes, over bytes a millisecond
    assert 2 * 4096**3 / 67e9 < product < 4 * 4096**3 / 67e9
    assert "is an estimate for an H200" in done.stderr


def test_numbas_events_are_on_the_scripts_clock():
    pytest.importorskip("numba_cuda")
    done = run("for_numba.py")
    assert done.returncode == 0, done.stderr
    total, by_method, by_function = map(float, done.stdout.split())
    assert total == 256
    assert 1e-3 < by_method == by_function < 1e-2


def test_an_inline_extension_runs():
    pytest.importorskip("torch")
    done = run("inline.py")
    assert done.returncode == 3, done.stderr
    first, second, third, *_ = done.stdout.splitlines()
    assert first == "cuda:0 True"
    assert "CPU tensor as x" in second
    assert third.startswith("KernelFault")
    assert quoted("inline.py", "if (i < n)") in done.stdout


def test_with_a_gpu_python_takes_over(monkeypatch):
    monkeypatch.delenv("GEMMBOOK_DEVICE", raising=False)
    monkeypatch.setattr(running, "_has_gpu", lambda: True)
    monkeypatch.setattr(os, "execv", lambda _, command: sys.exit(command[1:]))
    with pytest.raises(SystemExit) as ended:
        running.run_script(Path("a.py"), ["-n", "1"])
    assert ended.value.code == ["--", "a.py", "-n", "1"]


@pytest.mark.gpu
def test_the_same_script_runs_on_a_gpu():
    done = run("raw_kernel.py", "--", "0", given="100", device=())
    assert (done.returncode, done.stdout.split()[0], done.stderr) == (7, "True", "")


def test_a_script_for_blackwell_finds_a_b200_and_gets_no_estimate():
    pytest.importorskip("torch")
    done = run("for_b200.py")
    assert done.stdout.split() == ["1", "10", "0", "True"], done.stderr
    assert "no estimate for a B200" in done.stderr
