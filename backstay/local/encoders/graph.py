"""Turns a published BERT or XLM-RoBERTa into one 8-bit ONNX graph, without PyTorch.

The graph takes one text, unpadded, so a result never depends on what else was being encoded.
"""

from collections.abc import Mapping
from typing import Any, Literal

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper

# What the graph gives: a vector, from the first token or the mean of all, or one score.
Head = Literal["first", "mean", "score"]

_RUNTIME = "com.microsoft"  # ONNX Runtime's own fused operators.


def graph_of(
    config: Mapping[str, Any], weights: Mapping[str, NDArray[Any]], head: Head
) -> onnx.ModelProto:
    graph = _Graph(config, weights)
    states = graph.embeddings()
    for layer in range(config["num_hidden_layers"]):
        states = graph.layer(states, f"encoder.layer.{layer}")
    return graph.finished(graph.head(states, head))


class _Graph:
    def __init__(self, config: Mapping[str, Any], weights: Mapping[str, NDArray[Any]]) -> None:
        self._config = config
        self._weights = {
            name.removeprefix("bert.").removeprefix("roberta."): values
            for name, values in weights.items()
        }
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[onnx.TensorProto] = []

    def embeddings(self) -> str:
        table, scales = _quantized(self._weight("embeddings.word_embeddings.weight"), 127)
        words = self._node("Cast", self._rows(table, "tokens"), to=onnx.TensorProto.FLOAT)
        words = self._node("Mul", words, self._rows(scales, "tokens"))
        places = self._weight("embeddings.position_embeddings.weight")
        if self._config["model_type"] != "bert":  # RoBERTa counts from after its padding token.
            places = places[self._config["pad_token_id"] + 1 :]
        segments = self._rows(self._weight("embeddings.token_type_embeddings.weight"), "segments")
        total = self._node("Sum", words, self._rows(places, "positions"), segments)
        return self._normalized(total, "embeddings")

    def layer(self, states: str, name: str) -> str:
        parts = (
            self._dense(states, f"{name}.attention.self.{part}")
            for part in ("query", "key", "value")
        )
        heads = self._config["num_attention_heads"]
        attended = self._node("MultiHeadAttention", *parts, domain=_RUNTIME, num_heads=heads)
        states = self._residual(states, attended, f"{name}.attention.output")
        inner = self._dense(states, f"{name}.intermediate.dense")
        return self._residual(states, self._node("Gelu", inner, domain=_RUNTIME), f"{name}.output")

    def head(self, states: str, head: Head) -> str:
        if head == "mean":
            return self._node("ReduceMean", states, axes=[1], keepdims=0)
        first = self._node("Gather", states, self._constant(np.array(0)), axis=1)
        if head == "first":
            return first
        is_bert = self._config["model_type"] == "bert"
        pooled = self._dense(first, "pooler.dense" if is_bert else "classifier.dense")
        last = "classifier" if is_bert else "classifier.out_proj"
        return self._dense(self._node("Tanh", pooled), last)

    def finished(self, output: str) -> onnx.ModelProto:
        inputs = [
            helper.make_tensor_value_info(name, onnx.TensorProto.INT64, [1, "length"])
            for name in ("tokens", "segments", "positions")
        ]
        outputs = [helper.make_tensor_value_info(output, onnx.TensorProto.FLOAT, [1, "width"])]
        return helper.make_model(
            helper.make_graph(self._nodes, "encoder", inputs, outputs, self._constants),
            ir_version=8,
            opset_imports=[helper.make_opsetid("", 17), helper.make_opsetid(_RUNTIME, 1)],
        )

    def _residual(self, states: str, change: str, name: str) -> str:
        return self._normalized(
            self._node("Add", states, self._dense(change, f"{name}.dense")), name
        )

    def _dense(self, states: str, name: str) -> str:
        # Seven bits: with eight, the sums overflow on processors that lack VNNI.
        matrix, scales = _quantized(self._weight(f"{name}.weight"), 63)
        constants = self._constant(matrix.T), self._constant(scales[:, 0])
        bias = self._constant(self._weight(f"{name}.bias"))
        return self._node("DynamicQuantizeMatMul", states, *constants, "", bias, domain=_RUNTIME)

    def _normalized(self, states: str, name: str) -> str:
        scale, bias = (
            self._constant(self._weight(f"{name}.LayerNorm.{part}")) for part in ("weight", "bias")
        )
        epsilon = self._config["layer_norm_eps"]
        return self._node("LayerNormalization", states, scale, bias, epsilon=epsilon)

    def _rows(self, table: NDArray[Any], indices: str) -> str:
        return self._node("Gather", self._constant(table), indices)

    def _weight(self, name: str) -> NDArray[np.float32]:
        return self._weights[name].astype(np.float32)

    def _constant(self, values: NDArray[Any]) -> str:
        self._constants.append(numpy_helper.from_array(values, f"c{len(self._constants)}"))
        return self._constants[-1].name

    def _node(self, operator: str, *inputs: str, **attributes: Any) -> str:
        output = f"n{len(self._nodes)}"
        self._nodes.append(helper.make_node(operator, inputs, [output], **attributes))
        return output


def _quantized(
    matrix: NDArray[np.float32], largest: int
) -> tuple[NDArray[np.int8], NDArray[np.float32]]:
    """Whole numbers, and a scale for each row. It uses `matrix` up."""
    reach = np.maximum(matrix.max(axis=1, keepdims=True), -matrix.min(axis=1, keepdims=True))
    scales = np.maximum(reach, np.float32(1e-12)) / largest
    matrix /= scales
    return matrix.round(out=matrix).astype(np.int8), scales
