"""Every link in the manual, and every mention of one of its pages in the code, leads somewhere."""

import re
from functools import cache
from urllib.parse import unquote, urlsplit

import pytest
from markdown_it import MarkdownIt

from tests.support import ROOT

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("tests/reference/*.md")])
CODE_FOLDERS = ("playground", "assets", "examples", "benchmarks")
MENTION = re.compile(rb"(?<![\w/])docs/[\w-]+\.md(?:#[\w-]+)?")


@cache
def parsed(page):
    return MarkdownIt().enable("table").parse(page.read_text(encoding="utf-8"))


def anchors(page):
    """The ids that GitHub gives a page's headings."""
    tokens = parsed(page)
    titles = [tokens[i + 1].content for i, token in enumerate(tokens) if token.type == "heading_open"]
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def links(page):
    spans = [span for token in parsed(page) for span in token.children or ()]
    return [span.attrs.get("href") or span.attrs["src"] for span in spans if span.type in ("link_open", "image")]


def resolves(link, page):
    url = urlsplit(link)
    if url.scheme:
        return True
    target = page.parent / unquote(url.path) if url.path else page
    return target.exists() and (not url.fragment or url.fragment in anchors(target))


def broken_links(page):
    return [link for link in links(page) if not resolves(link, page)]


def test_a_missing_file_or_heading_is_found(tmp_path):
    (tmp_path / "other.md").write_text("# A server's `key`\n```sh\n# a comment\n```\n")
    (tmp_path / "page.md").write_text(
        "# Top\n[a](#top) [b](other.md#a-servers-key) [c](https://example.com/x) `[d](code.md)`\n\n"
        "| [e](gone.md) | ![f](gone.png) |\n|---|---|\n| [g](#bottom) | [h](other.md#a-comment) |\n"
    )
    assert broken_links(tmp_path / "page.md") == ["gone.md", "gone.png", "#bottom", "other.md#a-comment"]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())
def test_a_pages_links_resolve(page):
    assert broken_links(page) == []


def test_the_readme_links_to_every_page_of_the_manual():
    pages = {f"docs/{page.name}" for page in ROOT.glob("docs/*.md")}
    assert pages - set(links(ROOT / "README.md")) == set()


def test_the_pages_that_the_code_mentions_exist():
    files = [ROOT / "models.yaml", ROOT / "Makefile"]
    for folder in CODE_FOLDERS:
        files += [file for file in (ROOT / folder).rglob("*") if file.is_file() and file.suffix != ".pyc"]
    mentions = [(file, mention.decode()) for file in files for mention in MENTION.findall(file.read_bytes())]
    assert mentions
    assert [(file, mention) for file, mention in mentions if not resolves(mention, ROOT / "README.md")] == []
