"""Runs llama-server on the demo's model."""

import http.client
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from importlib.util import find_spec
from pathlib import Path

from backstay.local import LocalError
from backstay.local.child import free_port, spawn, stop
from backstay.local.programs import cached, llama_bin, say

MODEL_NAME = "smollm2"
CONTEXT_TOKENS = 8192

REPOSITORY = "HuggingFaceTB/SmolLM2-360M-Instruct"
FALLBACK_REPOSITORY = "HuggingFaceTB/SmolLM2-135M-Instruct"

_CACHE_ENTRY = "smollm2-q8-1"  # Count up when the conversion changes.
_START_SECONDS = 120
_OPTIONS = [
    *("--host", "127.0.0.1", "--offline", "--no-ui", "--no-slots"),
    *("--alias", MODEL_NAME, "--ctx-size", str(CONTEXT_TOKENS)),
    *("--jinja", "--chat-template-file", str(Path(__file__).with_name("chat.jinja"))),
    # The same question gets the same answer: no sampling, and no batch shared with another.
    *("--temperature", "0", "--parallel", "1"),
    *("--n-predict", "512"),  # Without sampling, a small model can repeat itself for ever.
    *("--cache-ram", "0"),  # Old prompts would otherwise be kept in up to 8 GiB.
]


@contextmanager
def local_model() -> Iterator[str]:
    """Yields the base URL of a ready OpenAI-compatible server. Enter it in the main thread."""
    weights = weights_file()
    program = llama_bin() / "llama-server"
    port = free_port()
    with tempfile.TemporaryDirectory(prefix="backstay-model-") as home:
        log = Path(home) / "llama-server.log"
        with log.open("wb") as output:
            server = spawn(
                [program, "--model", weights, "--port", str(port), *_OPTIONS],
                env={"HOME": home},
                cwd=home,
                stdout=output,
                stderr=output,
            )
        try:
            _await_health(server, port, log)
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            stop(server)


def weights_file() -> Path:
    if not all(map(find_spec, ("gguf", "huggingface_hub", "numpy"))):
        raise LocalError(
            "The local model needs the `demo` extra. In Backstay's checkout, run "
            "`pip install '.[demo]'`; or pass --model-url to use a model server of your own."
        )
    directory = cached(_CACHE_ENTRY, "backstay.local.model.download")
    if (weights := directory / file_name(REPOSITORY)).exists():
        return weights
    say(
        f"Using {FALLBACK_REPOSITORY}, which calls tools less reliably, because the hub refused "
        f"{REPOSITORY}. To ask again, delete {directory}"
    )
    return directory / file_name(FALLBACK_REPOSITORY)


def file_name(repository: str) -> str:
    return f"{repository.partition('/')[2]}.gguf"


def _await_health(server: subprocess.Popen[bytes], port: int, log: Path) -> None:
    deadline = time.monotonic() + _START_SECONDS
    while not _is_healthy(port):
        if server.poll() is not None or time.monotonic() > deadline:
            ending = log.read_text(errors="replace").splitlines()[-10:]
            advice = "Mend that, or pass --model-url to use a model server of your own."
            raise LocalError(
                "\n".join(["llama-server did not start. Its log ends:", *ending, advice])
            )
        time.sleep(0.05)


def _is_healthy(port: int) -> bool:
    with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=5)) as connection:
        try:
            connection.request("GET", "/health")
            return connection.getresponse().status == http.client.OK
        except OSError:
            return False
