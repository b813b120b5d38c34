"""The calls about conversations that modules keep themselves."""

from backstay.agent.v1 import imported_sessions_pb2 as messages
from backstay.client.arguments import build
from backstay.client.calls import Call, Page, listing
from backstay.client.mirrors import convert, mirrors
from backstay.client.sessions import ChatMessage, SessionSummary


@mirrors(messages.GetImportedSessionResponse)
class ImportedChat:
    session: SessionSummary
    messages: tuple[ChatMessage, ...]


def list_imported_sessions(*, page_size: int | None = None) -> Call[Page[SessionSummary]]:
    """Iterates over the caller's. It raises if a provider fails, so the end is the true end."""
    return listing(messages.ListImportedSessionsRequest, "sessions", limit=page_size)


def get_imported_session(imported_session_id: str) -> Call[ImportedChat]:
    """Reads one, with its messages."""
    request = build(messages.GetImportedSessionRequest, imported_session_id=imported_session_id)
    return Call(request, convert)
