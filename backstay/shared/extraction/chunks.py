"""Cuts pages into passages to search. None spans two pages or two sections."""

import re
from collections.abc import Iterator

from msgspec import Struct

from backstay.shared.extraction.pages import Page, Section

# Bytes follow tokens more closely than characters do, from English to Chinese.
CHUNK_BYTES = 1000
# Where to cut, best first: a paragraph, a sentence, a line, a clause, a word.
_BREAKS = [
    re.compile(pattern)
    for pattern in (
        r"\n[ \t]*\n|\f",
        r"""[.!?]["')”’]?\s|[。！？][」』”’）]?""",
        r"\n",
        r"[;:,]\s|[；：，、]",
        r"\s",
    )
]
_NOT_SPACE = re.compile(r"\S")


class Chunk(Struct, frozen=True):
    text: str
    locator: str  # Such as `page 4`, `Returns > Shoes` or `lines 10-24`. It may be empty.
    headings: tuple[str, ...]


def chunks_of(page: Page) -> Iterator[Chunk]:
    for index, section in enumerate(page.sections):
        text = section.text
        if not text.strip() and _is_leaf(section, page.sections[index + 1 : index + 2]):
            text = section.headings[-1]  # No other passage would hold these words.
        line, counted = section.line, 0
        for start, end in _spans(text):
            piece = text[start:end].rstrip()
            place = [f"page {page.number}"] if page.number else []
            if section.headings:
                place.append(" > ".join(section.headings))
            elif line is not None:
                line, counted = line + text.count("\n", counted, start), start
                last = line + piece.count("\n")
                place.append(f"lines {line}-{last}" if last > line else f"line {line}")
            yield Chunk(piece, ", ".join(place), section.headings)


def _is_leaf(section: Section, following: list[Section]) -> bool:
    depth = len(section.headings)
    return depth > 0 and all(each.headings[:depth] != section.headings for each in following)


def _spans(text: str) -> Iterator[tuple[int, int]]:
    end = 0
    while word := _NOT_SPACE.search(text, end):
        start = word.start()
        window = text[start : start + CHUNK_BYTES].encode()[:CHUNK_BYTES].decode(errors="ignore")
        end = start + (len(window) if start + len(window) == len(text) else _cut(window))
        yield start, end


def _cut(window: str) -> int:
    for pattern in _BREAKS:
        if found := list(pattern.finditer(window, len(window) // 3)):
            return found[-1].end()
    return len(window)
