import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest

from backstay import Client
from backstay.client import ApprovalRequired, ApprovalResolved
from tests.support.api import answer, next_of, refusal, types
from tests.support.scripted_model import calls, says
from tests.support.waiting import eventually
from tests.support.work_items import decide, inbox, is_parked, work_item

ASKED = ["run.started", "usage.reported", "tool.requested", "approval.required"]
ANSWERED = ["output.delta", "usage.reported", "run.completed"]


@pytest.fixture
def tenant():
    """Of the test's own, so that inboxes hold only its work items."""
    return f"tenant-{uuid.uuid4().hex}"


@pytest.fixture
def hire(mesh, tenant):
    hired = []

    def new(*roles, tenant=tenant):
        hired.append(mesh.admin.new_actor(*roles, tenant=tenant))
        return hired[-1]

    yield new
    for api in hired:
        api.close()


@pytest.fixture
def owner(hire):
    return hire("member")


@pytest.fixture
def reviewer(hire):
    return hire("reviewer")


@pytest.fixture
def ask(model, new_probe):
    """Starts a run whose model calls one tool, and waits until that needs approval."""

    def start(api, tool="refund", operation="probe.chat", **arguments):
        probe = new_probe(held=False)
        script = model.script(calls((f"probe__{tool}", probe.arguments | arguments)), says("Ok."))
        run = api.start(script.tag, operation)
        run.probe, run.script, run.required = probe, script, run.wait_for("approval.required")
        return run

    return start


def test_an_approved_command_runs_once_and_its_run_goes_on(mesh, ask, owner, reviewer, tenant):
    run = ask(owner)
    assert run.state()["status"] == "awaiting-approval"
    eventually(lambda: is_parked(mesh, run))
    (item,) = inbox(reviewer)
    assert item == {
        "workItemId": run.required["workItemId"],
        "kind": "approval",
        "runId": run.id,
        "operationKey": "probe.chat",
        "actorId": owner.actor_id,
        "tenant": tenant,
        "toolCallId": run.required["toolCallId"],
        "toolKey": "probe.refund",
        "arguments": run.probe.arguments,
        "roles": ["reviewer"],
        "allowSelf": False,
        "createdAt": item["createdAt"],
        "expiresAt": item["expiresAt"],
    }
    assert run.probe.notes() == []

    decided = answer(decide(reviewer, item, "approved"))

    assert (decided["outcome"], decided["decidedBy"]) == ("approved", reviewer.actor_id)
    events = run.events()
    assert types(events) == [*ASKED, "approval.resolved", "tool.completed", *ANSWERED]
    assert events[4]["outcome"] == "approved"
    assert run.probe.notes() == ["started", "finished"]
    assert len(run.script.requests) == 2
    assert inbox(reviewer) == []


@pytest.mark.parametrize(
    ("ending", "outcome", "code"),
    [
        ("rejection", "rejected", "APPROVAL_REJECTED"),
        ("expiry", "timed-out", "APPROVAL_TIMED_OUT"),
        ("cancel", "cancelled", "RUN_CANCELLED"),
    ],
)
def test_a_run_that_is_not_approved_ends_with_no_side_effect(
    ask, model, owner, reviewer, ending, outcome, code
):
    run = ask(owner, "rush" if ending == "expiry" else "refund")
    if ending == "rejection":
        answer(decide(reviewer, run.required, "rejected"))
    elif ending == "cancel":
        run.cancel()

    events = run.events()

    terminal = "run.cancelled" if ending == "cancel" else "run.failed"
    assert types(events) == [*ASKED, "approval.resolved", "tool.completed", terminal]
    assert events[4]["outcome"] == work_item(reviewer, run.required)["outcome"] == outcome
    assert run.result()["error"]["code"] == code
    assert refusal(decide(reviewer, run.required, "approved")) == (409, "RUN_CONFLICT")
    assert inbox(reviewer) == []
    following = owner.start(model.script(says("Next.")).tag, sessionId=run.session_id)
    assert following.result()["output"] == {"text": "Next."}
    assert run.probe.notes() == []


def test_an_operation_may_let_the_model_hear_of_a_rejection(ask, owner, reviewer):
    run = ask(owner, operation="probe.persistent")

    answer(decide(reviewer, run.required, "rejected", reason="Over the limit."))

    events = run.events()
    assert types(events) == [*ASKED, "approval.resolved", "tool.completed", *ANSWERED]
    assert events[5]["errorCode"] == "APPROVAL_REJECTED"
    assert run.script.requests[1]["messages"][-1]["content"].endswith("Over the limit.")
    assert run.probe.notes() == []


def test_a_decision_is_made_once(ask, owner, hire):
    run, reviewers = ask(owner), [hire("reviewer") for _ in range(6)]
    outcomes = ["approved", "rejected"] * 3

    with ThreadPoolExecutor(6) as pool:
        responses = list(pool.map(decide, reviewers, [run.required] * 6, outcomes))

    statuses = [response.status_code for response in responses]
    assert sorted(statuses) == [200, *[409] * 5]
    first = statuses.index(200)
    assert (
        answer(decide(reviewers[first], run.required, outcomes[first])) == responses[first].json()
    )
    assert decide(reviewers[first], run.required, outcomes[first - 1]).status_code == 409
    assert types(run.events()).count("approval.resolved") == 1
    assert run.probe.notes().count("started") == (outcomes[first] == "approved")


def test_only_a_holder_of_the_role_in_the_tenant_decides(mesh, ask, hire):
    owner = hire("member", "reviewer")
    run = ask(owner)
    former = hire("reviewer")
    assert len(inbox(former)) == 1
    mesh.admin.set_roles(former)

    assert refusal(decide(owner, run.required, "approved")) == (403, "FORBIDDEN")
    assert inbox(owner) == []
    for stranger in (former, hire("member"), hire("reviewer", "admin", tenant="elsewhere")):
        assert refusal(decide(stranger, run.required, "approved")) == (404, "NOT_FOUND")
        assert (
            stranger.get(f"/api/agent/work-items/{run.required['workItemId']}").status_code == 404
        )
        assert inbox(stranger) == []
    assert run.state()["status"] == "awaiting-approval"


def test_not_even_an_admin_approves_their_own_run_unless_the_tool_allows_it(ask, hire):
    admin = hire("admin")
    forbidden, allowed = ask(admin), ask(admin, "pay")

    assert [item["runId"] for item in inbox(admin)] == [allowed.id]
    assert refusal(decide(admin, forbidden.required, "approved")) == (403, "FORBIDDEN")
    answer(decide(admin, allowed.required, "approved"))
    assert allowed.result()["status"] == "completed"


@pytest.mark.parametrize(
    ("arguments", "shown"), [({"amount": 100.01}, 100.01), ({"amount": "250"}, 250), ({}, 500)]
)
def test_the_condition_and_the_approver_see_what_the_handler_would_get(
    ask, owner, reviewer, arguments, shown
):
    run = ask(owner, "pay", **arguments)

    assert work_item(reviewer, run.required)["arguments"] == run.probe.arguments | {"amount": shown}


def test_a_call_for_which_the_condition_is_false_needs_no_approval(model, new_probe, owner):
    probe = new_probe(held=False)
    script = model.script(calls(("probe__pay", probe.arguments | {"amount": 100})), says("Ok."))

    events = owner.start(script.tag).events()

    assert types(events) == [*ASKED[:-1], "tool.completed", *ANSWERED]
    assert probe.notes() == ["started", "finished"]


def test_finished_siblings_are_not_repeated(mesh, model, new_probe, owner, reviewer):
    query, letter, refund = new_probe(held=False), new_probe(), new_probe(held=False)
    asked = [("probe__refund", refund), ("probe__look", query), ("probe__notify", letter)]
    script = model.script(calls(*[(name, each.arguments) for name, each in asked]), says("Ok."))
    run = owner.start(script.tag)
    required = run.wait_for("approval.required")
    letter.let_go()
    eventually(lambda: is_parked(mesh, run))

    answer(decide(reviewer, required, "approved"))

    assert run.result()["status"] == "completed"
    assert query.notes() == letter.notes() == refund.notes() == ["started", "finished"]
    results = [message["content"] for message in script.requests[1]["messages"][-3:]]
    assert results == [f"refunded {refund.key}", f"saw {query.key}", f"sent {letter.key}"]


def test_a_decision_that_comes_before_the_run_has_parked_is_not_lost(
    model, new_probe, owner, reviewer
):
    slow, refund = new_probe(), new_probe(held=False)
    asked = [("probe__look", slow.arguments), ("probe__refund", refund.arguments)]
    run = owner.start(model.script(calls(*asked), says("Ok.")).tag)

    answer(decide(reviewer, run.wait_for("approval.required"), "approved"))
    slow.let_go()

    assert run.result()["status"] == "completed"
    assert slow.notes() == refund.notes() == ["started", "finished"]


@pytest.mark.parametrize("second", ["approved", "rejected"])
def test_no_call_of_a_step_starts_until_all_its_approvals_are_in(
    model, new_probe, owner, reviewer, second
):
    probes = [new_probe(held=False), new_probe(held=False)]
    script = model.script(calls(*[("probe__refund", p.arguments) for p in probes]), says("Ok."))
    run = owner.start(script.tag)
    with run.stream() as events:
        required = [next_of(events, "approval.required") for _ in probes]

    answer(decide(reviewer, required[0], "approved"))
    assert run.state()["status"] == "awaiting-approval"
    answer(decide(reviewer, required[1], second))

    assert run.result()["status"] == ("completed" if second == "approved" else "failed")
    assert [probe.notes().count("started") for probe in probes] == [second == "approved"] * 2


@pytest.mark.parametrize(("roles", "status"), [((), "failed"), (("talker",), "completed")])
def test_authority_lost_during_the_wait_stops_the_command(
    mesh, ask, owner, reviewer, roles, status
):
    run = ask(owner)
    mesh.admin.set_roles(owner, *roles)

    answer(decide(reviewer, run.required, "approved"))

    assert run.result()["status"] == status
    assert run.wait_for("tool.completed")["errorCode"] in ("TOOL_DENIED", "TOOL_INTERRUPTED")
    assert run.probe.notes() == []


def test_the_wait_does_not_count_against_the_runs_deadline(ask, model, new_probe, owner, reviewer):
    waiting = ask(owner, operation="probe.hasty")
    clock = model.script(calls(("probe__look", new_probe().arguments)))
    assert owner.start(clock.tag, "probe.hasty").result()["error"]["code"] == "RUN_TIMEOUT"

    answer(decide(reviewer, waiting.required, "approved"))

    assert waiting.result()["status"] == "completed"


@pytest.mark.parametrize(
    ("outcome", "fields"),
    [
        ("retry", {}),
        ("timed-out", {}),
        ("maybe", {}),
        ("approved", {"result": "done"}),
        ("approved", {"reason": "Why not."}),
        ("approved", {"arguments": {"key": "another"}}),
        ("rejected", {"reason": "x" * 1001}),
    ],
)
def test_a_decision_that_does_not_fit_changes_nothing(ask, owner, reviewer, outcome, fields):
    run = ask(owner)

    assert refusal(decide(reviewer, run.required, outcome, **fields)) == (400, "INVALID_INPUT")
    assert len(inbox(reviewer)) == 1


def test_the_client_pages_through_work_items_and_decides(mesh, ask, owner, reviewer):
    runs = [ask(owner) for _ in range(5)]

    with Client.local(mesh.data_dir, reviewer.token) as client:
        items = list(client.list_work_items(page_size=2))
        assert [item.run_id for item in items] == [run.id for run in reversed(runs)]
        assert client.get_work_item(items[0].work_item_id).arguments == runs[-1].probe.arguments
        assert client.decide_work_item(items[0].work_item_id, "approved").outcome == "approved"
    with Client.local(mesh.data_dir, owner.token) as client:
        events = list(client.run(runs[-1].id).events())

    assert [type(event) for event in events[3:5]] == [ApprovalRequired, ApprovalResolved]
