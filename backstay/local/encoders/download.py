"""Makes a model's folder from its published files. As a program it serves `programs.cached`."""

import hashlib
import json
import shutil
import tempfile
from pathlib import Path

import ml_dtypes  # noqa: F401 (it teaches NumPy bfloat16)
import msgspec
from huggingface_hub import get_hf_file_metadata, hf_hub_download, hf_hub_url
from safetensors.numpy import load_file

from backstay.local import LocalError
from backstay.local.encoders.graph import Head, graph_of
from backstay.local.programs import run_filler, say
from backstay.shared.encoder_files import GRAPH, MANIFEST, TOKENIZER, Job, Manifest

_CONFIG = "config.json"
_POOLING = "1_Pooling/config.json"
_WEIGHTS = "model.safetensors"
_MOST_TOKENS = 512
_ANSWER_SECONDS = 10


def fetch_encoder(directory: Path, model: str) -> None:
    try:
        directory.mkdir(parents=True, exist_ok=True)
        if Path(model).is_dir():
            _convert(Path(model), directory, model)
            return
        with tempfile.TemporaryDirectory(dir=directory) as source:
            _download(model, Path(source))
            _convert(Path(source), directory, model)
    except (OSError, KeyError, ValueError) as error:
        raise LocalError(f"Cannot convert {model}: {type(error).__name__}: {error}") from error


def _download(model: str, source: Path) -> None:
    say(f"Downloading {model}")
    try:
        # Without a network, a download would try for a long time before it said so.
        get_hf_file_metadata(hf_hub_url(model, _CONFIG), timeout=_ANSWER_SECONDS)
        hf_hub_download(model, _CONFIG, local_dir=source)
        pooling = [_POOLING] if _job_of(source) == "embedding" else []
        for name in (*pooling, TOKENIZER, _WEIGHTS):
            hf_hub_download(model, name, local_dir=source)
    except LocalError:
        raise
    except Exception as error:  # The hub's client lets through those of several libraries.
        raise LocalError(f"Cannot fetch {model} from huggingface.co: {error}") from error


def _job_of(source: Path) -> Job:
    config = json.loads((source / _CONFIG).read_bytes())
    if config["model_type"] not in ("bert", "xlm-roberta") or config["hidden_act"] != "gelu":
        raise LocalError(
            f"Only BERT and XLM-RoBERTa models with GELU can be converted, and this is a "
            f"{config['model_type']}. Serve it elsewhere, and set BACKSTAY_EMBEDDING_URL."
        )
    scores = config["architectures"][0].endswith("ForSequenceClassification")
    return "rerank" if scores else "embedding"


def _head_of(source: Path) -> Head:
    pooling = json.loads((source / _POOLING).read_bytes())
    if pooling.get("pooling_mode_cls_token"):
        return "first"
    if pooling.get("pooling_mode_mean_tokens"):
        return "mean"
    raise LocalError("Only a model that pools by its first token or by the mean can be converted.")


def _convert(source: Path, target: Path, model: str) -> None:
    job, config = _job_of(source), json.loads((source / _CONFIG).read_bytes())
    head = _head_of(source) if job == "embedding" else "score"
    graph = graph_of(config, load_file(source / _WEIGHTS), head).SerializeToString()
    (target / MANIFEST).unlink(missing_ok=True)
    (target / GRAPH).write_bytes(graph)
    shutil.copyfile(source / TOKENIZER, target / TOKENIZER)
    digest = hashlib.sha256(graph)
    digest.update((target / TOKENIZER).read_bytes())
    most_tokens = min(_MOST_TOKENS, config["max_position_embeddings"] - 2)
    manifest = Manifest(model, job, most_tokens, digest.hexdigest())
    (target / MANIFEST).write_bytes(msgspec.json.encode(manifest))


if __name__ == "__main__":
    run_filler(fetch_encoder)
