"""A team outlives its processes."""

import os
import signal
import threading

import pytest

from tests.support.scripted_model import says
from tests.support.waiting import eventually
from tests.support.work_items import is_parked
from tests.teams.support import PROJECT, assign, line, listed, task, text_of, told, use, worker

pytestmark = pytest.mark.slow


def test_tasks_mail_and_notes_survive_kill_9(new_mesh, model):
    never = threading.Event()
    ann = model.script(
        use("write_note", name="kept", text="From before."),
        use("read_messages", wait_seconds=600),
        use("read_messages", wait_seconds=600),
        use("read_notes"),
        says("Done."),
    )
    bob = line("send_message", to="ann", text="First."), line("read_messages", wait_seconds=600)
    lead = model.script(
        assign(task("ann", ann.tag), task("bob", "\n".join(bob))),
        says("Lost.", after=never),
        use("send_message", to="ann", text="Second."),
        use("wait_for_tasks"),
        says("Survived."),
    )
    with (
        new_mesh(PROJECT, BACKSTAY_EMBEDDINGS="false") as mesh,
        mesh.admin.new_actor("member") as member,
    ):
        run = member.start(lead.tag, "crew.lead")
        hand = worker(run, 1)
        eventually(lambda: len(ann.requests) == 3 and is_parked(mesh, hand), seconds=60)
        eventually(lambda: len(lead.requests) == 2)
        os.kill(mesh.pid("session-store"), signal.SIGKILL)
        mesh.restart("agent-server")
        eventually(lambda: len(lead.requests) == 5, seconds=90)

        assert text_of(run) == "Survived."
        assert [each["text"] for each in listed(run, "messages")] == ["First.", "Second."]
    _, first, second, notes = told(ann)
    assert [each["text"] for each in first["messages"] + second["messages"]] == [
        "First.",
        "Second.",
    ]
    assert notes["notes"][0]["text"] == "From before."
    done, lost = told(lead)[-1]["tasks"]
    assert (done["result"], "ENGINE_INTERRUPTED" in lost["error"]) == ("Done.", True)
