"""Error messages in the language that a request's `Accept-Language` prefers."""

import re
from contextvars import ContextVar

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Receive, Scope, Send

from gateway.chinese import SENTENCES

_RANGE = re.compile(r"\s*(zh|en|\*)(?:-[a-z0-9-]+)?\s*(?:;\s*q=([01](?:\.[0-9]{0,3})?)\s*)?")
# The request, so that only one which meets an error pays for reading the header.
_request: ContextVar[Scope | None] = ContextVar("request", default=None)


def negotiating(app: ASGIApp) -> ASGIApp:
    async def remember(scope: Scope, receive: Receive, send: Send) -> None:
        _request.set(scope)
        await app(scope, receive, send)

    return remember


def prefers_chinese(header: str) -> bool:
    """Of English and Chinese, the one with the higher weight wins, and else the first."""
    ranges = filter(None, map(_RANGE.fullmatch, header.lower().split(",")))
    weighted = [(float(found[2] or 1), found[1]) for found in ranges]
    weight, language = max(weighted, key=lambda each: each[0], default=(0, "en"))
    return weight > 0 and language == "zh"


def worded(code: str, message: str) -> str:
    """The English follows the translation, since it alone names the field, rule or permission."""
    scope = _request.get()
    if scope is None or code not in SENTENCES:
        return message
    if not prefers_chinese(",".join(Headers(scope=scope).getlist("accept-language"))):
        return message
    return f"{SENTENCES[code]}详情：{message}" if message else SENTENCES[code]
