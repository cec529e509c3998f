"""Every relative link in the Markdown files leads to a file, and to a heading if it names one."""

import re
from collections import Counter
from functools import cache
from urllib.parse import unquote, urlsplit

from markdown_it import MarkdownIt

from tests.helpers import ROOT


@cache
def parse_page(page):
    """Return the anchors and the links of a page. As on GitHub, a repeated heading gets a
    number."""
    tokens = MarkdownIt().parse(page.read_text(encoding="utf-8"))
    anchors = set()
    links = []
    repeats = Counter()
    for token_index, token in enumerate(tokens):
        for child in token.children or ():
            if child.type in ("link_open", "image"):
                links.append(child.attrGet("href") or child.attrGet("src"))
        if token.type == "heading_open":
            text = "".join(child.content for child in tokens[token_index + 1].children)
            anchor = re.sub(r"[^\w\- ]", "", text.lower()).replace(" ", "-")
            anchors.add(f"{anchor}-{repeats[anchor]}" if repeats[anchor] else anchor)
            repeats[anchor] += 1
    return anchors, links


def iter_broken_links(page):
    """Yield the relative links of `page` whose file or heading does not exist."""
    for link in parse_page(page)[1]:
        url = urlsplit(link)
        if url.scheme or url.netloc:
            continue
        target = (page.parent / unquote(url.path)).resolve() if url.path else page
        anchor = unquote(url.fragment) if target.suffix == ".md" else ""
        if not target.exists() or (anchor and anchor not in parse_page(target)[0]):
            yield link


def test_the_links_of_the_manual_and_the_results_resolve():
    pages = [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md"), *ROOT.glob("results/**/*.md")]
    assert ROOT / "docs" / "protocol.md" in pages
    broken = [
        f"{page.relative_to(ROOT)}: {link}" for page in pages for link in iter_broken_links(page)
    ]
    assert broken == []


def test_a_missing_file_picture_or_heading_is_found(tmp_path):
    (tmp_path / "other.md").write_text("# `u2u`, local\n# Twice\n# Twice\n```\n# code\n```\n")
    page = tmp_path / "page.md"
    page.write_text(
        "# Here\n[a](#here) [b](other.md#u2u-local) [c](other.md#twice-1) `[d](quoted.md)`\n"
        "[e](gone.md) ![f](gone.png) [g](#there) [h](other.md#code)\n"
    )
    assert list(iter_broken_links(page)) == ["gone.md", "gone.png", "#there", "other.md#code"]
