"""The text layer of a PDF. Its bookmarks are its headings."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import pypdfium2
from pypdfium2 import raw

from backstay.shared.extraction.pages import (
    Outline,
    Page,
    Section,
    over_limit,
    tidy,
    unreadable,
    unwrapped,
)
from backstay.shared.limits import MAX_DOCUMENT_PAGES

_LONGEST_STAMP = 200  # What is added to a scan, such as a number or the name of its scanner.
_SAMPLED_CHARACTERS = 200
_FOLIO = re.compile("[0-9]{1,4}")


@contextmanager
def opened(content: bytes | Path) -> Iterator[pypdfium2.PdfDocument]:
    try:
        document = pypdfium2.PdfDocument(content)
    except pypdfium2.PdfiumError as error:
        if error.err_code in (raw.FPDF_ERR_PASSWORD, raw.FPDF_ERR_SECURITY):
            raise unreadable("The PDF is encrypted. Save a copy without its password.") from None
        raise unreadable("The file is not a PDF, or is broken or cut short.") from None
    with closing(document):
        if len(document) > MAX_DOCUMENT_PAGES:
            raise over_limit(f"The PDF has over {MAX_DOCUMENT_PAGES:,} pages. Split it.")
        yield document


@contextmanager
def layer_of(document: pypdfium2.PdfDocument, index: int) -> Iterator[pypdfium2.PdfTextPage]:
    try:
        with closing(document[index]) as page, closing(page.get_textpage()) as layer:
            yield layer
    except pypdfium2.PdfiumError:
        raise unreadable(f"Page {index + 1:,} of the PDF is broken.") from None


def take_in_fields(document: pypdfium2.PdfDocument, index: int) -> None:
    """What a form was filled in with becomes the page's text. Call `init_forms` first."""
    if document.formenv:
        with layer_of(document, index) as layer:
            # On a scan, that text would pass for all that the page says.
            if not _seems_scanned(layer.page, layer.get_text_bounded()):
                layer.page.flatten()


def read_pdf(content: bytes, encoding: str | None) -> Iterator[Page]:
    with opened(content) as document:
        document.init_forms()
        bookmarks, outline = defaultdict(list), Outline()
        for mark in document.get_toc(max_depth=6):
            if place := mark.get_dest():
                bookmarks[place.get_index()].append((mark.level, mark.get_title()))
        for index in range(len(document)):
            take_in_fields(document, index)
            with layer_of(document, index) as layer:
                text = tidy(layer.get_text_bounded())
                scanned = _seems_scanned(layer.page, text) or is_garbled(layer)
            yield Page(_sections(text, bookmarks[index], outline), index + 1, scanned)


def is_garbled(layer: pypdfium2.PdfTextPage) -> bool:
    """As when a font does not say which characters its glyphs are. A few symbols are bullets."""
    count, meaningless = layer.count_chars(), []
    for index in range(0, count, 1 + count // _SAMPLED_CHARACTERS):
        code = raw.FPDFText_GetUnicode(layer.raw, index)
        if not (character := chr(code) if code < 0x110000 else "\ufffd").isspace():
            meaningless.append(
                raw.FPDFText_HasUnicodeMapError(layer.raw, index) == 1
                or character == "\ufffd"
                or unicodedata.category(character) in ("Cc", "Co", "Cn")
            )
    return sum(meaningless) > len(meaningless) / 5


def _seems_scanned(page: pypdfium2.PdfPage, text: str) -> bool:
    if not text.strip():
        return any(page.get_objects())
    return len(text) < _LONGEST_STAMP and any(page.get_objects([raw.FPDF_PAGEOBJ_IMAGE]))


def _sections(text: str, bookmarks: list[tuple[int, str]], outline: Outline) -> list[Section]:
    """A bookmark takes effect at the line that is its title. If none is, it may at the top."""
    lines, parts, start = text.split("\n"), [], 0
    keys = [_words(line) for line in lines] if bookmarks else []
    for count, (level, title) in enumerate(bookmarks, 1):
        if (key := _words(tidy(title))) and key in keys[start:]:
            place = keys.index(key, start)
            parts.append((lines[start:place], outline.headings))
            start = place + any(keys[place + 1 :])  # A title that ends the page is its text.
        elif count > 1 and level <= bookmarks[count - 2][0]:
            title = ""  # Where the one before it ends is unknown, so neither is named.
        outline.enter(level, title)
    parts.append((lines[start:], outline.headings))
    texts = [(unwrapped("\n".join(part).strip()), above) for part, above in parts]
    if _FOLIO.fullmatch(texts[0][0]):  # A page's number alone is no passage.
        del texts[0]
    return [Section(text, above) for text, above in texts if text]


def _words(line: str) -> str:
    """Without the numbering and spacing in which a heading and its bookmark often differ."""
    return "".join(line.casefold().split()).lstrip("0123456789.")
