"""Reads the `speech` section of `backstay.yaml`, and declares the speech service's operations."""

from functools import partial
from typing import Any

from msgspec.structs import replace

from backstay.shared.limits import MAX_AUDIO_SECONDS, MAX_SPOKEN_CHARACTERS
from backstay.shared.project import fields
from backstay.shared.project.problems import Place
from backstay.shared.project.runtime_sections import Section, built_in, source_input
from backstay.shared.release import JsonSchema, Operation
from backstay.shared.runtimes import speech_settings as speech
from backstay.shared.runtimes.model_names import LocalModel


def _text(most: int) -> JsonSchema:
    return {"type": "string", "maxLength": most}


def _object(*required: str, **properties: JsonSchema) -> JsonSchema:
    shape = {"type": "object", "properties": properties, "additionalProperties": False}
    return shape | {"required": list(required)}


_HINTS: dict[str, Any] = {
    "language": {"type": "string", "pattern": "^[a-z]{2,3}$"},
    "vocabulary": {"type": "array", "items": _text(100), "maxItems": 100},
}
LISTENING: dict[str, Any] = _HINTS | {
    "sampleRate": {"type": "integer", "minimum": 8000, "maximum": 48_000},
    "partials": {"type": "boolean"},
}
SPEAKING: dict[str, Any] = {
    "voice": _text(100),
    "speed": {"type": "number", "minimum": 0.5, "maximum": 2},
}
_CONVERSING: dict[str, JsonSchema] = {
    "sessionId": _text(100),
    "operationKey": _text(1000),
    "bargeIn": {"type": "boolean"},
}


def read_speech(section: Section) -> tuple[speech.SpeechSettings, list[Operation]]:
    model = section.model(speech.FETCHER)
    found = section.read(
        {
            "model": model,
            "realtime_model": model,
            "voices": partial(_voices, model),
            "max_audio_seconds": fields.count_up_to(MAX_AUDIO_SECONDS),
        }
    )
    if "model" in found:
        found.setdefault("realtime_model", found["model"])
    settings = speech.SpeechSettings(**found)
    local: list[LocalModel] = []
    if speech.TRANSCRIPTION_ROUTE not in section.config.routes:
        local += [settings.model, settings.realtime_model]
    if speech.SYNTHESIS_ROUTE not in section.config.routes:
        local += [voice for _, voice in settings.voices]
    return replace(settings, local_models=tuple(local)), _operations(settings)


def _voices(
    check: fields.Check[LocalModel], value: Any, place: Place
) -> tuple[tuple[str, LocalModel], ...] | None:
    found = ((name, check(given, here)) for name, given, here in fields.entries(value, place))
    return tuple((name, voice) for name, voice in found if voice) or None


def _operations(settings: speech.SpeechSettings) -> list[Operation]:
    lasting = partial(built_in, timeout_seconds=3600 + settings.max_audio_seconds)
    formats = {"enum": list(speech.MEDIA_TYPES)}
    return [
        lasting(
            speech.BATCH,
            description="Writes down what is said in a recording, with times and subtitles.",
            input=source_input(**_HINTS),
        ),
        lasting(
            speech.REALTIME,
            description="Writes down speech as it comes.",
            input=_object(**LISTENING),
            attended=True,
        ),
        lasting(
            speech.DICTATION,
            description="Turns speech into tidy text, which its user may edit meanwhile.",
            input=_object(**LISTENING, purpose=_text(100), surroundingText=_text(2000)),
            attended=True,
        ),
        lasting(
            speech.LIVE,
            description="Lets someone talk with an agent.",
            input=_object(**LISTENING, **SPEAKING, **_CONVERSING),
            attended=True,
        ),
        built_in(
            speech.SYNTHESIS,
            description="Reads a text aloud, into an audio file.",
            input=_object("text", text=_text(MAX_SPOKEN_CHARACTERS), format=formats, **SPEAKING),
        ),
    ]
