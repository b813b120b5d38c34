"""Tasks, mail and notes, on the direct loop and on the engine `mock`."""

import json
import threading

import pytest
from typer.testing import CliRunner

from backstay.cli import app
from backstay.client import Client
from tests.support.api import answer, refusal, types
from tests.support.scripted_model import calls, fails, says
from tests.support.waiting import eventually
from tests.support.work_items import decide, is_parked
from tests.teams.support import assign, line, listed, task, text_of, told, use, worker

WAIT = use("wait_for_tasks")


@pytest.fixture(scope="module")
def finished(mesh, model):
    """Neither worker can finish without the other, so they have run side by side."""
    ann = model.script(
        use("read_messages", wait_seconds=600),
        use("write_note", name="price", text="It costs 12."),
        use("send_message", to="bob", text="See the notes."),
        says("Ann is done."),
    )
    bob = [
        line("send_message", to="ann", text="What does it cost?"),
        line("read_messages", wait_seconds=600),
        line("read_notes", query="COSTS"),
        line("report_progress", text="Half way."),
        line("complete_task", result="Bob is done."),
    ]
    tasks = task("ann", ann.tag, "Find"), task("bob", "\n".join(bob), "Write")
    lead = model.script(assign(*tasks), WAIT, use("read_team"), says("All done."))
    with mesh.admin.new_actor("member") as owner:
        run = owner.start(lead.tag, "crew.lead")
        assert text_of(run) == "All done."
        run.lead, run.ann = lead, ann
        yield run


def test_a_leads_contexts_name_the_teams_tools(finished):
    first, *_ = answer(finished.api.get(f"{finished.path}/contexts"))["contexts"]
    tools = [each["id"].replace(".", "__") for each in first["sources"] if each["kind"] == "tool"]
    assert "system__assign_task" in tools
    assert tools == [each["function"]["name"] for each in finished.lead.requests[0]["tools"]]


def test_a_team_completes_its_tasks(finished):
    first, second, waited, team = told(finished.lead)
    assert (first, second) == ({"task": 1}, {"task": 2})
    assert waited["tasks"] == [
        {"task": 1, "member": "ann", "status": "completed", "result": "Ann is done."},
        {"task": 2, "member": "bob", "status": "completed", "result": "Bob is done."},
    ]
    assert [each.get("progress") for each in team["tasks"]] == [None, "Half way."]
    asked = {"from": "bob", "task": 2, "text": "What does it cost?"}
    assert told(finished.ann)[0] == {"messages": [asked]}
    bob = worker(finished, 2)
    _, mail, notes, *_ = map(json.loads, text_of(bob).splitlines())
    assert mail["messages"][0]["text"] == "See the notes."
    assert notes == {"notes": [{"name": "price", "author": "ann", "text": "It costs 12."}]}
    assert bob.state()["parentRunId"] == finished.id
    assert "node.waiting" not in types(bob.events())
    assert answer(finished.api.get(f"{finished.path}/usage"))["runs"] == 3


def test_each_member_is_offered_the_tools_of_its_role(finished):
    lead, ann = (
        {each["function"]["name"]: each["function"] for each in script.requests[0]["tools"]}
        for script in (finished.lead, finished.ann)
    )
    own = ("assign_task", "wait_for_tasks", "cancel_task"), ("report_progress", "complete_task")
    assert (lead.keys() - ann, ann.keys() - lead) == tuple({f"system__{n}" for n in r} for r in own)
    assert "- bob: Follows a script." in lead["system__assign_task"]["description"]


def test_only_the_owner_reads_what_the_members_wrote(mesh, member, finished):
    roster = answer(mesh.admin.get(f"{finished.path}/team"))["team"]["members"]
    assert [(each["name"], each["engine"]) for each in roster[:3]] == [
        ("lead", "direct"),
        ("ann", "direct"),
        ("bob", "mock"),
    ]
    own = listed(finished, "tasks")[1]
    assert (own.pop("title"), own.pop("progress")) == ("Write", "Half way.")
    assert own.pop("result") == "Bob is done."
    assert answer(mesh.admin.get(f"{finished.path}/team/tasks"))["tasks"][1] == own
    for what in ("messages", "notes"):
        assert refusal(mesh.admin.get(f"{finished.path}/team/{what}")) == (404, "NOT_FOUND")
    assert refusal(member.get(f"{finished.path}/team/tasks")) == (404, "NOT_FOUND")
    assert refusal(finished.api.get(f"{worker(finished, 1).path}/team")) == (404, "NOT_FOUND")


def test_the_client_and_the_command_show_a_team(mesh, finished):
    with Client(mesh.address("agent-server"), token=finished.api.token) as client:
        assert client.get_run_team(finished.id) in list(client.list_teams(page_size=1))
        tasks = client.list_team_tasks(finished.id, page_size=1)
        assert [(each.number, each.status) for each in tasks] == [(n, "completed") for n in (1, 2)]
        mail = client.list_team_messages(finished.id, page_size=1)
        assert [(each.sender, each.recipient) for each in mail] == [("bob", "ann"), ("ann", "bob")]

    environment = {
        "BACKSTAY_ADDRESS": mesh.address("agent-server"),
        "BACKSTAY_TOKEN": finished.api.token,
    }
    for words, shown in (
        (["list"], "crew.discreet"),
        (["show", finished.id], "Half way."),
        (["show", finished.id, "--json"], '"result": "Bob is done."'),
        (["messages", finished.id], "See the notes."),
        (["notes", finished.id], "It costs 12."),
    ):
        assert shown in CliRunner().invoke(app, ["teams", *words], env=environment).output


def test_a_question_wakes_the_lead_and_the_answer_its_worker(mesh, member, model):
    gate = threading.Event()
    ann = model.script(
        use("send_message", gate, to="lead", text="Which?"),
        use("read_messages", wait_seconds=600),
        use("read_messages", wait_seconds=1),
        says("Done."),
    )
    asleep = threading.Event()
    reply = use("send_message", asleep, to="all", text="That.")
    lead = model.script(assign(task("ann", ann.tag)), WAIT, reply, WAIT, says("Good."))
    run = member.start(lead.tag, "crew.lead")
    eventually(lambda: is_parked(mesh, run))
    gate.set()
    hand = worker(run, 1)
    eventually(lambda: is_parked(mesh, hand))
    asleep.set()

    assert text_of(run) == "Good."
    _, woken, _, ended = told(lead)
    assert (woken["tasks"][0]["status"], woken["messages"][0]["text"]) == ("open", "Which?")
    assert (ended["tasks"][0]["result"], ended["messages"]) == ("Done.", [])
    assert told(ann)[1:] == [{"messages": [{"from": "lead", "text": "That."}]}, {"messages": []}]


def test_an_engine_leads_and_mail_waits_for_its_reader(member, model):
    ann = model.script(
        use("read_messages"), use("complete_task", result="No.", failed=True), says(".")
    )
    script = [
        line("send_message", to="ann", text="Be brief."),
        line("assign_task", **task("ann", ann.tag)),
        line("assign_task", **task("bob", "/fail")),
        line("wait_for_tasks"),
        line("wait_for_tasks"),
    ]
    run = member.start("\n".join(script), "crew.mock_lead")

    *_, waited, again = map(json.loads, text_of(run).splitlines())
    gave_up, broke = waited["tasks"]
    assert (gave_up["status"], gave_up["result"]) == ("failed", "No.")
    assert (broke["status"], "ENGINE_FAILED" in broke["error"]) == ("failed", True)
    assert again["tasks"] == []
    assert told(ann)[0]["messages"] == [{"from": "lead", "text": "Be brief."}]


def test_a_lead_waits_for_any_task_cancels_one_and_ends_the_rest(member, model):
    idle = line("read_messages", wait_seconds=600)
    lead = model.script(
        assign(task("bob", idle), task("bob", "Quick."), task("bob", idle)),
        use("wait_for_tasks", any=True),
        use("cancel_task", task=1),
        says("Enough."),
    )
    run = member.start(lead.tag, "crew.lead")

    assert text_of(run) == "Enough."
    *_, waited, cancelled = told(lead)
    assert [each["status"] for each in waited["tasks"]] == ["open", "completed", "open"]
    assert cancelled == {"task": 1, "member": "bob", "status": "cancelled"}
    ended = [each["status"] for each in listed(run, "tasks")]
    assert ended == ["cancelled", "completed", "cancelled"]


def test_a_team_may_be_a_subagent_and_its_worker_waits_for_approval(mesh, member, model):
    ann = model.script(calls(("crew__refund", {"order": "7"})), says("Refunded."))
    lead = model.script(assign(task("ann", ann.tag)), WAIT, says("Seen to."))
    above = model.script(calls(("crew__lead", {"message": lead.tag})), says("Over."))
    run = member.start(above.tag, "crew.above")
    with mesh.admin.new_actor("reviewer") as reviewer:
        eventually(lambda: answer(reviewer.get("/api/agent/work-items"))["workItems"])
        (item,) = answer(reviewer.get("/api/agent/work-items"))["workItems"]
        answer(decide(reviewer, item, "approved"))

    assert text_of(run) == "Over."
    assert told(lead)[1]["tasks"][0]["result"] == "Refunded."


def test_a_model_is_told_of_its_mistakes_and_goes_on(member, model):
    mistakes = calls(
        ("system__assign_task", task("eve", "Go.")),
        ("system__send_message", {"to": "eve", "text": "Hi."}),
        ("system__send_message", {"to": "ann", "text": "x" * 10_001}),
        ("system__wait_for_tasks", {"tasks": [1]}),
        ("system__complete_task", {"result": "Mine."}),
    )
    lead = model.script(mistakes, says("Sorry."))
    run = member.start(lead.tag, "crew.lead")

    assert text_of(run) == "Sorry."
    codes = [text.partition(":")[0] for text in told(lead)]
    assert codes == ["TOOL_ARGUMENTS_INVALID"] * 4 + ["TOOL_DENIED"]
    assert listed(run, "tasks") == listed(run, "messages") == []


def test_notes_are_replaced_removed_and_paged(member):
    script = [line("write_note", name=f"n{n}", text="x" * 10_000) for n in range(7)]
    script += [line("write_note", name="n0", text="New."), line("write_note", name="n6", text="")]
    run = member.start("\n".join([*script, line("read_notes")]), "crew.mock_lead")

    page = json.loads(text_of(run).splitlines()[-1])
    assert [each["name"] for each in page["notes"]] == ["n0", "n5", "n4", "n3", "n2"]
    assert "more" in page
    assert [each["name"] for each in listed(run, "notes")] == ["n1", "n2", "n3", "n4", "n5", "n0"]


def test_what_was_handed_in_stands_if_the_worker_then_fails(member, model):
    ann = model.script(use("complete_task", result="Here."), fails(400))
    lead = model.script(assign(task("ann", ann.tag)), WAIT, says("Good."))
    assert text_of(member.start(lead.tag, "crew.lead")) == "Good."
    (ended,) = told(lead)[1]["tasks"]
    assert (ended["status"], ended["result"]) == ("completed", "Here.")
