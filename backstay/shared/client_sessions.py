"""What the gateway and the agent server both know of client sessions."""

from hashlib import sha256

from msgspec import Struct

from backstay.shared.ids import new_id

_MARK_DIGITS = 8


class ClientCall(Struct):
    id: str
    name: str
    arguments: str | None  # A JSON object, or None if the model wrote anything else.


class ClientAnswer(Struct, rename="camel"):
    """The output of a completion's run."""

    text: str
    tool_calls: list[ClientCall]


def new_client_session_id(origin: str) -> str:
    return _marked(new_id(), origin)


def is_for_origin(client_session_id: str, origin: str) -> bool:
    """A CORS preflight brings no token, so the id itself says which page may go on.

    That only guides browsers. The agent server compares the origin with the one that it stored.
    """
    return client_session_id == _marked(client_session_id, origin)


def _marked(session_id: str, origin: str) -> str:
    stem = session_id[:-_MARK_DIGITS]
    return stem + sha256(f"{stem} {origin}".encode()).hexdigest()[:_MARK_DIGITS]
