"""A completion chunk, as loosely as servers write it. Anything may be null or missing."""

import json
from typing import Any

import msgspec
from msgspec import Struct


# Decoded JSON has no cycles, so the garbage collector need not track these.
class Function(Struct, gc=False):
    name: str | None = None
    arguments: Any = None


class CallFragment(Struct, gc=False):
    index: int | str | None = None
    id: str | int | None = None
    function: Function | None = None
    extra_content: Any = None


class ContentPart(Struct, gc=False):
    type: str | None = None
    text: str | None = None
    thinking: "str | list[ContentPart] | None" = None


class Delta(Struct, gc=False):
    content: str | list[str | ContentPart | None] | None = None
    tool_calls: list[CallFragment | None] | None = None
    reasoning_content: str | None = None
    reasoning: str | None = None
    reasoning_details: list[dict[str, Any] | None] | None = None
    extra_content: Any = None


class Choice(Struct, gc=False):
    delta: Delta | None = None
    message: Delta | None = None
    finish_reason: str | None = None
    usage: Any = None
    error: Any = None


class Chunk(Struct, gc=False):
    choices: list[Choice | None] | None = None
    usage: Any = None
    error: Any = None
    # With no `choices`, these are errors too.
    message: Any = None
    detail: Any = None


_decode = msgspec.json.Decoder(Chunk).decode


def decode_chunk(data: bytes) -> Chunk | None:
    """None if `data` is not a chunk. Its strings may hold lone surrogates."""
    try:
        try:
            return _decode(data)
        except ValueError:
            # msgspec refuses half of a surrogate pair, whose other half may be in the next chunk.
            return msgspec.convert(json.loads(data.decode(errors="replace")), Chunk)
    except (ValueError, RecursionError):
        return None
