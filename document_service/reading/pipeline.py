"""Reads pages: from the text layer where it is good, and from their pictures otherwise."""

from collections.abc import Iterator
from io import BytesIO
from itertools import pairwise
from pathlib import Path
from statistics import median
from typing import TYPE_CHECKING

import cv2
import numpy as np
import pypdfium2
from cv2.typing import MatLike
from msgspec.structs import replace
from PIL import Image

from backstay.shared.extraction.pages import HAN, tidy
from backstay.shared.extraction.pdf import layer_of, opened, take_in_fields
from document_service.layout.order import arranged
from document_service.layout.tables import Grid
from document_service.orders import Order, Picture
from document_service.pages import Box, Frame, Line, Page, Point
from document_service.reading import files, gutters, pictures, rules, text_layer

if TYPE_CHECKING:
    from document_service.reading.models import Models

_LEAST_CONFIDENCE = 0.5
_RULES_DPI, _RULES_PIXELS = 108, 2e6
_ORIENTING_PIXELS = 6e5
_ONE = "一"  # The models take a lone dash for it.


def read_layers(order: Order, numbers: list[int]) -> list[Page | None]:
    """None stands for a page that has to be recognised."""
    with opened(Path(order.path)) as document:
        return list(_layers(document, numbers))


def recognise(order: Order, number: int) -> Page:
    models = _models(order)
    image, frame, found = _upright(order, number, order.quality.detection_pixels)
    if 20 < frame.angle < 340:  # It finds upright lines best.
        found = models.detect(image, order.quality.detection_pixels)
        quads = [pictures.upright_quad(each, Frame(*frame.size)) for each in found]
    else:
        quads = [pictures.upright_quad(each, frame) for each in found]
    quads, grids = _within_cells(image, quads)
    placed = gutters.parted(image, quads)
    texts = models.recognise([pictures.cut_out(image, quad) for quad, _ in placed])
    lines = [
        Line(tidy(text).strip(), box, round(confidence, 3))
        for (_, box), (text, confidence) in zip(placed, texts, strict=True)
        if confidence >= _LEAST_CONFIDENCE and tidy(text).strip()
    ]
    if not any(HAN.search(line.text) for line in lines if line.text != _ONE):
        lines = [replace(line, text="-") if line.text == _ONE else line for line in lines]
    return Page(number, frame, "local", arranged(lines, grids))


def picture(order: Order, number: int) -> Picture:
    """For a server to read. It is drawn anew, so that only its pixels leave."""
    image, frame, found = _upright(order, number, _ORIENTING_PIXELS)
    Image.fromarray(image[..., ::-1]).save(file := BytesIO(), "JPEG", quality=90)
    heights = [pictures.box_of(pictures.upright_quad(each, frame)).height for each in found]
    grids = rules.grids_in(image, median(heights))[0] if heights else []
    return Picture(file.getvalue(), frame, grids, pictures.is_blank(image), bool(found))


def _layers(document: pypdfium2.PdfDocument, numbers: list[int]) -> Iterator[Page | None]:
    document.init_forms()
    for number in numbers:
        take_in_fields(document, number - 1)
        with layer_of(document, number - 1) as layer:
            if not (found := text_layer.read_words(layer)):
                yield None
                continue
            (frame, words), grids = found, []
            if text_layer.has_drawings(layer.page):
                drawn, scaled = files.drawn_pdf(layer.page, number, _RULES_PIXELS, _RULES_DPI)
                image = pictures.turned(_array(drawn), replace(scaled, angle=frame.angle))
                height = median(word.box.height for word in words) * scaled.scale
                grids = [each.scaled(1 / scaled.scale) for each in rules.grids_in(image, height)[0]]
        yield Page(number, frame, "text-layer", arranged(text_layer.lines_of(words, grids), grids))


def _models(order: Order) -> "Models":
    from document_service.reading.models import models_in  # A text layer needs none of this.

    return models_in(Path(order.models) if order.models else None)


def _upright(order: Order, number: int, pixels: float) -> tuple[MatLike, Frame, list[MatLike]]:
    """Also gives its lines, as they were found before it was turned."""
    path, quality = Path(order.path), order.quality
    if order.kind == "PDF":
        with opened(path) as document, layer_of(document, number - 1) as layer:
            drawn, frame = files.drawn_pdf(layer.page, number, quality.pixels, quality.dpi)
    else:
        drawn, frame = files.drawn_image(files.image_page(path, order.kind, number), quality.pixels)
    image, models = _array(drawn), _models(order)
    found = models.detect(image, pixels)
    frame = replace(frame, angle=pictures.angle_of(image, found, models))
    return pictures.turned(image, frame), frame, found


def _array(image: Image.Image) -> MatLike:
    return cv2.cvtColor(np.asarray(image), cv2.COLOR_RGB2BGR)


def _within_cells(image: MatLike, quads: list[list[Point]]) -> tuple[list[list[Point]], list[Grid]]:
    """Cuts lines at the rules of tables, and rubs those out, so that none is read as a letter."""
    if not quads:
        return [], []
    height = median(pictures.box_of(quad).height for quad in quads)
    grids, mask = rules.grids_in(image, height)
    if not grids:
        return quads, []
    image[:] = cv2.inpaint(image, mask, 2, cv2.INPAINT_TELEA)
    pieces: list[list[Point]] = []
    for quad in quads:
        box = pictures.box_of(quad)
        inner = box.left + height / 2, box.right - height / 2
        cuts = sorted(x for grid in grids for x in grid.rules_between(*inner, box.centre[1]))
        spans = pairwise((box.left, *cuts, box.right))
        pieces += [Box(a, box.top, b, box.bottom).corners for a, b in spans] if cuts else [quad]
    centres = [pictures.box_of(each).centre for each in pieces]
    for grid in grids:
        for cell in grid.cells_without(centres):
            if marked := rules.ink_in(image, cell, height):
                pieces.append(marked.corners)
    return pieces, grids
