"""The examples of the README, the guides and the reference run, and print what their pages show."""

import re
from pathlib import Path

import pytest

from scripts.doc_examples import ROOT, run_page

MANUAL = sorted([*ROOT.glob("book/guides/*.md"), *ROOT.glob("book/reference/*.md")])
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("book/*.md")), *MANUAL]


@pytest.fixture(autouse=True)
def _empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_examples_run(page):
    run_page(page.read_text(encoding="utf-8"))


def test_the_readme_links_to_real_files_and_to_every_page_of_the_manual():
    links = set(re.findall(r"\]\((?!http)([^)#]+)", PAGES[0].read_text(encoding="utf-8")))
    assert [link for link in links if not (ROOT / link).exists()] == []
    assert {page.relative_to(ROOT).as_posix() for page in MANUAL} <= links


def test_the_opening_page_leads_to_every_chapter():
    linked = re.findall(r"notebooks/([\w-]+)", (ROOT / "book" / "index.md").read_text(encoding="utf-8"))
    assert set(linked) == set(re.findall(r"notebooks/([\w-]+)", (ROOT / "_toc.yml").read_text(encoding="utf-8")))


def test_files_are_saved_and_output_is_matched():
    run_page("```toml\n# file: a.txt\none\ntwo\nthree\n```\n```console\n$ cat a.txt\none\n...\nthree\n$ true\n```")
    assert Path("a.txt").read_text() == "one\ntwo\nthree\n"


def test_output_that_is_out_of_date_is_rewritten():
    page = "- Item\n\n  ```console\n  $ echo quiet\n  $ echo two\n  {}\n  ```\n"
    assert run_page(page.format("one"), rewrite=True) == page.format("two")


@pytest.mark.parametrize(
    ("language", "body"),
    [
        ("python", "assert 1 > 2"),
        ("console", "$ false | cat"),
        ("console", "$ true\n$ echo one\ntwo"),
        ("console", "$ make nothing"),
        ("console", "$ pip install lambdalab"),
        ("console", "$ pip install '.[nothing]'"),
        ("console", "true"),
        ("sh", "true"),
    ],
)
def test_a_wrong_example_fails(language, body):
    with pytest.raises(AssertionError):
        run_page(f"```{language}\n{body}\n```")
