"""What the pool's workers run. A worker keeps the models that it used last."""

from functools import lru_cache
from io import BytesIO
from pathlib import Path
from typing import TYPE_CHECKING

from backstay.errors import BackstayError, Code
from speech_service import containers
from speech_service.pcm import SPEAKING_RATE
from speech_service.transcripts import Heard, Hints

if TYPE_CHECKING:
    from speech_service.voices import Voice
    from speech_service.whisper import Whisper

_LONGEST_SENTENCE_SECONDS = 170


def decode_file(source: Path, target: Path, most_seconds: float) -> None:
    with source.open("rb") as file, target.open("wb") as decoded:
        decoded.writelines(containers.decode(file, most_seconds))


def decode_sentence(content: bytes) -> bytes:
    return b"".join(containers.decode(BytesIO(content), _LONGEST_SENTENCE_SECONDS, SPEAKING_RATE))


def encode_file(source: Path, target: Path, kind: str) -> None:
    target.write_bytes(containers.encode(source.read_bytes(), SPEAKING_RATE, kind))


def hear(folder: Path, threads: int, pcm: bytes, hints: Hints) -> Heard:
    return _whisper(folder, threads).hear(pcm, hints)


def speak(folder: Path, threads: int, text: str, speed: float) -> bytes:
    return _voice(folder, threads).speak(text, speed)


@lru_cache(maxsize=1)
def _whisper(folder: Path, threads: int) -> "Whisper":
    from speech_service.whisper import Whisper

    _require(folder, "model.bin", "tokenizer.json")
    return Whisper(folder, threads)


@lru_cache(maxsize=4)
def _voice(folder: Path, threads: int) -> "Voice":
    from speech_service.voices import Voice

    _require(folder, "*.onnx", "*.onnx.json")
    return Voice(folder, threads)


def _require(folder: Path, *names: str) -> None:
    for name in names:
        if not any(folder.glob(name)):
            message = f"A folder under `speech` in backstay.yaml has no {name}."
            raise BackstayError(Code.MODEL_ROUTE_UNAVAILABLE, message)
