"""The results that are text. Each takes the pages once, and keeps none."""

import csv
import re
from collections.abc import Callable, Iterable, Iterator
from io import StringIO
from typing import Any

import msgspec

from backstay.shared.extraction.pages import unwrapped
from document_service.pages import Block, Box, Frame, Page

Writer = Callable[[Iterable[Page]], Iterator[str]]

# What a page says must not become a link, an image, HTML or a heading.
_MARKUP = re.compile(r"[\\`*\[\]<|~]|(?<!\w)_|_(?!\w)|&(?=#?\w+;)|^[#>]|^(?=[-= ]+$)[-=]", re.M)
_BULLET = re.compile(r"\A[•·▪●○◦■\ue000-\uf8ff]\s*")
_FORMULA = re.compile(r"\s*[=+\-@＝＋－＠]")
_NUMBER = re.compile(r"[+-][0-9][0-9,]*(\.[0-9]+)?%?|-")
_LEVELS = {"title": "#", "heading": "##"}


def text_of(page: Page) -> str:
    blocks = (block.text or "\n".join(map("\t".join, block.rows)) for block in page.blocks)
    return "\n\n".join(blocks)


def markdown_of(page: Page) -> str:
    return "\n\n".join([f"<!-- page {page.number} -->", *map(_markdown, page.blocks)])


def write_text(pages: Iterable[Page]) -> Iterator[str]:
    """A form feed ends each page."""
    return (f"{text_of(page)}\n\f" for page in pages)


def write_markdown(pages: Iterable[Page]) -> Iterator[str]:
    return (f"{markdown_of(page)}\n\n" for page in pages)


def write_boxes(pages: Iterable[Page]) -> Iterator[str]:
    return json_list("pages", map(_boxes, pages))


def write_tables(pages: Iterable[Page]) -> Iterator[str]:
    tables = (
        {"page": page.number, **_polygon(block.box, page.frame), "rows": block.rows}
        for page in pages
        for block in page.blocks
        if block.rows
    )
    return json_list("tables", tables)


def write_csv(pages: Iterable[Page]) -> Iterator[str]:
    """An empty line parts the tables."""
    before = "\ufeff"  # Without it, Excel takes the file for the system's own encoding.
    for rows in (block.rows for page in pages for block in page.blocks if block.rows):
        file = StringIO()
        # Where `;` parts cells, a formula could otherwise begin after one.
        csv.writer(file, quoting=csv.QUOTE_ALL).writerows(map(_harmless, row) for row in rows)
        yield before + file.getvalue()
        before = "\r\n"


def _harmless(cell: str) -> str:
    return f"'{cell}" if _FORMULA.match(cell) and not _NUMBER.fullmatch(cell) else cell


def _markdown(block: Block) -> str:
    if block.rows:
        head, *body = ([_escaped(cell) for cell in row] for row in block.rows)
        return "\n".join(f"| {' | '.join(row)} |" for row in (head, ["---"] * len(head), *body))
    text = _escaped(unwrapped(block.text))
    if level := _LEVELS.get(block.kind):
        return f"{level} {' '.join(text.splitlines())}"
    return _BULLET.sub("- ", text)


def _escaped(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", text)


def _boxes(page: Page) -> dict[str, Any]:
    frame = page.frame

    def described(block: Block) -> dict[str, Any]:
        lines = [
            {"text": line.text, **_polygon(line.box, frame), "confidence": line.confidence}
            for line in block.lines
        ]
        content = {"rows": block.rows} if block.rows else {"text": block.text}
        return {"kind": block.kind, **content, **_polygon(block.box, frame), "lines": lines}

    return {
        "page": page.number,
        "width": round(frame.width, 1),
        "height": round(frame.height, 1),
        "angle": round(frame.angle, 1),
        "reader": page.reader,
        "blocks": [described(block) for block in page.blocks],
    }


def _polygon(box: Box | None, frame: Frame) -> dict[str, Any]:
    corners = box and [(round(x, 1), round(y, 1)) for x, y in frame.shown(box.corners)]
    return {"polygon": corners}


def json_list(name: str, items: Iterable[dict[str, Any]]) -> Iterator[str]:
    yield f'{{"{name}":['
    for index, item in enumerate(items):
        yield ("," if index else "") + "\n" + msgspec.json.encode(item).decode()
    yield "\n]}\n"
