"""The MCP servers that stand behind the tests' mesh."""

import socket
import subprocess
import sys
from pathlib import Path

from backstay.local.child import free_port, spawn, stop
from backstay.local.programs import node_bin
from tests.support.npm import node_environment, node_modules
from tests.support.waiting import eventually

PACKAGES = (
    "@modelcontextprotocol/server-everything@2026.8.31",
    "@modelcontextprotocol/conformance@0.1.16",
)
# The reference server has no setting for its address, and would listen on every one.
_ON_LOOPBACK = (
    "data:text/javascript,import net from 'node:net'; const {listen} = net.Server.prototype;"
    "net.Server.prototype.listen = function (port, done) {"
    "return listen.call(this, port, '127.0.0.1', done) }"
)


def reference_command(transport):
    program = node_modules(*PACKAGES) / ".bin/mcp-server-everything"
    return [str(node_bin() / "node"), "--import", _ON_LOOPBACK, str(program), transport]


def unruly_command(folder):
    folder.mkdir(exist_ok=True)
    (folder / "calls").touch()
    (folder / "calls").chmod(0o666)  # Under root, a sandbox is nobody.
    return [sys.executable, "-I", "-S", str(Path(__file__).with_name("unruly.py")), str(folder)]


class HttpServer:
    def __init__(self, command, env, port, path):
        self._command, self._env, self._port = command, env, port
        self.url = f"http://127.0.0.1:{port}{path}"

    @classmethod
    def reference(cls, home, transport, path):
        port = free_port()
        return cls(reference_command(transport), node_environment(home, PORT=str(port)), port, path)

    @classmethod
    def unruly(cls, folder, how):
        port = free_port()
        return cls([*unruly_command(folder), how, str(port)], {}, port, "/")

    def __enter__(self):
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        self.process = spawn(self._command, env=self._env, **quiet)
        eventually(lambda: is_open(self._port), seconds=60)
        return self

    def __exit__(self, *_):
        stop(self.process)

    def restart(self):
        stop(self.process)
        self.__enter__()


def is_open(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
