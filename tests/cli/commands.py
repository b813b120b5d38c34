"""The `backstay` command, and the processes that it starts."""

import os
import socket
import subprocess
from pathlib import Path

from tests.support.mesh import BACKSTAY, clean_environment

SERVICES = {"gateway", "agent-server", "tool-host", "session-store", "memory-service"}


def backstay(*arguments, cwd=None, **variables):
    return subprocess.run(
        [*BACKSTAY, *map(str, arguments)],
        env=clean_environment(**variables),
        cwd=cwd,
        capture_output=True,
        text=True,
        timeout=280,
        check=False,
    )


def output(finished):
    assert finished.returncode == 0, finished.stderr
    return finished.stdout


def complaint(finished, status=1):
    assert finished.returncode == status, finished.stderr
    assert "traceback" not in finished.stderr.lower()
    return finished.stderr


def all_pids(info):
    return [pid for pids in info["pids"].values() for pid in pids]


def is_alive(pid):
    """One that has ended, and that nobody has waited for yet, has no command line."""
    try:
        return bool(Path(f"/proc/{pid}/cmdline").read_bytes())
    except OSError:
        return False


def environment_of(pid):
    variables = os.fsdecode(Path(f"/proc/{pid}/environ").read_bytes()).split("\0")
    return dict(variable.split("=", 1) for variable in variables if variable)


def listener():
    return socket.create_server(("127.0.0.1", 0))
