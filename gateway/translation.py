"""One REST request as one gRPC call."""

import asyncio
import codecs
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

import msgspec
from google.protobuf.descriptor import MethodDescriptor
from google.protobuf.message import Message
from google.protobuf.message_factory import GetMessageClass
from starlette.requests import Request
from starlette.responses import Response

from backstay.errors import BackstayError, Code
from backstay.shared.http_bodies import read_body
from backstay.shared.json_input import too_deep, why_not_json
from backstay.shared.rpc.channel import CALL_SECONDS, Metadata, ReplicaLost, bearer, resending
from backstay.shared.rpc.handlers import bearer_token
from backstay.shared.rpc.relay import Relay
from gateway.responses import json_response
from gateway.routes import UPDATE_MASK, Route
from gateway.services import AnyOf
from gateway.shapes import proto_fields, struct_for, to_json


def request_struct(route: Route) -> type[msgspec.Struct]:
    return struct_for(route.rpc.input_type.name, route.given_fields, route.required, strict=True)


def endpoint(route: Route, service: Relay | AnyOf) -> Callable[[Request], Awaitable[Response]]:
    rpc, shape = route.rpc, request_struct(route)
    request_class = GetMessageClass(rpc.input_type)
    masked = UPDATE_MASK in rpc.input_type.fields_by_name

    async def translate(request: Request) -> Response:
        token = bearer_token(request.headers.get("authorization", ""))
        given = await _body(request, shape) if route.has_body else query(request, shape)
        fields = proto_fields(rpc.input_type, given)
        if masked:
            fields[UPDATE_MASK] = {"paths": [name for name in fields if fields[name] is not None]}
        fields |= request.path_params
        for name, header in route.headers.items():
            if header not in request.headers and route.requires(name):
                raise BackstayError(Code.INVALID_INPUT, f"The {header} header is required.")
            fields[name] = request.headers.get(header)

        answer = await call(
            service, rpc, request_class(**fields), bearer(token), repeatable=route.repeatable
        )
        body = to_json(getattr(answer, route.body_field) if route.body_field else answer)
        for name, link in route.links.items():
            body[name] = link(body)
        return json_response(body, route.status)

    return translate


async def call(
    service: Relay | AnyOf,
    rpc: MethodDescriptor,
    request: Message,
    credential: Metadata,
    *,
    repeatable: bool = True,
) -> Any:
    """Within a deadline, waiting out a restart."""
    with suppress(TimeoutError):
        async with asyncio.timeout(CALL_SECONDS):
            return await resending(
                lambda _: service.call(rpc, request, credential), repeatable=repeatable
            )
    raise ReplicaLost


def query(request: Request, shape: type[msgspec.Struct]) -> msgspec.Struct:
    try:
        return msgspec.convert(dict(request.query_params), shape, strict=False)
    except msgspec.ValidationError as error:
        raise _invalid("The query", error) from None


async def _body(request: Request, shape: type[msgspec.Struct]) -> msgspec.Struct:
    data = (await read_body(request)).removeprefix(codecs.BOM_UTF8)
    try:
        return msgspec.json.decode(data or b"{}", type=shape)
    except msgspec.ValidationError as error:
        raise _invalid("The body", error) from None
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        message = f"The body is not valid JSON in UTF-8: {why_not_json(data, error)}."
        raise BackstayError(Code.INVALID_INPUT, message) from None
    except RecursionError:
        raise too_deep("The body") from None


def _invalid(what: str, error: Exception) -> BackstayError:
    return BackstayError(Code.INVALID_INPUT, f"{what} is invalid: {str(error)[:300]}.")
