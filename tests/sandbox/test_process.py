import asyncio
import os
import signal
import socket
import subprocess
import sys
import uuid
from contextlib import suppress
from pathlib import Path

import pytest

from backstay.errors import BackstayError
from backstay.local.programs import install
from backstay.shared.limits import MIB
from backstay.shared.sandbox import PYTHON, Bridge, Limits, start, why_unavailable
from tests.support.waiting import eventually


async def said(script, **options):
    async with await start([PYTHON, "-c", script], **options) as box:
        output, errors = await asyncio.gather(box.stdout.read(), box.stderr.read())
    return (output + errors).decode()


def running(mark):
    found = []
    for path in Path("/proc").glob("[0-9]*/cmdline"):
        with suppress(OSError):
            if path.read_bytes().startswith(b"sleep\0" + mark.encode()):
                found.append(path)
    return found


def sleepers():
    mark = f"600.{uuid.uuid4().int}"
    return mark, ["sh", "-c", f"setsid sleep {mark} & sleep {mark}"]


async def test_a_command_converses_and_gives_its_status():
    async with await start(["sh", "-c", "while read x; do echo $x$x; done; exit 3"]) as box:
        for word in (b"a", b"b"):
            box.stdin.write(word + b"\n")
            assert await box.stdout.readline() == word * 2 + b"\n"
        box.stdin.close()
        assert await box.wait() == 3


async def test_it_sees_only_what_it_is_given(tmp_path, monkeypatch):
    for name in ("shown/project/skill", "work", "other"):
        (tmp_path / name).mkdir(parents=True)
    (tmp_path / "shown/project/.env").write_text("KEY=1")
    monkeypatch.setenv("BACKSTAY_PROJECT", str(tmp_path / "shown/project"))
    script = f"""
import os
print(sorted(os.environ), sorted(p for p in os.listdir("/proc") if p.isdigit()), os.getuid())
print(os.listdir("{tmp_path}"), os.listdir("{tmp_path}/shown/project"))
print([p for p in ("/", "/usr", "/dev", "/work", "{tmp_path}/shown") if os.access(p, os.W_OK)])
open("/work/made", "w").write("yes")
"""
    output = await said(
        script,
        readable=[tmp_path / "shown", tmp_path / "shown/project/skill"],
        writable=[(tmp_path / "work", "/work")],
        env={"GIVEN": "1"},
    )
    assert output.splitlines() == [
        "['GIVEN', 'HOME', 'LANG', 'PATH'] ['1', '2'] 65534",
        "['shown'] ['skill']",
        "['/work']",
    ]
    assert (tmp_path / "work/made").read_text() == "yes"


async def test_only_the_bridge_leads_out(tmp_path):
    async def shout(reader, writer):
        writer.write((await reader.read()).upper())
        writer.close()

    with socket.create_server(("127.0.0.1", 0)) as outside:
        script = f"""
import socket
print(socket.if_nameindex(), socket.socket().connect_ex({outside.getsockname()}))
with socket.create_connection(("localhost", 7000)) as bridged:
    bridged.sendall(b"hello")
    bridged.shutdown(socket.SHUT_WR)
    print(bridged.makefile().read())
"""
        async with await asyncio.start_unix_server(shout, tmp_path / "s"):
            output = await said(script, bridge=Bridge(tmp_path / "s", 7000))
    assert output.splitlines() == ["[(1, 'lo')] 111", "HELLO"]


async def test_what_namespaces_do_not_confine_is_refused():
    script = """
import ctypes, os, socket
for make in (lambda: socket.socket(socket.AF_VSOCK), lambda: os.memfd_create("m")):
    try:
        make()
    except OSError as error:
        print(error.errno)
print(ctypes.CDLL(None).unshare(0x10000000))
"""
    assert (await said(script)).split() == ["97", "38", "-1"]


async def test_processes_and_scratch_are_limited():
    script = """
import subprocess
started = []
try:
    while len(started) < 50:
        started.append(subprocess.Popen(["sleep", "60"]))
except BlockingIOError:
    print(len(started) < 10)
open("/tmp/big", "wb").write(bytes(2 << 20))
"""
    output = await said(script, limits=Limits(processes=10, scratch_bytes=MIB))
    assert output.startswith("True")
    assert "No space left" in output


async def test_memory_is_limited_for_all_processes_together():
    script = "import os, time; os.fork(); os.fork(); held = b'x' * (30 << 20); time.sleep(60)"
    async with await start([PYTHON, "-c", script], limits=Limits(memory_bytes=100 * MIB)) as box:
        assert await box.wait() == 137
    assert box.out_of_memory


async def test_stopping_leaves_nothing():
    mark, command = sleepers()
    async with await start(command):
        await asyncio.to_thread(eventually, lambda: len(running(mark)) == 2)
    assert not running(mark)


def test_nothing_outlives_a_parent_that_is_killed():
    mark, command = sleepers()
    script = f"""
import asyncio, uvloop
from backstay.shared.sandbox import start
async def main():
    await (await start({command})).wait()
uvloop.run(main())
"""
    with subprocess.Popen([sys.executable, "-c", script]) as parent:
        try:
            eventually(lambda: len(running(mark)) == 2)
        finally:
            os.kill(parent.pid, signal.SIGKILL)
    eventually(lambda: not running(mark))


async def test_it_says_what_is_missing(monkeypatch):
    assert await why_unavailable() is None
    with pytest.raises(FileNotFoundError, match="no-such-program"):
        await start(["no-such-program"])
    monkeypatch.setenv("BACKSTAY_BUBBLEWRAP", "false")
    assert "did not start" in await why_unavailable()
    monkeypatch.setenv("BACKSTAY_BUBBLEWRAP", "/nowhere/bwrap")
    with pytest.raises(BackstayError, match=r"SANDBOX_UNAVAILABLE.*BACKSTAY_BUBBLEWRAP"):
        await start(["true"])


@pytest.mark.slow
def test_all_of_this_holds_for_an_ordinary_user():
    """Root's Python may lie in its private home, so root first makes a view without that."""
    program = install("bubblewrap", "bubblewrap") / "bwrap"
    command = [sys.executable, "-m", "pytest", "-qx", "-pno:cacheprovider", __file__]
    if os.getuid() == 0:
        view = [program, "--dev-bind", "/", "/", "--tmpfs", Path.home()]
        for each in (sys.base_prefix, sys.prefix, program.parents[1], Path.cwd()):
            view += ["--dir", each, "--ro-bind", each, each]
        user = ["setpriv", "--reuid=4242", "--regid=4242", "--clear-groups", "--inh-caps=-all"]
        command = [*view, "--cap-add", "ALL", *user, *command]
    env = {"PATH": os.defpath, "HOME": "/tmp", "BACKSTAY_BUBBLEWRAP": str(program)}
    ran = subprocess.run(command, env=env, capture_output=True, text=True, check=False)
    assert ran.returncode == 0, ran.stdout + ran.stderr


async def test_it_stops_just_as_output_reaches_another_reader():
    process = await start(["sleep", "600"])
    reader = asyncio.create_task(process.stdout.read(1))
    await asyncio.sleep(0)

    stopping = asyncio.create_task(process.stop())
    process.stdout.feed_data(b"late")  # That reader wakes after the stop has begun.

    assert await asyncio.wait_for(stopping, 20) == 137
    reader.cancel()
