"""The lines of a PDF's own text, and whether they can be trusted."""

import math
import re
from collections import Counter
from collections.abc import Iterator
from ctypes import c_double

import pypdfium2
from pypdfium2 import raw

from backstay.shared.extraction.pages import HAN, tidy
from backstay.shared.extraction.pdf import is_garbled
from document_service.layout.tables import Grid
from document_service.pages import Box, Frame, Line, Point, around, enclosing

_WORD = re.compile(r"[^\s\x02]+\x02?")  # PDFium's mark for a hyphen that ends a line.
_MOST_SKEW = 10  # Degrees. PDFium's boxes do not turn with their letters.
_FINE = 64  # PDFium maps a page to whole numbers only.


def read_words(layer: pypdfium2.PdfTextPage) -> tuple[Frame, list[Line]] | None:
    """None if the page has to be recognised."""
    page = layer.page
    codes = (raw.FPDFText_GetUnicode(layer.raw, index) for index in range(layer.count_chars()))
    characters = "".join(chr(code) if 0 < code < 0x110000 else "\ufffd" for code in codes)
    if not (words := list(_WORD.finditer(characters))) or is_garbled(layer):
        return None
    width, height = page.get_size()
    frame = Frame(width, height, _angle(layer, words))
    if _MOST_SKEW < frame.angle % 90 < 90 - _MOST_SKEW:
        return None
    placed = _placed(layer, frame, words)
    return None if _is_stamp_on_scan(layer, words[0].start(), placed) else (frame, placed)


def lines_of(words: list[Line], grids: list[Grid]) -> list[Line]:
    lines: list[Line] = []
    for word in words:
        if lines and _continues(lines[-1].box, word, grids):
            lines[-1] = Line(f"{lines[-1].text} {word.text}", enclosing([lines[-1].box, word.box]))
        else:
            lines.append(word)
    return lines


def has_drawings(page: pypdfium2.PdfPage) -> bool:
    """Whether anything on it could be a table's rule."""
    return any(page.get_objects([raw.FPDF_PAGEOBJ_PATH, raw.FPDF_PAGEOBJ_IMAGE]))


def user_space(page: pypdfium2.PdfPage) -> pypdfium2.PdfMatrix:
    """From the page as it is shown, which is cropped and rotated, to the PDF's coordinates."""
    width, height = page.get_size()

    def mapped(across: int, down: int) -> Point:
        x, y = c_double(), c_double()
        raw.FPDF_DeviceToPage(page.raw, 0, 0, _FINE, _FINE, 0, across, down, x, y)
        return x.value, y.value

    (x, y), right, below = mapped(0, 0), mapped(_FINE, 0), mapped(0, _FINE)
    along = (right[0] - x) / width, (right[1] - y) / width
    return pypdfium2.PdfMatrix(*along, (below[0] - x) / height, (below[1] - y) / height, x, y)


def _angle(layer: pypdfium2.PdfTextPage, words: list[re.Match[str]]) -> float:
    """That of most of the text."""
    turns, rotation = Counter[float](), layer.page.get_rotation()
    for word in words:
        turns[_turn(layer, word.start(), rotation)] += len(word[0])
    return turns.most_common(1)[0][0]


def _turn(layer: pypdfium2.PdfTextPage, index: int, rotation: int) -> float:
    raw.FPDFText_GetMatrix(layer.raw, index, matrix := raw.FS_MATRIX())
    return round(rotation - math.degrees(math.atan2(matrix.b, matrix.a)), 1) % 360


def _placed(layer: pypdfium2.PdfTextPage, frame: Frame, words: list[re.Match[str]]) -> list[Line]:
    """PDFium takes some sparse pages for vertical writing, and joins or parts letters wrongly."""
    a, b, c, d, e, f = user_space(layer.page).get()
    rect, placed, page = raw.FS_RECTF(), list[Line](), Box(0, 0, *frame.size)

    def ends(index: int) -> list[Point]:
        raw.FPDFText_GetLooseCharBox(layer.raw, index, rect)
        offsets = (rect.left - e, rect.top - f), (rect.right - e, rect.bottom - f)
        return [(x * a + y * b, x * c + y * d) for x, y in offsets]  # It only turns and flips.

    def pieces(word: re.Match[str]) -> Iterator[tuple[str, Box]]:
        start, text = word.start(), word[0]
        corners = frame.upright(ends(start) + ends(word.end() - 1))
        box = around(corners)
        stacked = box.height > 1.9 * abs(corners[0][1] - corners[1][1]) and not HAN.search(text)
        if stacked and _turn(layer, start, layer.page.get_rotation()) == frame.angle:
            for index, letter in enumerate(text, start):
                yield letter, around(frame.upright(ends(index)))
        else:
            yield text, box

    for word in words:
        broken = word.string.endswith("\r\n", 0, word.start())
        for letters, box in pieces(word):
            # PDFium gives a character beyond the first plane in two halves.
            text = letters.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
            if (text := tidy(text.replace("\x02", "-"))) and box.height and page.holds(box.centre):
                if broken and placed and _touches(placed[-1].box, box):
                    last = placed.pop()
                    placed.append(Line(last.text + text, enclosing([last.box, box])))
                else:
                    placed.append(Line(text, box))
    return placed


def _touches(first: Box, second: Box) -> bool:
    """A raised figure does not, or ten squared would be 102."""
    apart = second.left - first.right, second.top - first.top, second.bottom - first.bottom
    return max(map(abs, apart)) < first.height / 10


def _continues(line: Box, word: Line, grids: list[Grid]) -> bool:
    height, (x, y) = min(line.height, word.box.height), word.box.centre
    letter = word.box.width / len(word.text) if word.text.isascii() else 0
    space = max(0.7 * height, 1.1 * letter)  # In a typewriter's face it is as wide as a letter.
    if not (line.top <= y <= line.bottom and -height < word.box.left - line.right < space):
        return False
    return not any(grid.rules_between(line.right - height / 4, x, y) for grid in grids)


def _is_stamp_on_scan(layer: pypdfium2.PdfTextPage, first: int, lines: list[Line]) -> bool:
    """A little text on a large picture, such as a page number or a scanner's name."""
    mode = raw.FPDFTextObj_GetTextRenderMode(raw.FPDFText_GetTextObject(layer.raw, first))
    if lines and mode == raw.FPDF_TEXTRENDERMODE_INVISIBLE:  # It has been recognised before.
        return False
    pictured = 0.0
    for image in layer.page.get_objects([raw.FPDF_PAGEOBJ_IMAGE]):
        bounds, holder = image.get_bounds(), image.container
        while holder:
            bounds, holder = holder.get_matrix().on_rect(*bounds), holder.container
        pictured += (bounds[2] - bounds[0]) * (bounds[3] - bounds[1])
    written = sum(line.box.width * line.box.height for line in lines)
    return not lines or (
        pictured > math.prod(layer.page.get_size()) / 4 and written < pictured / 15
    )
