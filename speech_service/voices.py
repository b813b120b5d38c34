"""Piper, which is GPL-3.0 and so an extra of its own. Only workers import this."""

import os
from pathlib import Path

from speech_service.containers import resample
from speech_service.pcm import SPEAKING_RATE

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

from piper import PiperVoice, SynthesisConfig


class Voice:
    def __init__(self, folder: Path) -> None:
        self._voice = PiperVoice.load(min(folder.glob("*.onnx")), download_dir=folder)

    def speak(self, text: str, speed: float = 1) -> bytes:
        """PCM at the speaking rate."""
        config = SynthesisConfig(length_scale=self._voice.config.length_scale / speed)
        # Piper takes what is in double brackets for phonemes.
        chunks = self._voice.synthesize(text.replace("[", "(").replace("]", ")"), config)
        pcm = b"".join(chunk.audio_int16_bytes for chunk in chunks)
        return resample(pcm, self._voice.config.sample_rate, SPEAKING_RATE)
