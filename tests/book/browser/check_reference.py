"""Looking things up: the search, and the two generated pages."""

import pytest
from playwright.sync_api import expect

RESULTS = ".pagefind-ui__result-link"


def test_a_result_opens_at_its_passage_with_the_words_marked(visit):
    page = visit("chapters/00_welcome.html")
    page.keyboard.press("Control+k")
    page.keyboard.type("swizzle\n")
    page.locator(f"{RESULTS}[href*='chapters/']:not([href*='solutions/'])").first.click()
    mark = page.locator("article mark:visible").first
    expect(mark).to_be_in_viewport()
    expect(mark).to_contain_text("swizzl", ignore_case=True)
    assert page.evaluate("scrollY") > 1000


@pytest.mark.parametrize("name", ["gb.matmul", "gb.check", "views.owners"])
def test_a_names_reference_entry_comes_first(visit, name):
    first = visit(f"search.html?q={name}").locator(RESULTS).first
    expect(first).to_have_text(name)
    assert "docs/api.html" in first.get_attribute("href")


@pytest.mark.parametrize(
    ("query", "title"),
    [
        ("bank conflict", "Bank conflict"),
        ("breakpoint", "Breakpoint"),
        ("swizzling", "Swizzle"),
        ("coalescing", "Coalescing"),
        ("wave quantization", "Wave"),
    ],
)
def test_a_term_leads_to_its_explanation(visit, query, title):
    first = visit(f"search.html?q={query}").locator(RESULTS).first
    expect(first).to_contain_text(title, ignore_case=True)
    assert not any(page in first.get_attribute("href") for page in ("docs/api.html", "solutions/"))


@pytest.mark.parametrize("query", ["xyzzyq", "qwertyuiop", "asdfgh tile"])
def test_nonsense_finds_nothing(visit, query):
    expect(visit(f"search.html?q={query}").locator(".pagefind-ui__message")).to_contain_text("No results")


def test_a_query_stays_text(visit):
    page = visit("search.html?q=<img src=x> tile")
    expect(page.locator(".pagefind-ui__message")).to_contain_text("<img src=x>")


def test_a_site_on_the_disk_can_be_searched(browser, site):
    with browser.new_page() as page:
        page.goto(f"{site.as_uri()}/search.html?q=swizzle")
        expect(page.locator("#search-results a[href*='08_mma']").first).to_be_visible()


def test_the_api_shows_public_parameters_only(visit):
    page = visit("docs/api.html")
    expect(page.locator("[id='gemmbook.matmul']")).to_contain_text("out_dtype")
    expect(page.locator("[id='gemmbook.Kernel']")).to_contain_text("arch=None, link=())")
    assert not [each for each in page.locator(".sig-param").all_inner_texts() if each.startswith("_")]


def test_the_commands_help_is_whole(visit):
    page = visit("docs/options.html")
    expect(page.locator("#gemmbook-bench")).to_contain_text("--skip-warmup")
    expect(page.locator("#gemmbook-bench")).not_to_contain_text("\N{EN DASH}warmup")
    summaries = page.locator("article li:has(a[href^='#gemmbook-'])").all_inner_texts()
    assert len(summaries) == page.locator("article h2").count()
    assert not [text for text in summaries if text.endswith(("...", "…"))]
