"""The speech service's streams: their requests, and what they yield."""

from collections.abc import AsyncIterable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from google.protobuf.message import Message

from backstay.client.arguments import build, invalid
from backstay.client.mirrors import convert, mirrors
from backstay.speech.v1 import speech_pb2 as messages
from backstay.statuses import from_message

T = TypeVar("T")

_PIECE_BYTES = 64 * 1024


@mirrors(messages.StreamStarted)
class StreamStarted:
    run_id: str
    sample_rate: int


@mirrors(messages.AsrPartial)
class AsrPartial:
    segment_id: str
    text: str


@mirrors(messages.AsrFinal)
class AsrFinal:
    segment_id: str
    text: str
    start: float
    end: float
    confidence: float | None


@mirrors(messages.TranscriptionCompleted)
class TranscriptionCompleted:
    text: str


@mirrors(messages.TextRange)
class TextRange:
    """In UTF-16 code units."""

    start: int
    end: int


@mirrors(messages.RewritePatch)
class RewritePatch:
    """Apply it only if `edits` is the number of TextEdits that you have sent."""

    revision: int
    edits: int
    range: TextRange
    text: str
    source_segment_id: str

    def apply(self, text: str) -> str:
        units = text.encode("utf-16-le")
        before, after = units[: 2 * self.range.start], units[2 * self.range.end :]
        return before.decode("utf-16-le") + self.text + after.decode("utf-16-le")


@mirrors(messages.TextEdit)
class TextEdit:
    """The whole text, as the user has changed it since the patch of `revision`."""

    revision: int
    text: str


@mirrors(messages.DictationWarning)
class DictationWarning:
    code: str
    segment_id: str
    message: str


@mirrors(messages.DictationCompleted)
class DictationCompleted:
    text: str
    raw_text: str
    edits: int


@mirrors(messages.SynthesisCompleted)
class SynthesisCompleted:
    seconds: float


_Heard = StreamStarted | AsrPartial | AsrFinal


@dataclass(frozen=True)
class Duplex(Generic[T]):
    """A call that sends `first` and then `items`, and yields T. Only asyncio takes async items."""

    first: Message
    name: str
    items: Iterable[Any] | AsyncIterable[Any]

    @property
    def last(self) -> Message:
        return build(type(self.first), finish={})

    def requests(self, item: object) -> list[Message]:
        kind: Any = type(self.first)
        has = kind.DESCRIPTOR.fields_by_name
        if isinstance(item, bytes) and "audio" in has:
            starts = range(0, len(item), _PIECE_BYTES)
            return [kind(audio=item[start : start + _PIECE_BYTES]) for start in starts]
        if isinstance(item, str) and "text" in has:
            return [kind(text=build(messages.MoreText, text=item))]
        if isinstance(item, TextEdit) and "edit" in has:
            return [kind(edit=build(messages.TextEdit, revision=item.revision, text=item.text))]
        raise invalid(self.name, f"may not hold {type(item).__name__}")

    def is_last(self, response: Any) -> bool:
        return str(response.WhichOneof("kind")).endswith("_completed")

    def read(self, response: Any) -> list[T]:
        if (kind := response.WhichOneof("kind")) is None:  # It is from a later version.
            return []
        if kind == "error":
            raise from_message(response.error)
        return [response.audio if kind == "audio" else convert(getattr(response, kind))]


def transcribe(
    audio: bytes | Iterable[bytes] | AsyncIterable[bytes],
    *,
    sample_rate: int | None = None,
    language: str | None = None,
    vocabulary: Sequence[str] = (),
    partials: bool | None = None,
) -> Duplex[_Heard | TranscriptionCompleted]:
    """Hears mono 16-bit PCM as it comes. Leaving early cancels the run."""
    start = build(
        messages.StartTranscription,
        sample_rate=sample_rate,
        language=language,
        vocabulary=vocabulary,
        partials=partials,
    )
    return Duplex(build(messages.TranscribeRequest, start=start), "audio", _several(audio))


def dictate(
    audio: bytes | Iterable[bytes | TextEdit] | AsyncIterable[bytes | TextEdit],
    *,
    sample_rate: int | None = None,
    language: str | None = None,
    vocabulary: Sequence[str] = (),
    partials: bool | None = None,
    purpose: str | None = None,
    surrounding_text: str | None = None,
) -> Duplex[_Heard | RewritePatch | DictationWarning | DictationCompleted]:
    """As `transcribe`, with patches that build a tidy text."""
    start = build(
        messages.StartDictation,
        sample_rate=sample_rate,
        language=language,
        vocabulary=vocabulary,
        partials=partials,
        purpose=purpose,
        surrounding_text=surrounding_text,
    )
    return Duplex(build(messages.DictateRequest, start=start), "audio", _several(audio))


def synthesize(
    text: str | Iterable[str] | AsyncIterable[str],
    *,
    voice: str | None = None,
    speed: float | None = None,
) -> Duplex[StreamStarted | bytes | SynthesisCompleted]:
    """Speaks a text, which may still be arriving. The bytes are mono 16-bit PCM."""
    start = build(messages.StartSynthesis, voice=voice, speed=speed)
    return Duplex(build(messages.SynthesizeRequest, start=start), "text", _several(text))


def _several(items: Any) -> Any:
    return [items] if isinstance(items, bytes | str) else items
