"""From the bytes of a successful response to a reply. It has no network and no clock.

However the bytes are split, the same text is shown and the same reply or fault results.
"""

import re
from codecs import BOM_UTF8
from collections.abc import Callable

from backstay.errors import Code
from backstay.shared.limits import MAX_ANSWER_BYTES
from backstay.shared.models import faults
from backstay.shared.models.chunks import Chunk, ContentPart, Delta, decode_chunk
from backstay.shared.models.faults import Fault
from backstay.shared.models.reasoning import Reasoning
from backstay.shared.models.replies import Reply
from backstay.shared.models.sse import MAX_EVENT_BYTES, ErrorEvent, EventFramer
from backstay.shared.models.text import Beginning, VisibleText, utf8_size
from backstay.shared.models.tool_calls import ToolCalls
from backstay.shared.models.usage import ReportedUsage

_OLLAMA = re.compile(rb'"system_fingerprint": ?"fp_ollama"')


class ReplyReader:
    def __init__(self, on_text: Callable[[str], None], *, opens_think: bool = False) -> None:
        self.done = False  # Whether the server has said that nothing more will come.
        self.size = 0  # Of text, calls and reasoning. It changes when, and only when, they arrive.
        self.usage = ReportedUsage()
        self.from_ollama = False
        self._on_text = on_text

        self._framer: EventFramer | None = None
        self._document: bytearray | None = None  # In place of events, if `stream` was ignored.
        self._opening = b""  # Until it is known which of the two this is.

        self._new_content: list[str] = []
        self._content_size = 0
        self._visible = VisibleText(opens_think)
        self._shown: list[str] = []
        self._calls = ToolCalls()
        self._reasoning = Reasoning()
        self._whole_message: Delta | None = None
        self._size_at_first_reason: int | None = None
        self._bad_ending: Fault | None = None

    @property
    def began(self) -> Beginning:
        return self._visible.began

    def feed(self, received: bytes) -> None:
        if self._framer:
            self._read_events(self._framer.feed(received))
        elif self._document is not None:
            self._document += received
            if len(self._document) > MAX_EVENT_BYTES:
                raise faults.too_large()
        else:
            self._recognise(self._opening + received)

    def finish(self, broken_by: Fault | None = None) -> Reply:
        """`broken_by` is why reading stopped, unless the body came to its proper end."""
        if not self.done:
            self._read_remainder(broken_by)
        if self._bad_ending:
            raise self._bad_ending
        if not self.done:
            if self._size_at_first_reason is None:
                raise broken_by or faults.interrupted()
            # Content came after a reason, so this server's reasons do not mark the end.
            if broken_by and self.size != self._size_at_first_reason:
                raise broken_by

        self._show(self._visible.flush())
        calls, extra_content = self._calls.finish()
        if not (self._shown or calls):
            raise Fault(Code.OUTPUT_EMPTY, "answered with neither text nor a tool call.")
        thought = "".join(self._visible.thought)
        reasoning = self._reasoning.to_json(thought, extra_content) if calls else None
        text = "".join(self._shown)
        # Measured again as it will be stored, since escapes can make reasoning much larger.
        encoded = [reasoning, *(call.arguments_json for call in calls)]
        if utf8_size(text) + sum(map(len, filter(None, encoded))) > MAX_ANSWER_BYTES:
            raise faults.too_large()
        return Reply(text, calls, reasoning, self.usage.to_message())

    def _recognise(self, opening: bytes) -> None:
        """Goes by the first byte, since servers mislabel their content type."""
        if BOM_UTF8.startswith(opening):
            self._opening = opening
            return
        self._opening = b""
        opening = opening.removeprefix(BOM_UTF8).lstrip()
        if opening.startswith(b"<"):
            raise faults.web_page()
        if opening.startswith((b"{", b"[")):
            self._document = bytearray(opening)
        elif opening:
            self._framer = EventFramer()
            self.feed(opening)

    def _read_remainder(self, broken_by: Fault | None) -> None:
        if self._framer:
            self._read_events(self._framer.flush(), may_be_cut_off=True)
        elif self._document and not broken_by:
            self._read_events([bytes(self._document)])
            self.done = True

    def _read_events(self, events: list[bytes], *, may_be_cut_off: bool = False) -> None:
        try:
            for data in events:
                if type(data) is ErrorEvent:
                    raise faults.from_stream_error(data)
                if chunk := decode_chunk(data):
                    self._read_chunk(chunk, data)
                elif data.strip() == b"[DONE]":
                    self.done = True
                    break
                elif data.strip() not in (b"", b"null") and not may_be_cut_off:
                    raise faults.from_unreadable(data)
        finally:
            self._show_new_content()

    def _read_chunk(self, chunk: Chunk, data: bytes) -> None:
        if chunk.usage:
            self.usage.add(chunk.usage)
        if chunk.error or (chunk.choices is None and (chunk.message or chunk.detail)):
            raise faults.from_stream_error(data)
        for choice in chunk.choices or ():
            if choice is None:
                continue
            if choice.usage:
                self.usage.add(choice.usage)
            if choice.error:
                raise faults.from_stream_error(data)
            if choice.delta:
                self._read_delta(choice.delta)
            if choice.message:
                self._read_message(choice.message)
            if choice.finish_reason:
                self._read_reason(choice.finish_reason)
                self.from_ollama = _OLLAMA.search(data) is not None

    def _read_message(self, message: Delta) -> None:
        """A whole answer. After deltas, it only says again what they said."""
        for position, call in enumerate(message.tool_calls or ()):
            if call:
                call.index = position
        if not (self._new_content or self._measure()):
            self._read_delta(message)
            self._whole_message = message if self._measure() else None
        elif self._whole_message not in (None, message) and (message.content or message.tool_calls):
            # Whether it adds to the first or replaces it is anyone's guess.
            raise faults.unreadable()

    def _read_delta(self, delta: Delta) -> None:
        if (
            delta.reasoning_content
            or delta.reasoning
            or delta.reasoning_details
            or delta.extra_content
        ):
            self._reasoning.add(delta)
            if not (self._content_size or self._new_content):
                self._visible.began = "thought"  # The server sets reasoning apart itself.
        if content := delta.content:
            if isinstance(content, str):
                self._new_content.append(content)
            else:
                self._read_parts(content)
        if delta.tool_calls:
            for fragment in filter(None, delta.tool_calls):
                self._calls.add(fragment)

    def _read_parts(self, parts: list[str | ContentPart | None]) -> None:
        for part in filter(None, parts):
            if isinstance(part, str):
                self._new_content.append(part)
            elif part.type in ("thinking", "reasoning"):
                self._reasoning.add_part(part)
            elif part.text and part.type in ("text", "output_text", None):
                self._new_content.append(part.text)

    def _read_reason(self, reason: str) -> None:
        if self._size_at_first_reason is None:
            self._size_at_first_reason = self._measure()
        # Not raised yet, since usage comes after it.
        self._bad_ending = self._bad_ending or faults.from_finish_reason(reason)

    def _measure(self) -> int:
        content_size = self._content_size + utf8_size("".join(self._new_content))
        return content_size + self._calls.size + self._reasoning.size

    def _show_new_content(self) -> None:
        content = "".join(self._new_content)
        self._new_content.clear()
        self._content_size += utf8_size(content)
        self.size = self._content_size + self._calls.size + self._reasoning.size
        if self.size > MAX_ANSWER_BYTES:
            raise faults.too_large()
        if content:
            self._show(self._visible.feed(content))

    def _show(self, text: str) -> None:
        if text:
            self._shown.append(text)
            self._on_text(text)
