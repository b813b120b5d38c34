"""The agent's side of a conversation: its public API, under the speaker's own authority."""

from collections.abc import AsyncGenerator
from contextlib import aclosing
from functools import partial

import msgspec

from backstay.agent.v1 import runs_pb2, work_items_pb2
from backstay.agent.v1.events_pb2 import RunEvent
from backstay.agent.v1.runs_pb2_grpc import RunServiceStub
from backstay.agent.v1.work_items_pb2_grpc import WorkItemServiceStub
from backstay.errors import BackstayError, Code
from backstay.shared.bound_tokens import BoundTokens
from backstay.shared.guard import Actor
from backstay.shared.ids import new_id
from backstay.shared.rpc.channel import Peer, bearer
from backstay.shared.store.feed import EventFeed
from backstay.speech.v1.live_pb2 import Decide

_RPCS = ("CreateRun", "CancelRun", "GetRunResult", "GetWorkItem", "DecideWorkItem")


class Agent:
    def __init__(
        self,
        server: Peer,
        feed: EventFeed,
        tokens: BoundTokens,
        caller: Actor,
        turn: runs_pb2.CreateRunRequest,
        seconds: float,
    ) -> None:
        """`turn` has what the conversation's turns have in common."""
        token, _ = tokens.make(caller.credential, _RPCS, seconds)
        self._call = partial(server.call, metadata=bearer(token), repeatable=True)
        self._runs = RunServiceStub(server.channel)
        self._work_items = WorkItemServiceStub(server.channel)
        self._pages = partial(feed.pages, caller.credential)
        self._turn = turn

    async def begin(self, message: str) -> str:
        input_json = msgspec.json.encode({"message": message})
        request = runs_pb2.CreateRunRequest(input_json=input_json, idempotency_key=new_id())
        request.MergeFrom(self._turn)
        run: runs_pb2.Run = (await self._call(self._runs.CreateRun, request)).run
        return run.run_id

    async def events(self, run_id: str) -> AsyncGenerator[RunEvent]:
        async with aclosing(self._pages(run_id, 0)) as pages:
            async for events, _ in pages:
                for event in events:
                    yield event

    async def answer(self, run_id: str) -> str:
        request = runs_pb2.GetRunResultRequest(run_id=run_id)
        output = msgspec.json.decode(
            (await self._call(self._runs.GetRunResult, request)).output_json
        )
        return str(output["text"])

    async def cancel(self, run_id: str) -> None:
        request = runs_pb2.CancelRunRequest(run_id=run_id, reason="interrupted")
        await self._call(self._runs.CancelRun, request)

    async def own_to_decide(self, work_item_id: str) -> work_items_pb2.WorkItem | None:
        request = work_items_pb2.GetWorkItemRequest(work_item_id=work_item_id)
        try:
            found = await self._call(self._work_items.GetWorkItem, request)
        except BackstayError as refusal:
            if refusal.code in (Code.FORBIDDEN, Code.NOT_FOUND):
                return None
            raise
        item: work_items_pb2.WorkItem = found.work_item
        return item

    async def decide(self, decision: Decide) -> None:
        request = work_items_pb2.DecideWorkItemRequest(
            work_item_id=decision.work_item_id,
            outcome=decision.outcome,
            reason=decision.reason or None,
        )
        await self._call(self._work_items.DecideWorkItem, request)
