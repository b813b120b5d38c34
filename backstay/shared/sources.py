"""What can be forgotten, and where an event names it."""

from collections.abc import Sequence

from backstay.internal.store.v1.log_pb2 import Event, SourceRef, SourceUse

SESSION = "session"
MEMORY = "memory"
DOCUMENT = "document"
KNOWLEDGE_BASE = "knowledge-base"
ARTIFACT = "artifact"
# The business case that a run's `prepare` hook named.
CASE = "case"
# Never used by a run. Its deletion tells each service to erase all that is the actor's.
ACTOR = "actor"

ERASED_RESULT = "(The call was made. Its result is left out, since a source has been withdrawn.)"


def uses_in(event: Event) -> Sequence[SourceUse]:
    match event.WhichOneof("kind"):
        case "tool_completed":
            return event.tool_completed.result.uses
        case "run_prepared":
            return event.run_prepared.uses
        case "history_summarized":
            return event.history_summarized.uses
        case "context_gathered":
            return [each.use for each in event.context_gathered.passages if each.use.source.kind]
        case "model_requested":
            return image_uses(event.model_requested.context.image_ids)
    return ()


def image_uses(artifact_ids: Sequence[str]) -> list[SourceUse]:
    return [SourceUse(source=SourceRef(kind=ARTIFACT, id=i), reason="image") for i in artifact_ids]


def case_ref(operation_key: str, case_id: str) -> SourceRef:
    """It holds the module's name, since two modules may number their cases alike."""
    return SourceRef(kind=CASE, id=f"{operation_key.partition('.')[0]}:{case_id}")


def case_id_in(case: str) -> str:
    return case.partition(":")[2]


def refs_of(use: SourceUse) -> list[SourceRef]:
    """To forget any of these is to forget the use."""
    return [use.source, *use.derived_from]
