"""Times, signals and people."""

from datetime import UTC, datetime, timedelta

import pytest

from tests.support.api import answer, refusal
from tests.support.scripted_model import calls, says
from tests.support.work_items import decide, inbox
from tests.workflows.watching import (
    failure,
    seen,
    send,
    start,
    states,
    steps,
    value,
    wait_until_idle,
)


def test_a_question_takes_only_a_value_that_fits(owner, reviewer):
    run = start(owner, "question", a="How many")
    asked = run.wait_for("question.asked")

    (item,) = inbox(owner)
    assert (item["kind"], item["prompt"]) == ("question", "How many?")
    assert item["schema"]["required"] == ["n"]
    assert refusal(decide(reviewer, asked, "answered", value={"n": 1})) == (404, "NOT_FOUND")
    for wrong in ({"value": {"n": "3"}}, {}):
        assert refusal(decide(owner, asked, "answered", **wrong)) == (400, "INVALID_INPUT")
    assert refusal(decide(owner, asked, "approved")) == (400, "INVALID_INPUT")
    for _ in range(2):
        answer(decide(owner, asked, "answered", value={"n": 3}))
    assert refusal(decide(owner, asked, "answered", value={"n": 4})) == (409, "RUN_CONFLICT")

    assert value(run) == 3


def test_a_rejection_fails_its_node(owner, reviewer, model):
    run = owner.start(model.script(says("Hi")).tag, "claims.review")
    answer(decide(reviewer, run.wait_for("approval.required"), "rejected", reason="No."))

    assert failure(run) == steps(run)["sign"] == "APPROVAL_REJECTED"


def test_so_does_that_of_a_call_which_its_model_chose(owner, reviewer, model, new_probe):
    script = model.script(calls(("probe__refund", new_probe(held=False).arguments)), says("Sorry."))
    run = start(owner, "react", a=script.tag)
    answer(decide(reviewer, run.wait_for("approval.required"), "rejected"))

    assert steps(run) == {"one": "APPROVAL_REJECTED"}
    assert len(script.requests) == 1


def test_what_nobody_decides_goes_to_the_nodes_policy(owner, new_probe):
    probe = new_probe(held=False)
    late, rush = start(owner, "late"), start(owner, "rush", key=probe.key)

    assert (value(late), steps(late)["sign"]) == (False, "APPROVAL_TIMED_OUT")
    assert (value(rush), steps(rush)["one"]) == (False, "APPROVAL_TIMED_OUT")
    assert probe.notes() == []


def test_the_approvals_of_tool_nodes_are_independent(owner, reviewer, new_probe):
    one, two = new_probe(held=False), new_probe(held=False)
    run = start(owner, "refunds", a=one.key, b=two.key)
    asked = {each["toolCallId"][-3:]: each for each in seen(run, "approval.required", 2)}

    answer(decide(reviewer, asked["one"], "approved"))
    one.wait_for("started", "finished")
    answer(decide(reviewer, asked["two"], "rejected"))

    assert steps(run) == {"one": "completed", "two": "APPROVAL_REJECTED", "done": "completed"}
    assert two.notes() == []


def test_a_repeated_signal_counts_once(owner):
    run = start(owner, "signals")
    wait_until_idle(run)
    for _ in range(2):
        answer(send(run, "go", {"n": 1}))
    seen(run, "node.waiting", 2)
    assert states(run) == {"one": "completed", "two": "waiting", "done": "pending"}
    answer(send(run, "go", {"n": 1}, key="again"))

    assert value(run) == [1, 1]
    answer(send(run, "go", {"n": 1}, key="again"))
    assert refusal(send(run, "go", {"n": 2}, key="again")) == (409, "RUN_CONFLICT")
    assert refusal(send(run, "go", {"n": 3})) == (409, "RUN_CONFLICT")


def test_signals_are_kept_in_order_for_a_run_that_has_not_started(owner):
    ahead = start(owner, "signals")
    run = owner.start({}, "flows.signals", sessionId=ahead.session_id)
    for number in (1, 2):
        assert answer(send(run, "go", {"n": number}))["status"] == "accepted"
    ahead.cancel()

    assert value(run) == [1, 2]


def test_no_wake_up_is_lost_to_a_run_that_is_just_parking(owner):
    runs = []
    for _ in range(25):
        runs.append(run := start(owner, "signals"))
        for number in (1, 2):
            answer(send(run, "go", {"n": number}))

    assert [value(run) for run in runs] == [[1, 2]] * 25


@pytest.mark.parametrize(
    ("roles", "name", "sent", "status"),
    [
        (["courier"], "go", {"n": 1}, 200),
        (["reader"], "go", {"n": 1}, 403),
        (["member"], "go", {"n": 1}, 404),
        (["courier"], "stop", {"n": 1}, 400),
        (["courier"], "go", {"n": "1"}, 400),
    ],
)
def test_who_may_signal_what(backend, owner, roles, name, sent, status):
    run = start(owner, "signals")
    with backend.admin.new_actor(*roles) as other:
        assert send(run, name, sent, by=other).status_code == status
    run.cancel()

    assert sum(event["type"] == "signal.received" for event in run.events()) == (status == 200)


def test_one_wait_wakes_the_run_and_a_live_run_hears_of_another(owner, new_probe):
    first, second = new_probe(), new_probe(held=False)
    run = start(owner, "either", a=first.key, b=second.key)
    wait_until_idle(run)

    answer(send(run, "one"))
    first.wait_for("started")
    answer(send(run, "two"))
    second.wait_for("started", "finished")
    assert states(run)["first"] == "running"
    first.let_go()

    assert set(steps(run).values()) == {"completed"}


def test_waiting_does_not_count_against_the_timeout(owner):
    run = start(owner, "nap")

    assert value(run) is None
    state = run.state()
    began, ended = (datetime.fromisoformat(state[name]) for name in ("createdAt", "endedAt"))
    assert ended - began >= timedelta(seconds=1.5)


def test_a_wait_until_a_time(owner):
    soon = datetime.now(UTC) + timedelta(seconds=0.3)

    assert value(start(owner, "until", time=soon.isoformat())) is None
    assert datetime.now(UTC) >= soon
    assert value(start(owner, "until", time="2001-01-01T00:00:00Z")) is None
    assert failure(start(owner, "until", time="2001-01-01T00:00:00")) == "EXPRESSION_FAILED"
    assert failure(start(owner, "until", time="9999-01-01T00:00:00Z")) == "WORKFLOW_LIMIT_EXCEEDED"


def test_a_signal_that_does_not_come(owner):
    assert failure(start(owner, "unheard")) == "WAIT_TIMED_OUT"


def test_a_loop_takes_each_signal_once_however_often_it_is_parked(owner):
    run = start(owner, "tally")
    for round_, number in enumerate((1, 20, 300, 4000, 50000), 1):
        seen(run, "node.waiting", round_)
        wait_until_idle(run)
        answer(send(run, "go", {"n": number}))

    assert value(run) == 54321
