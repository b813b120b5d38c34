"""Projects what is on a page onto its axes."""

from bisect import bisect
from collections.abc import Sequence
from typing import TypeVar

from backstay.shared.extraction.pages import unwrapped
from document_service.pages import Block, Box, Line, enclosing

Item = Line | Block  # A block here is a ruled table.
Span = tuple[float, float]
T = TypeVar("T", bound=Item)


def box_of(item: Item) -> Box:
    assert item.box
    return item.box


def extent(items: Sequence[Item]) -> Box:
    return enclosing([box_of(each) for each in items])


def bands_of(items: Sequence[T]) -> list[list[T]]:
    """What stands side by side, from the top down. The boxes of two lines may overlap a little."""
    bands: list[list[T]] = []
    reach = 0.0
    for top, bottom, item in sorted(map(_core, items), key=lambda each: each[0]):
        if bands and top < reach:
            bands[-1].append(item)
            reach = max(reach, bottom)
        else:
            bands.append([item])
            reach = bottom
    return [sorted(band, key=lambda each: box_of(each).left) for band in bands]


def spans_of(items: Sequence[Item], gutter: float, known: Sequence[Span] = ()) -> list[Span]:
    """The stretches of the width that are taken, with at least `gutter` between them."""
    spans: list[Span] = []
    for left, right in sorted([*known, *((box.left, box.right) for box in map(box_of, items))]):
        if spans and left - spans[-1][1] < gutter:
            spans[-1] = spans[-1][0], max(spans[-1][1], right)
        else:
            spans.append((left, right))
    return spans


def columns_of(items: Sequence[T], spans: Sequence[Span]) -> list[list[T]]:
    columns: list[list[T]] = [[] for _ in spans]
    starts = [left for left, _ in spans]
    for item in items:
        columns[bisect(starts, box_of(item).left) - 1].append(item)
    return columns


def joined(lines: Sequence[Line]) -> str:
    """The text of a cell."""
    rows = (" ".join(line.text for line in band) for band in bands_of(lines))
    return unwrapped("\n".join(rows)).replace("\n", " ")


def _core(item: T) -> tuple[float, float, T]:
    box = box_of(item)
    margin = box.height / 4 if isinstance(item, Line) else 0
    return box.top + margin, box.bottom - margin, item
