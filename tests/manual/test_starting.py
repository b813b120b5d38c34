"""From an empty folder to a mesh that answers. Each of these starts its own."""

import json
import subprocess
from contextlib import contextmanager

import pytest

from backstay import Client
from backstay.local.child import spawn, stop
from tests.manual.pages import block, examples
from tests.manual.reader import STRICT, Reader
from tests.support.waiting import eventually

pytestmark = pytest.mark.slow


@contextmanager
def serving(reader, example):
    """Its commands, of which one stays up. Gives mesh.json."""
    *before, serve = (each for each in example.commands if not each.startswith("#"))
    reader.shell(*before)
    listing, log = reader.folder / ".backstay/mesh.json", reader.folder / "log"

    def has_started():
        assert process.poll() is None, log.read_text()
        return listing.exists()

    with log.open("w") as file:
        options = {"env": reader.variables, "stdout": file, "stderr": subprocess.STDOUT}
        process = spawn([*STRICT, f"exec env {serve}"], cwd=reader.folder, **options)
    try:
        eventually(has_started, seconds=240)
        yield json.loads(listing.read_text())
    finally:
        stop(process, seconds=90)


@pytest.mark.parametrize(
    "example", [block(page, "backstay init") for page in ("README.md", "commands.md")], ids=str
)
def test_a_new_project_is_served(tmp_path, shopkeeper, example):
    with (
        serving(Reader(tmp_path), example.where({"http://localhost:11434/v1": shopkeeper.url})),
        Client.local(tmp_path / ".backstay") as client,
    ):
        assert client.start("shop.chat", {"message": "Hi"}).result() == {"text": "Hello."}
    assert shopkeeper.requests[-1]["model"] == "qwen3"


@examples("operations.md", commands="openssl req", program="ssl_channel_credentials")
def test_mutual_tls(tmp_path, shopkeeper, commands, program):
    (reader := Reader(tmp_path)).shell("backstay init my-agents", MODEL_URL=shopkeeper.url)
    with serving(reader, commands) as info:
        names = {"target": info["grpc"]["agent-server"][1], "token": info["adminToken"]}
        with reader.python(program, **names)["client"] as client:
            assert client.start("shop.chat", {"message": "Hi"}).result() == {"text": "Hello."}


@examples("mcp.md", config="get-env", commands="npm install")
def test_a_server_is_installed_and_pinned(tmp_path, config, commands):
    reader = Reader(tmp_path)
    reader.write("backstay.yaml", config.text)
    reader.write("package.json", "{}")  # Or npm looks for one in the folders above.

    reader.shell(commands, npm_config_ignore_scripts="true", npm_config_audit="false")

    assert "get-sum" in json.loads((tmp_path / "mcp-pins.json").read_text())["demo"]
