"""One tool call's arguments, from their fragments. Broken arguments are never repaired."""

import re

from backstay.errors import BackstayError
from backstay.shared.json_input import parse_json
from backstay.shared.limits import MAX_ANSWER_BYTES
from backstay.shared.models import faults
from backstay.shared.surrogates import well_formed

_STRUCTURE = re.compile(rb'\\.|["{}]', re.DOTALL)


def is_json_object(data: bytes) -> bool:
    try:
        return isinstance(parse_json(data, "The object"), dict)
    except BackstayError:
        return False


class Arguments:
    """While each fragment begins with the one before it, they may be cumulative. Only the newest
    is kept then, with the lengths of the others, from which all of them can still be joined.
    """

    def __init__(self) -> None:
        self._text = bytearray()
        self._earlier_lengths: list[int] = []
        self._may_be_cumulative = True
        self._scanned = self._depth = 0
        self._in_string = False

    @property
    def size(self) -> int:
        return len(self._text) + len(self._earlier_lengths)

    def add(self, fragment: str) -> None:
        data = fragment.encode(errors="surrogatepass")
        if self._may_be_cumulative:
            if data.startswith(self._text):
                if self._text:
                    self._earlier_lengths.append(len(self._text))
                self._text[:] = data
                return
            joined = self._joined()
            if joined is None:
                raise faults.too_large()
            self._text, self._earlier_lengths, self._may_be_cumulative = joined, [], False
            self._scanned, self._depth, self._in_string = 0, 0, False
        self._text += data

    def are_blank(self) -> bool:
        return not self._text or self._text.isspace()

    def are_open(self) -> bool:
        """Whether a brace is still to be closed. Each call reads only what is new."""
        for token in _STRUCTURE.finditer(self._text, self._scanned):
            self._scanned = token.end()
            if token[0] == b'"':
                self._in_string = not self._in_string
            elif not self._in_string:
                self._depth += (token[0] == b"{") - (token[0] == b"}")
        # The last byte may be a backslash, which needs the next one.
        self._scanned = max(self._scanned, len(self._text) - 1)
        return self._depth > 0

    def to_json(self) -> bytes | None:
        if self.are_blank():
            return b"{}"
        joined = self._joined() if self._earlier_lengths else None
        return (
            (_as_object(joined) if joined else None)
            or _as_object(self._text)
            or _as_object(_without_repeats(self._text))
        )

    def _joined(self) -> bytearray | None:
        if sum(self._earlier_lengths) > MAX_ANSWER_BYTES:
            return None
        return bytearray().join(self._text[:end] for end in self._earlier_lengths) + self._text


def _without_repeats(text: bytearray) -> bytearray:
    """A text first occurs again in its own double where its repeating unit ends."""
    return text[: (text + text).find(text, 1)]


def _as_object(text: bytearray) -> bytes | None:
    try:
        data = well_formed(text.decode(errors="surrogatepass"), "strict").encode()
    except UnicodeError:
        return None
    return data.strip() if is_json_object(data) else None
