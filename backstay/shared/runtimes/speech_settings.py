"""The `speech` section of `backstay.yaml`, as a release stores it. A new field needs a default."""

from msgspec import Struct

from backstay.shared.runtimes.model_names import LocalModel

BATCH, REALTIME = "speech.transcribe.batch", "speech.transcribe.realtime"
SYNTHESIS, DICTATION = "speech.synthesize", "speech.dictation"
LIVE = "speech.live"
# Where one of the first two is declared, it takes the place of the local models.
TRANSCRIPTION_ROUTE, SYNTHESIS_ROUTE = "speech.transcribe", "speech.synthesize"
POLISH_ROUTE = "speech.dictation.polish"

FETCHER = "speech_service.fetching"
MEDIA_TYPES = {
    "wav": "audio/wav",
    "mp3": "audio/mpeg",
    "m4a": "audio/mp4",
    "ogg": "audio/ogg",
    "webm": "audio/webm",
}


class SpeechSettings(Struct, frozen=True, kw_only=True):
    model: LocalModel = LocalModel("openai/whisper-small", FETCHER)
    realtime_model: LocalModel = LocalModel("openai/whisper-base", FETCHER)
    # By name. The first is the default.
    voices: tuple[tuple[str, LocalModel], ...] = (
        ("ljspeech", LocalModel("rhasspy/piper-voices/en_US-ljspeech-medium", FETCHER)),
    )
    max_audio_seconds: float = 7200
    # What `backstay models pull` fetches: those of the above that no route replaces.
    local_models: tuple[LocalModel, ...] = ()
