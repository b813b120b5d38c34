"""Turns a page's picture upright, and cuts lines out of it."""

import math
from typing import TYPE_CHECKING

import cv2
import numpy as np
from cv2.typing import MatLike
from msgspec.structs import replace

from document_service.pages import Box, Frame, Point, around

if TYPE_CHECKING:
    from document_service.reading.models import Models

_VOTERS = 8
_ROWS = 128  # More than a line is tall.
_LEAST_SKEW = 0.25  # Degrees.

cv2.setNumThreads(1)  # Pages are spread over the cores instead.


def is_blank(image: MatLike) -> bool:
    return int(image.max()) - int(image.min()) < 24


def angle_of(image: MatLike, quads: list[MatLike], models: "Models") -> float:
    """How far the text is turned clockwise. The lines give it up to half a turn."""
    lines = []
    for quad in quads:
        short, long = sorted((quad[1] - quad[0], quad[2] - quad[1]), key=lambda v: math.hypot(*v))
        length, height = math.hypot(*long), math.hypot(*short)
        if length > 1.5 * height:
            angle = (math.degrees(math.atan2(long[1], long[0])) + 45) % 180 - 45
            lines.append((angle, length, height, quad.mean(axis=0)))
    if not lines:
        return 0
    angles, lengths = [line[0] for line in lines], [line[1] ** 2 for line in lines]
    angle = float(np.quantile(angles, 0.5, weights=lengths, method="inverted_cdf"))
    angle, crops = _sharpest(image, quads, angle), []
    for _, length, height, centre in sorted(lines, key=lambda line: -line[1])[:_VOTERS]:
        size = round(min(length, 4 * height)), round(height)  # The shape that it was trained on.
        matrix = cv2.getRotationMatrix2D(centre.tolist(), angle, 1)
        matrix[:, 2] += np.divide(size, 2) - centre
        crops.append(cv2.warpAffine(image, matrix, size, borderMode=cv2.BORDER_REPLICATE))
    if abs(angle - (square := 90 * round(angle / 90))) < _LEAST_SKEW:
        angle = square
    return (angle + 180 * models.are_upside_down(crops)) % 360


def _sharpest(image: MatLike, quads: list[MatLike], angle: float) -> float:
    """The angle nearby at which each line's ink falls into the fewest rows of pixels."""
    owners = np.zeros(image.shape[:2], np.uint16)
    for number, quad in enumerate(quads, 1):
        cv2.fillConvexPoly(owners, quad.astype(np.int32), (number,))
    ys, xs = np.nonzero(owners)
    grey = image[ys, xs, 1]
    if not (inked := np.flatnonzero(abs(grey - np.median(grey)) > 50)).size:
        return angle
    chance = np.random.default_rng(0)
    sample = chance.choice(inked, 40_000)
    owner = owners[ys[sample], xs[sample]].astype(int) - 1
    # Spread within their pixels, or the picture's own rows would always be the sharpest.
    spread = np.array([xs[sample], ys[sample]]) + chance.random((2, len(sample)))
    x, y = spread - np.mean(quads, axis=1)[owner].T

    def sharpness(degrees: float) -> float:
        rows = y * math.cos(math.radians(degrees)) - x * math.sin(math.radians(degrees))
        counts = np.bincount(owner * _ROWS + np.floor(rows).astype(int) % _ROWS)
        return float(counts @ counts)

    return max((round(angle, 1) + step / 10 for step in range(-15, 16)), key=sharpness)


def turned(image: MatLike, frame: Frame) -> MatLike:
    """`image` is the page as shown, at the frame's scale."""
    if frame.angle % 90 == 0:
        return np.ascontiguousarray(np.rot90(image, round(frame.angle / 90)))
    corners: list[Point] = [(0, 0), (frame.width, 0), (0, frame.height)]
    shown, upright = np.multiply(corners, frame.scale), np.array(frame.upright(corners))
    matrix = cv2.getAffineTransform(shown.astype(np.float32), upright.astype(np.float32))
    paper = np.median(image[::8, ::8], axis=(0, 1)).tolist()
    size = [math.ceil(side) for side in frame.size]
    return cv2.warpAffine(image, matrix, size, flags=cv2.INTER_CUBIC, borderValue=paper)


def upright_quad(quad: MatLike, frame: Frame) -> list[Point]:
    """Clockwise from the top left."""
    points = frame.upright((quad / frame.scale).tolist())
    first = min(range(4), key=lambda index: sum(points[index]))
    return points[first:] + points[:first]


def box_of(quad: list[Point]) -> Box:
    """As tall as the line is, however it slopes."""
    box = around(quad)
    return replace(box, top=(quad[0][1] + quad[1][1]) / 2, bottom=(quad[2][1] + quad[3][1]) / 2)


def cut_out(image: MatLike, quad: list[Point]) -> MatLike:
    width, height = (max(2, round(math.dist(quad[0], quad[index]))) for index in (1, 3))
    target = np.array(Box(0, 0, width, height).corners, np.float32)
    matrix = cv2.getPerspectiveTransform(np.array(quad, np.float32), target)
    crop = cv2.warpPerspective(
        image, matrix, (width, height), flags=cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE
    )
    return np.rot90(crop) if height > 2.5 * width else crop
