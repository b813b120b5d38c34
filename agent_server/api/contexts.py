"""ContextService. Nothing is returned until its reading has been recorded."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import islice

from agent_server.context.explaining import explain
from agent_server.context.holdings import Held, Holdings, held_in
from agent_server.context.rebuilding import rebuild
from agent_server.context.records import attempts_in
from agent_server.context.versions import Named
from agent_server.context.withholding import lapsed
from backstay.agent.v1 import contexts_pb2 as public
from backstay.errors import BackstayError, Code
from backstay.internal.store.v1.context_pb2 import KeyDigestsRequest, ReadRangeRequest
from backstay.internal.store.v1.context_pb2_grpc import ContextStoreServiceStub
from backstay.internal.store.v1.log_pb2 import Event
from backstay.internal.store.v1.store_pb2 import ReadRunRequest, ReadRunResponse
from backstay.internal.store.v1.store_pb2_grpc import StoreServiceStub
from backstay.shared.audit import Auditor, action
from backstay.shared.directory import Directory
from backstay.shared.engines import DIRECT
from backstay.shared.guard import READ_RUNS, Actor, Guard
from backstay.shared.ids import checked_id, not_found
from backstay.shared.paging import checked_limit, checked_sequence_cursor
from backstay.shared.rpc.channel import Peer
from backstay.shared.screening import Screen
from backstay.shared.sources import uses_in
from backstay.shared.store.forgetting import Forgetting


class ContextServicer:
    def __init__(self, store: Peer, directory: Directory) -> None:
        self._call = partial(store.call, repeatable=True)
        self._stub = ContextStoreServiceStub(store.channel)
        self._runs = StoreServiceStub(store.channel)
        self._forgetting = Forgetting(store)
        self._directory = directory
        self._auditor = Auditor(store)

    async def list_contexts(
        self, request: public.ListContextsRequest, caller: Actor
    ) -> public.ListContextsResponse:
        owned, guard = await self._readable(request.run_id, caller)
        limit, run = checked_limit(request, default=20), owned.run
        after = checked_sequence_cursor(request)
        events = await self._read(ReadRangeRequest(run_id=run.run_id))
        later = (each for each in attempts_in(events) if each.sequence > after)
        attempts = list(islice(later, limit + 1))
        release = await self._directory.release(run.release_digest)
        holdings = await self._holdings(owned, guard)
        is_gone = await self._gone_among(events, owned, guard)

        page = public.ListContextsResponse(
            contexts=[explain(a, run.run_id, release, holdings, is_gone) for a in attempts[:limit]],
            next_cursor=str(attempts[limit - 1].sequence) if attempts[limit:] else None,
        )
        operation = release.operations[run.operation_key]
        # An owner does not learn of tools that they may not use.
        if operation.engine == DIRECT and guard.allows(caller.id, READ_RUNS):
            for told, attempt in zip(page.contexts, attempts, strict=False):
                for key in () if told.summarizing else operation.tools:
                    if key not in attempt.tool_keys:
                        told.left_out.add(kind="tool", id=key, reason="not-allowed")
        await self._key_digests(page.contexts)
        await self._auditor.record(
            action(caller, "context.list", run.operation_key, run_id=run.run_id)
        )
        return page

    async def get_context_messages(
        self, request: public.GetContextMessagesRequest, caller: Actor
    ) -> public.GetContextMessagesResponse:
        owned, guard = await self._readable(request.run_id, caller)
        run = owned.run
        if caller.id != owned.actor_id:
            raise BackstayError(Code.FORBIDDEN, "Only a run's owner may read its messages.")
        release = await self._directory.release(run.release_digest)
        pinned = release.operations[run.operation_key]
        current = guard.operation(caller.id, run.operation_key)
        guard.require_use(caller.id, pinned)

        own = await self._read(ReadRangeRequest(run_id=run.run_id))
        attempt = next((a for a in attempts_in(own) if str(a.sequence) == request.context_id), None)
        if attempt is None:
            raise not_found("context")
        if pinned.engine != DIRECT:
            message = "Only the messages of the direct engine's runs can be rebuilt."
            raise BackstayError(Code.INVALID_INPUT, message)
        context, earlier = attempt.record.context, []
        for first, last in (
            (context.summary_sequence, context.summary_sequence),
            (context.history_from, context.history_through),
        ):
            if first:
                span = ReadRangeRequest(session_id=run.session_id, after=first - 1, through=last)
                earlier += await self._read(span)

        screen = Screen.of(release, pinned).stricter(Screen.of(guard.release, current))
        screen = screen.stricter(Screen(sensitive=attempt.record.egress.sensitive))
        # Last, so that whatever was forgotten during the reading counts.
        rebuilt = rebuild(attempt, earlier, own, await self._holdings(owned, guard), screen)
        facts = {"contextId": request.context_id}
        await self._auditor.record(
            action(caller, "context.read", run.operation_key, run_id=run.run_id, **facts)
        )
        return rebuilt

    async def _readable(self, run_id: str, caller: Actor) -> tuple[ReadRunResponse, Guard]:
        wanted = ReadRunRequest(run_id=checked_id(run_id, "run"))
        owned: ReadRunResponse = await self._call(self._runs.ReadRun, wanted)

        def judge(guard: Guard) -> Guard:
            guard.require_run(caller, owned.tenant, owned.actor_id, READ_RUNS)
            return guard

        return owned, await self._directory.judge(judge)

    async def _read(self, request: ReadRangeRequest) -> list[Event]:
        events: list[Event] = []
        while True:
            page = await self._call(self._stub.ReadRange, request)
            events += page.events
            if page.last:
                return events
            request.after = events[-1].sequence

    async def _holdings(self, owned: ReadRunResponse, guard: Guard) -> Holdings:
        """As the session's next run will find them, though none may have noticed a loss yet."""
        holdings = Holdings(await self._forgetting.read_session(owned.run.session_id))
        if gone := await self._gone(holdings.live, owned, guard):
            holdings.withhold_from(min(holdings.live[held] for held in gone))
        return holdings

    async def _gone_among(
        self, events: Sequence[Event], owned: ReadRunResponse, guard: Guard
    ) -> Callable[[Named], bool]:
        holds = [held_in(use) for event in events for use in uses_in(event)]
        gone = await self._gone((held for each in holds for held in each), owned, guard)
        names = {each[0][:3] for each in holds if not gone.isdisjoint(each)}
        return lambda source: (source.kind, source.id, source.version) in names

    async def _gone(self, held: Iterable[Held], owned: ReadRunResponse, guard: Guard) -> set[Held]:
        every = set(held)
        unlapsed = [each for each in every if not lapsed(each, guard, owned.actor_id)]
        valid = self._forgetting.valid(owned.tenant, owned.actor_id, unlapsed, lambda h: [h.ref])
        return every.difference(await valid)

    async def _key_digests(self, contexts: Sequence[public.AttemptContext]) -> None:
        parts = [p for told in contexts for p in (*told.sources, *told.left_out) if p.digest]
        plain = [*{*(part.digest for part in parts), *(told.request_digest for told in contexts)}]
        request = KeyDigestsRequest(digests=map(bytes.fromhex, plain))
        response = await self._call(self._stub.KeyDigests, request)
        keyed = {one: other.hex() for one, other in zip(plain, response.digests, strict=True)}
        for told in contexts:
            told.request_digest = keyed[told.request_digest]
        for part in parts:
            part.digest = keyed[part.digest]
