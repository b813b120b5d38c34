"""The commands that people and scripts use a running Backstay with."""

import json
import os
import pty
import signal
import socket
import subprocess
import sys
import threading
import uuid
from contextlib import contextmanager, suppress

import pytest
from PIL import Image

from backstay.cli.remote import exactly
from tests.cli.commands import backstay, complaint, output
from tests.support.api import answer
from tests.support.mesh import BACKSTAY, clean_environment
from tests.support.scripted_model import calls, says
from tests.support.waiting import eventually
from tests.support.work_items import decide

HOSTILE = "\x1b]0;owned\x07\x9b2J\u202e"


@pytest.fixture
def person(mesh):
    with mesh.admin.new_actor("member", "reviewer", tenant=f"tenant-{uuid.uuid4().hex}") as api:
        yield api


@pytest.fixture
def command(mesh, person):
    def command(*arguments, by=person):
        return backstay(*arguments, "--data-dir", mesh.data_dir, BACKSTAY_TOKEN=by.token)

    return command


class Terminal:
    def __init__(self, process, descriptor):
        self.process, self._descriptor, self._shown, self._read_to = process, descriptor, b"", 0
        threading.Thread(target=self._read, daemon=True).start()

    @property
    def shown(self):
        return self._shown.decode(errors="replace")

    def _read(self):
        with suppress(OSError):
            while data := os.read(self._descriptor, 4096):
                self._shown += data

    def expect(self, text):
        eventually(lambda: text in self.shown[self._read_to :])
        self._read_to = self.shown.index(text, self._read_to) + len(text)

    def answer(self, prompt, typed):
        self.expect(prompt)
        os.write(self._descriptor, typed.encode())


@contextmanager
def terminal(mesh, api, *arguments):
    ours, theirs = pty.openpty()
    with subprocess.Popen(
        [*BACKSTAY, *arguments, "--data-dir", mesh.data_dir],
        env=clean_environment(BACKSTAY_TOKEN=api.token, TERM="dumb"),
        **dict.fromkeys(("stdin", "stdout", "stderr"), theirs),
    ) as process:
        os.close(theirs)
        try:
            yield Terminal(process, ours)
        finally:
            process.kill()
            os.close(ours)


def test_a_chat_streams_asks_for_approval_and_stops_an_answer(mesh, person, model, new_probe):
    more, never, payment = threading.Event(), threading.Event(), new_probe(held=False)
    first = model.script(says("One, ", more, f"two{HOSTILE}."))
    second = model.script(calls(("probe__pay", payment.arguments)), says("Paid."))
    third = model.script(says("At length", never))

    with terminal(mesh, person, "chat", "probe.chat") as chat:
        chat.answer("you:", f"{first.tag}\n")
        chat.expect("agent: One, ")
        more.set()
        chat.answer("you:", f"{second.tag}\n")
        chat.expect(f'"key": "{payment.key}"')
        chat.answer("Approve?", "maybe\n")
        assert payment.notes() == []
        chat.answer("Approve?", "y\n")
        chat.expect("agent: Paid.")
        chat.answer("you:", f"{third.tag}\n")
        chat.expect("At length")
        chat.process.send_signal(signal.SIGINT)
        chat.expect("The run is cancelled.")
        chat.answer("you:", "\x04")
        chat.expect("To go on: backstay chat probe.chat --session ")
        assert chat.process.wait(30) == 0
    never.set()

    assert r"two\u001b]0;owned\u0007\u009b2J\u202e." in chat.shown
    assert payment.notes() == ["started", "finished"]
    assert first.tag in str(third.requests[0])


@pytest.mark.slow
def test_nothing_typed_before_an_approval_is_shown_decides_it(mesh, person, model, new_probe):
    go_on, payment = threading.Event(), new_probe(held=False)
    script = model.script(
        calls("Shall I? ", go_on, ("probe__pay", payment.arguments)), says("Paid.")
    )
    with terminal(mesh, person, "chat", "probe.chat") as chat:
        chat.answer("you:", f"{script.tag}\n")
        chat.answer("Shall I?", "yes\n")
        chat.expect("yes")
        go_on.set()
        chat.answer("Approve?", "\x04")
        assert chat.process.wait(30) == 0
    assert payment.notes() == []

    chat.expect("--session ")
    with terminal(mesh, person, "chat", "probe.chat", *chat.shown.split()[-2:]) as chat:
        chat.answer("Approve?", "y\n")
        chat.expect("agent: Paid.")
    assert payment.notes() == ["started", "finished"]


@pytest.mark.slow
def test_piped_lines_are_messages_and_approve_nothing(mesh, person, model, new_probe):
    payment = new_probe(held=False)
    script = model.script(calls(("probe__pay", payment.arguments)), says("Very well."))
    with subprocess.Popen(
        [*BACKSTAY, "chat", "probe.chat", "--data-dir", mesh.data_dir],
        env=clean_environment(BACKSTAY_TOKEN=person.token),
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    ) as chat:
        print(script.tag, "yes", sep="\n", file=chat.stdin, flush=True)
        waiting = next(line for line in chat.stdout if "waits:" in line)
        answer(decide(person, {"workItemId": waiting.split()[-1]}, "rejected"))
        shown, _ = chat.communicate(timeout=60)
    assert "Approve?" not in shown
    assert script.requests[-1]["messages"][-1]["content"] == "yes"
    assert payment.notes() == []


def test_an_approver_is_shown_what_would_be_unseen():
    assert exactly("茶\u200b\ufe0f\U000e0041\u3164\x1b\n a") == (
        "茶\\u200b\\ufe0f\\udb40\\udc41\\u3164\\u001b\n a"
    )


def test_a_script_gets_only_the_answer_exactly(mesh, person, model):
    script = model.script(calls("Hm.", ("probe__echo", {"text": "a"})), says(f"茶{HOSTILE}"))
    finished = subprocess.run(
        [*BACKSTAY, "run", "probe.chat", "-", "--data-dir", mesh.data_dir],
        env=clean_environment(BACKSTAY_TOKEN=person.token),
        input=f"\ufeff{script.tag}".encode(),
        capture_output=True,
        check=True,
    )
    assert (finished.stdout.decode(), finished.stderr) == (f"茶{HOSTILE}\n", b"")
    assert script.requests[0]["messages"][-1]["content"] == script.tag


def test_the_exit_status_says_why_there_is_no_answer(mesh, command, model):
    assert "OUTPUT_EMPTY" in complaint(
        command("run", "probe.chat", model.script(*[says("")] * 3).tag)
    )
    assert "--input is not JSON" in complaint(command("run", "probe.chat", "--input", "{"), 2)
    with mesh.admin.new_actor("reviewer") as outsider:
        refused = command("run", "probe.chat", "Hi", "--json", by=outsider)
    assert (refused.returncode, json.loads(refused.stdout)["error"]["code"]) == (3, "FORBIDDEN")
    assert backstay("run", "probe.chat", "Hi", "--data-dir", "nowhere").returncode == 4


def test_a_run_outlasts_its_script_and_is_approved_by_another(
    mesh, person, command, model, new_probe
):
    refund = new_probe(held=False)
    script = model.script(calls(("probe__refund", refund.arguments)), says("Refunded."))
    again = ("run", "probe.chat", script.tag, "--idempotency-key", "once", "--json")

    waiting = command(*again, "--timeout", 0)
    assert waiting.returncode == 6
    run_id = json.loads(waiting.stdout)["runId"]
    tenant = mesh.admin.get(f"/api/admin/actors/{person.actor_id}").json()["tenant"]
    with mesh.admin.new_actor("reviewer", tenant=tenant) as other:
        (item,) = eventually(
            lambda: json.loads(command("approvals", "list", "--json", by=other).stdout)
        )
        assert item["arguments"] == refund.arguments
        assert run_id in output(command("runs", "list", "--status", "awaiting-approval"))
        output(command("approvals", "approve", item["workItemId"], by=other))

    result = json.loads(output(command(*again)))
    assert (result["runId"], result["output"]) == (run_id, {"text": "Refunded."})
    assert (
        json.loads(output(command("runs", "show", run_id, "--json")))["output"] == result["output"]
    )
    events = map(json.loads, output(command("runs", "watch", run_id, "--json")).splitlines())
    assert [event["type"] for event in events][-1] == "run.completed"


@pytest.mark.slow
def test_a_repeat_with_a_file_waits_for_the_same_run(runtimes_mesh, tmp_path):
    scan = tmp_path / "scan.png"
    Image.new("RGB", (200, 100), "white").save(scan)
    with runtimes_mesh.admin.new_actor("admin") as person:

        def read(key):
            options = ("--source", scan, "--input", '{"results": []}', "--idempotency-key", key)
            options += ("--json", "--data-dir", runtimes_mesh.data_dir)
            return backstay("run", "document.ocr.fast", *options, BACKSTAY_TOKEN=person.token)

        first, other, again = (json.loads(output(read(key)))["runId"] for key in "aba")
        assert first == again != other
        Image.new("RGB", (200, 100), "black").save(scan)
        assert "RUN_CONFLICT" in complaint(read("a"), 2)
        assert len(answer(person.get("/api/artifacts"))["artifacts"]) == 2


@pytest.mark.slow
def test_an_unanswered_start_gives_the_key_that_makes_no_second_run():
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        away = {"BACKSTAY_ADDRESS": f"127.0.0.1:{unheard.getsockname()[1]}", "BACKSTAY_TOKEN": "t"}
        lost = backstay("run", "probe.chat", "Hi", "--json", **away)
    assert f"--idempotency-key {json.loads(lost.stdout)['idempotencyKey']}" in complaint(lost, 4)


@pytest.mark.slow
def test_a_passage_cannot_drive_the_terminal(mesh, command, person, tmp_path):
    (tmp_path / "tea.txt").write_text(f"Green tea{HOSTILE}")
    tenant = mesh.admin.get(f"/api/admin/actors/{person.actor_id}").json()["tenant"]
    with mesh.admin.new_actor("admin", tenant=tenant) as keeper:
        output(command("knowledge", "add", "shelf.manuals", tmp_path / "tea.txt", by=keeper))
    found = output(command("knowledge", "search", "shelf.manuals", "tea"))
    assert "Green tea" in found
    assert not set(found) & set("\x1b\x07\x9b\u202e")


def test_memories_are_added_listed_and_forgotten(command):
    memory_id = output(command("memories", "add", f"绿茶\nGreen tea{HOSTILE}")).strip()

    _, row = output(command("memories", "search", "tea")).splitlines()
    assert row == rf"{memory_id}  绿茶 Green tea\u001b]0;owned\u0007\u009b2J\u202e"
    output(command("memories", "delete", memory_id))
    assert json.loads(output(command("memories", "list", "--json"))) == []


def test_the_shell_completes_commands():
    asked = {"COMP_WORDS": "backstay approvals app", "COMP_CWORD": 2}
    completed = subprocess.run(
        [sys.executable, "-c", "from backstay.cli import app; app(prog_name='backstay')"],
        env=clean_environment(_BACKSTAY_COMPLETE="complete_bash", **asked),
        capture_output=True,
        text=True,
        check=False,
    )
    assert completed.stdout.split() == ["approve"]


def test_help_loads_nothing_heavy():
    code = "import sys, backstay.cli; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"grpc", "pydantic", "google.protobuf", "asyncio", "rich"} & set(loaded)
