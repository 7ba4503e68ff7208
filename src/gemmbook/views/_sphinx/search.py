"""The index for Pagefind. Each passage is an entry of its own, so that a result opens at the right place."""

import asyncio
import re
import shutil
from collections.abc import Iterator
from html import escape
from pathlib import Path
from typing import NamedTuple

from bs4 import BeautifulSoup, Tag
from docutils.nodes import make_id
from pagefind.index import PagefindIndex
from sphinx.application import Sphinx

GLOSSARY = "docs/glossary"
# A field is found with its class: by itself, its short entry would outrank the chapter on its subject.
_PASSAGES = "section[id], dl.py:not(.attribute, .property):has(> dt[id]), tr[id]"
_UNSEARCHED = ".headerlink, .section-number, .gutter, .gb-help, .gb-question, .gb-download, .math, summary"


class Passage(NamedTuple):
    address: str
    title: str
    page: str
    html: str


def anchor_terms(body: BeautifulSoup) -> None:
    """Give each row of the glossary an address, which makes it a passage of its own."""
    for row in body.select("tbody tr"):
        row["id"] = make_id(f"term {row.select('td')[0].get_text()}")


def write_index(app: Sphinx, error: Exception | None) -> None:
    if error or app.builder.format != "html":
        return
    found = [each for name in sorted(app.env.found_docs) for each in _passages(app.outdir, f"{name}.html")]
    shutil.rmtree(app.outdir / "pagefind", ignore_errors=True)  # its files are named by their contents
    asyncio.run(_index(found, app.outdir / "pagefind"))
    text = " ".join(BeautifulSoup(_entry(each), "html.parser").get_text(" ") for each in found)
    words = sorted(set(re.findall(r"[a-z0-9]+", text.lower())))
    (app.outdir / "pagefind" / "words.txt").write_text(" ".join(words), encoding="utf-8")  # for search.js


def _passages(site: Path, address: str) -> Iterator[Passage]:
    """The page's sections, reference entries and glossary terms, each without those that it holds."""
    page = BeautifulSoup((site / address).read_text(encoding="utf-8"), "html.parser")
    (article,) = page.select("article.bd-article")
    for unsearched in article.select(_UNSEARCHED):
        unsearched.extract()
    name = article.select("h1")[0].get_text()
    parts = article.select(_PASSAGES)
    if "/solutions/" in address:  # the top of a page of answers only repeats its chapter's title
        del parts[0]
    for part in reversed(parts):
        anchor, title = _heading(part.extract())
        yield Passage(f"{address}#{anchor}", title, name, part.decode_contents())


def _heading(part: Tag) -> tuple[str, str]:
    """Its anchor and title. A reference entry is named as the book writes it: gb.matmul, views.table."""
    if part.name == "section":
        return str(part["id"]), part.select("h1, h2, h3, h4, h5, h6")[0].extract().get_text()
    if part.name == "tr":
        return str(part["id"]), part.select("td")[0].extract().get_text().strip()
    anchor = str(part.select("dt[id]")[0]["id"])
    name = anchor.removeprefix("gemmbook.")
    inner = name.partition(".")[0]
    return anchor, name if inner != name and inner.islower() else f"gb.{name}"


async def _index(passages: list[Passage], folder: Path) -> None:
    async with PagefindIndex({"output_path": str(folder), "force_language": "en"}) as index:
        entries = (index.add_html_file(url=each.address, content=_entry(each)) for each in passages)
        await asyncio.gather(*entries)


def _entry(passage: Passage) -> str:
    page = f'<meta data-pagefind-meta="in[content]" content="{escape(passage.page)}">'
    return f"<html><head>{page}</head><body><h1>{escape(passage.title)}</h1>{passage.html}</body></html>"
