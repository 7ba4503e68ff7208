"""Copying, downloading and folding code."""

import tarfile
import zipfile
from pathlib import Path

import pytest
from playwright.sync_api import expect

ROOT = Path(__file__).parents[3]


@pytest.fixture
def copy(visit):
    """Press the copy button of a page's first block of some kind. Gives the block and the clipboard."""

    def press(name, selector):
        page = visit(name, permissions=["clipboard-read", "clipboard-write"])
        block = page.locator(selector).first
        block.locator("+ button.copybtn").click()
        return block, page.evaluate("navigator.clipboard.readText()")

    return press


def file_of(listing):
    return (ROOT / "kernels" / listing.get_attribute("data-file")).read_text(encoding="utf-8")


def test_a_listing_is_copied_without_its_line_numbers(copy):
    listing, copied = copy("chapters/05_tiling.html", "pre[data-file]:not([data-part])")
    assert copied.count("\n") > 2 and copied in file_of(listing)


def test_an_excerpt_or_a_diff_says_so_and_has_no_copy_button(visit):
    page = visit("chapters/04_coalescing.html")
    for part, words in ("excerpt", "an excerpt"), ("diff", "only what changes"):
        shown = page.locator(f".gb:has(pre[data-part={part}])").first
        expect(shown.locator(".caption")).to_contain_text(words)
        expect(shown.locator(".gb-download")).to_be_visible()
        expect(shown.locator("button.copybtn")).to_have_count(0)


def test_a_cuda_cell_has_line_numbers_that_are_not_copied(copy):
    cell, copied = copy("chapters/02_naive.html", "pre:has-text('void mine(')")
    assert cell.locator("[data-line]").count() == len(copied.splitlines()) == 12
    assert copied.startswith("%%cuda\n__global__ void mine(") and "\n  int row" in copied


def test_on_a_phone_no_button_covers_code(visit):
    page = visit(
        "chapters/05_tiling.html", viewport={"width": 375, "height": 700}, has_touch=True, is_mobile=True
    )
    gaps = page.locator("button.copybtn:visible").evaluate_all("""all => all.map(button => {
      const code = document.createRange();
      code.selectNodeContents(button.previousElementSibling);
      return code.getBoundingClientRect().top - button.getBoundingClientRect().bottom;
    })""")
    assert gaps and min(gaps) >= 0


def test_commands_are_copied_without_their_prompts(copy):
    assert copy("chapters/00_welcome.html", ".highlight-console pre")[1] == "cd gemmbook\nmake lab"
    _, copied = copy("docs/install.html", "pre:has-text('docker run')")
    assert copied.startswith("docker run") and "\\\n    make lab" in copied


def test_a_listing_offers_its_whole_file_with_its_headers(visit):
    page = visit("chapters/05_tiling.html")
    with page.expect_download() as download:
        page.get_by_text("Download tiled.cu").first.click()
    with zipfile.ZipFile(download.value.path()) as bundle:
        assert bundle.read("tiled/tiled.cu") == (ROOT / "kernels/matmul/tiled.cu").read_bytes()
        assert "tiled/types.cuh" in bundle.namelist()


def test_the_first_page_says_where_to_start_and_hands_out_the_code(visit):
    page = visit("index.html", viewport={"width": 1280, "height": 800})
    expect(page.locator("#start-here h2")).to_be_in_viewport()
    with page.expect_download() as download:
        page.locator("#start-here").get_by_text("gemmbook.tar.gz").click()
    with tarfile.open(download.value.path()) as archive:
        names = archive.getnames()
        assert archive.getmember("gemmbook/src/gemmbook/_kernels").issym()
    assert {"gemmbook/Makefile", "gemmbook/chapters/00_welcome.ipynb", "gemmbook/.jupyter"} <= set(names)
    assert not [name for name in names if "__pycache__" in name]


def test_cuda_is_highlighted_in_a_cell_and_in_a_string(visit):
    for name, language in ("chapters/05_tiling.html", "ipython3"), ("docs/kernels.html", "python"):
        block = visit(name).locator(f".highlight-{language} pre", has_text="__global__").first
        expect(block.locator(".kt", has_text="float").first).to_be_attached()


def test_set_up_is_left_out_and_a_figures_code_is_folded(visit):
    page = visit("chapters/00_welcome.html")
    expect(page.locator("article")).not_to_contain_text("google.colab")
    cell = page.locator(".cell", has_text="welcome.ladders()")
    expect(cell.locator("img")).to_be_visible()
    expect(cell.locator("pre")).to_be_hidden()
    cell.get_by_text("Show the code").click()
    expect(cell.locator("pre")).to_be_visible()
