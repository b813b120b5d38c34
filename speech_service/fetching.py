"""Makes a speech model's folder from its published files. It serves `programs.cached`."""

import json
import re
import shutil
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from ctranslate2.specs import WhisperSpec
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from safetensors.numpy import load_file
from tokenizers import Tokenizer

from backstay.local import LocalError
from backstay.local.programs import run_filler, say

_VOICE = re.compile(r"(rhasspy/piper-voices)/((([a-z]+)_[A-Z]+)-(\w+)-(\w+))")
_PUBLISHED = ("config.json", "generation_config.json", "tokenizer.json", "model.safetensors")


def fetch(directory: Path, model: str) -> None:
    say(f"Downloading {model}")
    with tempfile.TemporaryDirectory(dir=directory) as downloads:
        if voice := _VOICE.fullmatch(model):
            repository, name, locale, language, speaker, quality = voice.groups()
            path = f"{language}/{locale}/{speaker}/{quality}/{name}"
            for ending in (".onnx.json", ".onnx"):
                _download(repository, path + ending, downloads).rename(directory / (name + ending))
            return
        for name in _PUBLISHED:
            _download(model, name, downloads)
        try:
            convert_whisper(Path(downloads), directory)
        except KeyError as missing:
            raise LocalError(f"{model} is no Whisper model: it lacks {missing}.") from None


def _download(repository: str, name: str, folder: str) -> Path:
    try:
        return Path(hf_hub_download(repository, name, local_dir=folder))
    except Exception as error:  # The hub's client lets through those of several libraries.
        raise LocalError(f"Cannot fetch {repository} from huggingface.co: {error}") from error


def convert_whisper(source: Path, target: Path) -> None:
    """To CTranslate2's format, in 8 bits. Its own converter needs PyTorch."""
    config, generation = (json.loads((source / name).read_bytes()) for name in _PUBLISHED[:2])
    weights = _Weights(load_file(source / "model.safetensors"))
    sizes = (f"{side}_{what}" for side in ("encoder", "decoder") for what in _SIZES)
    spec = WhisperSpec(*(config[size] for size in sizes))
    weights.linear(spec.encoder.conv1, "encoder.conv1")
    weights.linear(spec.encoder.conv2, "encoder.conv2")
    for side, stack in (("encoder", spec.encoder), ("decoder", spec.decoder)):
        stack.position_encodings.encodings = weights.take(f"{side}.embed_positions.weight")
        weights.norm(stack.layer_norm, f"{side}.layer_norm")
        for number, layer in enumerate(stack.layer):
            prefix = f"{side}.layers.{number}"
            weights.attention(layer.self_attention, f"{prefix}.self_attn", "qkv")
            if side == "decoder":
                weights.attention(layer.attention, f"{prefix}.encoder_attn", "q", "kv")
            weights.linear(layer.ffn.linear_0, f"{prefix}.fc1")
            weights.linear(layer.ffn.linear_1, f"{prefix}.fc2")
            weights.norm(layer.ffn.layer_norm, f"{prefix}.final_layer_norm")
    embeddings = weights.take("decoder.embed_tokens.weight")
    spec.decoder.embeddings.weight = spec.decoder.projection.weight = embeddings

    tokenizer = Tokenizer.from_file(str(source / "tokenizer.json")).compile()
    tokens = [tokenizer.id_to_token(each) for each in range(tokenizer.get_vocab_size())]
    times = [f"<|{tick / 50:.2f}|>" for tick in range(config["vocab_size"] - len(tokens))]
    spec.register_vocabulary(tokens + times)
    spec.config.suppress_ids = generation["suppress_tokens"]
    spec.config.suppress_ids_begin = generation["begin_suppress_tokens"]
    spec.config.lang_ids = sorted(generation.get("lang_to_id", {}).values())
    spec.validate()
    spec.optimize(quantization="int8")
    spec.save(str(target))
    shutil.copyfile(source / "tokenizer.json", target / "tokenizer.json")


_SIZES = ("layers", "attention_heads")


class _Weights:
    """Hands each published tensor over to its place in a spec."""

    def __init__(self, tensors: dict[str, NDArray[Any]]) -> None:
        self._tensors = tensors

    def take(self, name: str) -> NDArray[np.float32]:
        return self._tensors.pop(f"model.{name}").astype(np.float32, copy=False)

    def norm(self, spec: Any, name: str) -> None:
        spec.gamma, spec.beta = self.take(f"{name}.weight"), self.take(f"{name}.bias")

    def linear(self, spec: Any, *fused: str) -> None:
        weights = [self.take(f"{name}.weight") for name in fused]
        biases = [
            np.zeros(len(weight), np.float32) if "k_proj" in name else self.take(f"{name}.bias")
            for name, weight in zip(fused, weights, strict=True)
        ]
        spec.weight, spec.bias = np.concatenate(weights), np.concatenate(biases)

    def attention(self, spec: Any, name: str, *groups: str) -> None:
        for linear, group in zip(spec.linear, (*groups, ["out"]), strict=True):
            self.linear(linear, *(f"{name}.{part}_proj" for part in group))
        self.norm(spec.layer_norm, f"{name}_layer_norm")


if __name__ == "__main__":
    run_filler(fetch)
