"""A2A's JSON-RPC binding.

The SDK's own dispatcher is not used: it logs what it cannot parse, reads a body of any size, and
has no way to answer 401.
"""

from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import Annotated, Any, Literal

import msgspec
from a2a.types import a2a_pb2 as a2a
from a2a.utils import errors
from a2a.utils.constants import VERSION_HEADER
from google.protobuf.json_format import MessageToDict, ParseDict, ParseError
from google.protobuf.message import Message
from starlette.requests import Request
from starlette.responses import Response

from backstay.errors import BackstayError, Code
from backstay.shared import metrics
from backstay.shared.a2a_data import fits
from backstay.shared.http_answers import STATUS_BY_CODE, data_frame, error_headers, json_response
from backstay.shared.json_input import convert, parse_json
from backstay.statuses import DOMAIN
from gateway.fronts.a2a.card import card_of
from gateway.fronts.a2a.methods import Agent
from gateway.fronts.answering import Answering, Parts
from gateway.fronts.caller import Caller
from gateway.fronts.images import read_with_images

_METHODS: dict[str, tuple[Any, type[Message]]] = {
    "SendMessage": (Agent.send_message, a2a.SendMessageRequest),
    "SendStreamingMessage": (Agent.send_streaming_message, a2a.SendMessageRequest),
    "GetTask": (Agent.get_task, a2a.GetTaskRequest),
    "CancelTask": (Agent.cancel_task, a2a.CancelTaskRequest),
    "SubscribeToTask": (Agent.subscribe_to_task, a2a.SubscribeToTaskRequest),
}
_ALL_METHODS = a2a.DESCRIPTOR.services_by_name["A2AService"].methods_by_name
_SERVER_ERROR = -32000
_ERROR_INFO = "type.googleapis.com/google.rpc.ErrorInfo"


class _Call(msgspec.Struct):
    jsonrpc: Literal["2.0"]
    id: Annotated[str, msgspec.Meta(max_length=256)] | int  # Each event of a stream repeats it.
    method: str
    params: dict[str, Any] = {}


async def answer(request: Request, caller: Caller) -> Response:
    try:
        operation = await caller.operation(request.path_params["operation_key"])
        call = _decoded(await read_with_images(request, caller))
    except (BackstayError, errors.A2AError) as error:
        return _refusal(None, error)
    return Answering(_serve(request, call, Agent(caller, operation)), resumable=caller.streams)


def _decoded(body: bytes) -> _Call:
    kind: type[errors.A2AError] = errors.JSONParseError
    try:
        value, kind = parse_json(body, "The body"), errors.InvalidRequestError
        return convert(value, _Call, "The request")
    except BackstayError as error:
        raise kind(error.message) from None


async def _serve(request: Request, call: _Call, agent: Agent) -> Parts:
    def reply(result: Message) -> dict[str, Any]:
        return {"jsonrpc": "2.0", "id": call.id, "result": MessageToDict(result)}

    try:
        result = await _dispatch(request, call, agent)
    except (BackstayError, errors.A2AError) as error:
        yield _refusal(call.id, error)
        return
    if isinstance(result, Message):
        yield json_response(reply(result))
        return
    try:
        async with aclosing(result):
            async for events in result:
                yield b"".join(data_frame(reply(event)) for event in events)
    except BackstayError as error:
        yield b"event: error\n" + data_frame(_error(call.id, error))


async def _dispatch(
    request: Request, call: _Call, agent: Agent
) -> Message | AsyncGenerator[list[a2a.StreamResponse]]:
    # Clients of 0.3 send no version, and their methods have names such as `tasks/get`.
    usual = "0.3" if "/" in call.method else "1.0"
    if request.headers.get(VERSION_HEADER, usual).partition(".")[0] != "1":
        raise errors.VersionNotSupportedError("Only A2A 1.x is spoken here.")
    if call.method == "GetExtendedAgentCard":
        return card_of(request, agent.operation)
    if call.method not in _ALL_METHODS:
        raise errors.MethodNotFoundError
    if "PushNotification" in call.method:
        raise errors.PushNotificationNotSupportedError
    if call.method not in _METHODS:
        raise errors.UnsupportedOperationError
    serve, params = _METHODS[call.method]
    match call.params:  # A rounded id would name another object.
        case {"message": {"parts": [*parts]}}:
            if not all(fits(each.get("data")) for each in parts if isinstance(each, dict)):
                message = "A data part is too deep, or has an integer past 2^53. Send it as text."
                raise errors.InvalidParamsError(message)
    try:
        given = ParseDict(call.params, params(), ignore_unknown_fields=True)
    except (ParseError, OverflowError):  # Its message would quote them.
        raise errors.InvalidParamsError(f"`params` is not a valid {params.__name__}.") from None
    result: Message | AsyncGenerator[list[a2a.StreamResponse]] = await serve(agent, given)
    return result


def _refusal(call_id: str | int | None, error: BackstayError | errors.A2AError) -> Response:
    body = _error(call_id, error)
    if not isinstance(error, BackstayError):
        return json_response(body)
    metrics.HTTP_ERRORS.labels(error.code).inc()
    is_ours = body["error"]["code"] == _SERVER_ERROR
    status = STATUS_BY_CODE.get(error.code, 500) if is_ours else 200
    return json_response(body, status, error_headers(error, status))


def _error(call_id: str | int | None, error: BackstayError | errors.A2AError) -> dict[str, Any]:
    if isinstance(error, BackstayError):
        is_of_params = error.code in (Code.INVALID_INPUT, Code.NOT_FOUND, Code.SESSION_ARCHIVED)
        code = errors.JSON_RPC_ERROR_CODE_MAP[errors.InvalidParamsError]
        code, reason, domain = code if is_of_params else _SERVER_ERROR, error.code, DOMAIN
    else:
        code, domain = errors.JSON_RPC_ERROR_CODE_MAP[type(error)], "a2a-protocol.org"
        reason = errors.A2A_ERROR_REASONS.get(type(error), "INVALID_REQUEST")
    data = [{"@type": _ERROR_INFO, "reason": reason, "domain": domain}]
    told = {"code": code, "message": error.message, "data": data}
    return {"jsonrpc": "2.0", "id": call_id, "error": told}
