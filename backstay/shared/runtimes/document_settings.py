"""The `documents` section of `backstay.yaml`, as a release stores it. New fields need defaults."""

from typing import Literal, NamedTuple

from msgspec import Struct

from backstay.shared.runtimes.model_names import LocalModel

Adapter = Literal["paddleocr", "vision"]
# These are also the capabilities by which a deployment says which it speaks.
ADAPTERS: tuple[Adapter, ...] = ("paddleocr", "vision")
# The file name and the media type of each result.
RESULTS = {
    "text": ("text.txt", "text/plain; charset=utf-8"),
    "markdown": ("text.md", "text/markdown; charset=utf-8"),
    "boxes": ("boxes.json", "application/json"),
    "tables": ("tables.json", "application/json"),
    "csv": ("tables.csv", "text/csv; charset=utf-8"),
    "pdf": ("searchable.pdf", "application/pdf"),
    "previews": ("previews.json", "application/json"),
}
PARSE_LONG = "document.parse.long"


class Purpose(NamedTuple):
    description: str
    results: tuple[str, ...]  # Unless a run names others.
    accurate: bool = True
    text_layer: bool = True
    markdown: bool = True  # Of the text in its output.
    hours: int = 1


PURPOSES = {
    "document.ocr.fast": Purpose(
        "Reads the text of a PDF or an image quickly.", ("text",), accurate=False, markdown=False
    ),
    "document.ocr.accurate": Purpose(
        "Reads the text of a PDF or an image, small print included.",
        ("text", "boxes", "pdf"),
        markdown=False,
    ),
    PARSE_LONG: Purpose(
        "Reads a long PDF or TIFF as Markdown.", ("text", "markdown"), accurate=False, hours=24
    ),
    "document.parse.layout": Purpose(
        "Reads a PDF or an image as Markdown, with its headings and tables.",
        ("markdown", "boxes", "tables"),
    ),
    "document.extract.table": Purpose("Reads the tables in a PDF or an image.", ("tables", "csv")),
    "document.extract.handwriting": Purpose(
        "Reads handwriting in a PDF or an image.", ("text",), text_layer=False, markdown=False
    ),
}


class Reader(Struct, frozen=True, kw_only=True):
    """What recognises an operation's pages."""

    route: str | None = None  # None is the local models.
    prompt: str | None = None  # For a vision model.
    model: str | None = None  # A folder, in place of the models that come with the extra.


class DocumentSettings(Struct, frozen=True, kw_only=True):
    readers: dict[str, Reader] = {}  # By operation.

    @property
    def local_models(self) -> tuple[LocalModel, ...]:
        """What `backstay models pull` fetches. These come with the extra, or are in a folder."""
        return ()
