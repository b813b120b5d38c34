"""Sessions: the records, and the calls that give them."""

from collections.abc import Sequence
from datetime import datetime
from operator import attrgetter
from typing import Literal

from backstay.agent.v1 import chat_pb2
from backstay.agent.v1 import sessions_pb2 as messages
from backstay.client.arguments import build
from backstay.client.calls import Call, Page, deletion, field_of, listing
from backstay.client.events import Event, read_event
from backstay.client.mirrors import mirrors
from backstay.client.records import Citation, ErrorDetail, RunStatus

ChatRole = Literal["user", "assistant", "unknown"]


@mirrors(chat_pb2.SessionSummary)
class SessionSummary:
    session_id: str
    title: str
    created_at: datetime | None
    updated_at: datetime | None
    read_only: bool
    archived: bool
    last_sequence: int | None
    release_digest: str | None
    forked_from: str | None
    forked_at: int | None
    active_run_id: str | None


@mirrors(chat_pb2.ChatToolCall)
class ChatToolCall:
    tool_call_id: str
    tool_key: str
    finished: bool
    error_code: str | None


@mirrors(chat_pb2.ChatMessage)
class ChatMessage:
    """A fork at `sequence` ends with it. From `status` on, the fields are for answers."""

    sequence: int
    role: ChatRole
    text: str
    created_at: datetime | None
    run_id: str | None
    data_json: bytes | None
    image_ids: tuple[str, ...]
    status: RunStatus | None
    error: ErrorDetail | None
    tool_calls: tuple[ChatToolCall, ...]
    citations: tuple[Citation, ...]
    rests_on_forgotten: bool


@mirrors(messages.Checkpoint)
class Checkpoint:
    checkpoint_id: str
    name: str
    sequence: int
    created_at: datetime


def create_session(*, pinned: bool = False, key: str | None = None) -> Call[str]:
    """Makes an empty session, and gives its id. A pinned one stays on the current release."""
    # A repeat at worst leaves an empty session behind.
    request = build(messages.CreateSessionRequest, pinned=pinned, key=key)
    return Call(request, attrgetter("session_id"))


def list_sessions(
    *, archived: bool = False, page_size: int | None = None
) -> Call[Page[SessionSummary]]:
    """Iterates over the caller's sessions, or over their archived ones, newest first."""
    return listing(messages.ListSessionsRequest, "sessions", archived=archived, limit=page_size)


def get_session(session_id: str) -> Call[SessionSummary]:
    """Reads a session's summary."""
    return Call(build(messages.GetSessionRequest, session_id=session_id), field_of("session"))


def list_session_messages(
    session_id: str, *, page_size: int | None = None
) -> Call[Page[ChatMessage]]:
    """Iterates over a session as a chat, oldest first."""
    request = messages.ListSessionMessagesRequest
    return listing(request, "messages", session_id=session_id, limit=page_size)


def replay_session(
    session_id: str,
    *,
    at_sequence: int | None = None,
    checkpoint_id: str | None = None,
    page_size: int | None = None,
) -> Call[Page[Event]]:
    """Iterates over the events that a session's runs streamed, up to a point. It runs nothing."""
    return listing(
        messages.ReplaySessionRequest,
        "events",
        read_event,
        session_id=session_id,
        at_sequence=at_sequence,
        checkpoint_id=checkpoint_id,
        limit=page_size,
    )


def fork_session(
    session_id: str, *, at_sequence: int | None = None, checkpoint_id: str | None = None
) -> Call[str]:
    """Makes a session with this one's history up to a point, and gives its id."""
    request = build(
        messages.ForkSessionRequest,
        session_id=session_id,
        at_sequence=at_sequence,
        checkpoint_id=checkpoint_id,
    )
    return Call(request, attrgetter("session.session_id"), repeatable=False)


def archive_session(session_id: str) -> Call[SessionSummary]:
    """Makes a session read-only for good, and forgets the memories that were derived from it."""
    return Call(build(messages.ArchiveSessionRequest, session_id=session_id), field_of("session"))


def delete_session(session_id: str) -> Call[None]:
    """Cancels a session's runs, and erases all of it that no fork has inherited."""
    request = build(messages.DeleteSessionRequest, session_id=session_id)
    return deletion(request)


def delete_sessions(session_ids: Sequence[str]) -> Call[None]:
    """Deletes up to 100 sessions. One that is not found is passed over."""
    return Call(build(messages.DeleteSessionsRequest, session_ids=session_ids), lambda _: None)


def create_checkpoint(
    session_id: str, name: str, *, at_sequence: int | None = None
) -> Call[Checkpoint]:
    """Names a point, by default the end, to replay or fork from."""
    request = build(
        messages.CreateCheckpointRequest, session_id=session_id, name=name, at_sequence=at_sequence
    )
    return Call(request, field_of("checkpoint"), repeatable=False)


def list_checkpoints(session_id: str, *, page_size: int | None = None) -> Call[Page[Checkpoint]]:
    """Iterates over a session's checkpoints, newest first."""
    request = messages.ListCheckpointsRequest
    return listing(request, "checkpoints", session_id=session_id, limit=page_size)


def delete_checkpoint(session_id: str, checkpoint_id: str) -> Call[None]:
    """Erases a checkpoint."""
    request = build(
        messages.DeleteCheckpointRequest, session_id=session_id, checkpoint_id=checkpoint_id
    )
    return deletion(request)
