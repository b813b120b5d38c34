"""A request's body, read within a size and a time."""

import asyncio

from starlette.requests import ClientDisconnect, Request

from backstay.errors import BackstayError, Code
from backstay.shared.limits import MAX_REQUEST_BYTES

_BODY_SECONDS = 30


async def read_body(request: Request, most: int = MAX_REQUEST_BYTES) -> bytes:
    data, declared = bytearray(), int(request.headers.get("content-length", 0))
    try:
        if declared <= most:
            async with asyncio.timeout(_BODY_SECONDS):
                async for chunk in request.stream():
                    data += chunk
                    if len(data) > most:
                        break
    except (TimeoutError, ClientDisconnect):
        message = f"The body did not arrive within {_BODY_SECONDS} seconds."
        raise BackstayError(Code.INVALID_INPUT, message) from None
    if max(declared, len(data)) > most:
        raise BackstayError(Code.PAYLOAD_TOO_LARGE, f"The body is over {most:,} bytes.")
    return bytes(data)
