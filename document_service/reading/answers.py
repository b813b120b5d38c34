"""Makes pages of what OCR servers and vision models answer."""

import re
from collections.abc import Iterator

from markdown_it import MarkdownIt
from msgspec.structs import replace
from selectolax.lexbor import LexborHTMLParser, LexborNode

from backstay.shared.extraction.pages import tidy
from document_service.layout.order import arranged
from document_service.orders import Picture
from document_service.pages import Block, Box, Frame, Line, Page

# Unlimited OCR puts one before each block: its kind, and its box on a scale from 0 to 999.
_REGION = re.compile(r"<\|det\|>(\w*)\s*\[*([\d\s,]{0,40})\]*\s*<\|/det\|>")
_TOKEN = re.compile(r"<\|ref\|>\w*<\|/ref\|>|<[|｜][\w▁/]+[|｜]>")
_FENCED = re.compile(r"```(?:markdown|md)?\n(.*)\n```", re.DOTALL)
_CONTAINERS = ("ul", "ol", "blockquote", "div")
_MOST_SPAN = 100


def of_lines(number: int, picture: Picture, lines: list[Line]) -> Page:
    tidied = [
        replace(line, text=text) for line in lines if (text := " ".join(tidy(line.text).split()))
    ]
    return Page(number, picture.frame, "paddleocr", arranged(tidied, picture.grids))


def of_markdown(number: int, frame: Frame, answer: str) -> Page:
    answer = tidy(answer).strip()
    first, *rest = _REGION.split(found[1] if (found := _FENCED.fullmatch(answer)) else answer)
    blocks = _blocks(first)
    for kind, place, content in zip(rest[::3], rest[1::3], rest[2::3], strict=True):
        box = _box(place, frame)
        for block in _blocks(content):
            titled = kind == "title" and block.kind == "paragraph"
            blocks.append(replace(block, box=box, kind="heading" if titled else block.kind))
    return Page(number, frame, "vision", blocks)


def _box(place: str, frame: Frame) -> Box | None:
    if len(numbers := re.findall(r"\d+", place)) != 4:
        return None
    return Box(
        *(min(int(n), 999) * side / 999 for n, side in zip(numbers, frame.size * 2, strict=True))
    )


def _blocks(markdown: str) -> list[Block]:
    """Only words and tables are kept, so a page cannot have the model put a link in a result."""
    html = MarkdownIt().enable("table").render(_TOKEN.sub("", markdown))
    body = LexborHTMLParser(html).body
    assert body
    for node in body.css("br"):
        node.replace_with("\n")
    return [block for block in _within(body) if block.text or block.rows]


def _within(parent: LexborNode) -> Iterator[Block]:
    start = parent.attributes.get("start") or ""
    count = int(start) if start.isdecimal() and len(start) < 10 else 1
    for node in parent.iter(include_text=True):
        if node.tag == "table":
            yield Block("table", None, rows=_rows(node))
        elif node.tag in _CONTAINERS and parent.tag not in _CONTAINERS:
            yield from _within(node)
        elif node.tag == "li":
            marker, count = f"{count}." if parent.tag == "ol" else "-", count + 1
            yield Block("paragraph", None, f"{marker} {node.text().strip()}")
        elif node.tag in ("h1", "h2", "h3", "h4", "h5", "h6"):
            yield Block("title" if node.tag == "h1" else "heading", None, node.text().strip())
        else:
            yield Block("paragraph", None, node.text().strip())


def _rows(table: LexborNode) -> list[list[str]]:
    """The text of a merged cell goes to its top left."""
    rows: list[list[str]] = []
    held: dict[int, int] = {}  # By column: the row before which a cell from above ends.
    for index, row in enumerate(table.css("tr")):
        rows.append(cells := list[str]())
        for cell in row.css("th, td"):
            while held.get(len(cells), 0) > index:
                cells.append("")
            for offset in range(_span(cell, "colspan")):
                held[len(cells)] = index + _span(cell, "rowspan")
                cells.append("" if offset else " ".join(cell.text().split()))
    width = max(map(len, rows), default=0)
    return [cells + [""] * (width - len(cells)) for cells in rows if cells]


def _span(cell: LexborNode, name: str) -> int:
    given = (cell.attributes.get(name) or "")[:4]
    return min(max(1, int(given)), _MOST_SPAN) if given.isdecimal() else 1
