"""SessionProviderService: a provider is judged, called, and held to its bounds."""

from collections.abc import Callable
from datetime import datetime
from functools import partial
from itertools import pairwise
from typing import Any, TypeVar

from google.protobuf.timestamp_pb2 import Timestamp

from backstay.agent.v1.chat_pb2 import ChatMessage, ChatRole, SessionSummary
from backstay.agent.v1.runs_pb2 import RUN_STATUS_COMPLETED
from backstay.errors import BackstayError, Code
from backstay.internal.tools.v1 import session_providers_pb2 as messages
from backstay.sdk import ImportedMessage, ImportedPage, ImportedSession, ToolContext
from backstay.shared.directory import Directory
from backstay.shared.guard import Guard
from backstay.shared.ids import not_found
from backstay.shared.imported_sessions import provider_failed
from backstay.shared.limits import (
    MAX_IMPORTED_CHARACTERS,
    MAX_IMPORTED_MESSAGE_CHARACTERS,
    MAX_IMPORTED_MESSAGES,
)
from backstay.shared.logs import log
from backstay.shared.project import Project
from backstay.shared.project.handlers import callable_form
from backstay.shared.surrogates import well_formed
from tool_host.containment import contained
from tool_host.http import CallClient, Network

T = TypeVar("T")

# Both travel in URLs, encrypted.
_ID_BYTES = 255
_CURSOR_BYTES = 1000
_TITLE_CHARACTERS = 200


class _Misfit(Exception):
    """What a provider gave that it must not. It quotes nothing."""


class _NoSuchSession(Exception):
    pass


class SessionProviderServicer:
    def __init__(
        self, project: Callable[[], Project], directory: Directory, network: Network
    ) -> None:
        self._project = project
        self._directory = directory
        self._network = network

    async def list_provided_sessions(
        self, request: messages.ListProvidedSessionsRequest
    ) -> messages.ListProvidedSessionsResponse:
        read = partial(_page, request.limit)
        return await self._ask(request.call, "list", read, request.cursor or None, request.limit)

    async def read_provided_session(
        self, request: messages.ReadProvidedSessionRequest
    ) -> messages.ReadProvidedSessionResponse:
        read = partial(_session, request.session_id)
        return await self._ask(request.call, "get", read, request.session_id)

    async def _ask(
        self, call: messages.ProviderCall, method: str, read: Callable[[Any], T], *arguments: Any
    ) -> T:
        key, project = call.provider_key, self._project()
        if (own := project.release.imported_sessions.get(key)) is None:
            raise BackstayError(Code.RUNTIME_UNAVAILABLE, "The tool host lacks a provider's code.")
        function, is_async = callable_form(getattr(project.session_providers[key], method))

        def judge(guard: Guard) -> ToolContext:
            if (current := guard.release.imported_sessions.get(key)) is None:
                raise not_found("session")
            guard.require_use(call.actor_id, current)
            http = CallClient(self._network, [own.network, current.network], is_async=is_async)
            actor = guard.actor(call.actor_id)
            return ToolContext(actor.id, actor.tenant, "", "", "", actor.scopes, get_http=http)

        def explain(error: BaseException) -> T | BackstayError:
            if isinstance(error, _Misfit):
                return provider_failed(key, f"gave {error}")
            if isinstance(error, _NoSuchSession):
                return not_found("session")
            log.error("a session provider raised", extra={"provider": key}, exc_info=error)
            # The exception's text may hold anything, such as a connection string.
            return provider_failed(key, f"raised {type(error).__name__}")

        context = await self._directory.judge(judge, at_least=call.directory_revision)
        outcome = await contained(
            partial(function, context, *arguments),
            is_async=is_async,
            seconds=own.timeout_seconds,
            on_value=read,
            on_error=explain,
        )
        if outcome is None:
            raise provider_failed(key, f"took over {own.timeout_seconds:g} seconds", retryable=True)
        if isinstance(outcome, BackstayError):
            raise outcome
        return outcome


def _require(holds: object, otherwise: str) -> None:
    if not holds:
        raise _Misfit(otherwise)


def _page(limit: int, page: Any) -> messages.ListProvidedSessionsResponse:
    _require(isinstance(page, ImportedPage), "something other than an ImportedPage")
    sessions = [_summary(each) for each in page.sessions]
    _require(len(sessions) <= limit, "more sessions than the limit")
    _require(len({each.session_id for each in sessions}) == len(sessions), "a session twice")
    cursor = page.next_cursor
    return messages.ListProvidedSessionsResponse(
        sessions=sessions,
        next_cursor=None if cursor is None else _name(cursor, "a cursor", _CURSOR_BYTES),
    )


def _session(session_id: str, session: Any) -> messages.ReadProvidedSessionResponse:
    if session is None:
        raise _NoSuchSession
    summary, given = _summary(session), list(session.messages)
    _require(summary.session_id == session_id, "another session than was asked for")
    _require(len(given) <= MAX_IMPORTED_MESSAGES, f"over {MAX_IMPORTED_MESSAGES} messages")
    chat = [_message(sequence, each) for sequence, each in enumerate(given, 1)]
    most = MAX_IMPORTED_CHARACTERS
    _require(sum(len(each.text) for each in given) <= most, f"over {most:,} characters in all")
    in_order = all(one.created_at <= other.created_at for one, other in pairwise(given))
    _require(in_order, "messages that are not oldest first")
    return messages.ReadProvidedSessionResponse(session=summary, messages=chat)


def _summary(session: Any) -> SessionSummary:
    _require(isinstance(session, ImportedSession), "something other than an ImportedSession")
    _require(isinstance(session.title, str), "a title that is not text")
    return SessionSummary(
        session_id=_name(session.id, "an id", _ID_BYTES),
        title=well_formed(session.title[:_TITLE_CHARACTERS]),
        created_at=_time(session.created_at),
        updated_at=_time(session.updated_at),
        read_only=True,
    )


def _message(sequence: int, message: Any) -> ChatMessage:
    _require(isinstance(message, ImportedMessage), "something other than an ImportedMessage")
    _require(message.role in ("user", "assistant"), "a role other than user or assistant")
    most, text = MAX_IMPORTED_MESSAGE_CHARACTERS, message.text
    fits = isinstance(text, str) and len(text) <= most
    _require(fits, f"a message that is not text of at most {most:,} characters")
    return ChatMessage(
        sequence=sequence,
        role=ChatRole.Value(f"CHAT_ROLE_{message.role.upper()}"),
        text=well_formed(text),
        created_at=_time(message.created_at),
        status=RUN_STATUS_COMPLETED if message.role == "assistant" else None,
    )


def _name(value: Any, what: str, most: int) -> str:
    fits = (
        isinstance(value, str) and value == well_formed(value) and 0 < len(value.encode()) <= most
    )
    _require(fits, f"{what} that is not text of 1 to {most:,} bytes")
    return str(value)


def _time(value: Any) -> Timestamp:
    if not isinstance(value, datetime) or value.utcoffset() is None:
        raise _Misfit("a time that is not a datetime with a time zone")
    time = Timestamp()
    time.FromDatetime(value)
    return time
