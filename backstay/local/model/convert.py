"""Turns SmolLM2's published files into one 8-bit GGUF file, without PyTorch."""

import json
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from gguf.utility import SafetensorsLocal
from numpy.typing import NDArray

_QUANTIZATION = gguf.GGMLQuantizationType.Q8_0


def convert(source: Path, target: Path) -> None:
    """`source` holds config.json, tokenizer.json and model.safetensors."""
    config = json.loads((source / "config.json").read_bytes())
    writer = gguf.GGUFWriter(target, "llama")
    _add_architecture(writer, config)
    _add_tokenizer(writer, config, json.loads((source / "tokenizer.json").read_bytes()))
    _add_tensors(writer, config, source / "model.safetensors")
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def _add_architecture(writer: gguf.GGUFWriter, config: dict[str, Any]) -> None:
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_Q8_0)
    writer.add_quantization_version(gguf.GGML_QUANT_VERSION)
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])


def _add_tokenizer(
    writer: gguf.GGUFWriter, config: dict[str, Any], tokenizer: dict[str, Any]
) -> None:
    ids = tokenizer["model"]["vocab"]
    tokens = sorted(ids, key=ids.get)
    kinds = [gguf.TokenType.NORMAL] * len(tokens)
    for added in tokenizer["added_tokens"]:
        if added["special"]:
            kinds[added["id"]] = gguf.TokenType.CONTROL
    writer.add_tokenizer_model("gpt2")  # llama.cpp's name for byte-level BPE.
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types(kinds)
    writer.add_token_merges(tokenizer["model"]["merges"])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)  # The chat template opens with it.


def _add_tensors(writer: gguf.GGUFWriter, config: dict[str, Any], path: Path) -> None:
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    head_size = config["hidden_size"] // config["num_attention_heads"]
    with SafetensorsLocal(path) as tensors:
        for published_name, tensor in tensors.items():
            name = names[published_name.removesuffix(".weight")] + ".weight"
            stored_as = gguf.GGMLQuantizationType[tensor.dtype]
            values = gguf.dequantize(tensor.mmap_bytes(), stored_as).reshape(tensor.shape)
            if name.endswith(("attn_q.weight", "attn_k.weight")):
                values = _pair_rotary_rows(values, head_size)
            if values.ndim == 1:  # Norms are small, and llama.cpp wants them in full.
                writer.add_tensor(name, values)
            else:
                quantized = gguf.quantize(values, _QUANTIZATION)
                writer.add_tensor(name, quantized, raw_dtype=_QUANTIZATION)


def _pair_rotary_rows(matrix: NDArray[np.float32], head_size: int) -> NDArray[np.float32]:
    """Transformers rotates a head's row i with row i + half. llama.cpp rotates neighbours."""
    halves = np.arange(len(matrix)).reshape(-1, 2, head_size // 2)
    return matrix[halves.transpose(0, 2, 1).ravel()]
