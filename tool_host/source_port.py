"""`ToolContext.sources`: a module's way to have its own objects forgotten, in the run's tenant."""

import asyncio
import re
from dataclasses import dataclass
from typing import Any

from backstay.agent.v1 import sources_pb2 as reasons
from backstay.errors import BackstayError
from backstay.internal.store.v1.audit_pb2 import Action
from backstay.internal.store.v1.log_pb2 import SourceRef
from backstay.sdk import ToolError
from backstay.shared.audit import action
from backstay.shared.guard import Actor
from backstay.shared.release import LABEL
from backstay.shared.sources import checked_ref, source_facts
from backstay.shared.store.forgetting import Forgetting
from backstay.shared.tasks import patiently
from tool_host.containment import on_loop
from tool_host.sources import full_kind


@dataclass(frozen=True, slots=True)
class SourcePort:
    """Each method gives an awaitable in an `async def` tool or hook, and blocks in a `def` one."""

    _forgetting: Forgetting
    _actor: Actor
    _run_id: str
    _module: str
    # Where a blocking caller's requests are made. None for an async one.
    _loop: asyncio.AbstractEventLoop | None

    def forget(self, kind: str, source_id: str, version: str | None = None) -> Any:
        return self._invalidate(reasons.INVALIDATION_REASON_DELETED, kind, source_id, version)

    def supersede(self, kind: str, source_id: str, version: str) -> Any:
        old = version or ""  # Refused, since None would stand for the new version too.
        return self._invalidate(reasons.INVALIDATION_REASON_SUPERSEDED, kind, source_id, old)

    def revoke(self, kind: str, source_id: str, actor_id: str) -> Any:
        _check_actor_id(actor_id)
        return self._invalidate(
            reasons.INVALIDATION_REASON_REVOKED, kind, source_id, None, actor_id
        )

    def restore(self, kind: str, source_id: str, actor_id: str) -> Any:
        _check_actor_id(actor_id)
        source = self._own(kind, source_id, None)
        deed = self._deed("source.restore", source, actor_id)
        tenant = self._actor.tenant
        return on_loop(
            self._loop,
            patiently(lambda: self._forgetting.restore(tenant, [source], actor_id, deed)),
        )

    def _invalidate(
        self,
        reason: reasons.InvalidationReason.ValueType,
        kind: str,
        source_id: str,
        version: str | None,
        actor_id: str = "",
    ) -> Any:
        source = self._own(kind, source_id, version)
        deed = self._deed("source.revoke" if actor_id else "source.forget", source, actor_id)

        async def invalidate() -> str:
            (invalidation_id,) = await self._forgetting.invalidate(
                self._actor.tenant, [source], reason, actor_id=actor_id, action=deed
            )
            return invalidation_id

        return on_loop(self._loop, patiently(invalidate))

    def _own(self, kind: str, source_id: str, version: str | None) -> SourceRef:
        kind = full_kind(self._module, kind)
        if kind.partition(".")[0] != self._module:
            raise ToolError(f"The module {self._module} may invalidate only its own kinds.")
        try:
            return checked_ref(kind, source_id, version)
        except BackstayError as mistake:
            raise ToolError(mistake.message) from None

    def _deed(self, name: str, source: SourceRef, actor_id: str) -> Action:
        facts = source_facts(source, actor_id)
        return action(self._actor, name, source.kind, run_id=self._run_id, **facts)


def _check_actor_id(actor_id: str) -> None:
    """An empty one would stand for every actor."""
    if not re.fullmatch(LABEL, actor_id):
        raise ToolError("That is not an actor's id.")
