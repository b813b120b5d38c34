"""The real engines, each installed once into the cache, in the version that was tested."""

import platform
import shutil
import subprocess
import sys
import venv
from pathlib import Path

from backstay.local import LocalError
from backstay.local.programs import cached, install, node_bin, run_filler, say
from tests.support.npm import node_modules

_ARCH = {"x86_64": "x64", "aarch64": "arm64"}[platform.machine()]

VERSIONS = {
    "claude": "0.117.1",
    "codex": "2.14.1",
    "copilot": "1.0.102",
    "crush": "0.46.1",
    "dsh": "0.2.1rc2",
    "gemini": "0.72.0",
    "goose": "1.52.0",
    "hermes": "0.19.0",
    "omp": "18.2.3",
    "opencode": "1.19.5",
    "pi": "1.11.0",
    "qwen": "0.24.4",
}
_SCRIPTS = {
    "claude": "@agentclientprotocol/claude-agent-acp",
    "codex": "@agentclientprotocol/codex-acp",
    "copilot": "@github/copilot",
    "gemini": "@google/gemini-cli",
    "omp": "@oh-my-pi/pi-coding-agent",
    "pi": "@earendil-works/pi-coding-agent",
    "qwen": "@qwen-code/qwen-code",
}
# Their wrappers need an install script, or hold an older program.
_BINARIES = {"goose": f"@aaif/goose-binary-linux-{_ARCH}", "opencode": f"opencode-linux-{_ARCH}"}
_BUN = f"@oven/bun-linux-{_ARCH.replace('arm64', 'aarch64')}"
_WHEELS = {"dsh": "deepseek-harness-sdk", "hermes": "hermes-agent[acp,mcp]"}


def folders_of(engine):
    """What `BACKSTAY_ENGINE_PATH` has to list for it."""
    version = VERSIONS[engine]
    if package := _SCRIPTS.get(engine):
        runtime = _binary(_BUN, "1.5.0") if engine == "omp" else node_bin()
        return [node_modules(f"{package}@{version}") / ".bin", runtime]
    if package := _BINARIES.get(engine):
        return [_binary(package, version)]
    if package := _WHEELS.get(engine):
        return [cached(f"{engine}-{version}", __name__, f"{package}=={version}") / "bin"]
    return [install(engine, f"{engine}={version}")]


def stand_ins(folder):
    """A folder with the stand-in as `cursor-agent`, and a `qwen` that cannot start."""
    shutil.copy(Path(__file__).with_name("stand_in.py"), folder / "cursor-agent")
    (folder / "qwen").write_text("#!/bin/sh\necho 'No licence was found.' >&2\nexit 3\n")
    for each in folder.iterdir():
        each.chmod(0o755)
    (folder / "python3").symlink_to(sys.executable)
    return folder


def _binary(package, version):
    return node_modules(f"{package}@{version}") / package / "bin"


def _install_wheel(directory, requirement):
    say(f"Fetching {requirement}, this once")
    venv.create(directory, with_pip=True, symlinks=True)
    command = [directory / "bin/pip", "install", "--quiet", requirement]
    if subprocess.run(command, stdout=sys.stderr).returncode:
        raise LocalError(f"Cannot fetch {requirement}.")


if __name__ == "__main__":
    run_filler(_install_wheel)
