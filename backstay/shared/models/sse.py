"""Server-sent events, framed as bytes: decoding first would split lines at U+2028."""

from backstay.shared.limits import MAX_ANSWER_BYTES
from backstay.shared.models import faults

# A whole answer may come as one event, in which escapes triple the size of an emoji.
MAX_EVENT_BYTES = 4 * MAX_ANSWER_BYTES


class ErrorEvent(bytes):
    """The data of an event that the server marked as an error."""


class EventFramer:
    def __init__(self) -> None:
        self._unfinished_line = bytearray()
        self._after_carriage_return = False
        self._type = b""
        self._data: list[bytes] = []
        self._data_size = 0

    def feed(self, received: bytes) -> list[bytes]:
        """The data of each event that `received` completes, with any white space around it."""
        if self._after_carriage_return:
            self._after_carriage_return = False
            received = received.removeprefix(b"\n")
        if b"\r" in received:
            self._after_carriage_return = received.endswith(b"\r")
            received = received.replace(b"\r\n", b"\n").replace(b"\r", b"\n")

        lines = received.split(b"\n")
        rest = lines.pop()
        if lines and self._unfinished_line:
            lines[0] = bytes(self._unfinished_line) + lines[0]
            self._unfinished_line.clear()
        self._unfinished_line += rest

        events: list[bytes] = []
        for line in lines:
            if not line:
                if self._type == b"error":
                    events.append(ErrorEvent(b"\n".join(self._data)))
                elif self._data and self._type != b"ping":
                    events.append(b"\n".join(self._data))
                self._type, self._data, self._data_size = b"", [], 0
            elif line[:5] == b"data:":
                self._data.append(line[5:])
                self._data_size += len(line)
            elif line.startswith(b"event:"):
                self._type = line[6:].strip()
            elif line.startswith((b"error:", b'{"error"')):
                # Not in the standard, which would have us ignore them and report a success.
                events.append(ErrorEvent(line.removeprefix(b"error:")))
        if self._data_size + len(self._unfinished_line) > MAX_EVENT_BYTES:
            raise faults.too_large()
        return events

    def flush(self) -> list[bytes]:
        """A last event that lacks its blank line. It may well be cut off."""
        return self.feed(b"\n\n\n")
