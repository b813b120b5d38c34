"""Opens a PDF or an image, and draws one page of it at a time."""

import math
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import cv2
import numpy as np
import pypdfium2
from PIL import Image, ImageOps
from pypdfium2 import raw

from backstay.errors import BackstayError
from backstay.shared.extraction.pages import over_limit, unreadable
from backstay.shared.extraction.pdf import opened
from backstay.shared.limits import MAX_DOCUMENT_PAGES, MAX_SCAN_PIXELS
from document_service.formats import Format
from document_service.pages import Frame
from document_service.reading.pictures import is_blank

_LONGEST_SIDE = 12_000
_TOO_MANY_PIXELS = f"has an image of over {MAX_SCAN_PIXELS:,} pixels. Scan it at 300 dpi."

Image.MAX_IMAGE_PIXELS = None  # Each page is held to our own limit, before it is decoded.
warnings.filterwarnings("ignore", module=r"PIL\.")  # They may quote the file.


def count_pages(path: Path, kind: Format) -> int:
    """Also refuses whatever the headers show to be wrong, before any work is done."""
    if kind == "PDF":
        with opened(path) as document:
            return len(document)
    with _opened_image(path, kind) as image:
        for index in range(MAX_DOCUMENT_PAGES + 1):
            try:
                image.seek(index)
            except EOFError:
                return index
            _require_size(*image.size, index + 1)
            if kind != "TIFF":  # Further frames are an animation, or a camera's previews.
                return 1
    raise over_limit(f"The TIFF has over {MAX_DOCUMENT_PAGES:,} pages. Split it.")


def image_page(path: Path, kind: Format, number: int) -> Image.Image:
    """As a viewer shows it, in the mode `1`, `L` or `RGB`."""
    with _opened_image(path, kind) as source:
        source.seek(number - 1)
        image = ImageOps.exif_transpose(source)
        across, down = map(float, source.info.get("dpi", (0, 0)))
    if image.mode[0] in "IF":  # `convert` would clip it, and few scanners use all of the bits.
        values = np.asarray(image, np.float32)
        image = Image.fromarray(cv2.convertScaleAbs(values, alpha=255 / (float(values.max()) or 1)))
    if image.has_transparency_data:
        image = _opaque(image.convert("RGBA"))
    if image.mode not in ("1", "L", "RGB"):
        image = image.convert("RGB")
    if down > 0 and 1.5 < across / down < 2.5:  # A fax has half as many rows.
        image = image.resize((image.width, round(image.height * across / down)))
    image.info = {"dpi": across if 50 <= across <= 2400 else 200}
    return image


def drawn_image(image: Image.Image, pixels: float) -> tuple[Image.Image, Frame]:
    frame = _frame(*image.size, pixels, most=1)
    size = [max(1, round(side)) for side in frame.size]
    smooth = image.convert("L") if image.mode == "1" else image
    return smooth.resize((size[0], size[1]), Image.Resampling.BICUBIC).convert("RGB"), frame


def drawn_pdf(
    page: pypdfium2.PdfPage, number: int, pixels: float, dpi: float
) -> tuple[Image.Image, Frame]:
    for image in page.get_objects([raw.FPDF_PAGEOBJ_IMAGE]):
        width, height = image.get_px_size()
        _require_size(width, height, number)
    width, height = page.get_size()
    frame = _frame(width, height, pixels, most=dpi / 72)
    return page.render(scale=frame.scale).to_pil().convert("RGB"), frame


def _opaque(pixels: Image.Image) -> Image.Image:
    """On white, unless all that it shows is white."""
    white, black = (Image.new("RGB", pixels.size, paper) for paper in ("white", "black"))
    white.paste(pixels, mask=pixels)
    if not is_blank(np.asarray(white)):
        return white
    black.paste(pixels, mask=pixels)
    return black


def _frame(width: float, height: float, pixels: float, most: float) -> Frame:
    scale = min(most, math.sqrt(pixels / (width * height)), _LONGEST_SIDE / max(width, height))
    return Frame(width, height, scale=scale)


def _require_size(width: int, height: int, number: int) -> None:
    if width * height > MAX_SCAN_PIXELS:
        raise over_limit(f"Page {number:,} {_TOO_MANY_PIXELS}")


@contextmanager
def _opened_image(path: Path, kind: Format) -> Iterator[Image.Image]:
    try:
        with path.open("rb") as file, Image.open(file, formats=[kind]) as image:
            yield image
    except BackstayError:
        raise
    except Exception:  # Damaged files raise errors of many types.
        raise unreadable(f"The {kind} is broken or cut short.") from None
