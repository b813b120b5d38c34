"""The public API, under one request's own credential."""

import hashlib
from collections.abc import Sequence
from contextlib import aclosing, suppress
from typing import Any

import msgspec
from google.protobuf.message_factory import GetMessageClass

from backstay.agent.v1 import (
    client_sessions_pb2,
    operations_pb2,
    runs_pb2,
    sessions_pb2,
    work_items_pb2,
)
from backstay.agent.v1.events_pb2 import RunEvent
from backstay.agent.v1.operations_pb2 import Operation
from backstay.agent.v1.runs_pb2 import Run
from backstay.errors import BackstayError
from backstay.shared.ids import not_found
from backstay.shared.rpc.channel import bearer
from backstay.shared.rpc.handlers import bearer_token
from backstay.shared.rpc.relay import Relay
from gateway.routes.route import rpcs_of
from gateway.sse import EventStreams
from gateway.translation import call

_RPCS = {
    name: rpc
    for stubs in (client_sessions_pb2, operations_pb2, runs_pb2, sessions_pb2, work_items_pb2)
    for name, rpc in rpcs_of(stubs).items()
}


class Caller:
    def __init__(self, agents: Relay, streams: EventStreams, authorization: str) -> None:
        self._agents = agents
        self.streams = streams
        self._authorization = authorization

    def holding(self, token: str) -> "Caller":
        """The same caller, with a token that the API has just given them."""
        return Caller(self._agents, self.streams, f"Bearer {token}")

    async def call(self, name: str, /, **fields: Any) -> Any:
        """Only for calls that are safe to repeat."""
        rpc, credential = _RPCS[name], bearer(bearer_token(self._authorization))
        return await call(self._agents, rpc, GetMessageClass(rpc.input_type)(**fields), credential)

    async def page(self, run_id: str, after: int, *, wait: bool) -> tuple[Sequence[RunEvent], bool]:
        """Some events, and whether they end the run."""
        feed = self.streams.feed
        credential = feed.watcher(bearer_token(self._authorization), run_id)
        async with aclosing(feed.pages(credential, run_id, after, wait=wait)) as pages:
            return await anext(pages)

    async def operation(self, key: str) -> Operation:
        found: Operation = (await self.call("GetOperation", operation_key=key)).operation
        return found

    async def start(self, operation: Operation, text: str, key: str, **fields: Any) -> Run:
        """The text is the message, or the JSON of an operation's own input."""
        given = msgspec.json.encode({"message": text}) if operation.takes_message else text.encode()
        created: runs_pb2.CreateRunResponse = await self.call(
            "CreateRun",
            operation_key=operation.operation_key,
            input_json=given,
            idempotency_key=key,
            **fields,
        )
        return created.run

    async def run(self, run_id: str, operation: Operation) -> Run:
        found: Run = (await self.call("GetRun", run_id=run_id)).run
        if found.operation_key != operation.operation_key:
            raise not_found("run")
        return found

    async def abandon(self, run_id: str, reason: str) -> None:
        """Nobody is left to be told if this fails."""
        with suppress(BackstayError):
            await self.call("CancelRun", run_id=run_id, reason=reason)


def key_of(*parts: str) -> str:
    """A key that fits the API, from a protocol's own ids, which may be any text."""
    return hashlib.sha256(msgspec.json.encode(parts)).hexdigest()
