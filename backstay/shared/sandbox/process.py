"""Starting a command in a sandbox, and ending it with all that it started."""

import asyncio
import json
import os
import platform
import shutil
import socket
import sys
import threading
from asyncio.subprocess import PIPE, Process
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryFile
from typing import Self

from backstay.errors import BackstayError, Code
from backstay.shared.limits import MIB
from backstay.shared.sandbox.mounts import (
    NOBODY,
    PYTHON,
    WARDEN,
    Folder,
    hand_over,
    mount_options,
    name_service,
)
from backstay.shared.sandbox.syscalls import MACHINES, seccomp_filter
from backstay.shared.settings import SandboxSettings, read_settings

_SOCKET = "/run/backstay/bridge.sock"
_ENVIRONMENT = {"PATH": "/usr/local/bin:/usr/bin:/bin", "HOME": "/tmp", "LANG": "C.UTF-8"}
_ISOLATION = (
    *("--unshare-ipc", "--unshare-pid", "--unshare-uts", "--unshare-cgroup-try"),
    *("--hostname", "sandbox", "--as-pid-1", "--die-with-parent", "--new-session"),
    *("--cap-drop", "ALL"),
)
_AS_ROOT = ("--cap-add", "CAP_SETUID", "--cap-add", "CAP_SETGID")  # For the warden to leave root.


@dataclass(frozen=True)
class Limits:
    memory_bytes: int = 4096 * MIB  # Of all processes together.
    processes: int = 1024  # Threads count.
    scratch_bytes: int = 512 * MIB  # Of each folder that is held in memory.


@dataclass(frozen=True)
class Bridge:
    """Connections to `port` on the sandbox's loopback go to `socket`, which is listening."""

    socket: Path
    port: int


class Sandboxed:
    """A command that runs. As a context manager, it is stopped at the end."""

    def __init__(self, process: Process, control: socket.socket) -> None:
        assert process.stdin and process.stdout and process.stderr  # noqa: PT018
        self.stdin, self.stdout, self.stderr = process.stdin, process.stdout, process.stderr
        self.pid = process.pid
        self.out_of_memory = False  # Known once `wait` has returned.
        self._process = process
        self._control = control

    @property
    def returncode(self) -> int | None:
        return self._process.returncode

    async def wait(self) -> int:
        """The command's status, or 128 plus a signal. Nothing in the sandbox is left by then."""
        status = await self._process.wait()
        with suppress(OSError), self._control:
            self.out_of_memory |= self._control.recv(64) == b"memory"
        return status

    def kill(self) -> None:
        with suppress(OSError):
            self._control.shutdown(socket.SHUT_WR)

    async def stop(self) -> int:
        """Kills everything and waits. Output that nobody is reading is dropped."""
        self.kill()
        self.stdin.close()
        # A pipe that is full would keep `wait` waiting. Nothing waits long for these, since
        # asyncio forgets a stream's reader who began just as another was being woken.
        draining = [asyncio.create_task(_discard(pipe)) for pipe in (self.stdout, self.stderr)]
        try:
            status = await self.wait()
            await asyncio.wait(draining, timeout=1)
            return status
        finally:
            for task in draining:
                task.cancel()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.stop()


async def _discard(pipe: asyncio.StreamReader) -> None:
    with suppress(RuntimeError, OSError):  # It has a reader.
        while await pipe.read(MIB):
            pass


async def start(
    command: Sequence[str | Path],
    *,
    readable: Sequence[Folder] = (),
    writable: Sequence[Folder] = (),
    shared: Sequence[Folder] = (),
    emptied: Sequence[Path] = (),
    scratch: Sequence[str] = (),
    network: bool = False,
    env: Mapping[str, str] | None = None,
    cwd: str | Path = "/tmp",
    bridge: Bridge | None = None,
    limits: Limits = Limits(),
    line_bytes: int = 16 * MIB,
) -> Sandboxed:
    """Raises SANDBOX_UNAVAILABLE, or FileNotFoundError if `command` cannot be started in there.

    /tmp, /dev/shm and each of `scratch` are empty folders in memory. Each of `emptied` is
    read-only, and holds only what is shown below it. `network` is the host's. `env` adds to PATH,
    HOME and LANG, and shows on no command line. Read both `stdout` and `stderr`, or they will
    fill. Under root the command runs as nobody, who must be able to read `readable`, though not
    to reach it, and is given `writable`. `shared` is writable too, but keeps its owners.
    Everything dies with the calling thread.
    """
    program = await asyncio.to_thread(_bubblewrap)
    scratch = ["/tmp", "/dev/shm", *scratch]
    bridged = [(bridge.socket, _SOCKET)] if bridge else []
    if root := os.getuid() == 0:
        for folder in (*writable, *bridged):
            await asyncio.to_thread(hand_over, folder)
    orders = {
        "command": [*map(str, command)],
        "env": {**_ENVIRONMENT, **(env or {})},
        "cwd": str(cwd),
        "account": NOBODY,
        "port": bridge and bridge.port,
        "socket": _SOCKET,
        "memory": limits.memory_bytes,
        "processes": limits.processes,
        "scratch": scratch,
    }
    readable = [*readable, *bridged, *(name_service() if network else ())]
    options = [
        *_ISOLATION,
        *(_AS_ROOT if root else ["--unshare-user"]),
        *(() if network else ["--unshare-net"]),
        *mount_options(readable, [*writable, *shared], emptied, scratch, limits.scratch_bytes),
    ]
    control, theirs = socket.socketpair()
    control.setblocking(False)
    try:
        with theirs:
            sandboxed = Sandboxed(await _launch(program, options, theirs, line_bytes), control)
    except BaseException:
        control.close()
        raise
    try:
        await _give(orders, sandboxed, control)
    except BaseException:
        await sandboxed.stop()
        raise
    return sandboxed


async def why_unavailable() -> str | None:
    """Tries a sandbox. None if it works."""
    try:
        async with await start([PYTHON, "-V"]):
            return None
    except BackstayError as refusal:
        return refusal.message


def fetch_ahead() -> None:
    """In the background, so that the first program to run needs no network."""

    def fetch() -> None:
        with suppress(BackstayError):  # That program tries again, and is told why not.
            _bubblewrap()

    threading.Thread(target=fetch, daemon=True).start()


async def _launch(program: str, options: list[str], control: socket.socket, limit: int) -> Process:
    with TemporaryFile(buffering=0) as rules:
        rules.write(seccomp_filter())
        rules.seek(0)
        try:
            return await asyncio.create_subprocess_exec(
                *(program, *options, "--seccomp", str(rules.fileno()), "--chdir", "/"),
                *(str(PYTHON), "-I", "-S", WARDEN, str(control.fileno())),
                env={"LD_LIBRARY_PATH": os.environ.get("LD_LIBRARY_PATH", "")},
                stdin=PIPE,
                stdout=PIPE,
                stderr=PIPE,
                pass_fds=(rules.fileno(), control.fileno()),
                limit=limit,
                start_new_session=True,  # Ctrl-C is for the service, which drains first.
            )
        except OSError as error:
            raise _unavailable(f"{program} cannot be run: {error.strerror}.") from None


async def _give(orders: Mapping[str, object], to: Sandboxed, control: socket.socket) -> None:
    loop, answer = asyncio.get_running_loop(), b""
    with suppress(ConnectionError):
        await loop.sock_sendall(control, json.dumps(orders).encode() + b"\n")
        answer = await loop.sock_recv(control, 1)
    if not answer:
        complaint = (await to.stderr.read()).decode(errors="replace").strip()
        raise _unavailable(f"bubblewrap did not start ({complaint[-300:]}).")
    if answer != b"\n":
        answer += await loop.sock_recv(control, 4096)
        raise FileNotFoundError(answer.decode(errors="replace").strip())


def _bubblewrap() -> str:
    if sys.platform != "linux" or platform.machine() not in MACHINES:
        raise _unavailable("it needs Linux, on x86_64 or aarch64.")
    settings = read_settings(SandboxSettings)
    if found := shutil.which(settings.bubblewrap or "bwrap"):
        return found
    if settings.bubblewrap or not settings.fetch_bubblewrap:
        raise _unavailable("install bubblewrap, or set BACKSTAY_BUBBLEWRAP to its program, bwrap.")
    from backstay.local import LocalError
    from backstay.local.programs import install

    try:
        return str(install("bubblewrap", "bubblewrap") / "bwrap")
    except LocalError as error:
        raise _unavailable(str(error).splitlines()[0]) from None


def _unavailable(reason: str) -> BackstayError:
    return BackstayError(Code.SANDBOX_UNAVAILABLE, f"No sandbox is available: {reason}")
