"""Which files a class's marks come from and go to, and what a budget says."""

import csv
import os
import stat
from pathlib import Path

import pytest
from checker.test_grading import COPY, PROBLEM, folder  # noqa: F401
from cli.conftest import gemmbook  # noqa: F401

from gemmbook import store
from gemmbook.checker import folders, marks
from gemmbook.checker.grading import Grader
from gemmbook.checker.report import Failure, Report

# ruff: noqa: F811


@pytest.fixture
def instant(monkeypatch):
    """Marks every file at once, and is interrupted at any called stop.cu."""

    def marked(self, files, jobs):
        for file in files:
            if file.name == "stop.cu":
                raise KeyboardInterrupt
            yield self.scheme.mark(file, Report(file.name, "copy", Failure("wrong", "Wrong.")), False)

    monkeypatch.setattr(Grader, "marks", marked)


def contents():
    return {str(path): path.read_bytes() for path in Path().iterdir() if path.is_file()}


def mode(name):
    return stat.S_IMODE(os.stat(name).st_mode)


@pytest.mark.parametrize("option", ["--csv", "--out"])
@pytest.mark.parametrize(
    "target",
    [
        "b.cu",
        "empty.cu",
        "task.py",
        "Makefile",
        "roster.csv",
        "noted.csv",
        "own.json",
        "link.csv",
        "hard.csv",
    ],
)
def test_no_file_but_earlier_marks_is_overwritten(gemmbook, instant, option, target):
    texts = {"b.cu": COPY, "empty.cu": "", "task.py": PROBLEM, "Makefile": "all:", "roster.csv": "file,name"}
    texts |= {"noted.csv": ",".join([*marks.COLUMNS, "remark"]), "own.json": '{"format": 1}'}
    for name, text in texts.items():
        Path(name).write_text(text)
    os.symlink("empty.cu", "link.csv")
    os.link("b.cu", "hard.csv")
    before = contents()
    assert gemmbook(f"check a.cu --op task.py:same {option} {target}").code == 2
    assert contents() == before


@pytest.mark.parametrize("link", [os.symlink, os.link])
def test_a_link_is_written_through_and_its_file_stays_private(gemmbook, instant, link):
    Path("kept.csv").touch(0o600)
    link("kept.csv", "m.csv")
    for _ in range(2):
        assert gemmbook("check a.cu --op copy --csv m.csv").code == 1
        assert os.path.samefile("kept.csv", "m.csv") and mode("kept.csv") == 0o600
        assert "a.cu" in Path("kept.csv").read_text()


def test_a_draft_is_private_while_it_is_written():
    Path("record").touch()
    os.chmod("record", 0o640)
    with store.replacing(Path("record")) as draft:
        draft.write_text("new")
        assert mode(draft) == 0o600
    assert (mode("record"), Path("record").read_text()) == (0o640, "new")


def test_an_interrupted_rerun_leaves_the_earlier_marks_whole(gemmbook, instant):
    Path("z.cu").write_text(COPY)
    words = "check . --op copy --csv m.csv --out m.json"
    gemmbook(words)
    os.chmod("m.csv", 0o600)
    Path("stop.cu").touch()
    before, outcome = contents(), gemmbook(words)
    assert outcome.code == 130 and "m.partial.csv" in outcome.err
    assert contents().items() >= before.items() and mode("m.partial.csv") == 0o600
    assert "a.cu" in Path("m.partial.csv").read_text() and "z.cu" not in Path("m.partial.csv").read_text()

    Path("stop.cu").rename("y.cu")
    gemmbook(words)
    assert "y.cu" in Path("m.csv").read_text() and not list(Path().glob("*.partial.*"))


def test_links_to_folders_are_followed_and_loops_are_not():
    for name in "class/amy/m.cu", "uploads/zoe/src/m.cu", "class/kim/notes.txt":
        Path(name).parent.mkdir(parents=True)
        Path(name).touch()
    links = {"class/zoe": "../uploads/zoe", "class/yan": "zoe", "class/amy/up": "../..", "class/self": "self"}
    links |= {"uploads/zoe/class": "../../class", "class/jo.lee": "../gone", "class/amy/a.out": "gone"}
    for name, target in links.items():
        os.symlink(target, name)
    remarks = []
    found = [str(path.relative_to("class")) for path in folders.submitted(Path("class"), remarks.append)]
    assert found == ["amy/m.cu", "jo.lee", "self", "yan/src/m.cu", "zoe/src/m.cu"]
    assert "class/kim holds no .cu file and no .py file." in remarks


def test_work_in_a_file_of_another_kind_is_named():
    strays = ["ann.cu.txt", "bob.zip", "cy.cpp", "group/di.tar.gz"]
    for name in [*strays, "group/ed.cu", "group/main.cpp", "lab.md", "util.cuh", "__MACOSX/._ed.cu"]:
        Path("class", name).parent.mkdir(parents=True, exist_ok=True)
        Path("class", name).touch()
    remarks = []
    assert folders.submitted(Path("class"), remarks.append) == [Path("class/group/ed.cu")]
    assert [each.partition(" is not marked")[0] for each in remarks] == [f"class/{name}" for name in strays]


def test_a_student_whose_link_is_broken_fails_the_run(gemmbook):
    os.symlink("gone", "zoe")
    outcome = gemmbook("check . --op copy --json")
    assert (outcome.code, outcome.data["files"][1]["failure"]["kind"]) == (1, "unreadable")


@pytest.mark.slow
def test_a_missed_budget_is_explained_everywhere(gemmbook):
    Path("b.cu").write_text(COPY.replace("B[i] = A[i]", "atomicExch(&B[i], A[i])"))
    outcome = gemmbook("check . --op copy --budget global_atomics=100 --budget 4096 --csv m.csv")
    why = "Over budget at size 16384: global_atomics is 16,384, and the budget is 100"
    rows = list(csv.DictReader(Path("m.csv").read_text("utf-8-sig").splitlines()))
    assert why in outcome.out and [(row["traffic"], row["cause"]) for row in rows] == [("1", ""), ("0", why)]
    (entry,) = gemmbook("check b.cu --op copy --budget global_atomics=100 --json").data["files"]
    assert entry["over_budget"] == [{"counter": "global_atomics", "counted": 16384, "budget": 100}]


@pytest.mark.slow
def test_a_mistake_with_no_name_is_described_in_the_marks(gemmbook):
    Path("b.cu").write_text(COPY.replace("B[i] = A[i]", "B[i] = 12345"))
    gemmbook("check b.cu --op copy --csv m.csv")
    (row,) = csv.DictReader(Path("m.csv").read_text("utf-8-sig").splitlines())
    assert "it should be" in row["cause"]
