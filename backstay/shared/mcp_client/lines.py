"""A server's messages, one to a line, in bounded memory.

Calls share a stdio pipe or an SSE stream. So a message that is too long does not end the stream:
it is read past, and an error for its own call takes its place.
"""

import re
from collections.abc import AsyncIterable, AsyncIterator

from backstay.shared.limits import MAX_MCP_MESSAGE_BYTES

TOO_LARGE = -31_413  # Outside the range that JSON-RPC reserves.

_EDGE_BYTES = 256
# Every encoder puts the id before or after the result, and only there is it surely the outermost.
_VERSION = rb'"jsonrpc"\s*:\s*"2\.0"'
_ID = rb'"id"\s*:\s*("?\d+"?)'
_ID_FIRST = re.compile(rb"(?:data:)?\s*\{\s*(?:%b\s*,\s*)?%b" % (_VERSION, _ID))
_ID_LAST = re.compile(rb"[,{]\s*%b\s*(?:,\s*%b\s*)?\}\s*\Z" % (_ID, _VERSION))


def too_large(request_id: bytes = b"null") -> bytes:
    error = b'{"code":%d,"message":"Too large."}' % TOO_LARGE
    return b'{"jsonrpc":"2.0","id":%b,"error":%b}' % (request_id, error)


async def bounded_lines(
    chunks: AsyncIterable[bytes], most: int = MAX_MCP_MESSAGE_BYTES
) -> AsyncIterator[bytes]:
    """Each whole line, with its line break."""
    line, head = bytearray(), b""
    async for chunk in chunks:
        for piece in chunk.splitlines(keepends=True):
            line += piece
            if not head and len(line) > most:
                head = bytes(line[:_EDGE_BYTES])
            if head:
                del line[:-_EDGE_BYTES]
            if piece.endswith(b"\n"):
                yield _stand_in(head, bytes(line)) if head else bytes(line)
                line, head = bytearray(), b""


def _stand_in(head: bytes, tail: bytes) -> bytes:
    found = _ID_FIRST.match(head) or _ID_LAST.search(tail)
    field = b"data:" if head.startswith(b"data:") else b""
    return b"%b%b\n" % (field, too_large(found[1]) if found else too_large())
