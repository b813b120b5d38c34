import signal
import subprocess
import sys
from functools import partial

import pytest

from backstay.local import LocalError
from backstay.local.supervisor import Member, stop_together, wait_until
from tests.support.waiting import eventually


def member(code):
    command = [sys.executable, "-S", "-c", code]
    started = Member("worker", partial(subprocess.Popen, command, stdout=subprocess.PIPE))
    started.start()
    return started


def test_one_that_ignores_the_request_to_stop_is_killed(capsys):
    deaf = member("import os, signal as s; s.signal(15, s.SIG_IGN); os.write(1, b'!'); s.pause()")
    deaf.process.stdout.read(1)

    stop_together([deaf], seconds=0.05)

    assert deaf.process.returncode == -signal.SIGKILL
    assert "worker did not stop" in capsys.readouterr().err


def test_waiting_ends_when_a_process_does():
    with pytest.raises(LocalError, match=r"worker could not start\. See the log\."):
        wait_until(lambda: False, [member("")], "See the log.")


def test_one_that_keeps_dying_waits_longer_each_time():
    dying, pauses = member(""), []

    for _ in range(2):
        dying.process.wait()
        eventually(lambda dead=dying.process: dying.revive() or dying.process is not dead)
        pauses.append(dying.restart_pause)
    dying.process.wait()

    assert 0 < pauses[0] < pauses[1]
