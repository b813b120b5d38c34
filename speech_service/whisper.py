"""Whisper on CTranslate2. Only workers import this."""

import math
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import ctranslate2
import numpy as np
from numpy.typing import NDArray
from tokenizers import Tokenizer

from backstay.errors import BackstayError, Code
from speech_service.pcm import HEARING_RATE, seconds_of, size_of
from speech_service.transcripts import LONGEST_UTTERANCE_SECONDS, Heard, Hints, Segment

_WINDOW, _HOP = 400, 160
_TICK_SECONDS = 0.02
_MOST_TOKENS = 448
_MOST_HINT_TOKENS = 150
_TOKENS_A_SECOND = 15  # More than anyone says. It bounds the cost of a loop.
_TEMPERATURES = (0.0, 0.4, 0.8)
_LOOPING_COMPRESSION = 2.4
_LEAST_REST_SECONDS = 1.0
# Whisper expects 30 seconds. With less it is several times faster, and good enough for a partial.
_SHORT_SILENCE_SECONDS = 5


class Whisper:
    def __init__(self, folder: Path, threads: int) -> None:
        self._model = ctranslate2.models.Whisper(
            str(folder), compute_type="auto", intra_threads=threads
        )
        self._tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json")).compile()
        self._filters = _mel_filters(self._model.n_mels)
        self._first_special = self._id("<|endoftext|>")
        self._first_time = self._id("<|notimestamps|>") + 1

    def hear(self, pcm: bytes, hints: Hints) -> Heard:
        """At most `LONGEST_UTTERANCE_SECONDS`, in which someone speaks."""
        segments: list[Segment] = []
        language, offset = hints.language, 0.0
        while True:
            rest = pcm[size_of(offset) :]
            seconds = seconds_of(len(rest))
            encoded = self._encode(
                rest, seconds + _SHORT_SILENCE_SECONDS if hints.hurry else math.inf
            )
            language = language or self._language_of(encoded)
            tokens, confidence = self._decode(
                encoded, self._prompt(language, hints), seconds, hints
            )
            # Two times at the end say that more was said than was written down.
            goes_on = len(tokens) > 2 and min(tokens[-2:]) >= self._first_time
            found = Heard(tuple(self._segments(tokens, seconds, confidence)))
            segments += found.later_by(offset).segments
            if not (goes_on and found.segments):
                break
            offset += max(found.segments[-1].end, _LEAST_REST_SECONDS)
            if seconds_of(len(pcm)) - offset < _LEAST_REST_SECONDS:
                break
        return Heard(tuple(segments), language)

    def _encode(self, pcm: bytes, seconds: float) -> Any:
        """From the log-mel spectrogram, filled up to `seconds` with that of silence."""
        samples = np.frombuffer(pcm, "<i2").astype(np.float32) / 32768
        padded = np.pad(np.pad(samples, (0, _WINDOW)), _WINDOW // 2, mode="reflect")
        frames = np.lib.stride_tricks.sliding_window_view(padded, _WINDOW)[::_HOP]
        power = np.abs(np.fft.rfft(frames * np.hanning(_WINDOW + 1)[:-1].astype(np.float32))) ** 2
        width = math.ceil(min(seconds, LONGEST_UTTERANCE_SECONDS)) * HEARING_RATE // _HOP
        mel = np.zeros((1, len(self._filters), width), np.float32)
        # Not a matrix product, whose threads would go on spinning beside the model's.
        mel[0, :, : len(power)] = np.einsum("mb,fb->mf", self._filters, power[:width])
        log = np.log10(np.maximum(mel, 1e-10))
        features = (np.maximum(log, log.max() - 8) + 4) / 4
        return self._model.encode(ctranslate2.StorageView.from_array(features))

    def _language_of(self, encoded: Any) -> str:
        if not self._model.is_multilingual:
            return "en"
        token: str = self._model.detect_language(encoded)[0][0][0]
        return token.strip("<|>")

    def _prompt(self, language: str, hints: Hints) -> list[int]:
        prompt = []
        if hints.vocabulary:
            terms = self._tokenizer.encode(f" {', '.join(hints.vocabulary)}.").ids
            plain = [token for token in terms if token < self._first_special]
            prompt = [self._id("<|startofprev|>"), *plain[:_MOST_HINT_TOKENS]]
        prompt.append(self._id("<|startoftranscript|>"))
        known = self._tokenizer.token_to_id(f"<|{language}|>")
        if known is None or not (self._model.is_multilingual or language == "en"):
            raise BackstayError(Code.INVALID_INPUT, f"The model has no language {language!r}.")
        if self._model.is_multilingual:
            prompt += [known, self._id("<|transcribe|>")]
        return prompt if hints.timestamps else [*prompt, self._first_time - 1]

    def _decode(
        self, encoded: Any, prompt: list[int], seconds: float, hints: Hints
    ) -> tuple[list[int], float]:
        """Greedily, and with chance only to get out of a loop."""
        # CTranslate2 writes no more than half of the length that it is given.
        length = min(_MOST_TOKENS, 2 * (len(prompt) + 16 + int(seconds * _TOKENS_A_SECOND)))
        for temperature in _TEMPERATURES:
            (result,) = self._model.generate(
                encoded,
                [prompt],
                beam_size=1,
                max_length=length,
                sampling_topk=0 if temperature else 1,
                sampling_temperature=temperature or 1,
                return_scores=True,
                return_no_speech_prob=True,
            )
            tokens, score = result.sequences_ids[0], result.scores[0]
            if result.no_speech_prob > 0.6 and score < -1:
                return [], 0.0
            text = self._text(tokens).encode()
            if len(text) < _LOOPING_COMPRESSION * len(zlib.compress(text)):
                return tokens, round(math.exp(score), 3)
            if hints.hurry:
                return [], 0.0
        return tokens, 0.0

    def _segments(self, tokens: list[int], seconds: float, confidence: float) -> Iterator[Segment]:
        start, first = 0.0, 0
        for place, token in enumerate([*tokens, self._first_time + math.ceil(seconds * 50)]):
            if token >= self._first_time:
                time = min(seconds, max(start, (token - self._first_time) * _TICK_SECONDS))
                if (text := self._text(tokens[first:place])) and time > start:
                    yield Segment(start, time, text, confidence)
                start, first = time, place

    def _text(self, tokens: list[int]) -> str:
        text: str = self._tokenizer.decode([each for each in tokens if each < self._first_special])
        return text.strip()

    def _id(self, token: str) -> int:
        found = self._tokenizer.token_to_id(token)
        assert found is not None, "The tokenizer is not Whisper's."
        return found


def _mel_filters(count: int) -> NDArray[np.float32]:
    """Triangles of equal area on Slaney's scale, which is linear up to 1 kHz."""
    step = math.log(6.4) / 27
    mels = np.linspace(0, 15 + math.log(HEARING_RATE / 2000) / step, count + 2)
    edges = np.where(mels < 15, mels * 200 / 3, 1000 * np.exp(step * (mels - 15)))[:, None]
    low, peak, high = edges[:-2], edges[1:-1], edges[2:]
    hertz = np.fft.rfftfreq(_WINDOW, 1 / HEARING_RATE)
    triangles = np.minimum((hertz - low) / (peak - low), (high - hertz) / (high - peak))
    return np.asarray(np.maximum(triangles, 0) * 2 / (high - low), np.float32)
