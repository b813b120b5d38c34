"""A session's ended turns, encoded and hashed once each."""

import hashlib
from bisect import bisect_left
from dataclasses import dataclass

from agent_server.context.holdings import Holdings
from agent_server.context.turn import Turn
from backstay.shared.limits import MIB

# More than any model's window holds. Older turns stay in the log.
_MOST_BYTES_KEPT = 8 * MIB


@dataclass(frozen=True, slots=True)
class Window:
    """The newest turns that fit a request."""

    turns: list[bytes]
    first_sequence: int = 0
    last_sequence: int = 0
    turns_left_out: int = 0
    # The chain's value before and after them, which together name exactly these turns.
    digest: bytes = b""
    redactions: int = 0


@dataclass(frozen=True, slots=True)
class _Place:
    offset: int  # The bytes of all earlier turns.
    first_sequence: int
    chain_before: bytes
    redactions_before: int


class History:
    def __init__(self, holdings: Holdings | None = None) -> None:
        self.holdings = holdings or Holdings()
        self.through = 0
        self.provider_ids: set[str] = set()
        self._turns: list[bytes] = []
        self._places: list[_Place] = []
        self._forgotten_turns = 0
        self._end_offset = 0
        self._redactions = 0
        self._chain = bytes(32)

    @property
    def size(self) -> int:
        return self._end_offset - self._places[0].offset if self._places else 0

    def add(self, turn: Turn, terminal_sequence: int, error_code: str = "") -> None:
        """Adding a turn twice is harmless: its own run and the next one may both get to it."""
        if terminal_sequence <= self.through:
            return
        self.through = terminal_sequence
        self.holdings.take(turn)
        if encoded := turn.encode_ended(error_code):
            self._turns.append(encoded)
            self._places.append(
                _Place(self._end_offset, turn.first_sequence, self._chain, self._redactions)
            )
            self._redactions += turn.findings.redactions
            self._end_offset += len(encoded)
            self._chain = hashlib.sha256(self._chain + encoded).digest()
            self.provider_ids |= turn.provider_ids
        if forgotten := self._first_turn_from(self._end_offset - _MOST_BYTES_KEPT):
            del self._turns[:forgotten], self._places[:forgotten]
            self._forgotten_turns += forgotten

    def window(self, room: int) -> Window:
        """Whole turns of at most `room` bytes.

        The cut moves in strides, not at each turn, so that a provider's prefix cache keeps hitting.
        """
        stride = 1 << max(room // 4, 1).bit_length() - 1
        excess = self._end_offset - room
        first = self._first_turn_from(excess + -excess % stride)
        if first == len(self._turns):  # A stride must not cost the only turns that fit.
            first = self._first_turn_from(excess)
        left_out = self._forgotten_turns + first
        if first == len(self._turns):
            return Window([], turns_left_out=left_out)
        place = self._places[first]
        digest = place.chain_before + self._chain
        redactions = self._redactions - place.redactions_before
        return Window(
            self._turns[first:], place.first_sequence, self.through, left_out, digest, redactions
        )

    def _first_turn_from(self, offset: int) -> int:
        return bisect_left(self._places, offset, key=lambda place: place.offset)
