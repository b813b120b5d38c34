"""Fills tables with lines: by their rules, or by how they line up."""

import math
import re
from bisect import bisect
from collections import defaultdict
from itertools import compress, pairwise, product

from msgspec import Struct
from msgspec.structs import replace

from document_service.layout.bands import Item, bands_of, columns_of, extent, joined, spans_of
from document_service.pages import Block, Box, Line, Point

Cell = tuple[int, int]  # A row and a column.

_FIGURE = re.compile(r"\W{0,3}\d[\d.,\s]*\W?")
_LEADER = re.compile(r"(\. ?){6}")  # As in a list of contents, which is no table.
_MOST_LINES_IN_CELL = 15  # More are a column of text in a frame.


class Grid(Struct, frozen=True):
    xs: list[float]
    ys: list[float]
    # The cells that no rule parts from their neighbour.
    open_left: set[Cell]
    open_above: set[Cell]

    @property
    def box(self) -> Box:
        return Box(self.xs[0], self.ys[0], self.xs[-1], self.ys[-1])

    def scaled(self, factor: float) -> "Grid":
        return replace(self, xs=[x * factor for x in self.xs], ys=[y * factor for y in self.ys])

    def cell_at(self, point: Point) -> Cell:
        return bisect(self.ys, point[1]) - 1, bisect(self.xs, point[0]) - 1

    def rules_between(self, left: float, right: float, y: float) -> list[float]:
        if not self.ys[0] <= y < self.ys[-1]:
            return []
        row, columns = bisect(self.ys, y) - 1, range(bisect(self.xs, left), bisect(self.xs, right))
        return [self.xs[column] for column in columns if (row, column) not in self.open_left]

    def cells_without(self, points: list[Point]) -> list[Box]:
        """Of those that are ruled all round."""
        taken = {*map(self.cell_at, points), *self.open_left, *self.open_above}
        taken |= {(row, column - 1) for row, column in self.open_left}
        taken |= {(row - 1, column) for row, column in self.open_above}
        return [
            Box(self.xs[column], self.ys[row], self.xs[column + 1], self.ys[row + 1])
            for row, column in product(range(len(self.ys) - 1), range(len(self.xs) - 1))
            if (row, column) not in taken
        ]


def ruled_table(grid: Grid, lines: list[Line]) -> Block | None:
    """The text of a merged cell goes to its top left."""
    found: dict[Cell, list[Line]] = defaultdict(list)
    for line in lines:
        found[grid.cell_at(line.box.centre)].append(line)
    cells: list[list[list[Line]]] = [[[] for _ in grid.xs[1:]] for _ in grid.ys[1:]]
    for (row, column), held in sorted(found.items()):
        while (row, column) in grid.open_left and not cells[row][column - 1]:
            column -= 1
        while (row, column) in grid.open_above:
            row -= 1
        cells[row][column] += held
    rows = [each for row in cells for each in _unruled_rows(row) if any(each)]
    if len(found) < 3 or any(len(cell) > _MOST_LINES_IN_CELL for row in rows for cell in row):
        return None
    return _table(grid.box, rows)


def aligned_table(
    bands: list[list[Item]], start: int, height: float, gutter: float
) -> tuple[Block, int] | None:
    """The table without rules that begins at a band, and the band after it."""
    taken: list[list[Line]] = []
    spans = spans_of(bands[start], gutter)
    for index in range(start, len(bands)):
        band, box = bands[index], extent(bands[index])
        lines = [each for each in band if isinstance(each, Line) and not _LEADER.search(each.text)]
        wider = spans_of(band, gutter, spans)
        fits = len(wider) >= max(2, len(spans), len(spans_of(band, gutter)))
        near = not taken or box.top - extent(taken[-1]).bottom < 2.5 * height
        if not (fits and near and len(lines) == len(band) and box.height < 4 * height):
            break
        taken.append(lines)
        spans = wider
    while taken and len(taken[-1]) == 1 and taken[-1][0].box.left < spans[0][1]:
        taken.pop()  # The next paragraph begins with a short line.
    if not taken:
        return None
    rows: list[list[list[Line]]] = []
    steps = [0, *(extent(b).centre[1] - extent(a).centre[1] for a, b in pairwise(taken))]
    labelled = [lines[0].box.left < spans[0][1] for lines in taken]
    pitch = min(compress(steps[1:], labelled[1:]), default=math.inf)
    for lines, step in zip(taken, steps, strict=True):
        cells = columns_of(lines, spans)
        # A cell's next line is closer than the next row, unless rows have no room between them.
        wraps = 0 < step < (1.5 * height if len(lines) == 1 else min(1.5 * height, 0.85 * pitch))
        if wraps and not cells[0] and not any(_FIGURE.fullmatch(line.text) for line in lines):
            rows[-1] = [above + cell for above, cell in zip(rows[-1], cells, strict=True)]
        else:
            rows.append(cells)
    full = sum(sum(map(bool, row)) > 1 for row in rows)
    if full < max(2 if len(spans) > 2 else 3, len(rows) / 2):
        return None
    return _table(extent([line for lines in taken for line in lines]), rows), start + len(taken)


def _unruled_rows(row: list[list[Line]]) -> list[list[list[Line]]]:
    """An invoice often rules its columns, and not the items in them. Figures do not wrap."""
    columns = [bands_of(cell) for cell in row]
    figures = [
        [band[0].box for band in bands]
        for bands in columns
        if len(bands) > 1 and all(_FIGURE.fullmatch(joined(band)) for band in bands)
    ]
    if not figures:
        return [row]
    tops = [box.top for box in max(figures, key=len)[1:]]
    rows: list[list[list[Line]]] = [[[] for _ in row] for _ in range(len(tops) + 1)]
    for column, cell in enumerate(row):
        for line in cell:
            rows[bisect(tops, line.box.centre[1])][column].append(line)
    return rows


def _table(box: Box, rows: list[list[list[Line]]]) -> Block:
    lines = [line for row in rows for cell in row for band in bands_of(cell) for line in band]
    return Block("table", box, rows=[[joined(cell) for cell in row] for row in rows], lines=lines)
