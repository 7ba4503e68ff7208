"""The examples of the README and of docs/ work as they are copied. docs/site.md has the rules."""

import os
import re
import shlex
import subprocess
import sys
import textwrap
from importlib.util import find_spec
from pathlib import Path

import pytest
import typer
from exercises.shell import shell  # noqa: F401

from gemmbook.cli import app

ROOT = Path(__file__).parents[2]
ONLY_PARSED = {"bench", "profile", "tune", "qualify", "generate"}  # they need a GPU, or a download
RUN = {"gemmbook", "make", "mkdir"}
# These install or download things, change the reader's own shell, or record on a GPU.
NOT_RUN = {"conda", "docker", "export", "pip", "python", "source", "sudo", "GEMMBOOK_DATA=$(mktemp"}
LOOKS_LIKE_CODE = re.compile(r"(?m)^(%%|\$ |gemmbook |import |from \S+ import |(\w+ = )?gb\.)")


def blocks(page):
    found = re.findall(r"(?ms)^( *)```(\S*)\n(.*?)^\1```", page.read_text(encoding="utf-8"))
    return [(language, textwrap.dedent(text)) for _, language, text in found]


def is_example(language, text):
    return language in ("python", "console") or (language == "cuda" and text.startswith("%%"))


def file_name(text):
    named = re.match(r"(?://|#) (\w+\.\w+)\n", text)
    return named and named[1]


ALL_PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
PAGES = [page for page in ALL_PAGES if any(is_example(*block) for block in blocks(page))]


def blocks_that_never_run(page):
    """All but the examples, the files that they read, and the output that follows one."""
    found, follows_an_example = [], False
    for language, text in blocks(page):
        # test_cpp_primer.py runs the kernels of that page.
        runs = is_example(language, text) or (page.stem, language) == ("cpp", "cuda")
        is_output = language == "text" and follows_an_example and not LOOKS_LIKE_CODE.search(text)
        if not (runs or is_output or file_name(text) or language.startswith("{")):
            found.append(text)
        follows_an_example = runs
    return found


@pytest.mark.parametrize("page", ALL_PAGES, ids=lambda page: page.stem)
def test_no_block_is_a_fragment(page):
    assert blocks_that_never_run(page) == []


@pytest.mark.parametrize(
    ("language", "text"),
    [
        ("text", 'gb.Kernel.from_file("a.cu", "a")'),
        ("text", "%%cuda -I .."),
        ("", "x = 1"),
        ("cuda", "int x;"),
    ],
)
def test_a_fragment_is_noticed(tmp_path, language, text):
    page = tmp_path / "page.md"
    page.write_text(f"```python\nprint(1)\n```\n\n```{language}\n{text}\n```\n", encoding="utf-8")
    assert blocks_that_never_run(page) == [f"{text}\n"]


def run_command(line):
    program, *words = shlex.split(line, comments=True)
    assert program in RUN | NOT_RUN, f"say whether the tests should run {line!r}"
    if program == "make":
        subprocess.run(["make", "--dry-run", "-C", ROOT, *words], check=True)
    elif program == "gemmbook" and words[0] in ONLY_PARSED:
        for word in words:
            if word.endswith(".toml"):
                Path(word).touch()
        typer.main.get_command(app).commands[words[0]].make_context(words[0], words[1:])
    elif program in RUN:
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        subprocess.run(line, shell=True, check=True, env={**os.environ, "PATH": path})


@pytest.mark.slow
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_examples(page, shell, tmp_path, monkeypatch):  # noqa: F811
    (tmp_path / "docs").symlink_to(ROOT / "docs")
    monkeypatch.chdir(tmp_path)
    for language, text in blocks(page):
        if name := file_name(text):
            Path(name).write_text(text, encoding="utf-8")
        elif language == "console":
            for line in re.findall(r"(?m)^\$ (.*)", text.replace("\\\n", "")):
                run_command(line)
        elif text.startswith("%%"):
            shell.run_cell(text).raise_error()
        elif language == "python":
            if any(
                f"import {name}" in text and not find_spec(name) for name in ("torch", "triton", "cutlass")
            ):
                continue
            Path("example.py").write_text(text, encoding="utf-8")
            subprocess.run([sys.executable, "example.py"], check=True)
