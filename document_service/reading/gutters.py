"""Keeps lines out of narrow gutters, which the detector reaches into or runs across."""

from collections.abc import Iterator
from itertools import pairwise
from statistics import median

import numpy as np
from cv2.typing import MatLike
from msgspec.structs import astuple, replace

from document_service.pages import Box, Point
from document_service.reading.pictures import box_of
from document_service.reading.rules import without_upright_rules

# These are in heights of a line.
_SPACE = 0.2
_GUTTER = 0.6
_MARGIN = 0.08
_MARKER = 2  # What is narrower begins an item of a list.

_LEAST_LINES = 3


def parted(image: MatLike, quads: list[list[Point]]) -> list[tuple[list[Point], Box]]:
    """What to cut out for each line, and its box, which is no wider than its ink."""
    if not (boxes := [box_of(quad) for quad in quads]):
        return []
    grey = without_upright_rules(image, median(box.height for box in boxes))
    gutters = list(_gutters([_words(grey, box) for box in boxes]))
    pieces = []
    for quad, box in zip(quads, boxes, strict=True):
        rest = [box]
        for gutter in gutters:
            if gutter.top < box.centre[1] < gutter.bottom:
                rest = [each for piece in rest for each in _beside(gutter, piece)]
        pieces += [(quad if each == box else each.corners, _trimmed(grey, each)) for each in rest]
    return pieces


def _trimmed(grey: MatLike, line: Box) -> Box:
    if not (words := _words(grey, line)):
        return line
    left, right = words[0].left - _MARGIN * line.height, words[-1].right + _MARGIN * line.height
    return replace(line, left=max(line.left, left), right=min(line.right, right))


def _words(grey: MatLike, line: Box) -> list[Box]:
    left, top, right, bottom = (max(0, round(edge)) for edge in astuple(line))
    inset = (bottom - top) // 6
    if not (middle := grey[top + inset : bottom - inset, left:right]).size:
        return []
    contrast = abs(middle - np.median(middle)).max(axis=0)
    inked = left + np.flatnonzero(contrast >= contrast.max() / 2)
    runs = np.split(inked, np.flatnonzero(np.diff(inked) > _SPACE * line.height) + 1)
    return [replace(line, left=int(run[0]), right=int(run[-1]) + 1) for run in runs]


def _gutters(lines: list[list[Box]]) -> Iterator[Box]:
    """Gaps wider than the page's spaces, at which the lines around begin or end too."""
    gaps = [(line[0], a, b) for line in lines for a, b in pairwise(line)]
    if not gaps:
        return
    space = median(b.left - a.right for _, a, b in gaps)
    places = [(word.left, word.right, word.centre[1]) for line in lines for word in line]
    lefts, rights, ys = np.array(places).T
    for first, before, after in gaps:
        height, x, y = after.height, after.left, after.centre[1]
        wide = x - before.right > max(_GUTTER * height, 1.4 * space)
        if not wide or before.right - first.left < _MARKER * height:
            continue
        across = ys[(lefts < x - _SPACE * height) & (rights > x - _GUTTER * height)]
        top = across[across <= y].max(initial=-np.inf)
        bottom = across[across > y].min(initial=np.inf)
        within = (top + height / 2 < ys) & (ys < bottom - height / 2)
        starts = within & (abs(lefts - x) <= _SPACE * height)
        ends = within & (abs(rights - before.right) <= _SPACE * height)
        if max(starts.sum(), ends.sum()) >= _LEAST_LINES:
            end = rights[within & (rights <= x - _GUTTER * height)].max(initial=before.right)
            start = lefts[within & (lefts >= x - _SPACE * height)].min(initial=x)
            sides = end + _MARGIN * height, start - _MARGIN * height
            yield Box(*map(float, (sides[0], top + height / 2, sides[1], bottom - height / 2)))


def _beside(gutter: Box, line: Box) -> list[Box]:
    if line.right <= gutter.left or line.left >= gutter.right:
        return [line]
    sides = replace(line, right=gutter.left), replace(line, left=gutter.right)
    return [side for side in sides if side.width > _SPACE * line.height]
