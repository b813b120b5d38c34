"""Keeps what has been forgotten out of every request.

An invalidation raises its tenant's revision, so the store refuses the record of any request that
was built before it. The request is then judged again here.
"""

import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeVar

from agent_server.context.conversations import Conversation
from agent_server.context.holdings import Held, Holdings, Withheld, held_in
from backstay.errors import BackstayError, Code
from backstay.internal.store.v1.log_pb2 import Event, Passage
from backstay.shared.guard import Guard
from backstay.shared.runner.engine import ActiveRun
from backstay.shared.sources import image_uses, input_withdrawn
from backstay.shared.tasks import patiently

T = TypeVar("T")

_MOST_IN_A_ROW = 3


class _InDoubt(Exception):
    pass


async def commit_request(
    run: ActiveRun,
    conversation: Conversation,
    prepare: Callable[[Guard], tuple[Sequence[Event], T]],
) -> T:
    """`run.commit_authorized`, for anything that shows a model the conversation or a part of it.

    Raises Withheld once it has recorded that a source is gone.
    """
    holdings, turn = conversation.history.holdings, conversation.turn
    turn.uses += image_uses(turn.image_ids)
    holdings.take(turn)

    def prepare_if_sure(guard: Guard) -> tuple[Sequence[Event], T]:
        if holdings.live and _in_doubt(holdings, guard, run.lease.actor_id):
            raise _InDoubt
        return prepare(guard)

    while True:
        try:
            return await run.commit_authorized(prepare_if_sure)
        except _InDoubt:
            pass
        await withhold_the_forgotten(run, conversation)


async def withhold_the_forgotten(run: ActiveRun, conversation: Conversation) -> None:
    """Call it when no tool call is open: a late result would escape what is withheld."""
    holdings, turn = conversation.history.holdings, conversation.turn
    holdings.take(turn)
    if not holdings.live:
        return
    guard, actor_id = await _guard(run), run.lease.actor_id
    invalidated_at = _invalidated_at(guard, actor_id)
    gone = []
    if lapsed(holdings, guard, actor_id):
        guard = await patiently(run.directory.refresh)  # A grant applies at once.
        guard.operation(actor_id, run.operation.key)  # To be disabled for a while costs no history.
        gone += [held for held in holdings.live if lapsed(held, guard, actor_id)]
    doubted = holdings.unchecked if invalidated_at == holdings.checked_at else [*holdings.live]
    gone += await _invalid(run, guard, doubted)
    if not gone:
        holdings.checked_at, holdings.unchecked = invalidated_at, []
        return
    if any(held in gone for use in turn.started.uses for held in held_in(use)):
        raise input_withdrawn()
    await run.log.commit(holdings.withholding(gone))
    if turn.withheld_in_a_row + 1 >= _MOST_IN_A_ROW:
        message = "The run keeps being given a source that is deleted, expired or out of reach."
        raise BackstayError(Code.PREPARE_FAILED, message)
    raise Withheld


async def still_valid(run: ActiveRun, passages: Sequence[Passage]) -> list[Passage]:
    """A module may offer what it has had forgotten. That must not cost the turn the others."""
    guard, actor_id = await _guard(run), run.lease.actor_id
    holds = [held_in(passage.use) for passage in passages]
    every = [held for each in holds for held in each]
    gone = {held for held in every if lapsed(held, guard, actor_id)}
    gone.update(await _invalid(run, guard, every))
    return [passage for passage, held in zip(passages, holds, strict=True) if gone.isdisjoint(held)]


async def _guard(run: ActiveRun) -> Guard:
    return await patiently(partial(run.directory.judge, lambda guard: guard))


async def _invalid(run: ActiveRun, guard: Guard, sources: Sequence[Held]) -> set[Held]:
    actor = guard.actor(run.lease.actor_id)
    if not _invalidated_at(guard, actor.id):
        return set()
    check = partial(run.forgetting.valid, actor.tenant, actor.id, sources, lambda held: [held.ref])
    return set(sources).difference(await patiently(check))


def _invalidated_at(guard: Guard, actor_id: str) -> int:
    return guard.roster.tenant(guard.actor(actor_id).tenant).invalidated_at


def _in_doubt(holdings: Holdings, guard: Guard, actor_id: str) -> bool:
    return (
        bool(holdings.unchecked)
        or _invalidated_at(guard, actor_id) != holdings.checked_at
        or lapsed(holdings, guard, actor_id)
    )


def lapsed(terms: Held | Holdings, guard: Guard, actor_id: str) -> bool:
    return (
        terms.expires_at <= time.time()
        or not guard.actor(actor_id).scopes.issuperset(terms.scopes)
        or not all(guard.allows(actor_id, permission) for permission in terms.permissions)
    )
