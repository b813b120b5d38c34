"""Reasoning is never shown, but some servers want it back with the results of their calls."""

import json
from collections import defaultdict
from typing import Any

import msgspec
from msgspec import Struct

from backstay.shared.models import faults
from backstay.shared.models.arguments import is_json_object
from backstay.shared.models.chunks import ContentPart, Delta
from backstay.shared.models.text import think_block, utf8_size
from backstay.shared.surrogates import well_formed

# The kinds of `reasoning_details` that stream in pieces, and the field that does.
_STREAMED_FIELDS = {"reasoning.text": "text", "reasoning.summary": "summary"}


class KeptReasoning(Struct):
    """What `reasoning_json` holds. This is a stored format: a new field needs a default."""

    fields: dict[str, Any] = {}  # Of the message, under the names they came with.
    think_block: str = ""  # From the start of `content`.
    thinking_part: str = ""  # From `content` as a list of parts.
    extra_content: list[Any] = []  # Of each call, in order.

    def restore(self, message: dict[str, Any]) -> None:
        message.update(self.fields)
        if self.think_block:
            message["content"] = think_block(self.think_block) + (message["content"] or "")
        if self.thinking_part:
            thinking = {"type": "thinking", "thinking": [_text_part(self.thinking_part)]}
            text = message["content"]
            message["content"] = [thinking, _text_part(text)] if text else [thinking]
        for call, extra in zip(message.get("tool_calls", ()), self.extra_content, strict=False):
            if extra:
                call["extra_content"] = extra


class Reasoning:
    def __init__(self) -> None:
        self.size = 0
        self._texts: defaultdict[str, list[str]] = defaultdict(list)
        self._details: list[_Detail] = []
        self._extra_content: object = None

    def add(self, delta: Delta) -> None:
        self._add_text("reasoning_content", delta.reasoning_content)
        self._add_text("reasoning", delta.reasoning)
        for piece in filter(None, delta.reasoning_details or ()):
            if self._details and self._details[-1].is_continued_by(piece):
                self.size += self._details[-1].add(piece)
            else:
                self._details.append(_Detail(piece))
                self.size += len(json.dumps(piece))
        if delta.extra_content:
            self._extra_content = delta.extra_content
            self.size += len(json.dumps(delta.extra_content))

    def add_part(self, part: ContentPart) -> None:
        if isinstance(part.thinking, list):
            for inner in part.thinking:
                self.add_part(inner)
        else:
            self._add_text("thinking", part.thinking or part.text)

    def to_json(self, thought: str, extra_content: list[object]) -> bytes | None:
        fields: dict[str, Any] = {name: "".join(pieces) for name, pieces in self._texts.items()}
        thinking_part = fields.pop("thinking", "")
        if self._details:
            fields["reasoning_details"] = [detail.joined() for detail in self._details]
        if self._extra_content:
            fields["extra_content"] = self._extra_content
        if not (fields or thought or thinking_part or any(extra_content)):
            return None
        kept = msgspec.structs.asdict(KeptReasoning(fields, thought, thinking_part, extra_content))
        data = well_formed(json.dumps(kept, ensure_ascii=False)).encode()
        if not is_json_object(data):
            raise faults.unreadable()
        return data

    def _add_text(self, name: str, piece: str | None) -> None:
        if piece:
            self._texts[name].append(piece)
            self.size += utf8_size(piece)


class _Detail:
    """One entry of `reasoning_details`. A signature covers its whole text, so pieces are joined."""

    def __init__(self, first: dict[str, Any]) -> None:
        self._streamed_field = _STREAMED_FIELDS.get(str(first.get("type")))
        self._fields = dict(first)
        self._pieces: list[str] = []
        self.add(first)

    def is_continued_by(self, piece: dict[str, Any]) -> bool:
        return (
            self._streamed_field is not None
            and not self._fields.get("signature")
            and all(piece.get(name) == self._fields.get(name) for name in ("type", "index"))
        )

    def add(self, piece: dict[str, Any]) -> int:
        """Returns the number of bytes added."""
        size = 0
        for name, value in piece.items():
            if name == self._streamed_field and isinstance(value, str) and value:
                self._pieces.append(value)
                size += utf8_size(value)
            elif value != self._fields.get(name) and value not in (None, ""):
                self._fields[name] = value
                size += len(json.dumps({name: value}))
        return size

    def joined(self) -> dict[str, Any]:
        if self._streamed_field and self._pieces:
            return {**self._fields, self._streamed_field: "".join(self._pieces)}
        return self._fields


def _text_part(text: str) -> dict[str, str]:
    return {"type": "text", "text": text}
