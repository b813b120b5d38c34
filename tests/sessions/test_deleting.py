"""What is deleted is served to nobody, and is then erased."""

import threading
import uuid

from tests.gateway.rpcs import call, service_token
from tests.sessions.support import Session, listed, stored
from tests.support.api import answer, next_of, refusal
from tests.support.scripted_model import calls, says
from tests.support.waiting import eventually

GONE = (404, "NOT_FOUND")


def count(mesh, table, run):
    return mesh.sql(f"SELECT count(*) FROM session_store.{table} WHERE run_id = $1", run.id)[0][0]


def test_nothing_of_a_deleted_session_is_served_or_kept(mesh, member, session, new_probe):
    run = session.start(calls(("probe__refund", new_probe(held=False).arguments)), says("Done."))
    item = f"/api/agent/work-items/{run.wait_for('approval.required')['workItemId']}"
    answer(mesh.admin.post(f"{item}/decision", json={"outcome": "approved"}))
    run.events()
    answer(session.post("checkpoints", name="Here"), 201)
    assert [count(mesh, table, run) for table in ("commands", "work_items")] == [1, 1]

    assert session.delete() == {"erased": True}

    reads = [f"{run.path}{tail}" for tail in ("", "/events", "/result", "/trajectory")]
    reads += [f"{session.path}{tail}" for tail in ("", "/messages", "/replay", "/checkpoints")]
    refused = [
        *map(member.get, reads),
        mesh.admin.get(item),
        member.submit("More.", sessionId=session.id),
        member.delete(session.path),
        session.post("fork"),
    ]
    assert {refusal(each) for each in refused} == {GONE}
    assert listed(member) == listed(member, archived=True) == []
    assert [count(mesh, table, run) for table in ("events", "commands", "work_items")] == [0, 0, 0]
    assert not mesh.sql("SELECT FROM session_store.checkpoints WHERE session_id = $1", session.id)


def test_deleting_ends_open_runs_and_their_streams(mesh, session):
    gate = threading.Event()
    active = session.start(says("One, ", gate, "two."))
    queued = session.start(says("Never."))

    with active.stream() as events, queued.stream() as waiting:
        next_of(events, "output.delta")
        session.delete()
        for stream in (events, waiting):
            assert [(e["type"], e["reason"]) for e in stream] == [
                ("run.cancelled", "session deleted")
            ]

    gate.set()
    runs = "SELECT status, sealed_start FROM session_store.runs WHERE session_id = $1"
    assert list(map(tuple, mesh.sql(runs, session.id))) == [("cancelled", None)] * 2
    assert (queued.script.requests, stored(mesh, session)) == ([], [])


def test_a_started_command_runs_to_a_receipt_that_says_nothing(mesh, session, new_probe):
    probe = new_probe()
    run = session.start(calls(("probe__notify", probe.arguments)))
    probe.wait_for("started")
    sizes = """
    SELECT octet_length(sealed_call), octet_length(sealed_receipt) FROM session_store.commands
    WHERE run_id = $1
    """
    ((whole_call, _),) = mesh.sql(sizes, run.id)

    session.delete()
    ((blank_call, _),) = mesh.sql(sizes, run.id)
    probe.let_go()

    assert blank_call < whole_call - len(probe.key)
    eventually(lambda: mesh.sql(sizes, run.id)[0][1])
    sealed_nothing = 2 + 12 + 16
    assert tuple(mesh.sql(sizes, run.id)[0]) == (blank_call, sealed_nothing)
    assert probe.notes() == ["started", "finished"]


def test_what_forks_inherited_goes_with_the_last_of_them(mesh, session):
    one = session.turn("One.").events()[-1]["sequence"]
    early = session.fork()
    two = session.turn("Two.").events()[-1]["sequence"]
    child = session.fork()
    session.turn("Only the parent's.")
    child.turn("Three.")
    grandchild = child.fork()

    session.delete()
    child.delete()
    assert stored(mesh, session)[-1] == two
    assert grandchild.answers() == ["One.", "Two.", "Three."]
    sibling = grandchild.fork(atSequence=one)
    assert [text for role, text in grandchild.history() if role == "assistant"][-1] == "Three."

    grandchild.delete()
    assert (stored(mesh, session)[-1], stored(mesh, child)) == (one, [])
    early.delete()
    assert sibling.answers() == ["One."]
    sibling.delete()
    assert stored(mesh, session) == []


def test_many_are_deleted_at_once_but_only_ones_own(mesh, member, model):
    kept, *sessions = (Session(member, model) for _ in range(3))
    ids, theirs = [each.id for each in sessions], mesh.admin.new_session()
    answer(sessions[0].post("archive"))

    def delete(*named):
        return member.post("/api/agent/sessions/delete", json={"sessionIds": named})

    done = answer(delete(*ids, ids[0], theirs, "nonsense", str(uuid.uuid4())))

    assert (sorted(done["deletedSessionIds"]), done["erased"]) == (sorted(ids), True)
    assert listed(member) + listed(member, archived=True) == [kept.id]
    assert answer(mesh.admin.get(f"/api/agent/sessions/{theirs}"))
    assert refusal(delete()) == refusal(delete(*[kept.id] * 101)) == (400, "INVALID_INPUT")


def test_archiving_and_deleting_forget_the_session_as_a_source(mesh, member, model):
    sessions = [Session(member, model) for _ in range(3)]
    answer(sessions[0].post("archive"))
    sessions[1].delete()

    sources = [{"kind": "session", "id": each.id} for each in sessions]
    checked = call(mesh, service_token(mesh), "CheckSources", tenant="default", sources=sources)

    assert sorted(checked.invalid) == [0, 1]


def test_a_long_erasure_that_was_cut_off_is_carried_on(mesh, session):
    run = session.turn("One.")
    # As a store leaves it that dies just after the commit.
    mesh.sql(
        """
        WITH more AS (
            INSERT INTO session_store.events (session_id, sequence, run_id, kind, sealed)
            SELECT $1, n, $2, 'output_delta', 'x' FROM generate_series(100, 9000) AS n
        )
        UPDATE session_store.sessions SET state = 'deleted', last_sequence = 9000 WHERE id = $1
        """,
        session.id,
        run.id,
    )

    eventually(lambda: stored(mesh, session) == [])
    # No replica was told, and this one still has the run's events in memory.
    eventually(lambda: session.api.get(f"{run.path}/events").status_code == 404)
