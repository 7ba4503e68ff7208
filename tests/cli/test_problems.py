"""The ready problems: handing them out, and marking answers to them by name."""

import csv
import json

import numpy as np
import pytest
from typer.testing import CliRunner

import gemmbook as gb
from gemmbook.checker.settings import Settings
from gemmbook.cli import app
from gemmbook.compiler import sources
from gemmbook.course import PROBLEMS, handout
from gemmbook.course.ready import FOLDER
from gemmbook.programs import HostLibrary
from gemmbook.verify import problem_inputs


def run(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)))


def test_the_list_has_every_problem_and_every_file_is_a_step():
    listed = json.loads(run("problems", "--json").stdout)
    assert [each["name"] for each in listed] == list(PROBLEMS)
    steps = {path for each in listed for path in each["steps"].values()}
    assert steps == {str(path) for path in FOLDER.glob("*.cu") if path.stem != "with_cub"}


@pytest.mark.parametrize("problem", PROBLEMS.values(), ids=PROBLEMS)
def test_every_step_has_the_signature_that_the_statement_asks_for(problem):
    assert problem.signature in run("problems", problem.name).stdout
    for path in problem.steps.values():
        assert problem.signature in sources.read(path), path


def test_handing_out_spares_a_file_that_was_edited(tmp_path):
    for _ in range(2):
        assert run("problems", "scan", "--out", tmp_path).exit_code == 0
    (tmp_path / "scan.md").unlink()
    (tmp_path / "scan.cu").write_text("my work")
    assert run("problems", "scan", "--out", tmp_path).exit_code == 2
    assert [path.read_text() for path in tmp_path.iterdir()] == ["my work"]


@pytest.mark.parametrize("arguments", [["scna"], ["scan", "--answer"], ["--out", "lab"]])
def test_bad_usage_is_refused(arguments):
    assert run("problems", *arguments).exit_code == 2


@pytest.mark.parametrize("name", PROBLEMS)
def test_a_teacher_may_limit_the_sizes(name):
    assert Settings.of(name).estimate_at == PROBLEMS[name].estimate_at
    assert all(size % 96 == 0 for size in Settings.of(name, multiple_of=96).estimate_at)
    assert len(set(Settings.of(name, square=True).estimate_at)) == 1


def test_a_missing_compiler_is_held_against_nobody(tmp_path, monkeypatch):
    monkeypatch.setenv("NVCC_CCBIN", "no-such-compiler")
    done = run("check", "--op", "scan", PROBLEMS["scan"].answer, "--csv", tmp_path / "marks.csv")
    assert done.exit_code == 2 and not any(tmp_path.iterdir())


@pytest.mark.slow
def test_a_class_is_marked_by_level(tmp_path):
    problem = PROBLEMS["histogram"]
    run("problems", "histogram", "--out", tmp_path / "starter")
    run("problems", "histogram", "--answer", "--out", tmp_path / "worked")
    naive = sources.read(problem.steps["atomic"])
    (tmp_path / "naive.cu").write_text(naive)
    (tmp_path / "one_block.cu").write_text(naive.replace("(N + 255) / 256", "1"))
    fast = sources.read(problem.answer)
    (tmp_path / "gives_up.cu").write_text(fast.replace("i < N / 16;", "i < min(N / 16, 1 << 17);"))
    run("check", "--op", "histogram", tmp_path, "--device", "emulator", "--csv", tmp_path / "marks.csv")
    with open(tmp_path / "marks.csv", encoding="utf-8-sig") as file:
        points = {row["file"].rpartition("/")[2]: float(row["points"]) for row in csv.DictReader(file)}
    wrong = {"histogram.cu": 0, "one_block.cu": 4, "gives_up.cu": 4}  # the last only where it is timed
    assert points == wrong | {"naive.cu": 7, "histogram_coarsened.cu": 10}


@pytest.mark.slow
@pytest.mark.parametrize(("body", "is_unwritten"), [("c[0] = -1;", False), ("", True)])
def test_a_stored_value_that_looks_like_poison_is_not_called_unwritten(body, is_unwritten):
    parameters = "const int* a, const int* b, int* c, int N"
    loop = "for (int i = 1; i < N; i++) c[i] = a[i] + b[i];"
    kernel = gb.Kernel(f"__global__ void add({parameters}) {{ {body} {loop} }}", "add")
    failure = gb.check(kernel, "vector_add", block=1, grid=lambda n: 1, device="emulator").failure
    assert ("no thread stores" in failure.mistake) == ("still is" in failure.message) == is_unwritten


def test_some_keys_are_unevenly_spread():
    rng = np.random.default_rng(0)
    a, b = PROBLEMS["merge"].data(rng, 8191, 8010).values()
    assert np.diff(np.searchsorted(a, b)).max() > 4096  # a whole tile of the result comes from a
    assert np.bincount(PROBLEMS["sort"].data(rng, 33333)["x"] >> 24).max() > 10000


@pytest.mark.slow
def test_a_librarys_kernel_is_not_an_answer(tmp_path):
    """CUB itself is slow to compile, so this kernel only has its namespace."""
    source = handout.starter(PROBLEMS["scan"]).replace("__global__", "namespace cub { __global__")
    (tmp_path / "scan.cu").write_text(source.replace("void solve", "} using namespace cub; void solve"))
    assert gb.check(tmp_path / "scan.cu", "scan", device="emulator").failure.kind == "host"


# Each has several tiles, and a ragged one.
SIZES = {"scan": (20011,), "merge": (5000, 3001), "sort": (7001,), "spmv": (900, 5000, 70)}
SIZES |= {"convolution": (37, 133), "stencil": (140, 262)}


@pytest.mark.slow
@pytest.mark.parametrize(("name", "sizes"), SIZES.items())
def test_the_worked_answer_is_right(name, sizes):
    problem = PROBLEMS[name]
    dtypes, (output,) = problem.convention.dtypes, problem.outputs
    inputs = problem_inputs(problem, sizes, dtypes).values()
    truth = problem.reference(*(x.astype(float) if x.dtype.kind == "f" else x for x in inputs))
    result = np.full(truth.shape, 77, dtypes[output])
    HostLibrary(problem.answer).call("solve", *inputs, result, *sizes)
    np.testing.assert_allclose(result, truth, rtol=0, atol=1e-4)
