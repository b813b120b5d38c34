"""Audio as the service passes it around: mono, 16-bit, little-endian samples."""

import io
import wave

HEARING_RATE = 16_000
SPEAKING_RATE = 24_000
SAMPLE_BYTES = 2


def seconds_of(size: int, rate: int = HEARING_RATE) -> float:
    return size / SAMPLE_BYTES / rate


def size_of(seconds: float, rate: int = HEARING_RATE) -> int:
    return round(seconds * rate) * SAMPLE_BYTES


def as_wav(pcm: bytes, rate: int = HEARING_RATE) -> bytes:
    with wave.open(file := io.BytesIO(), "wb") as writer:
        writer.setparams((1, SAMPLE_BYTES, rate, 0, "NONE", ""))
        writer.writeframes(pcm)
    return file.getvalue()
