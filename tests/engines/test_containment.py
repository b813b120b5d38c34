"""What changes under an engine within its turn, and what it leaves behind."""

import json
import shutil
import subprocess
import threading
from dataclasses import replace

import pytest

from backstay.shared.scratch import remove
from tests.engines.installs import stand_ins
from tests.engines.model import Call, Say
from tests.engines.scenarios import shell
from tests.engines.trial import PROJECT, failure, new_trial, output
from tests.releases.conftest import Served
from tests.support.api import answer
from tests.support.runs import outline
from tests.support.waiting import eventually
from tests.support.work_items import decide, work_item
from tests.teams.support import line, task, worker


def lead(trial, *replies):
    """A run whose one worker is the stand-in, with these replies."""
    script = trial.model.script(*replies)
    lines = line("assign_task", **task("hand", script.tag)), line("wait_for_tasks")
    return trial.tell("\n".join(lines), "lead")


def test_a_workers_own_command_needs_the_right_to_its_lead_after_the_approval(stand_in):
    admin = stand_in.mesh.admin
    with admin.new_actor("member") as leaver:
        hand = worker(lead(replace(stand_in, member=leaver), shell("touch demoted"), Say(".")), 1)
        asked = hand.wait_for("approval.required")
        admin.set_roles(leaver, "hand")
        answer(decide(stand_in.reviewer, asked, "approved"))
        assert failure(hand) == "FORBIDDEN"
    records = answer(admin.get("/api/admin/audit", params={"runId": hand.id}))["records"]
    assert "command.start" not in [each["action"] for each in records]


def test_a_workers_files_go_when_its_task_ends(stand_in):
    gate = threading.Event()
    run = lead(stand_in, shell("touch draft"), Say("Done.", gate))
    answer(decide(stand_in.reviewer, worker(run, 1).wait_for("approval.required"), "approved"))
    (draft,) = eventually(lambda: stand_in.files("draft"))
    gate.set()

    assert "Done." in output(run)
    eventually(lambda: not draft.parent.exists())


def test_an_approver_is_shown_all_that_the_engine_says_of_a_call(stand_in):
    run = stand_in.start(Say("Done."), message="FAULT edit")

    assert work_item(stand_in.reviewer, run.wait_for("approval.required"))["arguments"] == {
        "title": "Edit",
        "details": {"reason": "A typo."},
        "content": [{"newText": "Rocks."}],
        "locations": [{"path": "chart"}],
    }
    run.cancel()


def test_a_read_beside_another_call_is_on_the_record(stand_in):
    events = stand_in.finish(stand_in.start(Say("Done."), message="FAULT overlap"))
    assert "tool.completed system.native_read" in outline(events)


def test_a_folder_is_removed_however_it_was_left(tmp_path):
    home, outside = tmp_path / "home", tmp_path / "outside"
    outside.mkdir(0o500)
    subprocess.run(["mkdir", "-p", home / ("d/" * 1100)], check=True)
    (home / "link").symlink_to(outside)
    home.chmod(0o500)
    remove(home)

    assert list(tmp_path.iterdir()) == [outside]
    assert outside.stat().st_mode & 0o777 == 0o500


@pytest.fixture(scope="module")
def own(tmp_path_factory):
    """A mesh whose project can be edited, and that has the stand-in under a second name."""
    project = shutil.copytree(PROJECT, tmp_path_factory.mktemp("served") / "project")
    folder, directory = stand_ins(tmp_path_factory.mktemp("bin")), tmp_path_factory.mktemp("mesh")
    shutil.copy(folder / "cursor-agent", folder / "claude-agent-acp")
    with new_trial(directory, [folder], project, BACKSTAY_RELOAD_SECONDS=0.05) as trial:
        yield trial, Served(trial.mesh, project)


@pytest.mark.slow
def test_the_provider_is_asked_only_for_the_deployments_model(own):
    run = own[0].start(Say("Well."), message="FAULT browse", operation="claude")

    assert output(run) == "Asked."
    sent = json.loads(run.script.bodies[0])
    assert (sent["model"], run.script.offered) == ("scripted", ["shell"])
    assert "mcp_servers" not in sent


@pytest.mark.slow
def test_a_stricter_policy_ends_a_turn_whose_requests_cannot_be_screened(own):
    trial, served = own
    calls = Call(("desk__refund",), {"order": "7"}), Call(("desk__leak",), {})
    run = trial.start(*calls, Say("Never."), operation="cursor")
    asked = run.wait_for("approval.required")
    module = (served.path / "modules/desk.py").read_text()
    stricter = 'USUAL = {"data_policy": {"personal_data": "redact"},'
    served.deploy({"modules/desk.py": module.replace("USUAL = {", stricter)})
    answer(decide(trial.reviewer, asked, "approved"))

    assert failure(run) == "EGRESS_REFUSED"
    assert "ada@example.com" not in "".join(run.script.bodies)
