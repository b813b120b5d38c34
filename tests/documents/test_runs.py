"""The six operations on the real mesh and the real models."""

import struct
import zlib
from io import BytesIO

import pypdfium2
import pytest
from PIL import Image

from tests.artifacts.support import download, stored
from tests.documents.scans import (
    CHINESE,
    ENGLISH,
    LEFT,
    RIGHT,
    TABLE,
    Sheet,
    accuracy,
    columns,
    saved,
)
from tests.documents.support import (
    ACCURATE,
    FAST,
    HANDWRITING,
    LAYOUT,
    LONG,
    TABLES,
    output_of,
    progress,
    read,
    result,
    start,
    usage,
)
from tests.knowledge.support import Shelf, pdf
from tests.support.api import answer, refusal
from tests.support.waiting import eventually


@pytest.fixture(scope="module")
def mesh(runtimes_mesh):
    return runtimes_mesh


def mixed(*scans):
    """A PDF whose first page has a text layer, and whose others are scans."""
    document = pypdfium2.PdfDocument(pdf(["Terms of sale."]))
    document.import_pages(pypdfium2.PdfDocument(saved("PDF", *scans)))
    document.save(file := BytesIO())
    return file.getvalue()


def bomb():
    """A PNG whose header alone is there, and promises 900 million pixels."""
    file = saved("PNG", Image.new("1", (8, 8)))
    header = b"IHDR" + struct.pack(">II", 30_000, 30_000) + file[24:29]
    return file[:12] + header + struct.pack(">I", zlib.crc32(header)) + file[33:]


def test_a_tiff_is_read_page_by_page_in_both_languages(api):
    pages = Sheet().write(ENGLISH).scan(), Sheet().write(CHINESE).scan(180), Image.new("L", (9, 9))
    run = start(api, FAST, saved("TIFF", *pages), "image/tiff")
    output = output_of(run)
    english, chinese, blank, _ = result(api, output, "text").decode().split("\f")
    assert min(accuracy(english, ENGLISH), accuracy(chinese, CHINESE)) >= 0.98
    assert not blank.strip()
    assert output["text"].startswith(english)
    assert progress(run.events()) == [(1, 3), (2, 3), (3, 3)]
    assert usage(run)["pages"] == output["pagesRecognised"] == 3


def test_only_scanned_pages_are_recognised_and_made_searchable(api):
    source = mixed(Sheet().write([ENGLISH[0], CHINESE[0]]).scan(90))
    output = read(api, ACCURATE, source)
    assert (output["pagesRead"], output["pagesRecognised"]) == (2, 1)
    typed, scanned = result(api, output, "boxes")["pages"]
    assert (typed["reader"], scanned["reader"], scanned["angle"]) == ("text-layer", "local", 90)
    # Turned clockwise, the first line begins at the top right.
    assert scanned["blocks"][0]["lines"][0]["polygon"][0] == pytest.approx([75, 15], abs=4)

    before, after = map(pypdfium2.PdfDocument, (source, result(api, output, "pdf")))
    assert after[0].get_textpage().get_text_bounded() == "Terms of sale."
    assert after[1].get_textpage().search("十四天").get_next()
    assert after[1].render().to_pil().tobytes() == before[1].render().to_pil().tobytes()


def test_columns_come_out_in_order_under_their_heading(api):
    output = read(api, LAYOUT, saved("JPEG", columns().scan(-2)))
    _, title, *paragraphs = result(api, output, "markdown").decode().strip().split("\n\n")
    assert title == "# A Day at the Harbour"
    assert paragraphs == ["\n".join(LEFT), "\n".join(RIGHT), "Page 7"]


def test_a_table_is_read_exactly(api):
    output = read(api, TABLES, saved("PNG", Sheet(260, 120).table(TABLE).scan(1)))
    assert [each["rows"] for each in result(api, output, "tables")["tables"]] == [TABLE]
    assert '"螺丝刀","12","18.00"\r\n' in result(api, output, "csv").decode("utf-8-sig")


def test_handwriting_is_read_from_the_picture(api):
    output = read(api, HANDWRITING, pdf(Sheet(200, 40).write(["Call me on Friday"])))
    assert (output["text"], output["pagesRecognised"]) == ("Call me on Friday", 1)


def test_a_long_text_is_given_in_parts(api):
    source = pdf(
        *([f"Clause {n}.{line} of the terms of sale." for line in range(30)] for n in range(34))
    )
    first = read(api, LONG, source)
    rest = read(api, LONG, source, pages=f"{first['nextPage']}-", results=[])
    assert "nextPage" not in rest
    assert f"{first['text']}\n\n{rest['text']}\n\n" == result(api, first, "markdown").decode()
    assert (first["pagesRecognised"], rest["pages"], rest["results"]) == (0, 34, {})


def test_bad_files_fail_with_their_cause(api):
    png, tiff = (saved(kind, Sheet(90, 40).scan()) for kind in ("PNG", "TIFF"))
    pages = saved("TIFF", *[Image.new("1", (40, 40))] * 4, compression="group4")
    for content, label, code, cause in [
        (b"", "image/png", "DOCUMENT_UNREADABLE", "is empty"),
        (b"Plain words.", "application/pdf", "DOCUMENT_UNREADABLE", "not a PDF, PNG"),
        (png, "application/pdf", "DOCUMENT_UNREADABLE", "is a PNG, but"),
        (png[:-900], "image/png", "DOCUMENT_UNREADABLE", "PNG is broken"),
        (tiff[:-900], "image/tiff", "DOCUMENT_UNREADABLE", "TIFF is broken"),
        (pages[: len(pages) // 2], "image/tiff", "DOCUMENT_UNREADABLE", "TIFF is broken"),
        (pdf(["a"])[:60], "application/pdf", "DOCUMENT_UNREADABLE", "cut short"),
        (pdf(["a"], encrypted=True), "application/pdf", "DOCUMENT_UNREADABLE", "encrypted"),
        (bomb(), "image/png", "PAYLOAD_TOO_LARGE", "over 50,000,000 pixels"),
    ]:
        error = start(api, FAST, content, label).result()["error"]
        assert (error["code"], cause in error["message"]) == (code, True), error
    assert "pages are 1-1" in start(api, FAST, png, pages="2-").result()["error"]["message"]
    given = {"source": api.upload(png), "pages": "0"}
    assert refusal(api.submit(given, FAST, runtime="document")) == (400, "INVALID_INPUT")


def test_a_knowledge_base_has_its_scans_read(api):
    shelf, scan = Shelf(api), Sheet(300, 40).write(CHINESE[:1]).scan()
    terms = shelf.add("terms.pdf", artifactId=stored(api, mixed(scan)))
    photo = saved("JPEG", Sheet(300, 40).write(ENGLISH[2:]).scan())
    note = shelf.add("note.jpg", artifactId=stored(api, photo))
    assert (shelf.ready(terms)["pagesWithoutText"], shelf.ready(note)["format"]) == (0, "image")
    found = shelf.search("退款")[0]
    assert (found["text"], found["locator"]) == (CHINESE[0], "page 2")
    assert shelf.texts("damaged goods")[0] == ENGLISH[2]
    # The runs have left no copy behind.
    assert answer(api.get("/api/agent/sessions"))["sessions"] == []
    eventually(lambda: len(answer(api.get("/api/artifacts"))["artifacts"]) == 2)


def test_results_go_with_their_source(api):
    source = api.upload(pdf(["A secret recipe."]))
    run = api.start({"source": source}, FAST, runtime="document")
    text_id = output_of(run)["results"]["text"]["artifactId"]
    api.delete(f"/api/artifacts/{source['artifactId']}").raise_for_status()
    eventually(lambda: download(api, text_id).status_code == 404)
    eventually(lambda: "recipe" not in str(run.result()))
