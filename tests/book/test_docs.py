"""The reference pages' lists are complete, and their links lead somewhere."""

import re
from pathlib import Path

import pytest
import typer

import gemmbook as gb
from gemmbook.cli import app
from gemmbook.ops.registry import SPECS

ROOT = Path(__file__).parents[2]
DOCS = sorted(ROOT.glob("docs/*.md"))
BOOKS_OPS = {name: spec for name, spec in SPECS.items() if type(spec).__module__.startswith("gemmbook.")}


def prose(page):
    return re.sub(r"(?ms)^ *```.*?^ *```", "", (ROOT / page).read_text(encoding="utf-8"))


def test_the_list_of_ops_has_every_op_with_its_parameters():
    rows = re.findall(r"(?m)^\| `(\w+)` \| `(.*?)` → `(.*?)` \| `(.*?)` \|", prose("docs/ops.md"))
    forms = {name: spec.submitted for name, spec in BOOKS_OPS.items()}
    assert {name: [names.split(", ") for names in rest] for name, *rest in rows} == {
        name: [list(spec.inputs), list(spec.outputs), list(spec.axes)] for name, spec in forms.items()
    }


def test_every_op_that_can_be_called_is_in_the_tables_of_calls_and_of_gradients():
    calls = [name for name in BOOKS_OPS if name in gb.__all__]
    assert calls
    assert [name for name in calls if f"`{name}(" not in prose("docs/library.md")] == []
    gradients = prose("docs/pytorch.md").split("\n## ")[1]
    assert [name for name in calls if f"`{name}`" not in gradients] == []


def test_the_table_of_commands_has_them_all():
    listed = re.findall(r"(?m)^\| `(\w+)` \|", prose("docs/cli.md").split("\n## ")[0])
    assert sorted(listed) == sorted(typer.main.get_command(app).commands)


def test_every_page_is_in_the_sidebar_and_in_the_readme():
    contents, readme = prose("_toc.yml"), prose("README.md")
    assert [page.name for page in DOCS if f"docs/{page.stem}\n" not in contents] == []
    assert [page.name for page in DOCS if f"(docs/{page.name})" not in readme] == []


def anchors(page):
    headings = re.findall(r"(?m)^#{1,3} (.*)", prose(page))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", [ROOT / "README.md", ROOT / "CHANGELOG.md", *DOCS], ids=lambda p: p.stem)
def test_links(page):
    for path, anchor in re.findall(r"\]\((?!http)([\w./-]*)#?([\w-]*)\)", re.sub("`.*?`", "", prose(page))):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or target.suffix != ".md" or anchor in anchors(target), f"{path}#{anchor}"
