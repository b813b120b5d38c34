"""A session's newest ended turns, encoded once each, and those of them that fit a request."""

import hashlib
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass, replace
from operator import attrgetter
from typing import Self

from msgspec.json import encode

from agent_server.context.abridging import abridged_turn
from agent_server.context.digests import RunningDigest
from agent_server.context.holdings import Holdings
from agent_server.context.summaries import Summary
from agent_server.context.turn import Turn
from backstay.shared.limits import MIB

MOST_REACH = 8 * MIB  # More than any model's window holds.
_WORTH_ABRIDGING_BYTES = 2500
_OFFSET, _FIRST_SEQUENCE = attrgetter("offset"), attrgetter("first_sequence")


@dataclass(slots=True)
class EndedTurn:
    run_id: str
    number: int  # Among all the session's turns, from 1.
    first_sequence: int
    last_sequence: int
    encoded: bytes
    redactions: int
    provider_ids: tuple[str, ...]
    abridged: bool = False
    # Over the turns before it.
    offset: int = 0
    redactions_before: int = 0


@dataclass(frozen=True, slots=True)
class Window:
    """The summary and the newest turns that fit a request."""

    turns: list[bytes]
    first_sequence: int = 0
    last_sequence: int = 0
    turns_left_out: int = 0
    turns_hidden: int = 0  # Those of them that are not older than its first.
    redactions: int = 0
    abridged: Sequence[EndedTurn] = ()
    summary: Summary | None = None
    # Some turns are neither in it nor in its summary.
    loses_turns: bool = False
    # Set when it had to be narrowed to this reach.
    narrowed_to: int = 0

    @property
    def messages(self) -> list[bytes]:
        return [self.summary.encoded, *self.turns] if self.summary else self.turns


_EMPTY = Window([])


class History:
    def __init__(
        self, reach: int = MOST_REACH, after: int = 0, holdings: Holdings | None = None
    ) -> None:
        self.holdings = holdings or Holdings()
        self.reach = reach  # It keeps about this many bytes. Older turns stay in the log.
        self.after = after  # It lacks the turns up to this sequence.
        self.through = after
        self.count = 0  # Of all the session's ended turns.
        self.cut = 0  # Where the last request's history began.
        self.summary_shown = 0  # The sequence of the summary that a request last showed.
        self.summary: Summary | None = None
        self.turns: list[EndedTurn] = []
        self.provider_ids: set[str] = set()
        self.request_digest, self.own_digest = RunningDigest(), RunningDigest()
        self._end_offset = 0
        self._redactions = 0

    @property
    def size(self) -> int:
        return self._bytes_from(0)

    @property
    def is_full(self) -> bool:
        """No request could use the turns that it lacks."""
        return not self.after or self.size >= self.reach

    def add(self, turn: Turn, terminal_sequence: int, error_code: str = "") -> None:
        """Adding a turn twice is harmless: its own run and the next one may both get to it."""
        if terminal_sequence <= self.through:
            return
        self.through = terminal_sequence
        self.holdings.take(turn)
        self.count += 1
        if context := turn.context:
            self.count = max(self.count, context.turns_before + 1)
            if context.reach == self.reach:
                self.cut, self.summary_shown = context.history_from, context.summary_sequence
        if encoded := turn.encode_ended(error_code):
            place = turn.run_id, self.count, turn.first_sequence, terminal_sequence
            self._keep(EndedTurn(*place, encoded, turn.findings.redactions, (*turn.provider_ids,)))
        # The newest is extra, so that those which it pushes out can still be summarized.
        if self.size > self.reach:
            self._drop(self._first_from(self.turns[-1].offset - self.reach) - 1)

    def part(self, first_sequence: int, through: int, reach: int | None = None) -> Self:
        """As if the turns in that range were all that there is."""
        part = type(self)(reach or self.reach, holdings=self.holdings)
        part.through, part.count, part.summary = through, self.count, self.summary
        for turn in self.turns:
            if first_sequence <= turn.first_sequence <= through:
                part._keep(replace(turn))
        return part

    def window(self, room: int, cut: int = 0, *, summarized: bool = False) -> Window:
        """Whole turns of at most `room` bytes, which begin at `cut` for as long as they can.

        A cut that has to move leaves a quarter of the room free, so that it then stays for many
        turns, and a provider's prefix cache keeps hitting.
        """
        if not self.through:
            return _EMPTY
        summary = self.summary if summarized else None
        floor = summary.through if summary else 0
        if summary and len(summary.encoded) >= room:
            summary = None
        left = min(room, self.reach) - (len(summary.encoded) + 1 if summary else 0)
        oldest = self._first_at(floor + 1)
        first = max(oldest, self._first_from(self._end_offset - left))
        if first > oldest and len(self.turns[first - 1].encoded) > left > _WORTH_ABRIDGING_BYTES:
            narrow = self.part(floor + 1, self.through, left)
            if len(narrow.turns[first - 1 - oldest].encoded) < left:
                narrow.after, narrow.reach = self.after, self.reach
                return replace(narrow.window(room, cut, summarized=summarized), narrowed_to=left)

        loses_turns = first > oldest or self.after > floor
        if loses_turns:
            as_before = self._first_at(cut)
            roomy = max(first, self._first_from(self._end_offset - left * 3 // 4))
            if cut and as_before >= first and self._bytes_from(as_before) >= left // 2:
                first = as_before
            elif roomy < len(self.turns):  # Free room must not cost the only turn that fits.
                first = roomy
        return self._window_from(first, summary, loses_turns=loses_turns)

    def whole(self) -> Window:
        return self._window_from(0, self.summary, loses_turns=False)

    def last_before_newest(self, size: int) -> EndedTurn | None:
        """The last of the turns that come before the newest `size` bytes."""
        first = self._first_from(self._end_offset - size)
        return self.turns[first - 1] if first else None

    def _window_from(self, first: int, summary: Summary | None, *, loses_turns: bool) -> Window:
        turns, redactions = self.turns[first:], summary.redactions if summary else 0
        left_out = self.count - len(turns)
        if not turns:
            hidden = 0 if loses_turns else max(left_out - (summary.turns if summary else 0), 0)
            return Window([], 0, 0, left_out, hidden, redactions, (), summary, loses_turns)
        older = turns[0].number - 1 if loses_turns else summary.turns if summary else 0
        return Window(
            [turn.encoded for turn in turns],
            turns[0].first_sequence,
            self.through,
            left_out,
            max(left_out - older, 0),
            redactions + self._redactions - turns[0].redactions_before,
            [turn for turn in turns if turn.abridged],
            summary,
            loses_turns,
        )

    def _keep(self, turn: EndedTurn) -> None:
        # One turn must not take the place of all the others.
        if len(turn.encoded) > max(self.reach * 3 // 4, _WORTH_ABRIDGING_BYTES):
            turn.encoded, turn.abridged = abridged_turn(turn.encoded, self.reach // 4), True
        if taken := self.provider_ids.intersection(turn.provider_ids):
            _rename_calls(turn, taken)
        turn.offset, turn.redactions_before = self._end_offset, self._redactions
        self.turns.append(turn)
        self.provider_ids.update(turn.provider_ids)
        self._redactions += turn.redactions
        self._end_offset += len(turn.encoded) + 1

    def _drop(self, count: int) -> None:
        if count > 0:
            for turn in self.turns[:count]:
                self.provider_ids.difference_update(turn.provider_ids)
            self.after = self.turns[count - 1].last_sequence
            del self.turns[:count]

    def _bytes_from(self, place: int) -> int:
        return self._end_offset - self.turns[place].offset if place < len(self.turns) else 0

    def _first_from(self, offset: int) -> int:
        return bisect_left(self.turns, offset, key=_OFFSET)

    def _first_at(self, sequence: int) -> int:
        return bisect_left(self.turns, sequence, key=_FIRST_SEQUENCE)


def own_call_id(seed: str) -> str:
    """Nine letters or digits is the one form that every server takes."""
    return hashlib.sha256(seed.encode()).hexdigest()[:9]


def _rename_calls(turn: EndedTurn, taken: set[str]) -> None:
    """Its run saw less of the session than this history holds, and servers refuse repeated ids."""
    names = {old: own_call_id(f"{turn.first_sequence} {old}") for old in taken}
    for old, new in names.items():  # Within a text, the quotes would be escaped.
        turn.encoded = turn.encoded.replace(b'id":' + encode(old), b'id":' + encode(new))
    turn.provider_ids = tuple(names.get(each, each) for each in turn.provider_ids)
