"""Small pictures of the first pages, for a viewer that cannot draw a PDF or a TIFF."""

from collections.abc import Iterable, Iterator
from io import BytesIO
from itertools import islice
from pathlib import Path

from PIL import Image

from backstay.shared.extraction.pdf import layer_of, opened
from document_service.orders import Order
from document_service.pages import Page
from document_service.reading import files
from document_service.results.texts import json_list

_MOST_PAGES = 20
_PIXELS, _DPI = 1.2e6, 200


def write_previews(order: Order, pages: Iterable[Page]) -> Iterator[str]:
    numbers = (page.number for page in islice(pages, _MOST_PAGES))
    return json_list("pages", ({"page": each, "jpeg": _jpeg(order, each)} for each in numbers))


def _jpeg(order: Order, number: int) -> bytes:
    _drawn(order, number).save(file := BytesIO(), "JPEG", quality=75)
    return file.getvalue()


def _drawn(order: Order, number: int) -> Image.Image:
    path = Path(order.path)
    if order.kind != "PDF":
        return files.drawn_image(files.image_page(path, order.kind, number), _PIXELS)[0]
    with opened(path) as document, layer_of(document, number - 1) as layer:
        return files.drawn_pdf(layer.page, number, _PIXELS, _DPI)[0]
