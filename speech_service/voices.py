"""Piper, which is GPL-3.0 and so an extra of its own. Only workers import this."""

import json
import os
from pathlib import Path

from speech_service.containers import resample
from speech_service.pcm import SPEAKING_RATE

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import onnxruntime
from piper import PiperConfig, PiperVoice, SynthesisConfig


class Voice:
    def __init__(self, folder: Path, threads: int) -> None:
        graph = min(folder.glob("*.onnx"))
        config = PiperConfig.from_dict(json.loads(graph.with_suffix(".onnx.json").read_bytes()))
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        session = onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])
        self._voice = PiperVoice(session, config, download_dir=folder)

    def speak(self, text: str, speed: float = 1) -> bytes:
        """PCM at the speaking rate."""
        config = SynthesisConfig(length_scale=self._voice.config.length_scale / speed)
        # Piper takes what is in double brackets for phonemes.
        chunks = self._voice.synthesize(text.replace("[", "(").replace("]", ")"), config)
        pcm = b"".join(chunk.audio_int16_bytes for chunk in chunks)
        return resample(pcm, self._voice.config.sample_rate, SPEAKING_RATE)
