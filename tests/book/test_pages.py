import re
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.book.page_rules import PHONE, chromium, faults

pytestmark = pytest.mark.book

ROOT = Path(__file__).parents[2]
BUILT = ROOT / "_build" / "html"
PAGES = re.findall(r"(?:root|file): (\S+)", (ROOT / "_toc.yml").read_text(encoding="utf-8"))
CHAPTERS = [page for page in PAGES if page.startswith("notebooks/")]


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


def built(name):
    path = BUILT / f"{name}.html"
    assert path.is_file(), f"{name} is not built: run `make book`"
    return path


@pytest.mark.parametrize("name", [*PAGES, "search", "genindex"])
def test_page_works_offline_on_a_phone(browser, name):
    assert faults(browser, built(name)) == []
    assert f"{ROOT}/" not in built(name).read_text(encoding="utf-8")


@pytest.mark.parametrize("name", CHAPTERS)
def test_chapter_has_a_slider_and_saves_its_notebook_from_disk(browser, name):
    with browser.new_context(offline=True) as context:
        page = context.new_page()
        page.goto(built(name).as_uri())
        assert page.get_by_role("slider").count() > 0
        page.get_by_role("button", name="Download this page").hover()
        with page.expect_download() as download:
            page.locator(".btn-download-source-button").click()
        assert download.value.suggested_filename == f"{Path(name).name}.ipynb"
        assert download.value.path().read_bytes() == (ROOT / f"{name}.ipynb").read_bytes()


def test_the_contents_drawer_closes_after_a_tap(browser):
    with browser.new_context(viewport=PHONE, offline=True) as context:
        page = context.new_page()
        page.goto(built("notebooks/throttling").as_uri())
        page.locator(".secondary-toggle:visible").click()
        page.locator("dialog[open] a", has_text="What to do").click()
        expect(page.locator("dialog[open]")).to_have_count(0)
        expect(page.get_by_role("heading", name="What to do")).to_be_in_viewport()


def test_the_menu_opens_on_a_phone(browser):
    with browser.new_context(viewport=PHONE, offline=True) as context:
        page = context.new_page()
        page.goto(built(CHAPTERS[0]).as_uri())
        page.locator(".primary-toggle:visible").click()
        page.locator(f"dialog[open] a[href='{Path(CHAPTERS[1]).name}.html']").click(timeout=5000)
        page.wait_for_url(built(CHAPTERS[1]).as_uri())


def test_each_check_can_fail(browser, tmp_path):
    (tmp_path / "bad.html").write_text(
        """<article><script>missing()</script><img src="absent.png"><a href="#nowhere">a</a><a href="no.html">b</a>
        <p style="width:900px">wide</p><i data-mjx-error></i>
        <svg viewBox="0 0 200 50" width="100"><text y="20" font-size="20">shrunk to half</text></svg>
        <div style="overflow-x:auto"><table style="width:900px"><td>wide</table></div>
        <div class="ll-slider"><input type="range"><div class="ll-frames"><svg></svg></div></div></article>"""
    )
    assert sorted(fault.partition(":")[0] for fault in faults(browser, tmp_path / "bad.html")) == [
        "a figure's text is under 11 px",
        "a formula does not parse",
        "a slider changes nothing",
        "a table is cut off",
        "broken link",
        "broken link",
        "failed or outside request",
        "no alt text",
        "script error",
        "too wide for a phone",
    ]
