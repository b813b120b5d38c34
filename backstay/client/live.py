"""Talking with an agent, through the speech service."""

from collections.abc import AsyncIterable, Iterable, Sequence
from dataclasses import field
from datetime import datetime
from typing import Any, Literal

from google.protobuf.message import Message

from backstay.client.arguments import build
from backstay.client.calls import Call
from backstay.client.events import Event, read_event
from backstay.client.mirrors import convert, mirrors
from backstay.client.records import ErrorDetail, WorkItem
from backstay.client.speech import AsrFinal, AsrPartial, Duplex, _several
from backstay.speech.v1 import live_pb2 as messages


@mirrors(messages.CreateLiveSessionResponse)
class LiveSession:
    session_id: str
    operation_key: str
    token: str = field(repr=False)
    expires_at: datetime


@mirrors(messages.Interrupt)
class Interrupt:
    """Send it to stop the speech, and cancel the conversation's open runs."""


@mirrors(messages.Decide)
class Decide:
    """Send it in answer to a DecisionWanted."""

    work_item_id: str
    outcome: Literal["approved", "rejected"]
    reason: str | None = None


@mirrors(messages.ConversationStarted)
class ConversationStarted:
    run_id: str
    input_sample_rate: int
    output_sample_rate: int


@mirrors(messages.DecisionWanted)
class DecisionWanted:
    work_item: WorkItem


@mirrors(messages.SpeechSentence)
class SpeechSentence:
    run_id: str
    text: str


@mirrors(messages.SpeechEnded)
class SpeechEnded:
    run_id: str


@mirrors(messages.SpeechInterrupted)
class SpeechInterrupted:
    """Drop the audio that has not been played."""


@mirrors(messages.RequestRefused)
class RequestRefused:
    error: ErrorDetail


@mirrors(messages.ConversationCompleted)
class ConversationCompleted:
    turns: int


_Said = bytes | str | Interrupt | Decide
_Speech = bytes | SpeechSentence | SpeechEnded | SpeechInterrupted
_Course = ConversationStarted | DecisionWanted | RequestRefused | ConversationCompleted
_Told = AsrPartial | AsrFinal | Event | _Speech | _Course


class _Conversation(Duplex[_Told]):
    def requests(self, item: object) -> list[Message]:
        if isinstance(item, Interrupt):
            return [messages.ConverseRequest(interrupt=messages.Interrupt())]
        if isinstance(item, Decide):
            fields = {name: getattr(item, name) for name in item.__match_args__}
            return [build(messages.ConverseRequest, decide=build(messages.Decide, **fields))]
        return super().requests(item)

    def read(self, response: Any) -> list[_Told]:
        if not response.HasField("run_event"):
            return super().read(response)
        return [event] if (event := read_event(response.run_event)) else []


def create_live_session(
    operation_key: str, *, session_id: str | None = None, expires_in_seconds: int | None = None
) -> Call[LiveSession]:
    """Makes a token that can only talk with this operation in this session, or in a new one."""
    request = build(
        messages.CreateLiveSessionRequest,
        operation_key=operation_key,
        session_id=session_id,
        expires_in_seconds=expires_in_seconds,
    )
    return Call(request, convert)


def converse(
    operation_key: str,
    session_id: str,
    said: bytes | Iterable[_Said] | AsyncIterable[_Said],
    *,
    sample_rate: int | None = None,
    language: str | None = None,
    vocabulary: Sequence[str] = (),
    partials: bool | None = None,
    voice: str | None = None,
    speed: float | None = None,
    barge_in: bool | None = None,
) -> Duplex[_Told]:
    """Talks with an agent. Bytes are mono 16-bit PCM either way, and a string is a typed turn."""
    start = build(
        messages.StartConversation,
        session_id=session_id,
        operation_key=operation_key,
        sample_rate=sample_rate,
        language=language,
        vocabulary=vocabulary,
        partials=partials,
        voice=voice,
        speed=speed,
        barge_in=barge_in,
    )
    return _Conversation(build(messages.ConverseRequest, start=start), "said", _several(said))
