"""A client session's chat completions, whose tool calls go back to the page."""

from collections.abc import Sequence
from functools import partial

import msgspec
from starlette.requests import Request
from starlette.responses import Response

from backstay.agent.v1.operations_pb2 import Operation
from backstay.errors import BackstayError
from backstay.shared.chat_completions import decode_request
from backstay.shared.client_sessions import ClientAnswer
from backstay.shared.http_bodies import read_body
from backstay.shared.ids import new_id
from backstay.shared.models.replies import RequestedCall
from backstay.shared.rpc.handlers import bearer_token
from gateway.fronts.answering import Answering
from gateway.fronts.caller import Caller
from gateway.fronts.following import Ended
from gateway.fronts.openai import ChatAnswer, refusal

_LIKE_A_CHAT = Operation(gives_text=True, streams_answer=True)


async def complete(request: Request, caller: Caller) -> Response:
    key = request.headers.get("idempotency-key")
    try:
        bearer_token(request.headers.get("authorization", ""))  # Before the body is read.
        chat = decode_request(body := await read_body(request))
        admitted = await caller.call(
            "CreateClientCompletion",
            client_session_id=request.path_params["client_session_id"],
            origin=request.headers.get("origin"),
            idempotency_key=new_id() if key is None else key,
            request_json=body,
        )
    except BackstayError as error:
        return refusal(error)
    follower = caller.holding(admitted.run_token) if admitted.run_token else caller
    answer = _WithCalls(follower, _LIKE_A_CHAT, admitted.run, chat, has_key=key is not None)
    return Answering(answer.parts(), partial(answer.give_up, "its caller left"))


class _WithCalls(ChatAnswer):
    def calls(self, ended: Ended) -> Sequence[RequestedCall]:
        made = msgspec.json.decode(ended.result.output_json, type=ClientAnswer).tool_calls
        return [
            RequestedCall(call.name, call.id, call.arguments.encode() if call.arguments else None)
            for call in made
        ]
