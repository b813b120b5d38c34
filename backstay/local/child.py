"""Child processes that do not outlive their parent.

On Linux a child starts as this file, which sets the process up and then becomes the command,
under the same pid. `preexec_fn` would do that in a fork of the parent, which can deadlock once
the parent has threads. This file therefore imports only the standard library.
"""

import ctypes
import errno
import os
import random
import shutil
import signal
import socket
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

# Ephemeral ports start at 32768 on Linux and at 49152 on macOS.
_STABLE_PORTS = range(20_000, 32_768)
_claims: list[socket.socket] = []

_FOR_COMMAND = "FOR_COMMAND_"

# From <linux/prctl.h>, <linux/securebits.h> and <linux/capability.h>.
_PR_SET_PDEATHSIG = 1
_PR_CAPBSET_READ = 23
_PR_SET_SECUREBITS = 28
_PR_SET_NO_NEW_PRIVS = 38
_PR_CAP_AMBIENT = 47
_PR_CAP_AMBIENT_RAISE = 2
_SECBIT_NO_SETUID_FIXUP = 4
_CAPABILITY_VERSION_3 = 0x20080522
_CAP_DAC_OVERRIDE = 1
_CAP_DAC_READ_SEARCH = 2


def spawn(
    command: Sequence[str | Path],
    *,
    env: Mapping[str, str],
    death_signal: signal.Signals = signal.SIGKILL,
    account: tuple[int, int] | None = None,
    **options: Any,
) -> subprocess.Popen[bytes]:
    """Starts `command` in its own process group, where Ctrl-C does not reach it.

    On Linux it gets `death_signal` when the calling *thread* ends, so call this from the main
    one. The default is SIGKILL because nobody is left to insist on anything gentler.

    Root on Linux may give `account`, the uid and gid to run as. The child can still reach its
    files below root's private directories. `options` are those of `subprocess.Popen`.
    """
    program = shutil.which(command[0], path=env.get("PATH", os.defpath))
    if program is None:
        raise FileNotFoundError(errno.ENOENT, "No such program", str(command[0]))
    arguments = [program, *command[1:]]
    if sys.platform == "linux":
        uid, gid = account or ("", "")
        setup = map(str, (os.getpid(), death_signal.value, uid, gid))
        arguments = [sys.executable, "-I", "-S", __file__, *setup, *arguments]
        # The command's variables travel under other names, since Python's start-up may set
        # LC_CTYPE, and this Python may need our library path to start at all.
        env = {_FOR_COMMAND + name: value for name, value in env.items()} | {
            "LD_LIBRARY_PATH": os.environ.get("LD_LIBRARY_PATH", "")
        }
    options.setdefault("stdin", subprocess.DEVNULL)
    return subprocess.Popen(arguments, env=env, process_group=0, **options)


def stop(
    process: subprocess.Popen[bytes], first: signal.Signals = signal.SIGTERM, seconds: float = 10
) -> None:
    """Asks a child to end, and kills it if it has not after `seconds`."""
    process.send_signal(first)
    try:
        process.wait(seconds)
    except subprocess.TimeoutExpired:
        process.kill()
        process.wait()


def free_port() -> int:
    """A free loopback port that no outgoing connection will take while its service restarts."""
    # The system's randomness, since two programs with one seed would choose the same port.
    start = random.SystemRandom().randrange(len(_STABLE_PORTS))
    for offset in range(len(_STABLE_PORTS)):
        port = _STABLE_PORTS[start - offset]
        # Its service binds it only later. Until we exit, the UDP port says that it is spoken for.
        claim = socket.socket(type=socket.SOCK_DGRAM)
        with socket.socket() as probe:
            try:
                probe.bind(("127.0.0.1", port))
                claim.bind(("127.0.0.1", port))
            except OSError:
                claim.close()
                continue
        _claims.append(claim)
        return port
    raise OSError(errno.EADDRINUSE, f"No loopback port in {_STABLE_PORTS} is free")


def _libc(function: str, *arguments: object) -> int:
    result: int = getattr(ctypes.CDLL(None, use_errno=True), function)(*arguments)
    if result < 0:
        raise OSError(ctypes.get_errno(), f"{function}: {os.strerror(ctypes.get_errno())}")
    return result


def _prctl(option: int, first: int, second: int = 0) -> int:
    return _libc("prctl", option, *map(ctypes.c_ulong, (first, second, 0, 0)))


def _switch_account(uid: int, gid: int) -> None:
    """Gives up root, except for one capability that passes through private directories."""
    # The first only reads. Docker withholds it by default, and grants the second.
    read_only = _prctl(_PR_CAPBSET_READ, _CAP_DAC_READ_SEARCH)
    capability = _CAP_DAC_READ_SEARCH if read_only else _CAP_DAC_OVERRIDE
    # Without this bit setuid() drops every capability, and access() ignores them.
    _prctl(_PR_SET_SECUREBITS, _SECBIT_NO_SETUID_FIXUP)
    os.setgroups([])
    os.setgid(gid)
    os.setuid(uid)
    header = (ctypes.c_uint32 * 2)(_CAPABILITY_VERSION_3, 0)
    effective_permitted_inheritable = (ctypes.c_uint32 * 6)(*[1 << capability] * 3)
    _libc("capset", header, effective_permitted_inheritable)
    _prctl(_PR_CAP_AMBIENT, _PR_CAP_AMBIENT_RAISE, capability)
    _prctl(_PR_SET_NO_NEW_PRIVS, 1)


def _become(parent: str, death_signal: str, uid: str, gid: str, *command: str) -> None:
    # Python's start-up ignores these signals, and the command would inherit that.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
    environment = {
        name.removeprefix(_FOR_COMMAND): value
        for name, value in os.environ.items()
        if name.startswith(_FOR_COMMAND)
    }
    if uid:
        try:
            _switch_account(int(uid), int(gid))
        except OSError as error:
            sys.exit(f"Root cannot become uid {uid} here ({error}). Run as an ordinary user.")
    _prctl(_PR_SET_PDEATHSIG, int(death_signal))  # Only now: a change of uid clears it.
    if os.getppid() == int(parent):  # Otherwise it died too early for the signal to come.
        os.execve(command[0], command, environment)


if __name__ == "__main__":
    _become(*sys.argv[1:])
