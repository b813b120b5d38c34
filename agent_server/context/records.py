"""What the log says of a run's attempts, for someone who asks afterwards."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from agent_server.context.versions import Sources, apply_changes
from backstay.internal.store.v1.log_pb2 import Event, ModelRequested


@dataclass(frozen=True, slots=True)
class Attempt:
    sequence: int
    record: ModelRequested
    # With those of the versions that it extends.
    sources: Sources
    tool_keys: tuple[str, ...]


def attempts_in(events: Iterable[Event]) -> Iterator[Attempt]:
    by_digest: dict[bytes, Attempt] = {}
    for event in events:
        if event.HasField("model_requested"):
            context = event.model_requested.context
            before = by_digest.get(context.extends)
            sources = dict(before.sources) if before else {}
            apply_changes(sources, context.sources)
            keys = tuple(context.tool_keys) or (before.tool_keys if before else ())
            offers_tools = any(each.kind == "tools" for each in sources)
            attempt = Attempt(event.sequence, event.model_requested, sources, keys * offers_tools)
            by_digest[context.request_digest] = attempt
            yield attempt
