"""OpenAI-compatible audio endpoints. The data policy sees the text of a request, but no audio."""

import math
from typing import Any

import httpx
import msgspec

from backstay.agent.v1.events_pb2 import USAGE_SOURCE_ESTIMATED, Usage
from backstay.errors import BackstayError, Code
from backstay.internal.store.v1.log_pb2 import Quote
from backstay.shared.asking.posted import PostedStep
from backstay.shared.asking.tokens import quote
from backstay.shared.models.faults import Fault
from backstay.shared.release import Deployment
from backstay.shared.runner.engine import ActiveRun
from backstay.shared.runtimes.speech_settings import SYNTHESIS_ROUTE, TRANSCRIPTION_ROUTE
from backstay.shared.screening import Findings
from speech_service.means import Means
from speech_service.pcm import SPEAKING_RATE, as_wav, seconds_of
from speech_service.transcripts import Heard, Hints, Segment

# Prices and budgets are in tokens. So a second counts as these, and a character as one.
_TOKENS_A_SECOND = 10


class _Segment(msgspec.Struct):
    start: float
    end: float
    text: str
    avg_logprob: float | None = None


class _Transcription(msgspec.Struct):
    text: str
    language: str | None = None
    segments: list[_Segment] | None = None


class Transcription(PostedStep[Heard]):
    path = "audio/transcriptions"

    def __init__(
        self, means: Means, run: ActiveRun, step_id: str, pcm: bytes, hints: Hints
    ) -> None:
        super().__init__(means.models, means.runtime.capacity, run, step_id, TRANSCRIPTION_ROUTE)
        self._pcm = pcm
        self._seconds = seconds_of(len(pcm))
        self._hints = hints

    def _encode(self, deployment: Deployment) -> tuple[bytes, Findings, Quote]:
        findings = Findings()
        asked = {
            "model": deployment.model,
            "response_format": "verbose_json" if deployment.response_format == "none" else "json",
            "language": self._hints.language,
            "prompt": self._screen.text("prompt", ", ".join(self._hints.vocabulary), findings),
        }
        form = httpx.Request(
            "POST",
            deployment.endpoint,
            data=deployment.parameters | {name: value for name, value in asked.items() if value},
            files={"file": ("audio.wav", as_wav(self._pcm), "audio/wav")},
        )
        self.content_type = form.headers["content-type"]
        tokens = math.ceil(self._seconds * _TOKENS_A_SECOND)
        return form.read(), findings, quote(deployment, tokens, 0)

    async def _read(self, response: bytes) -> tuple[Heard, Usage]:
        try:
            found = msgspec.json.decode(response, type=_Transcription)
        except (ValueError, RecursionError):
            message = "sent something that is not a transcription."
            raise Fault(Code.PROVIDER_REJECTED, message) from None
        segments, end = [], 0.0
        for each in found.segments or [_Segment(0, self._seconds, found.text)]:
            start = min(max(each.start, end), self._seconds)
            end = min(max(each.end, start), self._seconds)
            score = each.avg_logprob
            confidence = None if score is None else round(math.exp(min(score, 0)), 3)
            if text := each.text.strip():
                segments.append(Segment(start, end, text, confidence))
        heard = Heard(tuple(segments), self._hints.language or found.language or "")
        return heard, Usage(source=USAGE_SOURCE_ESTIMATED, audio_seconds=self._seconds)


class Synthesis(PostedStep[bytes]):
    path = "audio/speech"

    def __init__(
        self,
        means: Means,
        run: ActiveRun,
        step_id: str,
        text: str,
        options: dict[str, Any],
        found_before: Findings,
    ) -> None:
        super().__init__(means.models, means.runtime.capacity, run, step_id, SYNTHESIS_ROUTE)
        self._pool = means.stream_pool
        self._text = text
        self._options = options
        self._found_before = found_before

    def _encode(self, deployment: Deployment) -> tuple[bytes, Findings, Quote]:
        findings = Findings()
        findings.add(self._found_before)
        # Servers differ in the rate of their raw PCM, and only a WAV says which it has.
        asked = {"model": deployment.model, "response_format": "wav"}
        asked["input"] = self._screen.text("prompt", self._text, findings)
        body = {"voice": "alloy"} | deployment.parameters | self._options | asked
        body["voice"] = self._screen.text("prompt", str(body["voice"]), findings)
        return msgspec.json.encode(body), findings, quote(deployment, len(self._text), 0)

    async def _read(self, response: bytes) -> tuple[bytes, Usage]:
        try:
            pcm = await self._pool.run("speech_service.work:decode_sentence", response)
        except BackstayError:
            raise Fault(Code.PROVIDER_REJECTED, "sent something that is not audio.") from None
        seconds = seconds_of(len(pcm), SPEAKING_RATE)
        return pcm, Usage(
            source=USAGE_SOURCE_ESTIMATED, characters=len(self._text), audio_seconds=seconds
        )
