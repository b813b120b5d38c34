"""A PDF that looks like the original, with what was recognised as unseen text over it."""

import zlib
from collections.abc import Iterable, Iterator
from contextlib import closing
from io import BytesIO
from itertools import groupby
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO
from unicodedata import east_asian_width

import pypdfium2
from PIL import Image

from backstay.shared.extraction.pdf import opened
from document_service.formats import Format
from document_service.pages import Box, Line, Page
from document_service.reading.files import image_page
from document_service.reading.text_layer import user_space

# Text is set in fonts of blank glyphs, which every viewer can show and which need no font file.
_CODES_PER_FONT = 100  # The most that one `bfchar` list may hold.
_FIRST_CODE = 33
_GLYPHS = {"n": 500, "w": 1000}  # Narrow and wide.
_MEANINGS = """/CIDInit /ProcSet findresource begin 12 dict begin begincmap
/CMapName /Recognised def /CMapType 2 def
1 begincodespacerange <00> <ff> endcodespacerange
{} beginbfchar
{}
endbfchar
endcmap CMapName currentdict /CMap defineresource pop end end"""


def write_searchable(source: Path, kind: Format, pages: Iterable[Page], out: IO[bytes]) -> None:
    if kind != "PDF":
        with closing(_Writer(out)) as writer:
            for page in pages:
                writer.add(page, image_page(source, kind, page.number))
        return
    with TemporaryFile() as file, opened(source) as document:
        numbers = []
        with closing(_Writer(file)) as writer:
            for page in pages:
                if page.reader != "text-layer" and page.blocks:
                    writer.add(page)
                    numbers.append(page.number)
        if numbers:
            with closing(pypdfium2.PdfDocument(file)) as overlays:
                for index, number in enumerate(numbers):
                    _lay_over(document, number, overlays.page_as_xobject(index, document))
        document.save(out)


def _lay_over(document: pypdfium2.PdfDocument, number: int, text: pypdfium2.PdfXObject) -> None:
    with closing(text), closing(document[number - 1]) as page:
        form = text.as_pageobject()
        flip = pypdfium2.PdfMatrix(1, 0, 0, -1, 0, page.get_height())
        form.transform(flip.multiply(user_space(page)))
        page.insert_obj(form)
        page.gen_content()


class _Writer:
    """Each page goes to the file as it comes."""

    def __init__(self, out: IO[bytes]) -> None:
        self._out = out
        self._offsets = [0]  # The first object is the list of pages, which is written last.
        self._pages: list[int] = []
        out.write(b"%PDF-1.7\n%\xe2\xe3\xcf\xd3\n")
        self._glyphs = "".join(
            f"/{name} {self._stream('', f'{width} 0 0 -200 {width} 800 d1'.encode())} 0 R"
            for name, width in _GLYPHS.items()
        )

    def add(self, page: Page, image: Image.Image | None = None) -> None:
        scale = 72 / image.info["dpi"] if image else 1
        width, height = page.frame.width * scale, page.frame.height * scale
        lines = list(_lines(page))
        characters = sorted({" ", *(each for line in lines for each in line.text)})
        codes = {each: divmod(index, _CODES_PER_FONT) for index, each in enumerate(characters)}
        fonts = "".join(
            f"/F{start // _CODES_PER_FONT} {self._font(characters[start:][:_CODES_PER_FONT])} 0 R"
            for start in range(0, len(characters), _CODES_PER_FONT)
        )
        resources, content = f"/Font<<{fonts}>>", []
        if image:
            resources += f"/XObject<</Scan {self._image(image)} 0 R>>"
            content.append(f"q {width:.2f} 0 0 {height:.2f} 0 0 cm /Scan Do Q")
        for line in lines:
            corners = [
                (x * scale, height - y * scale) for x, y in page.frame.shown(line.box.corners)
            ]
            top, _, end, start = corners
            length = sum(_GLYPHS[_glyph(each)] for each in line.text) / 1000
            along = [(b - a) / length for a, b in zip(start, end, strict=True)]
            up = [b - a for a, b in zip(start, top, strict=True)]
            origin = [a + 0.2 * b for a, b in zip(start, up, strict=True)]
            content.append(
                "BT 3 Tr " + " ".join(f"{n:.3f}" for n in (*along, *up, *origin)) + " Tm"
            )
            for font, run in groupby((codes[each] for each in line.text), lambda code: code[0]):
                shown = bytes(_FIRST_CODE + code for _, code in run)
                content.append(f"/F{font} 1 Tf <{shown.hex()}> Tj")
            content.append("ET")
        drawn = self._stream("/Filter/FlateDecode", zlib.compress("\n".join(content).encode()))
        entries = f"/MediaBox[0 0 {width:.2f} {height:.2f}]/Resources<<{resources}>>"
        self._pages.append(self._put(f"<</Type/Page/Parent 1 0 R{entries}/Contents {drawn} 0 R>>"))

    def close(self) -> None:
        root = self._put("<</Type/Catalog/Pages 1 0 R>>")
        kids = " ".join(f"{number} 0 R" for number in self._pages)
        self._offsets[0] = self._out.tell()
        tree = f"1 0 obj\n<</Type/Pages/Count {len(self._pages)}/Kids[{kids}]>>\nendobj\n"
        size, start = len(self._offsets) + 1, self._offsets[0] + len(tree)
        table = "".join(f"{offset:010} 00000 n \n" for offset in self._offsets)
        trailer = f"trailer\n<</Size {size}/Root {root} 0 R>>\nstartxref\n{start}\n%%EOF\n"
        self._out.write(f"{tree}xref\n0 {size}\n0000000000 65535 f \n{table}{trailer}".encode())

    def _font(self, characters: list[str]) -> int:
        coded = enumerate(characters, _FIRST_CODE)
        pairs = (f"<{code:02x}> <{each.encode('utf-16-be').hex()}>" for code, each in coded)
        meanings = _MEANINGS.format(len(characters), "\n".join(pairs))
        glyphs = [_glyph(each) for each in characters]
        return self._put(
            "<</Type/Font/Subtype/Type3/FontMatrix[.001 0 0 .001 0 0]/FontBBox[0 -200 1000 800]"
            f"/Encoding<</Differences[{_FIRST_CODE}/{'/'.join(glyphs)}]>>"
            f"/CharProcs<<{self._glyphs}>>"
            f"/FirstChar {_FIRST_CODE}/LastChar {_FIRST_CODE + len(glyphs) - 1}"
            f"/Widths[{' '.join(str(_GLYPHS[each]) for each in glyphs)}]"
            f"/ToUnicode {self._stream('', meanings.encode())} 0 R>>"
        )

    def _image(self, image: Image.Image) -> int:
        if image.mode == "1":
            coding, data = "1/Filter/FlateDecode", zlib.compress(image.tobytes())
        else:
            image.save(file := BytesIO(), "JPEG", quality=85)
            coding, data = "8/Filter/DCTDecode", file.getvalue()
        colours = "RGB" if image.mode == "RGB" else "Gray"
        size = f"/Width {image.width}/Height {image.height}"
        entries = f"/Subtype/Image{size}/ColorSpace/Device{colours}/BitsPerComponent {coding}"
        return self._stream(entries, data)

    def _stream(self, entries: str, data: bytes) -> int:
        return self._put(f"<<{entries}/Length {len(data)}>>\nstream\n", data, b"\nendstream")

    def _put(self, text: str, *data: bytes) -> int:
        self._offsets.append(self._out.tell())
        self._out.writelines((f"{len(self._offsets)} 0 obj\n{text}".encode(), *data, b"\nendobj\n"))
        return len(self._offsets)


def _glyph(character: str) -> str:
    return "w" if east_asian_width(character) in "WF" else "n"


def _lines(page: Page) -> Iterator[Line]:
    """Text without a place of its own is spread over its block, or its share of the page."""
    width, height = page.frame.size
    for index, block in enumerate(page.blocks):
        if block.lines:
            yield from block.lines
            continue
        share = height / len(page.blocks)
        box = block.box or Box(0, index * share, width, (index + 1) * share)
        texts = block.text.splitlines() or [" ".join(row) for row in block.rows]
        for row, text in enumerate(texts):
            top = box.top + row * (step := box.height / len(texts))
            if text:
                yield Line(text, Box(box.left, top, box.right, top + step))
