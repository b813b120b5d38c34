"""A team on three real engines."""

import os

import pytest

from tests.engines.installs import folders_of
from tests.engines.model import Call, EngineModel, Say
from tests.teams.support import PROJECT, listed, task, text_of, worker

pytestmark = pytest.mark.slow


def use(name, /, **arguments):
    return Call((f"system__{name}",), arguments)


def test_goose_leads_crush_and_pi(new_mesh):
    folders = [folder for each in ("goose", "crush", "pi") for folder in folders_of(each)]
    variables = {"BACKSTAY_ENGINE_PATH": os.pathsep.join(map(str, folders))}
    with (
        EngineModel() as model,
        new_mesh(PROJECT, MODEL_URL=model.url, BACKSTAY_EMBEDDINGS="false", **variables) as mesh,
        mesh.admin.new_actor("member") as member,
    ):
        ann = model.script(
            use("write_note", name="tide", text="High water is at noon."),
            use("send_message", to="bob", text="The tide is in the notes."),
            use("complete_task", result="Looked it up."),
            Say("Handed in."),
        )
        bob = model.script(
            use("read_messages", wait_seconds=60),
            use("read_notes"),
            use("report_progress", text="Writing."),
            use("complete_task", result="Sail at noon."),
            Say("Handed in."),
        )
        # Made last, since a request belongs to the newest script that it names.
        lead = model.script(
            use("assign_task", **task("bob", bob.tag)),
            use("assign_task", **task("ann", ann.tag)),
            use("wait_for_tasks"),
            Say("We sail at noon."),
        )
        member.timeout = 180
        run = member.start(lead.tag, "crew.goose")

        assert text_of(run) == "We sail at noon."
        engines = [each.state()["engine"] for each in (run, worker(run, 1), worker(run, 2))]
        assert engines == ["goose", "pi", "crush"]
        assert [text_of(worker(run, n)) for n in (1, 2)] == ["Handed in."] * 2
        assert [each["status"] for each in listed(run, "tasks")] == ["completed"] * 2
    assert "The tide is in the notes." in bob.bodies[-1]
    assert "High water is at noon." in bob.bodies[-1]
    assert "Looked it up." in lead.bodies[-1]
    assert "Sail at noon." in lead.bodies[-1]
