import json
import shutil
import threading

import pytest

from backstay.client import Client
from tests.artifacts.support import download, stored
from tests.sandbox.conftest import PROJECT
from tests.sandbox.support import (
    confirm,
    draft_of,
    prepare,
    publish,
    skill_md,
    start,
    told,
    zipped,
)
from tests.sandbox.test_code import shell
from tests.support.api import answer, refusal
from tests.support.scripted_model import calls, says
from tests.support.waiting import eventually

REFUND, LOOKUP, ESCALATE = ("desk__refund", {}), ("desk__lookup", {}), ("desk__escalate", {})
LOCKED = "TOOL_DENIED: Activate the skill refunds first."


def activate(name):
    return "system__activate_skill", {"name": name}


def read(skill, path):
    return "system__read_skill_file", {"skill": skill, "path": path}


def script(skill, path, *arguments, **more):
    given = {"skill": skill, "path": path, "arguments": arguments, **more}
    return "system__run_skill_script", given


def tools_in(request):
    return {each["function"]["name"]: each["function"]["description"] for each in request["tools"]}


def cards_in(request):
    text = tools_in(request)["system__activate_skill"]
    return [line[2:].partition(":")[0] for line in text.splitlines() if line.startswith("- ")]


def test_a_skill_is_a_card_until_it_is_activated(member, model):
    policy = read("refunds", "refs/policy.md")
    steps = [REFUND, policy], activate("refunds"), [REFUND, policy, read("refunds", "../x")]
    run = start(member, model, "desk.help", *steps)
    early, unread, activated, refunded, text, missing = told(run)

    first, last = run.requests[0], run.requests[-1]
    assert cards_in(first) == ["refunds", "courtesy", "data-verification"]
    assert "30 days" not in json.dumps(first)
    assert (early, "Activate it first" in unread) == (LOCKED, True)
    assert all(each in activated for each in ("1.10", "30 days", "refs/policy.md", "Say sorry"))
    assert tools_in(last).keys() - tools_in(first) == {REFUND[0], policy[0], script("", "")[0]}
    assert (refunded, text) == ("Refunded.", "Sandals are final sale.\n")
    assert "no such file" in missing
    assert told(start(member, model, "desk.help", REFUND)) == [LOCKED]


def test_a_skill_grants_nothing(mesh, model):
    with mesh.admin.new_actor("clerk") as clerk:
        run = start(clerk, model, "desk.help", activate("refunds"), REFUND)
        activated, refunded = told(run)

    assert "refunds" not in cards_in(run.requests[0])
    assert activated.startswith("TOOL_FAILED: There is no such skill.")
    assert refunded == "TOOL_DENIED: No such tool is available to you."


def test_an_engine_is_offered_a_locked_tool_and_bound_by_its_lock(member):
    lines = [
        "/call desk.refund",
        '/call system.activate_skill {"name": "refunds"}',
        '/call system.read_skill_file {"skill": "refunds", "path": "refs/policy.md"}',
        "/call desk.refund",
    ]
    text = member.start("\n".join(lines), "desk.engine").result()["output"]["text"]

    assert "Activate the skill refunds first." in text.splitlines()[0]
    assert text.endswith("Sandals are final sale.\n\nRefunded.")


def test_the_operators_scripts_run_in_the_sandbox(member, model):
    files = {"n.csv": stored(member, b"item,price\r\na,0.1\r\na,0.1\r\nb,0.1\r\nc,n/a\r\nd\r\n")}
    steps = [
        script("refunds", "scripts/fee.sh", "7"),
        script("refunds", "refs/policy.md"),
        script("data-verification", "scripts/profile_csv.py", "n.csv", files=files),
    ]
    both = [activate("refunds"), activate("data-verification")]
    *_, fee, no_script, profile = told(start(member, model, "desk.help", both, steps))

    assert json.loads(fee)["stdout"] == "Sandals are final sale.\n"
    assert download(member, json.loads(fee)["files"]["fee.txt"]).content == b"fee 7\n"
    assert "not a script that may run" in no_script
    found = json.loads(json.loads(profile)["stdout"])
    assert (found["rows"], found["duplicateRows"]) == (5, 1)
    assert (found["columns"][1]["sum"], found["columns"][1]["notNumbers"]) == ("0.3", ["n/a"])


def test_an_upload_takes_two_phases_and_runs_no_script(mesh, manager, member, model):
    text = skill_md(more="requires: {tools: [desk.lookup, desk.refund]}")
    draft = draft_of(manager, text, ("scripts/a.sh", "echo ran"))
    assert "Activate it first" in told(start(manager, model, "desk.help", read("tone", "x")))[0]
    assert answer(manager.get("/api/admin/skills"))["skills"] == []
    assert refusal(confirm(manager, draft, sha256="0" * 64)) == (400, "INVALID_INPUT")
    assert answer(confirm(manager, draft)) == answer(confirm(manager, draft))

    uses = [LOOKUP, REFUND, read("tone", "scripts/a.sh"), script("tone", "scripts/a.sh")]
    steps = LOOKUP, activate("tone"), uses
    early, _, found, refunded, source, ran = told(start(manager, model, "desk.help", *steps))

    assert (early, found) == ("TOOL_DENIED: Activate the skill tone first.", "Found.")
    assert refunded == LOCKED
    assert source == "echo ran"
    assert ran.startswith("TOOL_FAILED: That is not a script that may run.")
    assert "no such skill" in told(start(member, model, "desk.help", activate("tone")))[0]
    audit = answer(manager.get("/api/admin/audit", params={"target": draft["skillId"]}))
    assert {each["action"] for each in audit["records"]} == {"skill.prepare", "skill.publish"}
    assert "Be brief" not in str(mesh.sql("SELECT * FROM session_store.skills"))


def test_a_deleted_skill_leaves_the_conversations_that_read_it(manager, model):
    skill = publish(manager, skill_md(body="Say marmalade."), ("notes.md", "Or say quince."))
    first = start(manager, model, "desk.help", activate("tone"), read("tone", "notes.md"))
    assert told(first)[1] == "Or say quince."

    def next_request():
        later = model.script(says("Done."))
        run = manager.start(later.tag, "desk.help", sessionId=first.state()["sessionId"])
        assert run.result()["status"] == "completed"
        return str(later.requests[0])

    words = ("marmalade", "quince")
    before = next_request()
    answer(manager.delete(f"/api/admin/skills/{skill['skillId']}"))
    after = next_request()

    assert [(word in before, word in after) for word in words] == [(True, False)] * 2


def test_versions_are_pinned(manager, model):
    for name in ("tone", "frozen"):
        publish(manager, skill_md(name, "version: 1", "The first."))
    doomed = publish(manager, skill_md("doomed"))
    gate, both = threading.Event(), [activate("tone"), activate("frozen")]
    run = start(manager, model, "desk.help", calls(*both, activate("doomed"), after=gate))
    eventually(lambda: run.requests)
    for name in ("tone", "frozen"):
        publish(manager, skill_md(name, "version: 2", "The second."))
    answer(manager.delete(f"/api/admin/skills/{doomed['skillId']}"))
    gate.set()

    assert [each.split()[-1] for each in told(run)] == ["first.", "first.", "deleted."]
    later = told(start(manager, model, "desk.help", both))
    assert [each.split()[-1] for each in later] == ["second.", "first."]
    again = draft_of(manager, skill_md("tone", "version: 2", "Another."))
    assert refusal(confirm(manager, again)) == (409, "ALREADY_EXISTS")


def test_what_an_import_refuses(mesh, manager, member):
    def why(text):
        return confirm(manager, draft_of(manager, text)).json()["error"]["message"]

    publish(manager, skill_md("a"))
    publish(manager, skill_md("b", "requires: {skills: [a]}"))
    assert "require each other" in why(skill_md("a", "version: 2\nrequires: {skills: [b]}"))
    assert "desk.none, c@9" in why(skill_md(more="requires: {tools: [desk.none], skills: [c@9]}"))
    assert "project has a skill" in why(skill_md("refunds"))
    assert refusal(prepare(manager, zipped(("../SKILL.md", "")))) == (400, "INVALID_INPUT")
    assert refusal(prepare(manager, bytes(5 << 20))) == (413, "PAYLOAD_TOO_LARGE")
    assert refusal(prepare(member, zipped(("SKILL.md", skill_md())))) == (403, "FORBIDDEN")

    draft = draft_of(manager, skill_md())
    expire = "UPDATE session_store.skills SET expires_at = now() WHERE id = $1"
    mesh.sql(expire, draft["skillId"])
    assert refusal(confirm(manager, draft)) == (404, "NOT_FOUND")


def test_the_client_imports_lists_and_deletes(mesh, manager):
    with Client(mesh.address("agent-server"), manager.token) as client:
        for name in ("a", "b"):
            archive = client.upload_artifact(zipped((f"{name}/SKILL.md", skill_md(name))))
            draft = client.prepare_skill_import(archive.artifact_id)
            skill = client.confirm_skill_import(draft.skill.skill_id, archive.sha256)
        assert (draft.instructions, skill.expires_at) == ("Be brief.", None)
        assert [each.name for each in client.list_skills(page_size=1)] == ["b", "a"]
        client.delete_skill(skill.skill_id)
        assert [each.name for each in client.list_skills()] == ["a"]


@pytest.mark.slow
def test_a_run_keeps_its_skills_and_files_on_other_processes(new_mesh, model, tmp_path):
    project = shutil.copytree(PROJECT, tmp_path / "project")
    policy = read("refunds", "refs/policy.md")
    with new_mesh(project) as mesh, mesh.admin.new_actor("member") as api:
        helping = start(api, model, "desk.help", activate("refunds"), ESCALATE, [REFUND, policy])
        coding = start(api, model, "desk.code", shell("echo kept > a"), ESCALATE, shell("cat a"))
        items = [run.wait_for("approval.required")["workItemId"] for run in (helping, coding)]
        (project / "skills/refunds/refs/policy.md").write_text("Edited.")
        eventually(lambda: len(answer(mesh.admin.get("/api/admin/releases"))["releases"]) == 2)
        for service in ("tool-host", "agent-server"):
            mesh.restart(service)
        for item in items:
            path = f"/api/agent/work-items/{item}/decision"
            eventually(lambda p=path: mesh.admin.post(p, json={"outcome": "approved"}).is_success)

        assert told(helping)[-2:] == ["Refunded.", "Sandals are final sale.\n"]
        assert json.loads(told(coding)[-1])["stdout"] == "kept\n"
        assert told(start(api, model, "desk.help", activate("refunds"), policy))[1] == "Edited."
