"""Reads a file in this process. Run as a program, it is the child that `isolation` starts."""

import resource
import sys
from collections.abc import Iterator
from importlib import import_module
from typing import BinaryIO, cast

import msgspec

from backstay.errors import BackstayError
from backstay.shared.extraction.pages import Format, Page, over_limit, unreadable
from backstay.shared.limits import (
    MAX_DOCUMENT_PASSAGES,
    MAX_DOCUMENT_TEXT_BYTES,
    MAX_EXTRACTION_BYTES,
    MAX_EXTRACTION_SECONDS,
)


def pages_of(content: bytes, kind: Format, encoding: str | None = None) -> Iterator[Page]:
    if kind != "pdf" and content.startswith(b"%PDF-"):
        raise unreadable(f"The file is a PDF, but was given as {kind}.")
    # Only the parser that is needed is loaded.
    module = import_module(f"{__package__}.{'text' if kind == 'markdown' else kind}")
    size = sections = 0
    for page in getattr(module, f"read_{kind}")(content, encoding):
        for section in page.sections:
            size += len(section.text.encode()) + len("".join(section.headings).encode())
        if size > MAX_DOCUMENT_TEXT_BYTES:
            raise over_limit(f"The text is over {MAX_DOCUMENT_TEXT_BYTES:,} bytes. Split the file.")
        if (sections := sections + len(page.sections)) > MAX_DOCUMENT_PASSAGES:
            raise over_limit(f"The file has over {MAX_DOCUMENT_PASSAGES:,} sections. Split it.")
        yield page


def _main(kind: Format, encoding: str | None, out: BinaryIO) -> None:
    """Writes a line of JSON for each page, and perhaps one last for a code and its message."""
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # A dump would hold the document.
    resource.setrlimit(resource.RLIMIT_CPU, (MAX_EXTRACTION_SECONDS,) * 2)  # Even as an orphan.
    if sys.platform == "linux":
        resource.setrlimit(resource.RLIMIT_AS, (MAX_EXTRACTION_BYTES,) * 2)
    try:
        for page in pages_of(sys.stdin.buffer.read(), kind, encoding):
            out.write(msgspec.json.encode(page) + b"\n")
            out.flush()
    except BackstayError as refusal:
        out.write(msgspec.json.encode((refusal.code, refusal.message)) + b"\n")


if __name__ == "__main__":
    _main(cast(Format, sys.argv[1]), sys.argv[2] or None, sys.stdout.buffer)
