"""What is made of pages and of a model's answers, and how operations are declared."""

import csv
from io import StringIO

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from backstay.errors import BackstayError
from backstay.shared.project import ProjectError
from backstay.shared.project.composition import compose
from document_service.engine import chosen_pages
from document_service.pages import Block, Box, Frame, Page
from document_service.reading.answers import of_markdown
from document_service.results.texts import markdown_of, text_of, write_csv

FRAME = Frame(999, 1998)
MARKUP = ["![a](b)", "<img src=a>", "<http://a.b>", "[a]: b", "[a]", "\\", "`", "\n", "|", " ", "#"]


def page(*blocks):
    return Page(1, FRAME, "local", list(blocks))


def test_no_cell_is_a_formula():
    cells = ["=1+2", "@SUM(A1)", "-2+3", "+cmd", " =1", "＝1", "-4.50", "+12%", "-", 'a;="b"']
    tables = [Block("table", None, rows=rows) for rows in ([cells], [["x"]])]
    written = "".join(write_csv([page(*tables)])).removeprefix("\ufeff")
    expected = [f"'{cell}" for cell in cells[:6]] + cells[6:]
    assert list(csv.reader(StringIO(written))) == [expected, [], ["x"]]


@given(st.lists(st.sampled_from(MARKUP), min_size=1).map("".join))
def test_what_a_page_says_is_no_markup(text):
    blocks = Block("paragraph", None, text), Block("table", None, rows=[[text.replace("\n", "")]])
    html = MarkdownIt().enable("table").render(markdown_of(page(*blocks)))
    assert not any(tag in html for tag in ("<a ", "<img", "<h1"))


def test_the_regions_of_unlimited_ocr_are_blocks():
    answer = (
        "<|det|>title [10, 20, 500, 50]<|/det|>账单\n"
        "<|det|>image [0, 60, 99, 99]<|/det|>\n"
        "<|det|>table [10, 100, 900, 500]<|/det|><table><tr><td rowspan=2>a</td>"
        "<td colspan=2>b</td></tr><tr><td>c</td><td>d &amp; e</td></tr></table>"
        "<｜end▁of▁sentence｜>"
    )
    assert of_markdown(1, FRAME, answer).blocks == [
        Block("heading", Box(10, 40, 500, 100), "账单"),
        Block("table", Box(10, 200, 900, 1000), rows=[["a", "b", ""], ["", "c", "d & e"]]),
    ]


def test_an_answer_keeps_only_its_words():
    answer = (
        "```markdown\nSee [this](http://a.example) ![](http://b.example)\n\n3. Eggs\n4. Tea\n```"
    )
    assert text_of(of_markdown(1, FRAME, answer)) == "See this\n\n3. Eggs\n\n4. Tea"


@given(
    st.lists(st.sampled_from([*MARKUP, "<table>", "<td>", "<tr>", "<|det|>a [1]<|/det|>", "- a"]))
)
def test_any_answer_gives_whole_tables(parts):
    for block in of_markdown(1, FRAME, "".join(parts)).blocks:
        assert bool(block.text) != (len({len(row) for row in block.rows}) == 1)


def test_pages_are_chosen_by_ranges():
    assert chosen_pages("2, 4-5,8-,9-99", 9) == {2, 4, 5, 8, 9}
    with pytest.raises(BackstayError, match="has 5-4"):
        chosen_pages("5-4", 9)


@pytest.mark.parametrize(
    ("readers", "problem"),
    [
        ("document.ocr.fst: {}", "document.ocr.fast"),
        ("document.ocr.fast: {route: nowhere}", "route `nowhere`"),
        ("document.ocr.fast: {route: chat}", "`plain` cannot read pages"),
    ],
)
def test_a_bad_reader_is_reported(tmp_path, readers, problem):
    (tmp_path / "modules").mkdir()
    (tmp_path / "backstay.yaml").write_text(
        "deployments: {plain: {endpoint: 'http://127.0.0.1:1', model: m}}\n"
        f"routes: {{chat: [plain]}}\ndocuments:\n  readers:\n    {readers}\n"
    )
    with pytest.raises(ProjectError, match=f"backstay.yaml:5.*{problem}"):
        compose(tmp_path, {})
