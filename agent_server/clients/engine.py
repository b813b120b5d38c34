"""The engine of client operations: one request through the proxy."""

from functools import partial

import msgspec

from agent_server.proxy import ModelProxy
from backstay.errors import BackstayError, Code
from backstay.shared.chat_completions import Message, decode_request
from backstay.shared.client_sessions import ClientAnswer, ClientCall
from backstay.shared.rpc.channel import Peer
from backstay.shared.run_events import RunEvents
from backstay.shared.runner.engine import ActiveRun


class ClientEngine:
    def __init__(self, store: Peer, proxy: ModelProxy) -> None:
        self._events = RunEvents(store, patient=True)
        self._proxy = proxy

    async def execute(self, run: ActiveRun) -> None:
        started = run.started or await self._events.started(run.lease.run_id)
        request = decode_request(started.input_json)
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
