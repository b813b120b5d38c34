"""What can be forgotten, and where an event names it."""

from collections.abc import Sequence

from backstay.errors import BackstayError, Code
from backstay.internal.store.v1.log_pb2 import Event, RunStarted, SourceRef, SourceUse

SESSION = "session"
MEMORY = "memory"
DOCUMENT = "document"
KNOWLEDGE_BASE = "knowledge-base"
ARTIFACT = "artifact"
SKILL = "skill"  # An uploaded one.
# The business case that a run's `prepare` hook named.
CASE = "case"
# Never used by a run. Its deletion tells each service to erase all that is the actor's.
ACTOR = "actor"

# Why a memory enters a run.
RECALLED, SEARCHED, SAVED, SUMMARISED = MEMORY_REASONS = (
    "memory-recall",
    "memory-search",
    "memory-save",
    "memory-summary",
)

_LONGEST_NAME = 200

ERASED_RESULT = "(The call was made. Its result is left out, since a source has been withdrawn.)"
ERASED_INPUT = "(The input is left out, since a source has been withdrawn.)"


def uses_in(event: Event) -> Sequence[SourceUse]:
    match event.WhichOneof("kind"):
        case "tool_completed":
            return event.tool_completed.result.uses
        case "run_started":
            return event.run_started.uses
        case "run_prepared":
            return event.run_prepared.uses
        case "run_completed":
            return event.run_completed.uses
        case "history_summarized":
            return event.history_summarized.uses
        case "context_gathered":
            return [each.use for each in event.context_gathered.passages if each.use.source.kind]
        case "model_requested":
            return image_uses(event.model_requested.context.image_ids)
    return ()


def input_withdrawn() -> BackstayError:
    """A child's input may repeat anything that its parent held, and nobody can give it again."""
    message = "A source that the run's parent held has been withdrawn."
    return BackstayError(Code.SOURCE_WITHDRAWN, message)


def require_input(started: RunStarted) -> None:
    if started.uses and started.message == ERASED_INPUT:
        raise input_withdrawn()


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


def checked_ref(kind: str, source_id: str, version: str | None = None) -> SourceRef:
    """The limits keep a tombstone within what an index holds."""
    for noun, text in (("kind", kind), ("id", source_id), ("version", version)):
        if text is not None and not (0 < len(text) <= _LONGEST_NAME and text.isprintable()):
            message = f"A source's {noun} is 1 to {_LONGEST_NAME} printable characters."
            raise BackstayError(Code.INVALID_INPUT, message)
    return SourceRef(kind=kind, id=source_id, version=version or "")


def source_facts(source: SourceRef, actor_id: str = "") -> dict[str, str]:
    """For the audit log, where the kind is the target."""
    facts = {"sourceId": source.id, "version": source.version, "forActor": actor_id}
    return {name: value for name, value in facts.items() if value}
