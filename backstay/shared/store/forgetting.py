"""Invalidating sources, and asking whether they still hold."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import TypeVar

from backstay.agent.v1.sources_pb2 import INVALIDATION_REASON_DELETED, InvalidationReason
from backstay.internal.store.v1 import forgetting_pb2 as messages
from backstay.internal.store.v1.audit_pb2 import Action
from backstay.internal.store.v1.forgetting_pb2_grpc import ForgettingServiceStub
from backstay.internal.store.v1.log_pb2 import SourceRef
from backstay.shared.rpc.channel import Peer

T = TypeVar("T")


class Forgetting:
    def __init__(self, store: Peer) -> None:
        self._store = store
        self._call = partial(store.call, repeatable=True)
        self._stub = ForgettingServiceStub(store.channel)

    async def invalidate(
        self,
        tenant: str,
        sources: Sequence[SourceRef],
        reason: InvalidationReason.ValueType = INVALIDATION_REASON_DELETED,
        *,
        actor_id: str = "",
        caused_by: str = "",
        action: Action | None = None,
    ) -> Sequence[str]:
        """Call it before deleting your own rows. It gives the invalidations' ids, in order.

        Each call makes the tenant's runs judge again, so name many sources at once.
        """
        if not sources:
            return ()
        request = messages.InvalidateSourcesRequest(
            tenant=tenant,
            sources=sources,
            reason=reason,
            actor_id=actor_id,
            caused_by=caused_by,
            action=action,
        )
        response = await self._call(self._stub.InvalidateSources, request)
        return list(response.invalidation_ids)

    async def restore(
        self, tenant: str, sources: Sequence[SourceRef], actor_id: str, action: Action | None = None
    ) -> None:
        request = messages.RestoreSourcesRequest(
            tenant=tenant, sources=sources, actor_id=actor_id, action=action
        )
        await self._call(self._stub.RestoreSources, request)

    async def valid(
        self,
        tenant: str,
        actor_id: str,
        items: Sequence[T],
        refs_of: Callable[[T], Iterable[SourceRef]],
    ) -> list[T]:
        """The items that may be served to the actor now: those with no invalid ref."""
        refs = [(place, ref) for place, item in enumerate(items) for ref in refs_of(item)]
        if not refs:
            return list(items)
        request = messages.CheckSourcesRequest(
            tenant=tenant, actor_id=actor_id, sources=[ref for _, ref in refs]
        )
        response = await self._call(self._stub.CheckSources, request)
        invalid = {refs[each][0] for each in response.invalid}
        return [item for place, item in enumerate(items) if place not in invalid]

    async def live_sources(self, session_id: str) -> Sequence[messages.LiveSource]:
        """Whatever the session's model writes now is derived from all of these."""
        return list((await self.read_session(session_id)).sources)

    async def read_session(self, session_id: str) -> messages.ReadLiveSourcesResponse:
        """Its live sources, and what it withholds."""
        request = messages.ReadLiveSourcesRequest(session_id=session_id)
        return await self._store.call(self._stub.ReadLiveSources, request, repeatable=True)
