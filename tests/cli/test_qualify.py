"""`gemmbook qualify`, and the rule that "auto" waits for its pass."""

import json
import shutil
import sys

import numpy as np
import pytest

import gemmbook as gb
from gemmbook import measure
from gemmbook.cli import qualify
from gemmbook.measure import qualification, results
from gemmbook.measure.case import Case
from gemmbook.ops import passes, spec_of, tunings
from gemmbook.plan import edits
from gemmbook.plan.launch_record import code_hash
from gemmbook.runtime.emulated import Emulator

BLACKWELL = gb.step("matmul", "blackwell")
UNTRIED = [step for step in gb.kernels() if step.family == "blackwell"]


@pytest.fixture(autouse=True)
def no_passes(tmp_path, monkeypatch):
    monkeypatch.setattr(passes, "BOOK_PASSES", tmp_path / "results" / "passes")
    monkeypatch.setattr(results, "BOOK_RESULTS", tmp_path / "results")
    edits.forget()
    yield
    edits.forget()


@pytest.fixture
def b200(pretend_gpu, monkeypatch):
    """Its kernels run in this process, on one small shape."""
    pretend_gpu.arch = 100
    monkeypatch.setattr(qualify, "SIZES", ["64"])
    monkeypatch.setattr(qualify, "first_failure", lambda step, device: None)
    return pretend_gpu


def chosen(device, op="matmul", size=4096, dtype="bfloat16"):
    return [call.variant.path.stem for call in Case.of(op, size, dtype).plan("auto", device).calls]


@pytest.mark.parametrize("arch", [90, 100, 103, 110, 120])
def test_auto_chooses_nothing_that_has_not_passed(arch):
    for step in UNTRIED:
        assert step.needs_pass and not passes.allows(step, arch)
        for dtype in step.dtypes:
            assert step.name not in chosen(Emulator(arch), step.op, spec_of(step.op).square(4096), dtype)


def test_nor_does_it_while_a_b200_is_emulated():
    a = np.ones((256, 256), np.float16)
    with gb.emulate(gpu="b200"):
        assert "blackwell" not in gb.explain("matmul", a, a, device="emulator")


def test_a_pass_holds_for_its_own_gpu_and_code(tmp_path):
    passes.save(BLACKWELL, Emulator(100), passed=True)
    assert chosen(Emulator(100)) == ["blackwell"]
    assert "blackwell" not in chosen(Emulator(103)) + chosen(Emulator(100), size=(8, 4096, 4096))

    copy = gb.ops.Step(**{**vars(BLACKWELL), "folder": tmp_path})
    shutil.copy(BLACKWELL.path, tmp_path)
    passes.save(copy, Emulator(100), passed=True)
    for ending, holds in ("// a comment\n", True), ("constexpr int MORE = 1;", False):
        copy.path.write_text(BLACKWELL.source + ending)
        edits.forget()
        assert passes.allows(copy, 100) == holds


def test_a_failure_here_outweighs_the_books_pass(tmp_path):
    passes.save(BLACKWELL, Emulator(100), passed=True, in_book=True)
    shutil.rmtree(tmp_path / "data")
    assert passes.allows(BLACKWELL, 100)
    passes.save(BLACKWELL, Emulator(100), passed=False)
    assert not passes.allows(BLACKWELL, 100)


@pytest.mark.parametrize("text", ["", '{"format": 1, "pas', "[]", '{"format": 1}', '{"format": 2}'])
def test_a_damaged_record_is_no_pass_whatever_the_book_says(tmp_path, text):
    passes.save(BLACKWELL, Emulator(100), passed=True, in_book=True)
    (tmp_path / "data/passes/sm_100/matmul-blackwell.json").write_text(text)
    with pytest.warns(UserWarning, match="matmul-blackwell.json.*gemmbook qualify"):
        assert "blackwell" not in chosen(Emulator(100))


def test_a_tuning_is_no_pass(b200):
    with pytest.raises(gb.GemmbookError, match="gemmbook qualify"):
        measure.tune("matmul", "paired", 256, "bfloat16")
    case, paired = Case.of("matmul", 256, "bfloat16"), gb.step("matmul", "paired")
    measured = code_hash(case.plan(paired, b200))
    tunings.save(
        b200.name, tunings.Tuning("matmul", "paired", *["bfloat16"] * 2, case.shape, {}, 2, measured)
    )
    assert "paired" not in chosen(b200, size=256)
    passes.save(paired, b200, passed=True)
    assert chosen(b200, size=256) == ["paired"]


def test_it_times_and_records_what_is_right(gemmbook, b200, tmp_path, monkeypatch):
    monkeypatch.setattr(qualify, "first_failure", lambda step, device: "it hangs" * (step.name == "paired"))
    outcome = gemmbook("qualify -k paired,blackwell --record")
    assert outcome.code == 1 and "✗ matmul paired: it hangs" in outcome.out and "cuBLAS" in outcome.out
    assert [step.name for step in UNTRIED if passes.allows(step, 100)] == ["blackwell"]
    book = {path.stem: json.loads(path.read_text()) for path in passes.BOOK_PASSES.glob("sm_100/*")}
    assert {name: (each["gpu"], each["passed"]) for name, each in book.items()} == {
        "matmul-blackwell": (b200.name, True),
        "matmul-paired": (b200.name, False),
    }
    assert [(row.kernel, row.stale) for run in results.recorded() for row in run.rows] == [
        ("blackwell", False)
    ]


def test_a_wrong_result_while_timing_gives_no_pass(gemmbook, b200, monkeypatch):
    monkeypatch.setattr(Case, "run", lambda *args: None)
    outcome = gemmbook("qualify -k blackwell")
    assert outcome.code == 1 and "while it was timed" in outcome.out and not passes.allows(BLACKWELL, 100)


def test_nor_does_it_stop_the_other_ops(gemmbook, b200, monkeypatch):
    def bench(ops, *args, **options):
        if ops == ["matmul"]:
            raise gb.GemmbookError("wrong results")

    monkeypatch.setattr(qualify, "bench", bench)
    assert gemmbook("qualify").code == 1
    assert [step.name for step in UNTRIED if passes.allows(step, 100)] == ["block_scaled"] * 3


def test_other_machines_are_told_why_not(gemmbook, pretend_gpu):
    outcome = gemmbook("qualify")
    assert outcome.code == 1 and "(sm_90) has none" in outcome.err and "--dry-run" in outcome.err
    assert "paired, two_accumulators" in gemmbook("qualify -k hopper").err


@pytest.mark.slow
def test_a_dry_run_gives_no_pass(gemmbook, tmp_path):
    outcome = gemmbook("qualify --dry-run -k tma_tcgen05")
    assert outcome.code == 0 and "✓ matmul tma_tcgen05 is right on the emulator" in outcome.out
    assert not (tmp_path / "data").exists()


def test_a_kernel_that_gives_no_answer_fails():
    assert "hangs" in qualification.first_failure(BLACKWELL, "emulator", patience=0)


def test_a_process_that_dies_fails_at_once(monkeypatch):
    monkeypatch.setattr(qualification, "_answer", sys.exit)
    assert "died" in qualification.first_failure(BLACKWELL, "emulator")
