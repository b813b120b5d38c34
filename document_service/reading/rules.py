"""Finds the grids of ruled tables in an upright picture."""

import cv2
import numpy as np
from cv2.typing import MatLike

from document_service.layout.tables import Grid
from document_service.pages import Box

_LEAST_CONTRAST = 18


def grids_in(image: MatLike, line_height: float) -> tuple[list[Grid], MatLike]:
    """Also gives a mask of their rules."""
    reach = max(5, round(line_height / 4))
    grey = cv2.cvtColor(image, cv2.COLOR_BGR2GRAY)
    # No stroke of a letter is as long as these.
    thin_level, level = _rules(grey, round(2 * line_height), reach, np.zeros_like(grey))
    upright = _rules(grey.T, round(1.05 * line_height), reach, thin_level.T)
    thin_plumb, plumb = (each.T for each in upright)
    joined = cv2.dilate(np.maximum(level, plumb), np.ones((5, 5), np.uint8))
    _, labels, stats, _ = cv2.connectedComponentsWithStats(joined)
    grids, mask = [], np.zeros_like(grey)
    for label, (left, top, width, height, _) in enumerate(stats.tolist()):
        if label and min(width, height) > 2 * line_height:
            area = np.s_[top : top + height, left : left + width]
            own = labels[area] == label
            across, down = (level[area] > 0) & own, (plumb[area] > 0) & own
            ys, xs = _places(across.any(1), line_height), _places(down.any(0), line_height)
            if len(xs) > 2 and len(ys) > 2:
                grids.append(_grid(left, top, xs, ys, across, down, reach))
                mask[area][own] = np.maximum(thin_level[area], thin_plumb[area])[own]
    return grids, cv2.dilate(mask, np.ones((3, 3), np.uint8))


def without_upright_rules(image: MatLike, line_height: float) -> MatLike:
    """In grey. Such a rule often stands between columns of text."""
    grey = cv2.cvtColor(image, cv2.COLOR_BGR2GRAY)
    thin = cv2.morphologyEx(grey, cv2.MORPH_BLACKHAT, np.ones((1, 7), np.uint8))
    tall = np.ones((round(2 * line_height) | 1, 1), np.uint8)
    ruled = cv2.morphologyEx(cv2.dilate(thin, np.ones((1, 3), np.uint8)), cv2.MORPH_OPEN, tall)
    return cv2.add(grey, np.minimum(thin, ruled))


def ink_in(image: MatLike, cell: Box, line_height: float) -> Box | None:
    """Where a cell has marks, with room around them. A lone digit is easily overlooked."""
    inset = max(3, line_height / 8)
    left, top = round(cell.left + inset), round(cell.top + inset)
    inside = image[top : round(cell.bottom - inset), left : round(cell.right - inset)]
    if not inside.size:
        return None
    grey = inside.mean(axis=2)
    marks = (abs(grey - np.median(grey)) > 90).astype(np.uint8)
    x, y, width, height = cv2.boundingRect(marks)
    if marks.sum() < line_height / 3 or marks.sum() < width * height / 20:  # Only specks.
        return None
    half, middle = max(line_height, height + 4) / 2, top + y + height / 2
    return Box(left + x - half / 2, middle - half, left + x + width + half / 2, middle + half)


def _rules(grey: MatLike, length: int, reach: int, crossing: MatLike) -> tuple[MatLike, MatLike]:
    """Those that are level: the thin lines, and then these with the edges of shaded areas."""

    def long(how: int, height: int) -> MatLike:
        contrast = cv2.morphologyEx(grey, how, np.ones((height, 1), np.uint8))
        # Where another rule crosses it, a rule has no contrast.
        marked = np.maximum(contrast > _LEAST_CONTRAST, crossing)
        return cv2.morphologyEx(marked, cv2.MORPH_OPEN, np.ones((1, length | 1), np.uint8))

    thin = long(cv2.MORPH_BLACKHAT, reach | 1)
    return thin, np.maximum(thin, long(cv2.MORPH_GRADIENT, 3))


def _places(ruled: MatLike, line_height: float) -> list[int]:
    """A table may be open at its sides, so its ends count. A double rule is one."""
    found = np.concatenate(([0], np.flatnonzero(ruled), [len(ruled) - 1]))
    groups = np.split(found, np.flatnonzero(np.diff(found) > 0.6 * line_height) + 1)
    return [round(float(np.median(group))) for group in groups]


def _grid(
    left: int, top: int, xs: list[int], ys: list[int], across: MatLike, down: MatLike, reach: int
) -> Grid:
    def is_open(rules: MatLike, at: int, start: int, end: int) -> bool:
        return bool(rules[max(0, at - reach) : at + reach + 1, start:end].any(0).mean() < 0.5)

    cells = [(row, column) for row in range(len(ys) - 1) for column in range(len(xs) - 1)]
    return Grid(
        [left + x for x in xs],
        [top + y for y in ys],
        open_left={(r, c) for r, c in cells if c and is_open(down.T, xs[c], ys[r], ys[r + 1])},
        open_above={(r, c) for r, c in cells if r and is_open(across, ys[r], xs[c], xs[c + 1])},
    )
