"""What a chat may still say of the sources that an answer was given."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from backstay.agent.v1.chat_pb2 import ChatMessage
from backstay.agent.v1.runs_pb2 import Citation
from backstay.internal.store.v1.log_pb2 import Event, SourceUse
from backstay.shared.sources import refs_of
from backstay.shared.storage.database import Database
from session_store.forgetting.tombstones import is_invalid
from session_store.sessions.lineage import lineage

_FORGOTTEN = f"""
WITH RECURSIVE {lineage("$1")}
SELECT run_id::text, sequence, kind, source_id, version FROM lineage, LATERAL (
    SELECT * FROM session_store.uses
    WHERE session_id = lineage.id AND sequence BETWEEN $2 AND $3 AND sequence <= through OFFSET 0
) AS used
WHERE erased OR expires_at <= now() OR {is_invalid("used", "used.tenant", "used.actor_id")}
"""


class Origins:
    """Where each citation came from. One whose origin has been erased is never vouched for."""

    def __init__(self) -> None:
        # By run id: each citation, with the rows of `uses` that it stands on.
        self._found: dict[str, list[tuple[Citation, set[tuple[int, str, str, str]]]]] = defaultdict(
            list
        )

    def take(self, event: Event) -> None:
        match event.WhichOneof("kind"):
            case "context_gathered":
                for passage in event.context_gathered.passages:
                    self._note(event, [passage.citation], [passage.use])
            case "run_prepared":
                self._note(event, event.run_prepared.sources, event.run_prepared.uses)
            case "tool_completed":
                result = event.tool_completed.result
                self._note(event, result.sources, result.uses)

    async def drop_the_forgotten(
        self, database: Database, session_id: str, start: int, messages: Iterable[ChatMessage]
    ) -> None:
        """`start` is where the first message's turn began."""
        answers = {each.run_id: each for each in messages if each.HasField("status")}
        if not answers:
            return
        end = max(each.sequence for each in answers.values())
        rows = await database.fetch(_FORGOTTEN, session_id, start, end)
        forgotten = {tuple(row)[1:] for row in rows}
        for run_id in {row[0] for row in rows} & answers.keys():
            answer = answers[run_id]
            vouched = {_name(each) for each, refs in self._found[run_id] if not refs & forgotten}
            kept = [each for each in answer.citations if _name(each) in vouched]
            answer.ClearField("citations")
            answer.citations.extend(kept)
            answer.rests_on_forgotten = True

    def _note(self, event: Event, citations: Sequence[Citation], uses: Sequence[SourceUse]) -> None:
        """A module's source shares its id with its use. Passages have one use each, in order."""
        by_id = defaultdict(list)
        for use in uses:
            by_id[use.source.id].append(use)
        for place, citation in enumerate(citations):
            in_order = [uses[place]] if len(uses) == len(citations) else []
            refs = (ref for use in by_id.get(citation.id, in_order) for ref in refs_of(use))
            rows = {(event.sequence, ref.kind, ref.id, ref.version) for ref in refs}
            self._found[event.run_id].append((citation, rows))


def _name(citation: Citation) -> tuple[str, ...]:
    return citation.id, citation.title, citation.url, citation.locator
