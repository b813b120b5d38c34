"""What extraction gives, and the formats that it takes. No parser is imported here."""

import re
import unicodedata
from email.message import Message
from pathlib import PurePosixPath
from typing import Literal

from msgspec import Struct

from backstay.errors import BackstayError, Code

Format = Literal["text", "markdown", "html", "pdf", "image"]

_BY_SUFFIX: dict[str, Format] = {
    ".txt": "text",
    ".text": "text",
    ".md": "markdown",
    ".markdown": "markdown",
    ".htm": "html",
    ".html": "html",
    ".xhtml": "html",
    ".pdf": "pdf",
    **dict.fromkeys((".png", ".jpg", ".jpeg", ".tif", ".tiff"), "image"),
}
_BY_MEDIA_TYPE: dict[str, Format] = {
    "text/markdown": "markdown",
    "text/x-markdown": "markdown",
    "text/html": "html",
    "application/xhtml+xml": "html",
    "application/pdf": "pdf",
    **dict.fromkeys(("image/png", "image/jpeg", "image/tiff"), "image"),
}
_LONGEST_HEADING = 120
_LINE_END = re.compile("\r\n?|[\x85\u2028\u2029]")
# Terminals' colour codes, and characters that show nothing.
_UNSEEN = re.compile("\x1b\\[[0-9;]{0,32}m|[\x00-\x08\x0e-\x1f\x7f\xad\u200b\ufeff\ufffe]")
_HAN_AND_KANA = "[\u2e80-\u2fdf\u3040-\u30ff\u3400-\u9fff]"
HAN = re.compile(_HAN_AND_KANA)
_WRAP = re.compile(f"(?<={_HAN_AND_KANA})\n(?={_HAN_AND_KANA})")


class Section(Struct, frozen=True):
    text: str
    headings: tuple[str, ...] = ()  # Those that it stands under, the outermost first.
    line: int | None = None  # Where it begins, in a file whose lines are the text's own.


class Page(Struct, frozen=True):
    """A format without pages has one, with no number."""

    sections: list[Section]
    number: int | None = None
    scanned: bool = False  # It shows more than its text says, which is little or nothing.


class Outline:
    """The headings above the place that a reader has come to."""

    def __init__(self) -> None:
        self._titles: dict[int, str] = {}

    def enter(self, level: int, title: str) -> None:
        self._titles = {above: each for above, each in self._titles.items() if above < level}
        if title := " ".join(tidy(title).split()):
            self._titles[level] = title[:_LONGEST_HEADING]

    @property
    def headings(self) -> tuple[str, ...]:
        return tuple(self._titles.values())


def tidy(text: str) -> str:
    """One spelling for what looks the same, whichever program saved it."""
    lines = _LINE_END.sub("\n", _UNSEEN.sub("", text).replace("\xa0", " ")).split("\n")
    return unicodedata.normalize("NFC", "\n".join(line.rstrip(" \t") for line in lines))


def unwrapped(text: str) -> str:
    """Chinese and Japanese wrap in the middle of a word."""
    return _WRAP.sub("", text)


def format_of(name: str, media_type: str = "") -> Format | None:
    """The suffix comes first, since uploaders call whatever they do not know plain text."""
    plain = media_type.partition(";")[0].strip().lower()
    found = _BY_SUFFIX.get(PurePosixPath(name).suffix.lower()) or _BY_MEDIA_TYPE.get(plain)
    return found or ("text" if plain == "text/plain" else None)


def charset_of(media_type: str) -> str | None:
    header = Message()
    header["content-type"] = media_type
    return header.get_content_charset()


def unreadable(message: str) -> BackstayError:
    return BackstayError(Code.DOCUMENT_UNREADABLE, message)


def over_limit(message: str) -> BackstayError:
    return BackstayError(Code.PAYLOAD_TOO_LARGE, message)
