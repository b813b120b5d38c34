"""The real models on harder pages, without a mesh."""

import tracemalloc
from importlib.resources import files

import pytest
from PIL import Image, ImageFont, ImageOps

from document_service.orders import ACCURATE, FAST, Order
from document_service.reading.pipeline import read_layers, recognise
from document_service.results.searchable import write_searchable
from document_service.results.texts import text_of
from document_service.results.writing import summarise, write
from document_service.spool import Spool, encode
from tests.documents.scans import CHINESE, ENGLISH, FONT, LEFT, RIGHT, TABLE, Sheet, accuracy, saved

pytestmark = pytest.mark.slow
LINES = [ENGLISH[1], CHINESE[1]]


@pytest.fixture
def read(tmp_path):
    def read(kind, image, quality=FAST, **options):
        (tmp_path / "source").write_bytes(saved(kind, image, **options))
        return recognise(Order(str(tmp_path / "source"), kind, quality), 1)

    return read


@pytest.mark.parametrize("angle", [0, 7, 90, 184, 268])
def test_a_turned_page_reads_back_and_becomes_searchable(read, tmp_path, angle):
    page = read("PNG", Sheet(260, 60).write(LINES).scan(angle))
    assert accuracy(text_of(page), LINES) >= 0.98
    assert page.frame.angle == pytest.approx(angle, abs=1)
    with (path := tmp_path / "searchable.pdf").open("wb") as out:
        write_searchable(tmp_path / "source", "PNG", [page], out)
    assert text_of(read_layers(Order(str(path), "PDF", FAST), [1])[0]) == text_of(page)


@pytest.mark.parametrize("angle", [33, 135])
def test_a_page_may_lie_at_any_angle(read, angle):
    assert accuracy(text_of(read("PNG", Sheet(260, 60).write(LINES).scan(angle))), LINES) >= 0.98


def test_every_kind_of_picture_reads_back(read):
    grey = Sheet(260, 60).write(LINES).scan(scale=3)
    clear = Image.merge("LA", (Image.new("L", grey.size), ImageOps.invert(grey)))
    (sideways := Image.Exif())[0x0112] = 6
    fax = grey.resize((grey.width, grey.height // 2)).point(lambda v: 255 * (v > 150), "1")
    for kind, image, options in [
        ("PNG", clear, {}),
        ("PNG", grey.convert("I").point(lambda value: value * 257).convert("I;16"), {}),
        ("TIFF", grey.convert("I").point(lambda value: value * 16).convert("I;16"), {}),
        ("TIFF", grey.convert("F").point(lambda value: value / 255), {}),
        ("PNG", Image.merge("LA", (Image.new("L", grey.size, 255), ImageOps.invert(grey))), {}),
        ("PNG", ImageOps.invert(grey).convert("P"), {}),
        ("JPEG", grey.rotate(90, expand=True).convert("CMYK"), {"exif": sideways}),
        ("TIFF", fax, {"compression": "group4", "dpi": (204, 98)}),
    ]:
        page = read(kind, image, **options)
        assert accuracy(text_of(page), LINES) >= 0.98, (kind, image.mode, text_of(page))
        assert page.frame.angle == 0


@pytest.mark.parametrize("ruled", [True, False])
def test_a_full_page_keeps_its_order_and_its_table(read, ruled):
    sheet = Sheet(595, 842).write(LEFT * 3, 60, 60).write(CHINESE * 3, 320, 68)
    sheet.table(TABLE, (60, 250, 330, 420), 300, ruled=ruled).write(RIGHT, 60, 430, size=8)
    left, right, table, note = read("PDF", sheet.scan(1.5, scale=3), ACCURATE).blocks
    assert accuracy(f"{left.text} {right.text} {note.text}", LEFT * 3 + CHINESE * 3 + RIGHT) >= 0.98
    assert table.rows == TABLE


@pytest.mark.parametrize("ruled", [True, False])
def test_columns_may_be_only_a_letter_apart(read, ruled):
    left, right = [LEFT[1]] * 4, RIGHT
    width = ImageFont.truetype(FONT, 22).getlength(LEFT[1]) / 2
    sheet = Sheet(380, 130).write(["A Day at the Harbour, from Dawn to Dusk"], 15, 5, 16)
    sheet.rules += [(20.5 + width, 45, 20.5 + width, 112)] if ruled else []
    page = read("PNG", sheet.write(left, 15, 45).write(right, 15 + width + 11, 45).scan(1))
    assert [block.text.split("\n") for block in page.blocks[1:]] == [left, right]


def test_rules_may_be_thick_and_rows_tight(read):
    rows = [["Day", "Q1", "Q2"], ["North", "-1", "2"], ["South", "7", "-3.5"]]
    sheet = Sheet(260, 90)
    for n, row in enumerate(rows):
        for cell, x in zip(row, (20, 115, 175), strict=True):
            sheet.write([cell], x, 16 + 17 * n)
    sheet.rules += [(15, 15 + 17 * n + d, 240, 15 + 17 * n + d) for n in range(4) for d in (0, 1)]
    sheet.rules += [(x, 15, x, 66) for x in (15, 110, 170, 240)]
    (table,) = read("PNG", sheet.scan()).blocks
    assert table.rows == rows


def test_making_results_takes_no_memory_for_each_page(read, tmp_path):
    page, spool = encode(read("PNG", Sheet(300, 240).write(ENGLISH * 4).scan())), Spool(tmp_path)
    order, peaks = Order(str(tmp_path / "source"), "PNG", FAST), []
    for count in (100, 600):
        for number in range(count):
            spool.put(number, page)
        tracemalloc.start()
        for result in ("text", "markdown", "boxes"):
            write(order, spool, result, tmp_path / "result")
        summarise(spool, as_markdown=True)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] - peaks[0] < 500 * len(page) / 2  # Their file names are listed.


@pytest.mark.parametrize("quality", [FAST, ACCURATE])
def test_a_table_may_have_a_dark_head(read, quality):
    image = Sheet(260, 120).table(TABLE).scan(scale=quality.dpi / 72)
    head = [round(each * quality.dpi / 72) for each in (15, 15, 240, 37)]
    image.paste(ImageOps.invert(image.crop(head)), head)
    assert [block.rows for block in read("PNG", image, quality).blocks] == [TABLE]


def test_models_may_be_in_a_folder(tmp_path):
    for name in ("det", "rec"):
        (tmp_path / f"{name}.onnx").symlink_to(
            files("rapidocr") / f"models/PP-OCRv6_{name}_small.onnx"
        )
    (source := tmp_path / "source").write_bytes(saved("PNG", Sheet().write(LINES).scan()))
    assert text_of(recognise(Order(str(source), "PNG", FAST, str(tmp_path)), 1)) == "\n".join(LINES)
