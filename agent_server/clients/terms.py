"""What a client session allows: its own terms, as far as the current release still does."""

import time
from collections.abc import Collection

from backstay.agent.v1.client_sessions_pb2 import (
    CLIENT_SESSION_STATUS_EXPIRED,
    CLIENT_SESSION_STATUS_OPEN,
    ClientSession,
)
from backstay.errors import BackstayError, Code
from backstay.shared.guard import Actor, Guard
from backstay.shared.release import ClientTerms, Operation


def client_operation(
    guard: Guard, caller: Actor, key: str, origin: str
) -> tuple[Operation, ClientTerms]:
    guard.confirm(caller)
    operation = guard.operation(caller.id, key)
    if operation.client is None:
        raise BackstayError(Code.INVALID_INPUT, f"{key} does not declare `client`.")
    if origin not in operation.client.origins:
        raise BackstayError(Code.FORBIDDEN, f"That origin is not among the `origins` of {key}.")
    return operation, operation.client


def require_tools(wanted: Collection[str], *allowed: Collection[str]) -> None:
    for name in wanted:
        if not all(name in each for each in allowed):
            raise BackstayError(Code.FORBIDDEN, f"The tool {name[:64]!r} is not allowed here.")


def require_origin(session: ClientSession, caller: Actor, origin: str) -> None:
    """It binds the page's token, and not the owner's own."""
    if caller.credential.bounds and origin != session.origin:
        message = "The Origin header is not the one that this client session was opened for."
        raise BackstayError(Code.FORBIDDEN, message)


def note_expiry(session: ClientSession) -> ClientSession:
    is_open = session.status == CLIENT_SESSION_STATUS_OPEN
    if is_open and session.expires_at.ToNanoseconds() <= time.time_ns():
        session.status = CLIENT_SESSION_STATUS_EXPIRED
    return session


def require_open(session: ClientSession) -> None:
    if session.status != CLIENT_SESSION_STATUS_OPEN:
        raise ended()


def ended() -> BackstayError:
    message = "The client session is closed, or has expired. Open another."
    return BackstayError(Code.SESSION_ARCHIVED, message)
