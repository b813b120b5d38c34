"""A run begins on the lease that it expects, and only a right guess reaches the model."""

from tests.support.api import answer, refusal, types
from tests.support.scripted_model import says

_TRANSACTIONS = """
SELECT count(DISTINCT xmin::text) FROM session_store.events
WHERE run_id = $1 AND kind IN ('run_started', 'model_requested')
"""


def turn(member, model, session_id, text="Hi"):
    script = model.script(says(text))
    run = member.start(script.tag, sessionId=session_id)
    assert types(run.events()) == ["run.started", "output.delta", "usage.reported", "run.completed"]
    return run, script


def test_the_first_request_is_recorded_with_the_admission(mesh, member, model):
    session_id = member.new_session()

    runs = [turn(member, model, session_id)[0] for _ in range(5)]

    # Another's commit may take the admission along a moment earlier.
    assert min(mesh.sql(_TRANSACTIONS, run.id)[0][0] for run in runs[1:]) == 1


def test_a_wrong_guess_is_neither_sent_nor_recorded(mesh, member, model):
    session_id = member.new_session()
    turn(member, model, session_id, "Earlier")
    fork = answer(member.post(f"/api/agent/sessions/{session_id}/fork", json={}), 201)

    run, script = turn(member, model, fork["sessionId"])  # No agent server has seen the fork.

    (request,) = script.requests
    assert {"role": "assistant", "content": "Earlier"} in request["messages"]
    recorded = "SELECT FROM session_store.audit WHERE run_id = $1 AND action = 'model.request'"
    assert len(mesh.sql(recorded, run.id)) == 1


def test_a_run_that_is_not_admitted_sends_nothing(mesh, member, model):
    session_id, key = member.new_session(), "repeated"
    own, foreign = model.script(says("Mine"), says("Again")), model.script(says("Theirs"))
    member.start(own.tag, sessionId=session_id, key=key).result()

    member.start(own.tag, sessionId=session_id, key=key)
    with mesh.admin.new_actor("member") as other:
        assert refusal(other.submit(foreign.tag, sessionId=session_id)) == (404, "NOT_FOUND")
    turn(member, model, session_id)

    assert (len(own.requests), len(foreign.requests)) == (1, 0)
