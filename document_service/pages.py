"""A page that has been read, whatever read it. This is stored in checkpoints."""

import math
from typing import Literal

from msgspec import Struct

Point = tuple[float, float]


class Box(Struct, frozen=True, array_like=True):
    """On the upright page, with y growing downwards."""

    left: float
    top: float
    right: float
    bottom: float

    @property
    def width(self) -> float:
        return self.right - self.left

    @property
    def height(self) -> float:
        return self.bottom - self.top

    @property
    def centre(self) -> Point:
        return (self.left + self.right) / 2, (self.top + self.bottom) / 2

    @property
    def corners(self) -> list[Point]:
        left, top, right, bottom = self.left, self.top, self.right, self.bottom
        return [(left, top), (right, top), (right, bottom), (left, bottom)]

    def holds(self, point: Point) -> bool:
        return self.left <= point[0] < self.right and self.top <= point[1] < self.bottom


def around(points: list[Point]) -> Box:
    xs, ys = zip(*points, strict=True)
    return Box(min(xs), min(ys), max(xs), max(ys))


def enclosing(boxes: list[Box]) -> Box:
    return around(
        [each for box in boxes for each in ((box.left, box.top), (box.right, box.bottom))]
    )


class Frame(Struct, frozen=True, array_like=True):
    """Relates the page as a viewer shows it to the upright page, on which all work is done."""

    width: float  # As shown: in points for a PDF, and in pixels for an image.
    height: float
    angle: float = 0  # How far its text is turned clockwise, in degrees.
    scale: float = 1  # Upright units to one of those.

    @property
    def size(self) -> Point:
        """Of the upright page, which has room for all four corners."""
        cos, sin = map(abs, self._turn)
        width, height = self.width * self.scale, self.height * self.scale
        return width * cos + height * sin, width * sin + height * cos

    def upright(self, points: list[Point]) -> list[Point]:
        (cos, sin), (width, height) = self._turn, self.size
        offsets = ((x - self.width / 2, y - self.height / 2) for x, y in points)
        cos, sin = cos * self.scale, sin * self.scale
        return [(width / 2 + x * cos + y * sin, height / 2 - x * sin + y * cos) for x, y in offsets]

    def shown(self, points: list[Point]) -> list[Point]:
        (cos, sin), (width, height) = self._turn, self.size
        offsets = ((x - width / 2, y - height / 2) for x, y in points)
        cos, sin = cos / self.scale, sin / self.scale
        return [
            (self.width / 2 + x * cos - y * sin, self.height / 2 + x * sin + y * cos)
            for x, y in offsets
        ]

    @property
    def _turn(self) -> Point:
        return math.cos(math.radians(self.angle)), math.sin(math.radians(self.angle))


class Line(Struct, frozen=True, array_like=True):
    text: str
    box: Box
    confidence: float | None = None

    @property
    def runs_across(self) -> bool:
        """Such as a stamp up the margin."""
        return len(self.text) > 2 and self.box.height > 2 * self.box.width


class Block(Struct, frozen=True, array_like=True):
    kind: Literal["title", "heading", "paragraph", "table"]
    box: Box | None  # A vision model may not say where its text is.
    text: str = ""
    rows: list[list[str]] = []  # A table has these in place of text.
    lines: list[Line] = []


class Page(Struct, frozen=True, array_like=True):
    number: int
    frame: Frame
    reader: Literal["text-layer", "local", "paddleocr", "vision"]
    blocks: list[Block]  # In reading order.
