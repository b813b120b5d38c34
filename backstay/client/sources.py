"""The calls that forget sources and actors, and the values that they return."""

from datetime import datetime
from typing import Literal

from backstay.agent.v1 import sources_pb2 as messages
from backstay.client.arguments import build
from backstay.client.calls import Call, Page, field_of, listing
from backstay.client.mirrors import convert, mirrors

InvalidationReason = Literal["deleted", "expired", "superseded", "revoked", "archived", "unknown"]


@mirrors(messages.Invalidation)
class Invalidation:
    """It binds at once. It is `complete` when every stored copy has been erased."""

    invalidation_id: str
    tenant: str
    kind: str
    source_id: str
    version: str | None
    actor_id: str | None
    reason: InvalidationReason
    created_at: datetime
    pending_deliveries: int
    complete: bool


@mirrors(messages.OutboxQueue)
class OutboxQueue:
    service: str
    pending: int
    retried: int
    oldest_created_at: datetime | None


@mirrors(messages.RunUse)
class RunUse:
    run_id: str
    session_id: str
    actor_id: str
    operation_key: str
    versions: tuple[str, ...]
    reasons: tuple[str, ...]
    indirect: bool
    erased: bool
    used_at: datetime


def forget_source(
    kind: str,
    source_id: str,
    *,
    version: str | None = None,
    reason: Literal["deleted", "expired", "superseded"] = "deleted",
) -> Call[Invalidation]:
    """Makes a module's object invalid, in one version or in all."""
    request = build(
        messages.ForgetSourceRequest, kind=kind, source_id=source_id, version=version, reason=reason
    )
    return Call(request, field_of("invalidation"))


def revoke_source(kind: str, source_id: str, actor_id: str) -> Call[Invalidation]:
    """Makes a source invalid for one actor."""
    request = build(messages.RevokeSourceRequest, kind=kind, source_id=source_id, actor_id=actor_id)
    return Call(request, field_of("invalidation"))


def restore_source(kind: str, source_id: str, actor_id: str) -> Call[None]:
    """Ends a revocation."""
    request_type = messages.RestoreSourceRequest
    request = build(request_type, kind=kind, source_id=source_id, actor_id=actor_id)
    return Call(request, lambda _: None)


def erase_actor(actor_id: str) -> Call[Invalidation]:
    """Shuts an actor out, and has all that is theirs erased. A repeat gives the progress."""
    return Call(build(messages.EraseActorRequest, id=actor_id), field_of("invalidation"))


def get_invalidation(invalidation_id: str) -> Call[Invalidation]:
    """Reads an invalidation's progress."""
    request = build(messages.GetInvalidationRequest, invalidation_id=invalidation_id)
    return Call(request, field_of("invalidation"))


def get_outbox() -> Call[list[OutboxQueue]]:
    """Counts the deliveries that are owed to each service."""
    return Call(messages.GetOutboxRequest(), lambda response: list(map(convert, response.queues)))


def list_source_uses(
    kind: str, source_id: str, *, version: str | None = None, page_size: int | None = None
) -> Call[Page[RunUse]]:
    """Iterates over the runs that were given a source, newest first."""
    source = {"kind": kind, "source_id": source_id, "version": version}
    return listing(messages.ListSourceUsesRequest, "uses", limit=page_size, **source)
