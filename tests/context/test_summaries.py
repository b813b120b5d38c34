"""Keeping within the window by summary. Its request gets the script of the last turn in it."""

import threading
from concurrent.futures import ThreadPoolExecutor

from backstay.internal.store.v1.context_pb2 import ReadRangeRequest
from tests.context.support import (
    Chat,
    ask_store,
    assert_rebuilds,
    contexts_of,
    parts,
    rebuilt,
    restart_agent_server,
    turns_left_out,
)
from tests.support.api import answer
from tests.support.runs import outline
from tests.support.scripted_model import fails, says
from tests.support.waiting import eventually

KEY = f"ghp_{'a1B2' * 9}"


def until_a_summary_is_asked_for(chat, reply, text="", operation=None):
    """Gives that request, and the request that followed it."""
    for script in chat.scripts:
        script.replies.clear()
        script.replies.append(reply)
        del script.requests[1:]
    for _ in range(12):
        request = chat.turn(text + " x" * 500, says("Ok."), reply, operation=operation)
        if asked := [each for script in chat.scripts for each in script.requests[1:]]:
            return asked[0], request
    raise AssertionError("The window never filled.")


def test_a_summary_is_a_governed_attempt_that_callers_do_not_see_as_output(mesh, member, model):
    chat = Chat(member, model, "desk.recap")

    asked, request = until_a_summary_is_asked_for(chat, says(f"First summary. {KEY}"), KEY)

    run = chat.runs[-1]
    summarizing, answering = contexts_of(run)
    step_id = summarizing["stepId"]
    assert outline(run.events())[:3] == [
        "run.started",
        f"usage.reported {step_id}",
        "output.delta step-1 Ok.",
    ]
    assert KEY not in str((asked, request))
    assert "First summary." in request["messages"][1]["content"]
    covered = parts(summarizing, "history")[0]["turns"]
    tags = [script.tag for script in chat.scripts]
    assert [tag for tag in tags if tag in str(asked)] == tags[:covered]
    assert [tag for tag in tags if tag in str(request)] == tags[covered:]
    assert turns_left_out(answering) == {"summarized": covered}
    assert_rebuilds(run, summarizing, asked)
    assert_rebuilds(run, answering, request)
    records = answer(mesh.admin.get("/api/admin/audit", params={"runId": run.id}))["records"]
    assert summarizing["requestDigest"] in [each.get("digest") for each in records]
    metered = mesh.sql("SELECT step_id FROM session_store.attempts WHERE run_id = $1", run.id)
    assert sorted(metered) == [("step-1",), (step_id,)]

    chat.turn("Short.")
    assert chat.scripts[-1].bodies[0].startswith(chat.scripts[-2].bodies[0][:-2])


def test_a_summary_extends_the_last_and_outlives_failures_and_restarts(mesh, member, model):
    chat = Chat(member, model, "desk.recap")
    until_a_summary_is_asked_for(chat, says("First summary."))
    asked, request = until_a_summary_is_asked_for(chat, says("Second summary."))
    assert "First summary." in str(asked)
    assert "First summary." not in str(request)

    for _ in range(4):  # Until the summary is older than anything that a window could hold.
        _, request = until_a_summary_is_asked_for(chat, fails(400))
        assert "Second summary." in str(request)
        assert len(chat.scripts[-1].bodies[0]) <= 9000
    assert turns_left_out(contexts_of(chat.runs[-1])[-1]).keys() == {"window", "summarized"}
    restart_agent_server(mesh)

    asked, request = until_a_summary_is_asked_for(chat, says("Third summary."))

    assert "Second summary." in str(asked)
    assert "withdrawn" not in str(asked)
    assert "Third summary." in str(request)


def test_a_summary_of_sensitive_turns_is_for_sensitive_operations_alone(member, model):
    chat = Chat(member, model, "desk.private")
    _, request = until_a_summary_is_asked_for(chat, says("The merger."), "merger")
    assert "The merger." in str(request)

    asked, request = until_a_summary_is_asked_for(chat, says("Plain."), operation="desk.recap")

    assert "merger" not in str((asked, request))
    assert "Plain." in str(request)


def test_a_summary_is_a_memory_and_leaves_the_context_with_it(mesh, member, model):
    chat = Chat(member, model, "desk.recap")
    until_a_summary_is_asked_for(chat, says("First summary."))
    until_a_summary_is_asked_for(chat, says("Second summary."))
    run = chat.runs[-1]
    (memory,) = answer(member.get("/api/agent/memories"))["memories"]
    assert (memory["kind"], memory["text"]) == ("session-summary", "Second summary.")

    assert member.delete(f"/api/agent/memories/{memory['memoryId']}").is_success

    context = contexts_of(run)[-1]
    assert parts(context, "summary")[0]["forgotten"]
    assert "Second summary." not in str(rebuilt(run, context))
    _, request = until_a_summary_is_asked_for(chat, says("Third summary."))
    assert "Third summary." in str(request)
    later = [script.requests for script in chat.scripts[chat.runs.index(run) + 1 :]]
    assert "Second summary." not in str(later)
    assert "First summary." not in str(later)
    stored = ReadRangeRequest(session_id=chat.session_id, through=10**6)
    eventually(lambda: "Second summary." not in str(ask_store(mesh, "ReadRange", stored)))


def test_a_fork_carries_on_from_its_parents_summary_and_window(member, model):
    chat = Chat(member, model, "desk.recap")
    until_a_summary_is_asked_for(chat, says("First summary."))
    until_a_summary_is_asked_for(chat, says("Second summary."))
    fork = member.post(f"/api/agent/sessions/{chat.session_id}/fork", json={})
    chat.session_id = answer(fork, 201)["sessionId"]

    request = chat.turn("Short.")

    assert chat.scripts[-1].bodies[0].startswith(chat.scripts[-2].bodies[0][:-2])
    (context,) = contexts_of(chat.runs[-1])
    assert turns_left_out(context) == turns_left_out(contexts_of(chat.runs[-2])[-1])
    assert_rebuilds(chat.runs[-1], context, request)


def test_a_summary_that_a_crash_cuts_off_is_asked_for_again(mesh, member, model):
    chat, never = Chat(member, model, "desk.recap"), threading.Event()

    def crash_once_it_is_asked_for():
        script = eventually(lambda: next((s for s in chat.scripts if s.requests[1:]), None))
        script.replies.append(says("Whole summary."))
        mesh.restart("agent-server")

    with ThreadPoolExecutor() as pool:
        crashing = pool.submit(crash_once_it_is_asked_for)
        _, request = until_a_summary_is_asked_for(chat, says("Half a", never))
        crashing.result()

    assert "Whole summary." in str(request)
    assert [each["summarizing"] for each in contexts_of(chat.runs[-1])] == [True, True, False]
    assert "Half a" not in str((request, chat.runs[-1].events()))
