"""The engine of client operations: one request through the proxy."""

from functools import partial

import msgspec

from agent_server.proxy import ModelProxy
from backstay.errors import BackstayError, Code
from backstay.internal.store.v1.log_pb2 import RunStarted
from backstay.internal.store.v1.workflows_pb2 import ReadRunEventsRequest
from backstay.internal.store.v1.workflows_pb2_grpc import RunLogServiceStub
from backstay.shared.chat_completions import Message, decode_request
from backstay.shared.client_sessions import ClientAnswer, ClientCall
from backstay.shared.rpc.channel import Peer
from backstay.shared.runner.engine import ActiveRun
from backstay.shared.tasks import patiently


class ClientEngine:
    def __init__(self, store: Peer, proxy: ModelProxy) -> None:
        read = RunLogServiceStub(store.channel).ReadRunEvents
        self._read_events = partial(store.call, read, repeatable=True)
        self._proxy = proxy

    async def execute(self, run: ActiveRun) -> None:
        request = decode_request((run.started or await self._started(run)).input_json)
        if instructions := run.operation.instructions:
            request.messages.insert(0, Message("system", instructions))
        step_id = run.step_id(1)
        on_text = partial(run.log.add_text, step_id) if request.stream else None
        reply = (await self._proxy.of(run).answer(request, on_text, step_id=step_id)).reply

        if {call.name for call in reply.calls} - {each.name for each in request.functions}:
            raise BackstayError(Code.TOOL_DENIED, "The model called a tool that was not on offer.")
        calls = [
            ClientCall(call.provider_id, call.name, (call.arguments_json or b"").decode() or None)
            for call in reply.calls
        ]
        await run.complete(output_json=msgspec.json.encode(ClientAnswer(reply.text, calls)))

    async def _started(self, run: ActiveRun) -> RunStarted:
        request = ReadRunEventsRequest(run_id=run.lease.run_id, kinds=["run_started"])
        page = await patiently(partial(self._read_events, request))
        started: RunStarted = page.events[0].run_started
        return started
