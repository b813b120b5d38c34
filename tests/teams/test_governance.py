"""What binds a child binds a task, and what members pass on keeps its policy and its sources."""

import json
import threading
import uuid

from tests.support.api import answer, refusal
from tests.support.scripted_model import calls, says
from tests.support.waiting import eventually
from tests.teams.support import assign, line, listed, task, text_of, told, use, worker

WAIT = use("wait_for_tasks")
ADDRESS = "ada@example.com"


def telling_all(text, *before):
    """A worker's replies, which pass the text on in every way that there is."""
    return (
        *before,
        calls(
            ("system__write_note", {"name": text, "text": text}),
            ("system__report_progress", {"text": text}),
            ("system__send_message", {"to": "ann", "text": text}),
        ),
        says(text),
    )


def hearing_all(after=None):
    names = ("read_notes", "read_team", "read_messages")
    return calls(*((f"system__{name}", {}) for name in names), after=after)


def test_the_budget_covers_the_tasks(member, model):
    gate = threading.Event()
    ann = model.script(says("First.", after=gate))
    tasks = task("ann", ann.tag), task("bob", "Second."), task("bob", "Third.")
    lead = model.script(assign(*tasks), WAIT, says("Two."))
    run = member.start(lead.tag, "crew.thrifty")
    assert worker(run, 2).state()["status"] == "accepted"
    gate.set()

    assert text_of(run) == "Two."
    *_, refused, waited = told(lead)
    assert refused.startswith("BUDGET_EXCEEDED")
    assert [each["result"] for each in waited["tasks"]] == ["First.", "Second."]


def test_leading_gives_no_authority(mesh, model):
    lead = model.script(assign(task("bob", "Go.")), says("No."))
    with mesh.admin.new_actor("foreman") as foreman:
        teams = answer(foreman.get("/api/agent/teams"))["teams"]
        assert [each["operationKey"] for each in teams] == ["crew.lead"]
        run = foreman.start(lead.tag, "crew.lead")
        assert text_of(run) == "No."
        assert listed(run, "tasks") == []
    assert told(lead)[0].startswith("TOOL_DENIED")
    shown = json.dumps(lead.requests[0]["tools"])
    assert ("- ann:" in shown, "- bob:" in shown) == (True, False)


def test_a_team_ends_with_its_run_and_is_erased_with_its_session(mesh, member):
    idle = task("bob", line("read_messages", wait_seconds=600))
    script = [line("write_note", name="a", text="b"), line("assign_task", **idle)]
    run = member.start("\n".join([*script, line("wait_for_tasks")]), "crew.mock_lead")
    hand = worker(run, 1)
    hand.wait_for("tool.requested")
    run.cancel()
    assert hand.state()["status"] == "cancelled"

    later = member.start(line("read_notes"), "crew.mock_lead", sessionId=run.session_id)
    assert json.loads(text_of(later)) == {"notes": []}
    assert member.delete(f"/api/agent/sessions/{run.session_id}").is_success
    assert refusal(member.get(f"{run.path}/team/notes")) == (404, "NOT_FOUND")
    kept = "SELECT FROM session_store.events WHERE run_id = $1 AND sealed IS NOT NULL"
    eventually(lambda: not mesh.sql(kept, run.id))


def test_text_keeps_its_authors_data_policy(member, model):
    redacting, rejecting = (model.script(*telling_all(f"Ask {ADDRESS}.")) for _ in range(2))
    ann = model.script(hearing_all(), use("read_notes", query="ada@"), says("Read."))
    lead = model.script(
        assign(task("dee", rejecting.tag)),
        WAIT,
        assign(task("cal", redacting.tag)),
        WAIT,
        assign(task("ann", f"{ann.tag} for bea@example.com")),
        WAIT,
        says("Done."),
    )
    run = member.start(lead.tag, "crew.lead")

    assert text_of(run) == "Done."
    assert not any(ADDRESS.encode() in body for body in (*lead.bodies, *ann.bodies))
    assert b"bea@example.com" in ann.bodies[0]  # Their own policy lets an address through.
    notes, _, mail, guessed = told(ann)
    rejected, redacted = (each["text"] for each in mail["messages"])
    assert ("data policy" in rejected, redacted.startswith("Ask ")) == (True, True)
    assert ([each["text"] for each in notes["notes"]], guessed["notes"]) == ([redacted], [])
    assert [told(lead)[n]["tasks"][0]["result"] for n in (1, 3)] == [rejected, redacted]
    assert listed(run, "messages")[0]["text"] == f"Ask {ADDRESS}."


def reading_a_file(model, name):
    return model.script(*telling_all(f"Of {name}", calls(("crew__read_file", {"name": name}))))


def forget(mesh, name):
    source = {"kind": "crew.file", "sourceId": name}
    answer(mesh.admin.post("/api/admin/sources/forget", json=source), 202)


def test_what_may_repeat_a_withdrawn_source_is_not_passed_on(mesh, member, model):
    name, gate = uuid.uuid4().hex, threading.Event()
    ann = model.script(hearing_all(), says("Read."))
    lead = model.script(
        assign(task("ann", reading_a_file(model, name).tag)),
        use("wait_for_tasks", gate),
        assign(task("ann", ann.tag)),
        WAIT,
        says("Done."),
    )
    run = member.start(lead.tag, "crew.lead")
    assert name in text_of(worker(run, 1))
    forget(mesh, name)
    gate.set()

    assert text_of(run) == "Done."
    assert "withdrawn" in told(lead)[1]["tasks"][0]["result"]
    assert "withdrawn" in told(ann)[2]["messages"][0]["text"]
    assert not any(name.encode() in body for body in (*lead.bodies, *ann.bodies))


def test_a_reader_holds_the_sources_of_what_it_has_read(mesh, member, model):
    name, gate = uuid.uuid4().hex, threading.Event()
    ann = model.script(use("read_messages", wait_seconds=600), use("read_notes", gate), says("."))
    writer = reading_a_file(model, name)
    lead = model.script(
        assign(task("ann", ann.tag), task("ann", writer.tag)),
        use("wait_for_tasks", tasks=[1]),
        says("Done."),
    )
    run = member.start(lead.tag, "crew.lead")
    eventually(lambda: len(ann.bodies) == 2)
    text_of(worker(run, 2))
    forget(mesh, name)
    gate.set()

    assert text_of(run) == "Done."
    assert [name.encode() in body for body in ann.bodies] == [False, True, False]
