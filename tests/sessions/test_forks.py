"""A fork has its parent's history up to a point, and does nothing again."""

from tests.sessions.support import Session, stored
from tests.support.api import answer
from tests.support.runs import outline
from tests.support.scripted_model import calls, says


def said(*runs):
    return [
        message
        for run in runs
        for message in (("user", run.script.tag), ("assistant", run.result()["output"]["text"]))
    ]


def end_of(run):
    return run.events()[-1]["sequence"]


def test_a_fork_and_its_parent_go_their_own_ways(mesh, session):
    one, two = session.turn("One."), session.turn("Two.")

    fork = session.fork(atSequence=end_of(one))

    assert stored(mesh, fork) == []
    summary = fork.summary()
    assert (summary["forkedFrom"], summary["forkedAt"]) == (session.id, end_of(one))
    assert summary["title"] == session.summary()["title"] != ""
    assert fork.messages() == session.messages()[:2]
    other = fork.turn("Other.")
    assert fork.history() == said(one, other)
    assert session.history() == said(one, two)


def test_a_fork_of_a_fork_may_begin_in_any_ancestor(session):
    one, two = session.turn("One."), session.turn("Two.")
    child = session.fork()
    three = child.turn("Three.")
    grandchild = child.fork()
    four = grandchild.turn("Four.")

    assert grandchild.replay(limit=3) == [
        e for run in (one, two, three, four) for e in run.events()
    ]
    assert grandchild.fork().fork().history() == said(one, two, three, four)
    assert grandchild.fork(atSequence=end_of(one)).history() == said(one)
    assert grandchild.fork(atSequence=0).history() == []


def test_a_fork_at_any_event_takes_another_turn_and_repeats_no_command(session, new_probe):
    probe = new_probe(held=False)
    reply = calls(("probe__notify", probe.arguments), ("probe__echo", {"text": "hi"}))
    run = session.start(reply, says("Sent."))
    shapes = set()

    for point in range(1, end_of(run) + 1):
        fork = session.fork(atSequence=point)
        roles = [role for role, _ in fork.history()]
        shapes.add(" ".join(roles))
        ours = [event for event in fork.replay() if event["runId"] == run.id]
        assert ours[-1]["type"] == ("run.completed" if point == end_of(run) else "run.cancelled")

    assert shapes == {"user assistant", "user assistant tool tool assistant"}
    assert probe.notes() == ["started", "finished"]
    assert len(run.script.requests) == 2


def test_a_fork_during_a_command_says_that_its_outcome_is_unknown(session, new_probe):
    probe = new_probe()
    run = session.start(calls(("probe__notify", probe.arguments)), says("Sent."))
    probe.wait_for("started")

    fork = session.fork()
    # Within the events that closed the turn.
    second = fork.fork(atSequence=fork.summary()["lastSequence"] - 1)

    for each in (fork, second):
        assert outline(each.replay())[-2:] == [
            "tool.completed probe.notify TOOL_OUTCOME_UNKNOWN",
            "run.cancelled forked",
        ]
        assert "may have taken effect" in dict(each.history())["tool"]
    probe.let_go()
    assert run.result()["output"] == {"text": "Sent."}
    assert probe.notes() == ["started", "finished"]


def test_an_approval_stays_the_parents_whatever_becomes_of_the_fork(mesh, session, new_probe):
    probe = new_probe(held=False)
    run = session.start(calls(("probe__refund", probe.arguments)), says("Refunded."))
    item = f"/api/agent/work-items/{run.wait_for('approval.required')['workItemId']}"
    before = answer(mesh.admin.get(item))

    fork = session.fork()
    assert [e["outcome"] for e in fork.replay() if "outcome" in e] == ["cancelled"]
    fork.history()
    fork.delete()

    assert (answer(mesh.admin.get(item)), probe.notes()) == (before, [])
    answer(mesh.admin.post(f"{item}/decision", json={"outcome": "approved"}))
    assert run.result()["output"] == {"text": "Refunded."}


def test_a_fork_keeps_its_parents_pin(member, model):
    made = answer(member.post("/api/agent/sessions", json={"pinned": True}), 201)

    fork = Session(member, model, made["sessionId"]).fork()

    assert fork.summary()["releaseDigest"] == made["releaseDigest"]
    assert fork.turn("One.").created["releaseDigest"] == made["releaseDigest"]
