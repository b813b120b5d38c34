"""Keeps processes running, and stops them in order."""

import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from backstay.local import LocalError

_POLL_SECONDS = 0.02
_LONGEST_RESTART_PAUSE_SECONDS = 5.0
_HEALTHY_SECONDS = 3.0


@dataclass
class Member:
    name: str
    launch: Callable[[], subprocess.Popen[bytes]]
    stop_signal: signal.Signals = signal.SIGTERM
    process: subprocess.Popen[bytes] | None = None
    started_at: float = 0
    restart_pause: float = 0

    def start(self) -> None:
        self.started_at = time.monotonic()
        self.process = self.launch()

    @property
    def running(self) -> bool:
        return self.process is not None and self.process.poll() is None

    def revive(self) -> bool:
        """Whether it was started again. One that keeps dying at once waits longer each time."""
        lived = time.monotonic() - self.started_at
        if self.running or lived < self.restart_pause:
            return False
        if lived < _HEALTHY_SECONDS + self.restart_pause:
            self.restart_pause = min(2 * self.restart_pause + 0.5, _LONGEST_RESTART_PAUSE_SECONDS)
        else:
            self.restart_pause = 0
        status = self.process and self.process.returncode
        print(f"{self.name} ended with status {status}. Restarting it.", file=sys.stderr)
        try:
            self.start()
        except LocalError as problem:
            print(problem, file=sys.stderr)
        return self.running


def wait_until(is_ready: Callable[[], bool], members: Iterable[Member], log_hint: str) -> None:
    """No deadline, since a migration may be long. A process that cannot start exits."""
    while not is_ready():
        for member in members:
            if member.process and not member.running:
                raise LocalError(f"{member.name} could not start. {log_hint}")
        time.sleep(_POLL_SECONDS)


def stop_together(members: Iterable[Member], seconds: float) -> None:
    processes = [(member, member.process) for member in members if member.process]
    for member, process in processes:
        process.send_signal(member.stop_signal)
    deadline = time.monotonic() + seconds
    for member, process in processes:
        try:
            process.wait(max(0, deadline - time.monotonic()))
        except subprocess.TimeoutExpired:
            print(
                f"{member.name} did not stop in {seconds:g} seconds. Killing it.", file=sys.stderr
            )
            process.kill()
            process.wait()
