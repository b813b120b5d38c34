"""An operation's agent card."""

from contextlib import suppress

from a2a.types import a2a_pb2 as a2a
from a2a.utils.constants import PROTOCOL_VERSION_1_0, TransportProtocol
from google.protobuf.json_format import MessageToDict
from starlette.requests import Request
from starlette.responses import Response

from backstay.agent.v1.operations_pb2 import Operation
from backstay.errors import BackstayError
from backstay.shared.http_answers import json_response
from gateway.fronts.caller import Caller

_TEXT, _JSON = "text/plain", "application/json"
_IMAGES = ["image/png", "image/jpeg", "image/webp"]


async def serve_card(request: Request, caller: Caller) -> Response:
    """Without a credential that may run the operation, nothing in it comes from the project."""
    operation = None
    with suppress(BackstayError):
        operation = await caller.operation(request.path_params["operation_key"])
    return json_response(MessageToDict(card_of(request, operation)))


def card_of(request: Request, operation: Operation | None) -> a2a.AgentCard:
    key = request.path_params["operation_key"]
    description, takes, gives = f"The operation {key}.", [_TEXT, _JSON], [_TEXT, _JSON]
    if operation:
        description = operation.description or description
        takes = [_TEXT if operation.takes_message else _JSON]
        takes += _IMAGES if operation.max_images else []
        gives = [_TEXT if operation.gives_text else _JSON]
    purpose = description
    if operation and not operation.takes_message:
        purpose += f" Its input has to fit this JSON Schema: {operation.input_schema_json.decode()}"

    # The card is never cached, so a caller who forges these misleads nobody else.
    secure = request.headers.get("x-forwarded-proto", "").startswith("https")
    url = request.url.replace(scheme="https" if secure else "http", path=f"/a2a/{key}", query="")
    interface = a2a.AgentInterface(
        url=str(url),
        protocol_binding=TransportProtocol.JSONRPC.value,
        protocol_version=PROTOCOL_VERSION_1_0,
    )
    bearer = a2a.HTTPAuthSecurityScheme(scheme="Bearer")
    return a2a.AgentCard(
        name=key,
        description=description,
        version="1",
        supported_interfaces=[interface],
        capabilities=a2a.AgentCapabilities(
            streaming=True, push_notifications=False, extended_agent_card=True
        ),
        security_schemes={"bearer": a2a.SecurityScheme(http_auth_security_scheme=bearer)},
        security_requirements=[a2a.SecurityRequirement(schemes={"bearer": a2a.StringList()})],
        default_input_modes=takes,
        default_output_modes=gives,
        skills=[
            a2a.AgentSkill(id=key, name=key, description=purpose, tags=[key.partition(".")[0]])
        ],
    )
