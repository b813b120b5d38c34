"""Reading order: down the page, and column by column wherever a gutter runs through it."""

import re
from collections.abc import Iterator
from itertools import pairwise
from statistics import median
from unicodedata import east_asian_width

from msgspec.structs import replace

from document_service.layout.bands import Item, bands_of, box_of, columns_of, extent, spans_of
from document_service.layout.tables import Grid, aligned_table, ruled_table
from document_service.pages import Block, Line

_MARKER = r"[•·▪●○◦■□*–\-\ue000-\uf8ff]|\(?\w{1,2}[.)]|\w{1,2}、"
_ONLY_MARKER, _LIST_ITEM = re.compile(_MARKER), re.compile(rf"(?:{_MARKER})\s")
# These are in heights of a line.
_GUTTER = 0.5
_PROSE_WIDTH = 8
_BREAK = 2.5  # A gap across the page that ends its columns.
_MARGIN = 1.5  # The same, below a running head or above a foot.
_MOST_DEPTH = 4


def arranged(lines: list[Line], grids: list[Grid]) -> list[Block]:
    if not lines:
        return []
    body = [line for line in lines for _ in range(1 + len(line.text) // 8)]
    height, pitch = median(line.box.height for line in body), median(map(_pitch, body))
    tables: list[Item] = []
    for grid in sorted(grids, key=lambda each: each.box.width * each.box.height):
        box = grid.box
        if table := ruled_table(grid, [line for line in lines if box.holds(line.box.centre)]):
            tables.append(table)
            lines = [line for line in lines if not box.holds(line.box.centre)]
    items = [*tables, *_with_markers([line for line in lines if not line.runs_across], height)]
    asides = [_paragraph([[line]]) for line in lines if line.runs_across]
    return [*(_ranked(block, height, pitch) for block in _blocks(items, height, 0)), *asides]


def _with_markers(lines: list[Line], height: float) -> list[Line]:
    """A list's bullets would otherwise be a column."""
    merged: list[Line] = []
    for line in (each for band in bands_of(lines) for each in band):
        last = merged[-1] if merged else None
        if (
            last
            and _ONLY_MARKER.fullmatch(last.text)
            and abs(last.box.centre[1] - line.box.centre[1]) < height / 2
            and last.box.left < line.box.left < last.box.right + 2 * height
        ):
            merged[-1] = Line(f"{last.text} {line.text}", extent([last, line]), line.confidence)
        else:
            merged.append(line)
    return merged


def _blocks(items: list[Item], height: float, depth: int) -> Iterator[Block]:
    bands, start = bands_of(items), 0
    flow: list[list[Item]] = []
    while start < len(bands):
        end, columns = _columns_from(bands, start, height) if depth < _MOST_DEPTH else (0, [])
        prose = [_is_prose(column, height) for column in columns]
        table = not (prose and all(prose)) and aligned_table(bands, start, height, _GUTTER * height)
        if sum(prose) > 1 and not (table and table[1] >= end):  # Some columns may hold a table.
            table, columns = None, _gathered(columns, prose)
        if table:
            yield from _flowing(flow, height)
            yield table[0]
            flow, start = [], table[1]
        elif sum(prose) > 1 or (columns and extent(bands[start]).height > 2 * height):
            while flow and _heads(flow[-1], columns[-1], height):
                columns[-1] += flow.pop()
            yield from _flowing(flow, height)
            for column in columns:
                yield from _blocks(column, height, depth + 1)
            flow, start = [], end
        else:
            flow.append(bands[start])
            start += 1
    yield from _flowing(flow, height)


def _columns_from(
    bands: list[list[Item]], start: int, height: float
) -> tuple[int, list[list[Item]]]:
    """The columns that begin at a band, and the band after them."""
    gutter, end = _GUTTER * height, start + 1
    spans = spans_of(bands[start], gutter)
    while end < len(bands) and len(spans := spans_of(bands[end], gutter, spans)) > 1:
        above, below = extent(bands[end - 1]), extent(bands[end])
        head = end == start + 1 and above.height < 2 * height
        foot = end == len(bands) - 1 and below.height < 2 * height
        if below.top - above.bottom > (_MARGIN if head or foot else _BREAK) * height:
            break
        end += 1
    items = [each for band in bands[start:end] for each in band]
    columns = columns_of(items, spans_of(items, gutter))
    boxes = [extent(column) for column in columns]
    beside = any(min(a.bottom, b.bottom) > max(a.top, b.top) for a, b in pairwise(boxes))
    return end, columns if beside else []


def _is_prose(column: list[Item], height: float) -> bool:
    widths = sorted(box_of(each).width for each in column)
    wide = sum(width for width in widths if width > _PROSE_WIDTH * height)
    return wide > sum(widths) / 3


def _gathered(columns: list[list[Item]], prose: list[bool]) -> list[list[Item]]:
    """Each narrow column joins the prose to its left."""
    gathered = [columns[0]]
    for column, wide in zip(columns[1:], prose[1:], strict=True):
        if wide:
            gathered.append(column)
        else:
            gathered[-1] += column
    return gathered


def _heads(band: list[Item], column: list[Item], height: float) -> bool:
    """The last column may begin higher than the first."""
    above, below = extent(band), extent(column)
    return above.left > below.left - height and below.top - above.bottom < height


def _flowing(bands: list[list[Item]], height: float) -> Iterator[Block]:
    rows: list[list[Line]] = []
    steps = [extent(b).bottom - extent(a).bottom for a, b in pairwise(bands)]
    leading = min(sorted(steps)[len(steps) // 4], 2.2 * height) if steps else 0
    for band in bands:
        tables = [each for each in band if isinstance(each, Block)]
        for row in bands_of([each for each in band if isinstance(each, Line)]):
            if rows and _begins_paragraph(rows[-1], row, leading, height):
                yield _paragraph(rows)
                rows = []
            rows.append(row)
        if tables:
            yield from [_paragraph(rows), *tables] if rows else tables
            rows = []
    if rows:
        yield _paragraph(rows)


def _begins_paragraph(last: list[Line], row: list[Line], leading: float, height: float) -> bool:
    above, box = extent(last), extent(row)
    if not 0.72 < box.height / above.height < 1.38 or _LIST_ITEM.match(row[0].text):
        return True
    indented = height / 2 < box.left - above.left < 3 * height and above.right < box.right - height
    return indented or box.centre[1] - above.centre[1] > 1.35 * leading * max(
        1, box.height / height
    )


def _paragraph(rows: list[list[Line]]) -> Block:
    lines = [line for row in rows for line in row]
    text = "\n".join(" ".join(line.text for line in row) for row in rows)
    return Block("paragraph", extent(lines), text, lines=lines)


def _ranked(block: Block, height: float, pitch: float) -> Block:
    """Larger type is taller and wider. Either alone varies with the letters."""
    if block.rows or len(block.lines) > 2:
        return block
    size = min(min(line.box.height / height, _pitch(line) / pitch) for line in block.lines)
    return replace(block, kind="title" if size > 1.6 else "heading") if size > 1.18 else block


def _pitch(line: Line) -> float:
    wide = 0 if line.text.isascii() else sum(east_asian_width(c) in "WF" for c in line.text)
    return max(line.box.width - line.box.height / 4, 0.1) / (len(line.text) + wide)
