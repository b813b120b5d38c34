import codecs
import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from backstay.errors import BackstayError
from backstay.shared.extraction import formats
from backstay.shared.extraction.chunks import CHUNK_BYTES, chunks_of
from backstay.shared.extraction.formats import pages_of
from backstay.shared.extraction.isolation import read_pages
from backstay.shared.extraction.pages import Page, Section
from tests.knowledge.support import pdf

MANUAL = """\
---
title: Shop
---
# Returns

## *Shoes*
Send them back in 30 days. 退款需要五个工作日。

```sh
# not a heading
```

Café
----
"""


def passages(content, kind, encoding=None):
    pages = pages_of(content, kind, encoding)
    return [(chunk.locator, chunk.text) for page in pages for chunk in chunks_of(page)]


def test_markdown_is_cut_at_its_headings():
    assert passages(MANUAL.encode(), "markdown") == [
        ("lines 1-3", "---\ntitle: Shop\n---"),
        (
            "Returns > Shoes",
            "Send them back in 30 days. 退款需要五个工作日。\n\n```sh\n# not a heading\n```",
        ),
        ("Returns > Café", "Café"),
    ]


@pytest.mark.parametrize("kind", ["text", "markdown", "html"])
@pytest.mark.parametrize(
    ("saved", "encoding"),
    [
        (MANUAL.encode("utf-8-sig"), None),
        (MANUAL.replace("\n", "\r\n").encode("utf-16"), None),
        (codecs.BOM_UTF16_BE + MANUAL.encode("utf-16-be"), "shift_jis"),
        (MANUAL.replace("\n", "\r").encode(), None),
        (unicodedata.normalize("NFD", MANUAL).encode(), None),
        (MANUAL.encode("gb18030"), "gb18030"),
        (MANUAL.replace("\n", " \n").replace("30 ", "\x1b[1m30\xa0").encode(), None),
    ],
    ids=["bom", "notepad", "bom-wins", "cr", "nfd", "gb18030", "pasted"],
)
def test_a_file_reads_the_same_however_it_was_saved(kind, saved, encoding):
    assert passages(saved, kind, encoding) == passages(MANUAL.encode(), kind)


def test_html_gives_what_a_reader_sees():
    page = """<meta charset="shift_jis"><title>Tab</title><nav>Home</nav><script>go()</script>
    <h1>返品<a href="#">¶</a></h1><p>Within <b>30</b>
       days &amp; <ruby>無料<rt>むりょう</rt></ruby>.<p hidden>Old</p>
    <h2>Fees</h2><table><tr><th>Item <th>Fee<tr><td>Shoes<td>5</table>
    <ul><li>One<li>Two</ul><pre>a\n  b</pre>"""

    assert passages(page.encode("cp932"), "html") == [
        ("返品", "Within 30 days & 無料."),
        ("返品 > Fees", "Item | Fee\nShoes | 5\n\n- One\n- Two\n\na\n  b"),
    ]
    assert passages(b"<div>" * 3000 + b"Deep", "html") == [("", "Deep")]


def test_a_pdf_is_cut_at_its_pages_and_bookmarks():
    pages = ["Welcome.", "2.1 RETURNS", "Within 30 days."], ["2"], ["退款需要五个工", "作日。"]

    assert passages(pdf(*pages, bookmarks=[("Returns", 0)]), "pdf") == [
        ("page 1", "Welcome."),
        ("page 1, Returns", "Within 30 days."),
        ("page 3, Returns", "退款需要五个工作日。"),
    ]


def test_bookmarks_that_cannot_be_placed_name_nothing():
    file = pdf(["Shoes."], ["Hats, then coats."], bookmarks=[("A", 0), ("B", 1), ("C", 1)])

    assert passages(file, "pdf") == [("page 1, A", "Shoes."), ("page 2", "Hats, then coats.")]


@pytest.mark.parametrize(
    ("content", "kind", "cause"),
    [
        ("Fine\n退款".encode("gbk"), "text", "Line 2 is not valid utf-8. Save it as UTF-8"),
        ("<p>café".encode("cp1252"), "html", "Line 1 is not valid utf-8"),
        ("Fine".encode("utf-16-le"), "markdown", "binary, or in an encoding"),
        ("返品".encode("iso2022_jp"), "text", "binary, or in an encoding"),
        (pdf(["Hello."]), "text", "is a PDF"),
        (pdf(["Hello."], encrypted=True), "pdf", "is encrypted"),
        (pdf(["Hello."])[:60], "pdf", "broken or cut short"),
        (b"", "pdf", "not a PDF"),
    ],
    ids=range(8),
)
def test_what_cannot_be_read_names_its_cause(content, kind, cause):
    with pytest.raises(BackstayError, match=f"DOCUMENT_UNREADABLE: .*{cause}"):
        passages(content, kind)


def test_the_limits_on_pages_and_text(monkeypatch):
    with pytest.raises(BackstayError, match="over 5,000 pages"):
        passages(pdf(*[[]] * 5001), "pdf")
    monkeypatch.setattr(formats, "MAX_DOCUMENT_TEXT_BYTES", 10)
    with pytest.raises(BackstayError, match="The text is over 10 bytes"):
        passages(pdf(["Six..."], ["Twelve"]), "pdf")


async def test_a_parser_that_takes_too_long_is_stopped():
    with pytest.raises(BackstayError, match=r"took over 0\.05 seconds"):
        [page async for page in read_pages(b"- a\n" * 4_000_000, "markdown", seconds=0.05)]


@pytest.mark.slow
async def test_a_parser_that_takes_too_much_memory_is_stopped():
    with pytest.raises(BackstayError, match="bytes of memory"):
        [page async for page in read_pages(b"<p>a" * 16_000_000, "html")]


@given(
    st.lists(st.tuples(st.sampled_from(["ab ", "退", "。", "\n", ". ", "😀"]), st.integers(1, 400)))
)
def test_chunks_are_bounded_lose_nothing_and_know_their_lines(runs):
    text = "".join(piece * times for piece, times in runs)

    chunks = list(chunks_of(Page([Section(text, line=1)])))

    assert all(0 < len(chunk.text.encode()) <= CHUNK_BYTES for chunk in chunks)
    assert "".join("".join(chunk.text.split()) for chunk in chunks) == "".join(text.split())
    for chunk in chunks:
        numbers = [int(each) for each in chunk.locator.split()[1].split("-")]
        assert chunk.text in "\n".join(text.split("\n")[numbers[0] - 1 : numbers[-1]])


def test_chinese_is_cut_between_sentences():
    found = passages(("退款需要五个工作日，请耐心等待。" * 100).encode(), "text")

    assert len(found) > 3
    assert all(text.endswith("。") for _, text in found)


def test_a_page_without_a_top_heading_stands_under_its_title():
    def locators(body):
        (page,) = pages_of(f"<title>Returns</title>{body}".encode(), "html")
        return [chunk.locator for chunk in chunks_of(page)]

    assert locators("<p>In 14 days.<h2>Shoes</h2><p>Unworn.") == ["Returns", "Returns > Shoes"]
    assert locators("<h1>Refunds</h1><p>In 14 days.") == ["Refunds"]
