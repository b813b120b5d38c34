"""Reads a file in a process of its own, so that a bad one cannot hang, bloat or crash a service."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import suppress

import msgspec

from backstay.errors import BackstayError, Code
from backstay.shared.extraction.pages import Format, Page, over_limit, unreadable
from backstay.shared.isolated import start_isolated
from backstay.shared.limits import (
    MAX_DOCUMENT_TEXT_BYTES,
    MAX_EXTRACTION_BYTES,
    MAX_EXTRACTION_SECONDS,
)

_decode = msgspec.json.Decoder(Page | tuple[str, str]).decode


async def read_pages(
    content: bytes,
    kind: Format,
    encoding: str | None = None,
    *,
    seconds: float = MAX_EXTRACTION_SECONDS,
) -> AsyncGenerator[Page]:
    """Raises DOCUMENT_UNREADABLE or PAYLOAD_TOO_LARGE. The caller's own time is not counted."""
    process = await start_isolated(
        f"{__package__}.formats",
        kind,
        encoding or "",
        stdout=asyncio.subprocess.PIPE,
        limit=7 * MAX_DOCUMENT_TEXT_BYTES,  # JSON may spell a byte with six.
    )
    assert process.stdin and process.stdout  # noqa: PT018
    clock, left = asyncio.get_running_loop().time, seconds
    try:
        process.stdin.write(content)
        process.stdin.close()
        while True:
            deadline = clock() + left
            async with asyncio.timeout_at(deadline):
                if not (line := await process.stdout.readline()).endswith(b"\n"):
                    status = await process.wait()
                    break
            left = deadline - clock()
            if isinstance(page := _decode(line), tuple):
                raise BackstayError(*page)
            yield page
    except TimeoutError:
        raise over_limit(f"Reading the file took over {seconds:g} seconds. Split it.") from None
    finally:
        if process.returncode is None:
            with suppress(ProcessLookupError):
                process.kill()
            await process.stdout.read()  # A pipe that is full would keep `wait` waiting.
            await process.wait()
    if status:
        raise unreadable(
            f"The parser stopped with status {status}: the file is broken, "
            f"or takes over {MAX_EXTRACTION_BYTES:,} bytes of memory to read."
        )


def checked_encoding(label: str) -> str:
    import webencodings

    found = label.isascii() and webencodings.lookup(label.strip())
    if not found or found.name == "replacement":
        message = "The encoding is none of the web's, such as utf-8, gb18030 or shift_jis."
        raise BackstayError(Code.INVALID_INPUT, message)
    return str(found.name)
