"""A WebSocket as one call of a bidirectional RPC, whose messages each have a `oneof kind`.

A text frame is a flat object: `type` names the kind, as for a run's events, and the rest are its
fields. A binary frame is the kind `bytes audio`. A browser cannot set headers, and URLs get logged,
so without `Authorization` the first frame is `{"type": "auth", "token": ...}`.
"""

import asyncio
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, Literal

import grpc
import msgspec
from google.protobuf.message import Message
from google.protobuf.message_factory import GetMessageClass
from starlette.types import Receive, Scope, Send
from starlette.websockets import WebSocket, WebSocketDisconnect

from backstay.errors import BackstayError, Code
from backstay.shared import metrics
from backstay.shared.http_answers import STATUS_BY_CODE
from backstay.shared.ids import new_id
from backstay.shared.json_input import parse_json
from backstay.shared.rpc.channel import Metadata, Peer, bearer, converted_errors
from backstay.shared.rpc.handlers import bearer_token
from backstay.statuses import from_message, to_message
from gateway.console.cookies import whole_token
from gateway.routes.runtimes import Socket
from gateway.services import AnyOf
from gateway.shapes import error_json, event_json, event_type, proto_fields, struct_for, to_json

_AUDIO = "audio"
_AUTH_SECONDS = 10
_REFUSED = 4000  # A refusal closes with this plus its HTTP status.


class _Auth(msgspec.Struct, forbid_unknown_fields=True):
    type: Literal["auth"]
    token: str


class Bridge:
    """The ASGI application behind one socket's route."""

    def __init__(self, socket: Socket, services: Mapping[str, Peer]) -> None:
        self._rpc = socket.rpc
        self._service = AnyOf(services, [socket.service])
        self._request = GetMessageClass(socket.rpc.input_type)
        kinds: Any = socket.rpc.input_type.oneofs_by_name["kind"].fields
        self._kinds = {event_type(kind.name): kind for kind in kinds if kind.message_type}
        self._shapes = {
            name: struct_for(name, kind.message_type.fields, (), strict=True)
            for name, kind in self._kinds.items()
        }

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        client, code = WebSocket(scope, receive, send), 1000
        # Uvicorn gives RuntimeError for a socket that it has closed itself.
        with suppress(WebSocketDisconnect, RuntimeError):
            await client.accept()
            try:
                with metrics.OPEN_STREAMS.labels("websocket").track_inprogress():
                    await self._converse(client, await _credential(client))
            except BackstayError as error:
                metrics.HTTP_ERRORS.labels(error.code).inc()
                told = error_json(to_message(error, error.request_id or new_id()))
                await _send_json(client, {"type": "error", "error": told})
                code = _REFUSED + STATUS_BY_CODE.get(error.code, 500)
            await client.close(code)

    async def _converse(self, client: WebSocket, credential: Metadata) -> None:
        start = (await self._service.peer()).channel.stream_stream(
            f"/{self._rpc.containing_service.full_name}/{self._rpc.name}",
            self._request.SerializeToString,
            GetMessageClass(self._rpc.output_type).FromString,
        )
        call: Any = start(metadata=credential)
        ways = [asyncio.create_task(way(client, call)) for way in (self._inward, _outward)]
        try:
            await next(asyncio.as_completed(ways))
        finally:
            call.cancel()
            for way in ways:
                way.cancel()
            await asyncio.gather(*ways, return_exceptions=True)

    async def _inward(self, client: WebSocket, call: Any) -> None:
        """It ends only by raising. A frame waits until the one before has been taken."""
        while True:
            request = self._translated(await _frame(client))
            with suppress(grpc.RpcError, asyncio.InvalidStateError):  # The other way says why.
                await call.write(request)

    def _translated(self, frame: str | bytes) -> Message:
        if isinstance(frame, bytes):
            return self._request(**{_AUDIO: frame})
        given = parse_json(frame.encode(), "A text frame")
        name = given.pop("type", None) if isinstance(given, dict) else None
        if not isinstance(name, str) or name not in self._kinds:
            message = f"A text frame is an object whose `type` is one of {', '.join(self._kinds)}."
            raise BackstayError(Code.INVALID_INPUT, message)
        try:
            fields = msgspec.json.decode(msgspec.json.encode(given), type=self._shapes[name])
        except msgspec.ValidationError as error:
            message = f"The frame `{name}` is invalid: {str(error)[:300]}."
            raise BackstayError(Code.INVALID_INPUT, message) from None
        kind = self._kinds[name]
        return self._request(**{kind.name: proto_fields(kind.message_type, fields)})


async def _outward(client: WebSocket, call: Any) -> None:
    with converted_errors():
        async for response in call:
            if (kind := response.WhichOneof("kind")) is None:  # It is from a later version.
                continue
            payload = getattr(response, kind)
            if kind == "error":
                raise from_message(payload)
            if kind == _AUDIO:
                await client.send_bytes(payload)
            elif payload.DESCRIPTOR.name != "RunEvent":
                await _send_json(client, {"type": event_type(kind), **to_json(payload)})
            elif event := event_json(payload):
                await _send_json(client, event)


async def _credential(client: WebSocket) -> Metadata:
    if authorization := client.headers.get("authorization"):
        return bearer(bearer_token(authorization))
    try:
        async with asyncio.timeout(_AUTH_SECONDS):
            token = msgspec.json.decode(await _frame(client), type=_Auth).token
    except (TimeoutError, ValueError, RecursionError):
        message = 'Send `Authorization`, or first of all {"type": "auth", "token": "<token>"}.'
        raise BackstayError(Code.UNAUTHENTICATED, message) from None
    return bearer(bearer_token(f"Bearer {whole_token(client, token)}"))


async def _frame(client: WebSocket) -> str | bytes:
    message = await client.receive()
    if message["type"] == "websocket.disconnect":
        raise WebSocketDisconnect
    frame: str | bytes = message["bytes"] if message.get("text") is None else message["text"]
    return frame


async def _send_json(client: WebSocket, value: dict[str, Any]) -> None:
    await client.send_text(msgspec.json.encode(value).decode())
