"""The sources that a conversation holds or may repeat, and the parts of its log that it withholds.

Taint is transitive: an answer may repeat a source, and a later answer that one. So a source stays
live after its own turn has left the window, and until a SourcesWithheld covers its use.
"""

import math
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from agent_server.context.turn import Turn
from backstay.internal.store.v1.forgetting_pb2 import ReadLiveSourcesResponse
from backstay.internal.store.v1.log_pb2 import (
    Event,
    RunPrepared,
    SourceRef,
    SourcesWithheld,
    SourceUse,
    ToolResult,
)
from backstay.shared.sources import CASE, ERASED_RESULT, refs_of

_NO_ANSWER = "(This answer is left out, since a source that it may repeat has been withdrawn.)"
_NO_CORRECTION = "That answer did not fit the schema. Answer again, with only JSON that fits it."
_BYTES_PER_SOURCE = 400
_MOST_NAMED = 100


class Withheld(Exception):
    """More is withheld than the conversation was built with. Build it again, on loaded holdings."""


class Held(NamedTuple):
    kind: str
    id: str
    version: str
    expires_at: float
    permissions: tuple[str, ...]
    scopes: tuple[str, ...]

    @property
    def ref(self) -> SourceRef:
        return SourceRef(kind=self.kind, id=self.id, version=self.version)


def held_in(use: SourceUse) -> list[Held]:
    terms = use.expires_at or math.inf, tuple(use.permissions), tuple(use.scopes)
    return [Held(ref.kind, ref.id, ref.version, *terms) for ref in refs_of(use)]


class Holdings:
    """Empty ones serve a reading that begins at the log's start. Any other needs the store's."""

    def __init__(self, loaded: ReadLiveSourcesResponse | None = None) -> None:
        self.live: dict[Held, int] = {}  # Each with the start of the turn that first used it.
        self.cases: list[Held] = []
        # The tenant's latest invalidation when the store last vouched for them, and those since.
        self.checked_at = 0
        self.unchecked: list[Held] = []
        # The terms of them all, so that a request need not look at each.
        self.expires_at = math.inf
        self.permissions: set[str] = set()
        self.scopes: set[str] = set()
        # Where withheld ranges begin and end, in turn.
        self._bounds = list(loaded.withheld_bounds) if loaded else []
        for each in loaded.sources if loaded else ():
            self._add([each.use], each.since)

    @property
    def size(self) -> int:
        return len(self.live) * _BYTES_PER_SOURCE

    @property
    def bounds(self) -> tuple[int, ...]:
        """They differ once more has been withheld."""
        return tuple(self._bounds)

    def take(self, turn: Turn) -> None:
        """The uses that have entered the turn since the last call."""
        self._add(turn.uses, turn.first_sequence)
        turn.uses.clear()

    def _add(self, uses: Iterable[SourceUse], since: int) -> None:
        for use in uses:
            for held in held_in(use):
                if held not in self.live:
                    self.unchecked.append(held)
                    if held.kind == CASE:
                        self.cases.append(held)
                    self.expires_at = min(self.expires_at, held.expires_at)
                    self.permissions.update(held.permissions)
                    self.scopes.update(held.scopes)
                self.live[held] = min(since, self.live.get(held, since))

    def withholding(self, gone: Sequence[Held]) -> Event:
        """The event that takes these out, with all that may repeat them."""
        withheld = SourcesWithheld(
            from_sequence=min(self.live[held] for held in gone),
            sources=[held.ref for held in list(dict.fromkeys(gone))[:_MOST_NAMED]],
        )
        return Event(sources_withheld=withheld)

    def withhold_from(self, sequence: int) -> None:
        """For a reader that cannot record it."""
        del self._bounds[bisect_right(self._bounds, sequence) :]
        if not self.withholds(sequence):
            self._bounds.append(sequence)

    def withholds(self, sequence: int) -> bool:
        return bisect_right(self._bounds, sequence) % 2 == 1

    def shown(self, events: Iterable[Event]) -> Iterator[Event]:
        """Events that were read from the log, as requests show them. They are changed in place."""
        for event in events:
            if not (self._bounds and self.withholds(event.sequence)):
                if event.HasField("sources_withheld"):
                    raise Withheld
                yield event
            elif (emptied := _emptied(event)) is not None:
                yield emptied


def _emptied(event: Event) -> Event | None:
    """What stays is the user's messages, and that each call was made and how it ended."""
    match event.WhichOneof("kind"):
        case "context_gathered" | "reasoning_kept" | "history_summarized":
            return None
        case "run_prepared" if event.run_prepared.uses:  # A hook sees nothing of the history.
            if not event.run_prepared.keeps_message_back:
                return None
            event.run_prepared.CopyFrom(RunPrepared(keeps_message_back=True))
        case "model_requested":
            event.model_requested.context.ClearField("image_ids")
        case "model_responded":
            step = event.model_responded
            step.text = "" if step.tool_calls else _NO_ANSWER
            for call in step.tool_calls:
                call.arguments_json = b"{}"
                if not call.tool_key:  # The model made the name up.
                    call.provider_name = "unknown"
        case "tool_completed":
            result = event.tool_completed.result
            result.CopyFrom(ToolResult(text=ERASED_RESULT, error_code=result.error_code or None))
        case "answer_rejected":
            event.answer_rejected.correction = _NO_CORRECTION
    return event
