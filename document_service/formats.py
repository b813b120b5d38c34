"""The formats that are read, and how a file's is known."""

from pathlib import PurePosixPath
from typing import Literal

from backstay.shared.extraction.pages import unreadable

Format = Literal["PDF", "PNG", "JPEG", "TIFF"]

HEAD_BYTES = 1024
_SIGNATURES: dict[Format, tuple[bytes, ...]] = {
    "PNG": (b"\x89PNG\r\n\x1a\n",),
    "JPEG": (b"\xff\xd8\xff",),
    "TIFF": (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+"),
}
_LABELS: dict[Format, tuple[str, ...]] = {
    "PDF": ("application/pdf", ".pdf"),
    "PNG": ("image/png", ".png"),
    "JPEG": ("image/jpeg", ".jpg", ".jpeg"),
    "TIFF": ("image/tiff", ".tif", ".tiff"),
}


def format_of(head: bytes, file_name: str, media_type: str) -> Format:
    """The content decides. A label that names another of these formats is a mistake."""
    if not head:
        raise unreadable("The file is empty.")
    found = next((kind for kind, marks in _SIGNATURES.items() if head.startswith(marks)), None)
    if not (found := found or ("PDF" if b"%PDF-" in head else None)):
        raise unreadable("The file is not a PDF, PNG, JPEG or TIFF. Convert it to one of these.")
    given = {media_type.partition(";")[0].strip().lower(), PurePosixPath(file_name).suffix.lower()}
    for kind, labels in _LABELS.items():
        if kind != found and given.intersection(labels):
            raise unreadable(
                f"The file is a {found}, but its name or media type says {kind}. "
                "Upload it as what it is."
            )
    return found
