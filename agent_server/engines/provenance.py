"""What an engine's process and files may repeat, so that they can be forgotten with it."""

import time

from agent_server.context.conversations import Conversation
from agent_server.context.holdings import held_in
from backstay.internal.store.v1.log_pb2 import SourceRef
from backstay.shared.runner.engine import ActiveRun
from backstay.shared.sources import ACTOR, SESSION


class Provenance:
    """As of the end of a turn."""

    def __init__(self, run: ActiveRun, conversation: Conversation) -> None:
        self._directory, self._forgetting = run.directory, run.forgetting
        self._actor_id, self._session_id = run.lease.actor_id, run.lease.session_id
        latest = (held for use in conversation.turn.uses for held in held_in(use))
        self._held = {*conversation.history.holdings.live, *latest}
        self._expires_at = min((held.expires_at for held in self._held), default=None)
        self._checked_at = 0  # The tenant's latest invalidation when the store last vouched.

    async def is_withdrawn(self) -> bool:
        if self._expires_at and self._expires_at <= time.time():
            return True
        guard = await self._directory.judge(lambda guard: guard)
        tenant = guard.actor(self._actor_id).tenant
        invalidated_at = guard.roster.tenant(tenant).invalidated_at
        if invalidated_at == self._checked_at:
            return False
        refs = [
            SourceRef(kind=ACTOR, id=self._actor_id),
            SourceRef(kind=SESSION, id=self._session_id),
            *(held.ref for held in self._held),
        ]
        if not await self._forgetting.valid(tenant, self._actor_id, [refs], lambda each: each):
            return True
        self._checked_at = invalidated_at
        return False
