"""What the service and its worker processes tell each other."""

from msgspec import Struct

from document_service.formats import Format
from document_service.layout.tables import Grid
from document_service.pages import Frame


class Quality(Struct, frozen=True):
    dpi: float  # At which a PDF is drawn.
    pixels: float  # The most that a page is read at.
    detection_pixels: float  # The most that its lines are looked for at.


FAST = Quality(150, 2.2e6, 1e6)
ACCURATE = Quality(240, 5.6e6, 2.5e6)


class Order(Struct, frozen=True):
    path: str
    kind: Format
    quality: Quality
    models: str | None = None  # A folder. None is the models that come with the extra.


class Picture(Struct, frozen=True):
    """An upright page."""

    jpeg: bytes
    frame: Frame
    grids: list[Grid]
    is_blank: bool
    shows_text: bool  # As far as the local models can tell.


class Summary(Struct, frozen=True):
    text: str
    next_page: int | None  # The first that `text` had no room for.
    tables: int
    recognised: int
