"""Order and tables, on text layers, which need no model."""

from collections import Counter

import pypdfium2
import pytest
from hypothesis import given
from hypothesis import strategies as st

from backstay.shared.extraction.pdf import read_pdf
from document_service.layout.order import arranged
from document_service.orders import FAST, Order
from document_service.pages import Box, Frame, Line
from document_service.reading.pipeline import read_layers
from document_service.results.texts import text_of
from tests.documents.scans import ENGLISH, LEFT, RIGHT, TABLE, Sheet, columns, saved
from tests.knowledge.support import pdf


@pytest.fixture
def read(tmp_path):
    def read(sheet, change=lambda _: None):
        document = pypdfium2.PdfDocument(pdf(sheet) if isinstance(sheet, Sheet) else sheet)
        change(document)
        document.save(path := tmp_path / "file.pdf")
        (page,) = read_layers(Order(str(path), "PDF", FAST), [1])
        return page and [block.rows or block.text.split("\n") for block in page.blocks]

    return read


@pytest.mark.parametrize("rotation", [0, 90, 180, 270])
def test_columns_are_read_in_order_however_the_page_is_turned(read, rotation):
    blocks = read(columns(), lambda document: document[0].set_rotation(rotation))
    assert blocks == [["A Day at the Harbour"], LEFT, RIGHT, ["Page 7"]]


def test_columns_need_not_be_level(read):
    sheet = Sheet(400, 200).write(["Tides"], 15, 5).write(["12"], 370, 5)
    sheet.write(LEFT, 15, 72).write(RIGHT, 215, 48).write([" ".join(LEFT[:2])], 15, 160)
    assert read(sheet) == [["Tides 12"], LEFT, RIGHT, [" ".join(LEFT[:2])]]


@pytest.mark.parametrize("ruled", [True, False])
def test_a_table_stays_in_its_column(read, ruled):
    sheet = Sheet(480, 200).write(LEFT * 2).table(TABLE, (215, 310, 370, 440), ruled=ruled)
    assert read(sheet.write(RIGHT, 215, 115)) == [LEFT * 2, TABLE, RIGHT]


def test_a_list_is_no_table(read):
    sheet = Sheet().write(["1.", "2.", "3."]).write(ENGLISH, 40)
    assert read(sheet) == [[f"{n}. {line}"] for n, line in enumerate(ENGLISH, 1)]


def test_cells_may_be_merged_or_wrap(read):
    sheet = Sheet(260, 110).write(["Sales by region, in the spring"], 45, 19)
    sheet.write(["North and", "north-east"], 20, 42).write(["7"], 120, 42).write(["9"], 120, 66)
    sheet.rules += [(15, y, 240, y) for y in (15, 37, 85)] + [(110, 61, 240, 61)]
    sheet.rules += [(15, 15, 15, 85), (110, 37, 110, 85), (240, 15, 240, 85)]
    rows = [["Sales by region, in the spring", ""], ["North and north-east", "7"], ["", "9"]]
    assert read(sheet) == [rows]


def test_the_items_of_an_invoice_need_no_rules_between_them(read):
    sheet = Sheet(260, 120).table(TABLE)
    del sheet.rules[2:4]
    assert read(sheet) == [TABLE]


def test_a_row_without_rules_may_begin_with_an_empty_cell(read):
    rows = [["Name", "Role", "City"], ["Pump", "Lifts", "Leeds"], ["", "Spare", "York"], TABLE[1]]
    sheet = Sheet(260, 120)
    for n, row in enumerate(rows):
        sheet.table([row], y=15 + 16 * n, ruled=False)
    assert read(sheet) == [rows]


def test_a_cell_without_rules_may_wrap(read):
    sheet = Sheet(260, 140).table(TABLE[:2], ruled=False).table(TABLE[3:], y=72, ruled=False)
    sheet.write(["box"], 115, 54).write(["each"], 175, 54)
    assert read(sheet) == [[TABLE[0], ["Steel bolts", "1 box", "4.50 each"], TABLE[3]]]


def test_letters_that_are_set_one_by_one_make_words(read):
    """As a browser prints them. On so sparse a page, PDFium takes them for vertical writing."""
    sheet = Sheet(300, 200)
    sheet.content = lambda: "\n".join(
        f"BT/L 10 Tf {x} {y} Td({letter})Tj ET"
        for x, y, letter in [
            *((20 + 5.56 * n, 180, letter) for n, letter in enumerate("bead")),
            *((20, 170 - 10 * n, digit) for n, digit in enumerate("1234567")),
            *((280, 20, letter) for letter in "9"),
        ]
    )
    assert [line for block in read(sheet) for line in block] == ["bead", *"12345679"]


def test_a_stamp_on_a_scan_is_not_its_text(read):
    stamp = pypdfium2.PdfDocument(pdf(Sheet().write(["No. 7"], size=6)))

    def stamped(document):
        page = document[0]
        page.insert_obj(stamp.page_as_xobject(0, document).as_pageobject())
        page.gen_content()

    assert read(saved("PDF", Sheet().write(ENGLISH).scan()), stamped) is None


def test_glyphs_without_a_meaning_are_not_text(read):
    source = pdf(Sheet().write(["退款将在收到"])).replace(b"UniGB-UCS2-H", b"Identity-H  ")
    source = source.replace(b"Ordering(GB1)", b"Ordering(Own)")
    assert read(source) is None
    assert [page.scanned for page in read_pdf(source, None)] == [True]


@given(st.lists(st.tuples(*[st.integers(0, 300)] * 2, *[st.integers(1, 200)] * 2), max_size=30))
def test_every_line_comes_out_once(places):
    lines = [Line(f"w{n}", Box(x, y, x + w, y + h / 8)) for n, (x, y, w, h) in enumerate(places)]
    blocks = arranged(lines, [])
    assert Counter(line for block in blocks for line in block.lines) == Counter(lines)
    words = " ".join(block.text or " ".join(map(" ".join, block.rows)) for block in blocks)
    assert sorted(words.split()) == sorted(line.text for line in lines)


@given(st.floats(0, 360), st.floats(0.1, 5))
def test_the_upright_page_holds_the_whole_page(angle, scale):
    frame, corners = Frame(200, 100, angle, scale), Box(0, 0, 200, 100).corners
    upright = frame.upright(corners)
    assert frame.shown(upright) == [pytest.approx(each, abs=1e-6) for each in corners]
    assert tuple(map(max, zip(*upright, strict=True))) == pytest.approx(frame.size)


@pytest.mark.parametrize("drawn", ["", "/AP<</N 6 0 R>>"])
def test_a_form_is_read_with_what_was_filled_in(tmp_path, drawn):
    def stream(text, more=""):
        return f"<<{more}/Length {len(text)}>>stream\n{text}\nendstream"

    fonts = "<</Font<</L<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>>>>>"
    objects = [
        f"<</Type/Catalog/Pages 2 0 R/AcroForm<</Fields[5 0 R]/DR{fonts}>>>>",
        "<</Type/Pages/Count 1/Kids[3 0 R]>>",
        f"<</Type/Page/Parent 2 0 R/MediaBox[0 0 300 90]/Contents 4 0 R/Resources{fonts}"
        "/Annots[5 0 R]>>",
        stream("BT/L 11 Tf 15 60 Td(Amount claimed:)Tj 0 -30 Td(Sign below.)Tj ET"),
        "<</Type/Annot/Subtype/Widget/FT/Tx/T(amount)/V(412.50)/DA(/L 11 Tf 0 g)/F 4"
        f"/Rect[100 55 200 72]{drawn}>>",
        stream(
            "BT/L 11 Tf 2 5 Td(412.50)Tj ET", f"/Subtype/Form/BBox[0 0 100 17]/Resources{fonts}"
        ),
    ]
    body = "".join(f"{number} 0 obj\n{each}\nendobj\n" for number, each in enumerate(objects, 1))
    (path := tmp_path / "form.pdf").write_text(f"%PDF-1.4\n{body}trailer<</Root 1 0 R>>")

    (page,) = read_layers(Order(str(path), "PDF", FAST), [1])

    assert " ".join(text_of(page).split()) == "Amount claimed: 412.50 Sign below."
    (for_knowledge,) = read_pdf(path.read_bytes(), None)
    assert "412.50" in for_knowledge.sections[0].text
