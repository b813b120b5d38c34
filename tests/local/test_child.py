import os
import select
import signal
import socket
import subprocess
import sys

import pytest

from backstay.local import child
from backstay.local.child import free_port, spawn, stop

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs prctl")
root_only = pytest.mark.skipif(os.geteuid() != 0, reason="the tests are not run as root")


def output_of(*command, env=None, **options):
    process = spawn(command, env=env or {}, stdout=subprocess.PIPE, **options)
    output, _ = process.communicate(timeout=30)
    assert process.returncode == 0
    return output


def test_the_pid_is_the_commands_own_and_leads_a_group():
    script = "import os; print(os.getpid(), os.getpgrp(), os.getppid())"
    process = spawn([sys.executable, "-c", script], env=os.environ, stdout=subprocess.PIPE)
    output, _ = process.communicate(timeout=30)
    assert list(map(int, output.split())) == [process.pid, process.pid, os.getpid()]


def test_arguments_and_environment_arrive_unchanged():
    env = {"PLAIN": "a=b 订单", "EMPTY": "", "RAW": os.fsdecode(b"\xff")}
    assert output_of("env", env=env) == "PLAIN=a=b 订单\nEMPTY=\nRAW=".encode() + b"\xff\n"
    assert output_of("printf", "[%s]", "", "-c", "a 订单") == "[][-c][a 订单]".encode()


def test_a_broken_pipe_is_not_ignored():
    process = spawn(["yes"], env={}, stdout=subprocess.PIPE)
    process.stdout.close()
    assert process.wait(30) == -signal.SIGPIPE


def test_a_missing_program_is_named(tmp_path):
    with pytest.raises(FileNotFoundError, match="absent"):
        spawn([tmp_path / "absent"], env={})


@linux_only
@pytest.mark.parametrize("account", [None, pytest.param((65534, 65534), marks=root_only)])
def test_a_child_ends_when_its_parent_is_killed(account):
    script = (
        "from backstay.local.child import spawn\n"
        f"spawn(['sh', '-c', 'echo up; exec sleep 60'], env={{}}, account={account}).wait()"
    )
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE) as parent:
        assert parent.stdout.readline() == b"up\n"
        parent.kill()
        # The pipe closes when its last holder, the child, is gone.
        assert select.select([parent.stdout], [], [], 30)[0]
        assert parent.stdout.read() == b""


@linux_only
def test_nothing_runs_for_a_parent_that_is_already_gone(monkeypatch):
    monkeypatch.setattr(os, "getpid", os.getppid)
    assert output_of("echo", "ran") == b""


def test_stop_kills_a_child_that_ignores_the_first_signal():
    command = ["sh", "-c", "trap '' TERM; echo up; exec sleep 60"]
    with spawn(command, env={}, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        stop(process, seconds=0.05)
    assert process.returncode == -signal.SIGKILL


def test_ports_differ_and_lie_below_the_ephemeral_range():
    ports = {free_port() for _ in range(50)}
    assert len(ports) == 50
    assert 1024 < min(ports) <= max(ports) < 32768


def test_a_port_that_another_program_was_given_is_not_given(monkeypatch):
    code = "from backstay.local.child import free_port; print(free_port(), flush=True); input()"
    pipes = dict.fromkeys(("stdin", "stdout"), subprocess.PIPE)
    with subprocess.Popen([sys.executable, "-c", code], **pipes) as other:
        port = int(other.stdout.readline())
        monkeypatch.setattr(child, "_STABLE_PORTS", range(port, port + 1))
        with pytest.raises(OSError, match="No loopback port"):
            free_port()
        other.communicate(b"\n")


def test_a_port_in_use_is_not_given(monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
        monkeypatch.setattr(child, "_STABLE_PORTS", range(port, port + 1))
        with pytest.raises(OSError, match="No loopback port"):
            free_port()
    assert free_port() == port
