"""A session's log as a chat. Each field is copied by name, so no payload gets in unasked."""

from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import Any

import msgspec

from backstay.agent.v1 import runs_pb2
from backstay.agent.v1.chat_pb2 import (
    CHAT_ROLE_ASSISTANT,
    CHAT_ROLE_USER,
    ChatMessage,
    ChatToolCall,
)
from backstay.agent.v1.sessions_pb2 import ListSessionMessagesRequest, ListSessionMessagesResponse
from backstay.internal.store.v1.log_pb2 import Event
from backstay.shared.ids import not_found
from backstay.shared.limits import MIB
from backstay.shared.paging import checked_limit, checked_sequence_cursor
from backstay.shared.storage.database import Database
from session_store.ledger.events import ENDINGS
from session_store.ledger.records import Session
from session_store.log import Log
from session_store.sessions.citations import Origins
from session_store.sessions.lineage import lineage

_PAGE_BYTES = MIB
_UNUSED = ("output_delta", "usage_reported", "model_requested", "reasoning_kept")

_TIMES = f"""
WITH RECURSIVE {lineage("$1")}
SELECT sequence, created_at FROM unnest($2::int8[]) AS wanted
JOIN lineage ON after < wanted AND wanted <= through, LATERAL (
    SELECT sequence, created_at FROM session_store.events
    WHERE session_id = lineage.id AND sequence = wanted OFFSET 0
) AS event
"""


def _from_the_user(event: Event, **said: Any) -> ChatMessage:
    return ChatMessage(sequence=event.sequence, role=CHAT_ROLE_USER, run_id=event.run_id, **said)


class _Turn:
    def __init__(self, run_id: str) -> None:
        self.answer = ChatMessage(
            role=CHAT_ROLE_ASSISTANT, run_id=run_id, status=runs_pb2.RUN_STATUS_RUNNING
        )
        self._texts: list[str] = []
        self._calls: dict[str, ChatToolCall] = {}

    def take(self, event: Event) -> ChatMessage | None:
        """The message that the event completes, if any."""
        kind, answer = event.WhichOneof("kind"), self.answer
        if kind == "run_started":
            started = event.run_started
            return _from_the_user(
                event,
                text=started.message,
                data_json=started.input_json or None,
                image_ids=started.image_ids,
            )
        answer.sequence = event.sequence
        match kind:
            case "steer_received":
                return _from_the_user(event, text=event.steer_received.message)
            case "model_responded":
                self._texts.append(event.model_responded.text)
            case "answer_rejected":
                del self._texts[-1:]
            case "tool_requested":
                call_id, key = event.tool_requested.tool_call_id, event.tool_requested.tool_key
                self._calls[call_id] = answer.tool_calls.add(tool_call_id=call_id, tool_key=key)
            case "tool_completed" if call := self._calls.get(event.tool_completed.tool_call_id):
                call.finished = True
                if code := event.tool_completed.result.error_code:
                    call.error_code = code
            case "run_completed":
                answer.citations.extend(event.run_completed.citations)
                if output_json := event.run_completed.output_json:
                    self._take_output(output_json)
            case "run_failed":
                answer.error.CopyFrom(event.run_failed.error)
        if kind not in ENDINGS:
            return None
        answer.status = runs_pb2.RunStatus.Value(f"RUN_STATUS_{ENDINGS[kind].upper()}")
        return self.so_far()

    def so_far(self) -> ChatMessage:
        self.answer.text = "\n\n".join(filter(None, self._texts))
        return self.answer

    def _take_output(self, output_json: bytes) -> None:
        self.answer.data_json = output_json
        match msgspec.json.decode(output_json):
            case {"text": str(text)}:
                self._texts = [text]


async def read_chat(
    database: Database, log: Log, session: Session, request: ListSessionMessagesRequest
) -> ListSessionMessagesResponse:
    limit, cursor = checked_limit(request, default=50), checked_sequence_cursor(request)
    page, size, origins = ListSessionMessagesResponse(), 0, Origins()
    start = await log.start_of_turn(session.id, cursor)
    async with aclosing(_messages(log, session, start, origins)) as messages:
        async for message in messages:
            if message.sequence <= cursor:
                continue
            size += message.ByteSize()
            if len(page.messages) == limit or (page.messages and size > _PAGE_BYTES):
                page.next_cursor = str(page.messages[-1].sequence)
                break
            page.messages.append(message)

    await origins.drop_the_forgotten(database, session.id, start, page.messages)
    rows = await database.fetch(_TIMES, session.id, [each.sequence for each in page.messages])
    times = {row[0]: row[1] for row in rows}
    for message in page.messages:
        if message.sequence not in times:  # It has been deleted meanwhile.
            raise not_found("session")
        message.created_at.FromDatetime(times[message.sequence])
    return page


async def _messages(
    log: Log, session: Session, start: int, origins: Origins
) -> AsyncGenerator[ChatMessage]:
    turn = None
    events = log.rebuild(
        session.id, after=start - 1, through=session.last_sequence, without=_UNUSED
    )
    async with aclosing(events):
        async for event in events:
            origins.take(event)
            if event.HasField("run_started"):
                turn = _Turn(event.run_id)
            # The others end runs that never left the queue.
            if turn and event.run_id == turn.answer.run_id and (message := turn.take(event)):
                yield message
    if turn and turn.answer.sequence and turn.answer.status == runs_pb2.RUN_STATUS_RUNNING:
        yield turn.so_far()
