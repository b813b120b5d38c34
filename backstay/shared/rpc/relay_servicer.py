"""RelayService: the serving end of `relay.py`."""

from collections.abc import AsyncIterable, AsyncIterator, Iterable
from contextlib import aclosing

from backstay.errors import BackstayError, Code
from backstay.internal.relay.v1.relay_pb2 import (
    RelayedAnswer,
    RelayedCall,
    RelayRequest,
    RelayResponse,
)
from backstay.shared import tracing
from backstay.shared.ids import new_id
from backstay.shared.rpc.handlers import Method
from backstay.shared.rpc.multiplexing import answers_to
from backstay.statuses import to_message


class RelayServicer:
    def __init__(self) -> None:
        self._methods: dict[str, tuple[str, Method]] = {}

    def offer(self, methods: Iterable[Method]) -> None:
        for method in methods:
            rpc = method.descriptor
            if not (rpc.client_streaming or rpc.server_streaming):
                path = f"/{rpc.containing_service.full_name}/{rpc.name}"
                self._methods[rpc.full_name] = path, method

    async def relay(self, requests: AsyncIterable[RelayRequest]) -> AsyncIterator[RelayResponse]:
        calls = (
            ([(call.number, call) for call in request.calls], request.dropped_numbers)
            async for request in requests
        )
        async with aclosing(answers_to(calls, self._answer)) as batches:
            async for answers in batches:
                yield RelayResponse(answers=answers)

    async def _answer(self, call: RelayedCall) -> RelayedAnswer:
        if call.method not in self._methods:
            message = "This replica does not have that call. Is an upgrade under way?"
            error = to_message(BackstayError(Code.RUNTIME_UNAVAILABLE, message))
            return RelayedAnswer(number=call.number, error=error)
        path, method = self._methods[call.method]
        try:
            with tracing.span(path, call.traceparent):
                response = await method.answer(call.request, call.authorization)
            return RelayedAnswer(number=call.number, response=response.SerializeToString())
        except Exception as failure:
            told = method.refusal(failure, request_id := new_id())
            return RelayedAnswer(
                number=call.number,
                error=to_message(told, request_id),
                retry_after_seconds=told.retry_after,
            )
