"""Process 1 of a sandbox. When it ends, the kernel kills everything else in there.

It reads its orders from a socket, starts the command, and ends with that command, when the
socket closes, or when the sandbox holds too much memory. No signal from inside reaches it.
It can import only the standard library.
"""

import ctypes
import json
import os
import resource
import select
import signal
import socket
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path
from typing import Any

_CLONE_NEWUSER = 0x10000000
_PR_SET_PDEATHSIG = 1
_PR_SET_DUMPABLE = 4
_WATCH_SECONDS = 0.05
_BYTES_PER_FILE = 1024  # What the kernel holds for an empty file in memory.
_HELD = (b"RssAnon:", b"RssShmem:", b"VmSwap:", b"VmPTE:")
_MAX_OPEN_FILES = 4096


def main(descriptor: str) -> int:
    control = socket.socket(fileno=int(descriptor))
    control.set_inheritable(False)
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    orders = json.loads(control.makefile("rb").readline())
    _give_up_rights(orders["account"])
    listener = orders["port"] and socket.create_server(("127.0.0.1", orders["port"]))
    try:
        command = subprocess.Popen(
            orders["command"],
            env=orders["env"],
            cwd=orders["cwd"],
            preexec_fn=lambda: _limit(orders["processes"]),
        )
    except OSError as error:
        control.sendall(f"{error.filename}: {error.strerror}\n".encode())
        return 127
    control.sendall(b"\n")
    if listener:
        threading.Thread(target=_bridge, args=(listener, orders["socket"]), daemon=True).start()
    return _watch(command.pid, control, orders)


def _give_up_rights(account: int) -> None:
    libc = ctypes.CDLL(None, use_errno=True)
    Path("/proc/self/oom_score_adj").write_text("1000")
    if os.getuid() == 0:
        # Root owns the devices, and is exempt from the limit on processes.
        os.setgroups([])
        os.setgid(account)
        os.setuid(account)
    # Processes are counted per namespace. In one that maps no user, no further one can be made.
    if libc.unshare(_CLONE_NEWUSER):
        sys.exit(f"No user namespace can be made: {os.strerror(ctypes.get_errno())}")
    libc.prctl(_PR_SET_DUMPABLE, ctypes.c_ulong(0))  # So that nothing may trace this process.
    libc.prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL))  # A change of user clears it.


def _limit(processes: int) -> None:
    os.nice(5)  # The warden and the services come first.
    for kind, most in (
        (resource.RLIMIT_NPROC, processes),
        (resource.RLIMIT_NOFILE, _MAX_OPEN_FILES),
        (resource.RLIMIT_CORE, 0),
    ):
        with suppress(ValueError):  # It is lower already.
            resource.setrlimit(kind, (most, most))


def _watch(command: int, control: socket.socket, orders: dict[str, Any]) -> int:
    told, ended = control.fileno(), os.pidfd_open(command)
    while told not in select.select([told, ended], [], [], _WATCH_SECONDS)[0]:
        while (child := os.waitpid(-1, os.WNOHANG))[0]:
            if child[0] == command:
                status = os.waitstatus_to_exitcode(child[1])
                return status if status >= 0 else 128 - status
        if _memory(orders["scratch"]) > orders["memory"]:
            control.sendall(b"memory")
            break
    return 128 + signal.SIGKILL


def _memory(scratch: list[str]) -> int:
    files = sum(each.f_files - each.f_ffree for each in map(os.statvfs, scratch))
    return files * _BYTES_PER_FILE + sum(map(_held_by, Path("/proc").glob("[0-9]*")))


def _held_by(process: Path) -> int:
    with suppress(OSError):  # It has just ended.
        # A thread that has ended shows no memory, though the others of its process go on.
        for thread in (process / "task").iterdir():
            lines = (thread / "status").read_bytes().split(b"\n")
            if held := [int(line.split()[1]) for line in lines if line.startswith(_HELD)]:
                return sum(held) * 1024
    return 0


def _bridge(listener: socket.socket, path: str) -> None:
    while True:
        with suppress(OSError, RuntimeError):  # Out of files or threads: that connection is lost.
            threading.Thread(target=_join, args=(listener.accept()[0], path), daemon=True).start()


def _join(inner: socket.socket, path: str) -> None:
    with inner, socket.socket(socket.AF_UNIX) as outer, suppress(OSError, RuntimeError):
        inner.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        outer.connect(path)
        back = threading.Thread(target=_copy, args=(outer, inner), daemon=True)
        back.start()
        _copy(inner, outer)
        back.join()


def _copy(source: socket.socket, target: socket.socket) -> None:
    with suppress(OSError):
        while data := source.recv(65536):
            target.sendall(data)
    with suppress(OSError):
        target.shutdown(socket.SHUT_WR)


if __name__ == "__main__":
    os._exit(main(*sys.argv[1:]))
