"""The text of a dictation, which the service patches while its user edits it. It is pure.

Every patch has a new revision, and says how many of the user's edits it knows of. A client applies
only those that know of all its edits, and an edit names the last revision that was applied. So the
patches that crossed an edit on the wire were dropped there: here they are undone, and made again
on top of the edit.

- Once no message is under way, both sides hold the same text.
- No patch changes what the user wrote, or a segment that the user has touched.
- Every segment is added exactly once.
"""

from bisect import bisect_left
from dataclasses import dataclass
from itertools import accumulate, groupby

from backstay.errors import BackstayError, Code
from speech_service.transcripts import gap


@dataclass(frozen=True, slots=True)
class Patch:
    revision: int
    edits: int
    # In UTF-16 code units, as a browser's input counts.
    start: int
    end: int
    text: str
    segment_id: str


@dataclass(frozen=True, slots=True)
class Conflict:
    """A rewrite came too late: the user had edited its text."""

    segment_id: str


@dataclass(frozen=True, slots=True)
class _Piece:
    text: str  # With the space before it.
    segment_ids: tuple[str, ...] = ()  # None in what may not be rewritten.


@dataclass(frozen=True, slots=True)
class _Change:
    segment_ids: tuple[str, ...]
    text: str
    adds: bool
    settled: bool = False


@dataclass(frozen=True, slots=True)
class _Made:
    revision: int
    change: _Change
    place: int
    replaced: list[_Piece]


class Draft:
    def __init__(self) -> None:
        self._pieces: list[_Piece] = []
        self._revision = 0
        self.edits = 0
        self._edited_at = 0  # The revision that the last edit named.
        self._since_edit: list[_Made] = []

    @property
    def text(self) -> str:
        return _text_of(self._pieces)

    def add(self, segment_id: str, text: str, *, settled: bool = False) -> Patch | Conflict:
        """Put a segment at the end. A settled one is never rewritten."""
        return self._make(_Change((segment_id,), text, adds=True, settled=settled))

    def rewrite(self, segment_ids: tuple[str, ...], text: str) -> Patch | Conflict:
        """Replace segments that stand next to each other."""
        return self._make(_Change(segment_ids, text, adds=False))

    def edit(self, revision: int, text: str) -> list[Patch | Conflict]:
        """The user has changed the text of `revision` into `text`."""
        if revision != self._edited_at and all(m.revision != revision for m in self._since_edit):
            message = f"An edit names revision {revision}, which is not the last one applied."
            raise BackstayError(Code.INVALID_INPUT, message)
        crossed = [made for made in self._since_edit if made.revision > revision]
        for made in reversed(crossed):
            self._pieces[made.place : made.place + 1] = made.replaced
        self._take_over(text)
        self.edits, self._edited_at, self._since_edit = self.edits + 1, revision, []
        return [self._make(made.change) for made in crossed]

    def before(self, segment_id: str) -> str | None:
        """The text in front of a segment, if that may still be rewritten."""
        places = (n for n, piece in enumerate(self._pieces) if segment_id in piece.segment_ids)
        return next((_text_of(self._pieces[:place]) for place in places), None)

    def latest(self, most_characters: int) -> tuple[tuple[str, ...], str]:
        """The last stretch that may be rewritten: its segments, and its text."""
        stretches = groupby(reversed(self._pieces), key=lambda piece: bool(piece.segment_ids))
        backwards = next((list(pieces) for is_open, pieces in stretches if is_open), [])
        sizes = accumulate(len(piece.text) for piece in backwards)
        pieces = backwards[: sum(size <= most_characters for size in sizes)][::-1]
        return _ids_of(pieces), _text_of(pieces).strip()

    def _make(self, change: _Change) -> Patch | Conflict:
        pieces, first, stop = self._pieces, len(self._pieces), len(self._pieces)
        if not change.adds:
            wanted = set(change.segment_ids)
            places = [n for n, piece in enumerate(pieces) if wanted.intersection(piece.segment_ids)]
            first, stop = min(places, default=0), max(places, default=-1) + 1
            whole = (
                len(places) == stop - first and _ids_of(pieces[first:stop]) == change.segment_ids
            )
            if not whole:
                return Conflict(change.segment_ids[-1])
        before, replaced = _text_of(pieces[:first]), pieces[first:stop]
        text = gap(before, change.text) + change.text
        pieces[first:stop] = [_Piece(text, () if change.settled else change.segment_ids)]
        self._revision += 1
        self._since_edit.append(_Made(self._revision, change, first, replaced))
        start = _units(before)
        end = start + _units(_text_of(replaced))
        return Patch(self._revision, self.edits, start, end, text, change.segment_ids[-1])

    def _take_over(self, new: str) -> None:
        """Whatever the difference touches, or only borders on, becomes the user's."""
        old = self.text
        if new == old:
            return
        start = _shared(old, new)
        end = len(old) - _shared(old[start:][::-1], new[start:][::-1])
        bounds = list(accumulate((len(piece.text) for piece in self._pieces), initial=0))
        first = sum(bound < start for bound in bounds[1:])
        stop = sum(bound <= end for bound in bounds[:-1])
        own = new[bounds[first] : bounds[stop] + len(new) - len(old)]
        self._pieces[first:stop] = [_Piece(own)]


def _shared(one: str, other: str) -> int:
    """The length of their common beginning."""
    lengths = range(1, len(one) + 1)
    return bisect_left(lengths, True, key=lambda length: not other.startswith(one[:length]))


def _text_of(pieces: list[_Piece]) -> str:
    return "".join(piece.text for piece in pieces)


def _ids_of(pieces: list[_Piece]) -> tuple[str, ...]:
    return tuple(each for piece in pieces for each in piece.segment_ids)


def _units(text: str) -> int:
    return len(text.encode("utf-16-le")) // 2
