"""Sessions for a loop that runs in a web page: the records, and the calls that give them."""

from collections.abc import Sequence
from dataclasses import field
from datetime import datetime
from typing import Literal

from backstay.agent.v1 import client_sessions_pb2 as messages
from backstay.client.arguments import build, encode_json, key_or_new
from backstay.client.calls import Call, Page, field_of, listing
from backstay.client.mirrors import convert, mirrors
from backstay.client.records import RunInfo
from backstay.client.usage import UsageTotal

ClientToolOutcome = Literal["succeeded", "failed", "declined"]


@mirrors(messages.ClientSession)
class ClientSession:
    client_session_id: str
    operation_key: str
    origin: str
    tools: tuple[str, ...]
    status: Literal["open", "closed", "expired", "unknown"]
    created_at: datetime
    expires_at: datetime
    completions: int
    usage: UsageTotal


@mirrors(messages.CreateClientSessionResponse)
class NewClientSession:
    session: ClientSession
    token: str = field(repr=False)


@mirrors(messages.ClientReceipt)
class ClientReceipt:
    receipt_id: str
    run_id: str
    tool_call_id: str
    tool: str
    outcome: ClientToolOutcome | Literal["unknown"]
    action: str | None
    created_at: datetime


def create_client_session(
    operation_key: str, origin: str, *, tools: Sequence[str] = (), seconds: int | None = None
) -> Call[NewClientSession]:
    """Opens one, with the token for the page. Without `tools` it has all of the operation's."""
    request = build(
        messages.CreateClientSessionRequest,
        operation_key=operation_key,
        origin=origin,
        tools=tools,
        seconds=seconds,
    )
    return Call(request, convert)  # A repeat at worst leaves one whose token nobody has.


def get_client_session(client_session_id: str) -> Call[ClientSession]:
    """Reads one, with what it has used."""
    request = build(messages.GetClientSessionRequest, client_session_id=client_session_id)
    return Call(request, field_of("session"))


def close_client_session(client_session_id: str) -> Call[ClientSession]:
    """Cancels its open runs, and refuses all further ones."""
    request = build(messages.CloseClientSessionRequest, client_session_id=client_session_id)
    return Call(request, field_of("session"))


def create_client_completion(
    client_session_id: str, request: object, *, idempotency_key: str | None = None
) -> Call[RunInfo]:
    """Admits a request to OpenAI's chat completions as a run of the session."""
    asked = build(
        messages.CreateClientCompletionRequest,
        client_session_id=client_session_id,
        request_json=encode_json("request", request),
        idempotency_key=key_or_new(idempotency_key),
    )
    return Call(asked, field_of("run"))


def create_client_receipt(
    client_session_id: str,
    completion_id: str,
    tool_call_id: str,
    outcome: ClientToolOutcome,
    *,
    action: str | None = None,
) -> Call[ClientReceipt]:
    """Records what became of a tool call that a completion asked for."""
    request = build(
        messages.CreateClientReceiptRequest,
        client_session_id=client_session_id,
        completion_id=completion_id,
        tool_call_id=tool_call_id,
        outcome=outcome,
        action=action,
    )
    return Call(request, field_of("receipt"))


def list_client_receipts(
    client_session_id: str, *, page_size: int | None = None
) -> Call[Page[ClientReceipt]]:
    """Iterates over a session's receipts, newest first."""
    request_type = messages.ListClientReceiptsRequest
    return listing(request_type, "receipts", client_session_id=client_session_id, limit=page_size)
