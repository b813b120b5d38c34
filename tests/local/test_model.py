import json
import socket
import struct
import sys
import threading
from hashlib import sha256
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

import gguf
import httpx
import numpy as np
import pytest

from backstay.local import LocalError
from backstay.local.model import CONTEXT_TOKENS, MODEL_NAME, local_model
from backstay.local.model.server import FALLBACK_REPOSITORY, REPOSITORY, weights_file

WIDTH = 32
# Row i holds the number i, which BF16 stores exactly.
ROWS = np.arange(WIDTH, dtype=np.float32).repeat(WIDTH).reshape(WIDTH, WIDTH)


def safetensors(tensors):
    header, body = {}, b""
    for name, values in tensors.items():
        data = (values.view(np.uint32) >> 16).astype("<u2").tobytes()
        offsets = [len(body), len(body) + len(data)]
        header[name] = {"dtype": "BF16", "shape": values.shape, "data_offsets": offsets}
        body += data
    encoded = json.dumps(header).encode()
    return struct.pack("<Q", len(encoded)) + encoded + body


TINY_MODEL = {
    "config.json": json.dumps(
        {
            "max_position_embeddings": 64,
            "num_hidden_layers": 1,
            "hidden_size": WIDTH,
            "intermediate_size": WIDTH,
            "num_attention_heads": 8,
            "num_key_value_heads": 8,
            "rms_norm_eps": 1e-5,
            "rope_theta": 10000,
            "bos_token_id": 0,
            "eos_token_id": 0,
        }
    ).encode(),
    "tokenizer.json": json.dumps(
        {
            "added_tokens": [{"id": 0, "special": True}],
            "model": {"vocab": {"aa": 2, "<end>": 0, "a": 1}, "merges": ["a a"]},
        }
    ).encode(),
    "model.safetensors": safetensors(
        {
            "model.layers.0.self_attn.q_proj.weight": ROWS,
            "model.layers.0.self_attn.v_proj.weight": ROWS,
            "model.norm.weight": ROWS[3],
        }
    ),
}


class Hub(BaseHTTPRequestHandler):
    def do_HEAD(self):
        repository, _, file = self.path[1:].partition("/resolve/main/")
        self.server.asked.add(repository)
        status = self.server.statuses.get(repository, 404)
        body = TINY_MODEL[file] if status == 200 else b""
        self.send_response(status)
        self.send_header("X-Repo-Commit", "0" * 40)
        self.send_header("ETag", sha256(body).hexdigest())
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        return body

    def do_GET(self):
        self.wfile.write(self.do_HEAD())

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(tmp_path, monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.statuses = {REPOSITORY: 200, FALLBACK_REPOSITORY: 200}
        server.asked = set()
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("HF_HOME", str(tmp_path / "hub"))
        monkeypatch.setenv("BACKSTAY_CACHE_DIR", str(tmp_path / "cache"))
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def test_the_model_is_downloaded_aloud_and_converted_once(hub, capfd):
    weights = weights_file()
    assert "100% of" in capfd.readouterr().err
    assert [path.name for path in weights.parent.glob("[!.]*")] == ["SmolLM2-360M-Instruct.gguf"]
    hub.asked.clear()
    assert weights_file() == weights
    assert not hub.asked

    reader = gguf.GGUFReader(weights)
    assert reader.fields["tokenizer.ggml.tokens"].contents() == ["<end>", "a", "aa"]
    assert reader.fields["tokenizer.ggml.token_type"].contents() == [3, 1, 1]
    values = {t.name: gguf.dequantize(t.data, t.tensor_type).round() for t in reader.tensors}
    assert values["blk.0.attn_q.weight"][:8, 0].tolist() == [0, 2, 1, 3, 4, 6, 5, 7]
    assert (values["blk.0.attn_v.weight"] == ROWS).all()
    assert (values["output_norm.weight"] == ROWS[3]).all()


@pytest.mark.parametrize("refusal", [401, 403, 404])
def test_a_refusal_brings_the_smaller_model_and_every_use_says_so(hub, capfd, refusal):
    hub.statuses[REPOSITORY] = refusal
    for _ in range(2):
        assert gguf.GGUFReader(weights_file()).tensors
        assert f"Using {FALLBACK_REPOSITORY}" in capfd.readouterr().err


def test_another_failure_does_not_bring_the_smaller_model(hub):
    hub.statuses[REPOSITORY] = 501
    with pytest.raises(LocalError, match="--model-url"):
        weights_file()
    assert FALLBACK_REPOSITORY not in hub.asked


def test_without_the_extra_it_says_how_to_install_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "gguf", None)
    with pytest.raises(LocalError, match=r"pip install '\.\[demo\]'"), local_model():
        pass


@pytest.mark.slow
def test_a_server_that_cannot_load_the_model_quotes_its_log(tmp_path, monkeypatch):
    (tmp_path / "empty.gguf").touch()
    monkeypatch.setattr("backstay.local.model.server.weights_file", lambda: tmp_path / "empty.gguf")
    with pytest.raises(LocalError, match="failed to load model"), local_model():
        pass


def tool(name, description, **types):
    properties = {parameter: {"type": kind} for parameter, kind in types.items()}
    parameters = {"type": "object", "properties": properties, "required": list(types)}
    function = {"name": name, "description": description, "parameters": parameters}
    return {"type": "function", "function": function}


INSTRUCTIONS = "You help a shop's customers. Look an order up before you answer. Be brief."
TOOLS = [
    tool("shop__order_status", "Look up the status of an order.", order_id="string"),
    tool(
        "shop__refund_order",
        "Refund an amount of money for an order.",
        order_id="string",
        amount="number",
    ),
]


@pytest.mark.slow
@pytest.mark.timeout(900)
@pytest.mark.parametrize("tools", [TOOLS, TOOLS[::-1]], ids=["status first", "refund first"])
def test_the_real_model_calls_the_right_tool_and_answers_from_its_result(tools):
    with local_model() as url, httpx.Client(base_url=url, timeout=300, trust_env=False) as client:

        def reply_to(*messages):
            messages = [{"role": "system", "content": INSTRUCTIONS}, *messages]
            request = {"model": MODEL_NAME, "messages": messages, "tools": tools}
            return client.post("/chat/completions", json=request).json()["choices"][0]["message"]

        def call_in(reply):
            (call,) = reply["tool_calls"]
            return call["function"]["name"], json.loads(call["function"]["arguments"])

        question = {"role": "user", "content": "Where is order A-1001?"}
        reply = reply_to(question)
        assert call_in(reply) == ("shop__order_status", {"order_id": "A-1001"})
        result = {
            "role": "tool",
            "tool_call_id": reply["tool_calls"][0]["id"],
            "content": '{"order_id": "A-1001", "status": "shipped", "arrives": "Friday"}',
        }
        answer = reply_to(question, reply, result)
        assert "Friday" in answer["content"]
        assert not answer.get("tool_calls")

        refund = reply_to({"role": "user", "content": "Refund 20 dollars for order A-1001."})
        assert call_in(refund) == ("shop__refund_order", {"order_id": "A-1001", "amount": 20})

        properties = client.get(url.removesuffix("v1") + "props").json()
        assert properties["default_generation_settings"]["n_ctx"] == CONTEXT_TOKENS

    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.1", urlsplit(url).port))
