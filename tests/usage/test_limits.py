"""Rate limits and budgets, on two replicas."""

import asyncio
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from decimal import Decimal

import asyncpg
import pytest

from backstay.client import Client
from backstay.errors import BackstayError
from tests.support.api import answer, refusal
from tests.support.scripted_model import calls, fails, says
from tests.support.waiting import eventually


def error_of(run):
    return run.result()["error"]["code"]


def seconds_until(limit):
    return (datetime.fromisoformat(limit["resetsAt"]) - datetime.now(UTC)).total_seconds()


def test_a_rate_limit_counts_a_repeat_once_and_says_when_to_come_back(metered, tenant, model):
    actor, other = tenant.actor("member"), tenant.actor("member")
    limit = tenant.limit(1, "runs", "day", actor)
    tag = model.script(says("Hi")).tag

    first, repeat = actor.start(tag, key="same"), actor.start(tag, key="same")
    longest = seconds_until(limit)
    refused = actor.submit("Again")
    with Client.local(metered.data_dir, actor.token) as client:
        with pytest.raises(BackstayError, match="RATE_LIMITED") as raised:
            client.start("probe.chat", {"message": "Again"})
        (mine,) = client.list_limits()

    assert first.id == repeat.id
    assert refusal(refused) == (429, "RATE_LIMITED")
    assert seconds_until(limit) <= int(refused.headers["retry-after"]) <= longest + 1
    assert seconds_until(limit) <= raised.value.retry_after <= longest
    assert (mine.used, mine.left) == ("1", "0")
    assert tenant.run(other).result()["output"] == {"text": "Hi"}


def test_a_new_period_starts_from_nothing(metered, tenant):
    actor = tenant.actor("member")
    limit = tenant.limit(1, "runs", "day")
    tenant.run(actor)

    earlier = "UPDATE session_store.limits SET resets_at = resets_at - interval '24h' WHERE id = $1"
    metered.sql(earlier, limit["limitId"])

    assert tenant.limits() == [limit]
    tenant.run(actor)
    assert refusal(actor.submit("Again")) == (429, "RATE_LIMITED")


def test_a_limit_of_zero_promises_no_later_time(tenant):
    actor = tenant.actor("member")
    tenant.limit(0, "runs", "minute", actor)

    refused = actor.submit("Hello")

    assert refusal(refused) == (429, "RATE_LIMITED")
    assert "retry-after" not in refused.headers
    assert not refused.json()["error"]["retryable"]


def test_replicas_admit_exactly_a_tenants_limit(tenant, model):
    actors = [tenant.actor("member") for _ in range(4)]
    tenant.limit(25, "runs")
    tag = model.script(*[says("Hi")] * 25).tag

    with ThreadPoolExecutor(16) as pool:
        responses = list(pool.map(lambda actor: actor.submit(tag), actors * 15))

    assert Counter(response.status_code for response in responses) == {202: 25, 429: 35}
    assert tenant.limits()[0]["used"] == "25"


@pytest.mark.parametrize(("amount", "status", "used"), [(1, 429, "1"), (2, 202, "2")])
async def test_a_write_is_judged_again_only_if_its_room_was_taken(
    metered, tenant, model, amount, status, used
):
    """The transaction stands for another replica, which writes between this one's two steps."""
    actor, limit = tenant.actor("member"), tenant.limit(amount, "runs")
    rival = await asyncpg.connect(metered.info["databaseUrl"])
    async with rival.transaction():
        taking = "UPDATE session_store.limits SET used = used + 1 WHERE id = $1"
        await rival.execute(taking, limit["limitId"])
        submitting = asyncio.create_task(
            asyncio.to_thread(actor.submit, model.script(says("Hi")).tag)
        )
        blocked = "SELECT FROM pg_locks WHERE NOT granted"
        await asyncio.to_thread(eventually, lambda: metered.sql(blocked))
    await rival.close()

    assert (await submitting).status_code == status
    assert tenant.limits()[0]["used"] == used


def test_concurrent_runs_overspend_a_budget_by_less_than_one_attempt(tenant, model):
    actors = [tenant.actor("member") for _ in range(12)]
    tenant.limit(250, "tokens")
    gate = threading.Event()
    usage = {"prompt_tokens": 10, "completion_tokens": 90}
    script = model.script(*[says("Hi", usage=usage, after=gate)] * 12)

    with ThreadPoolExecutor(12) as pool:
        runs = list(pool.map(lambda actor: actor.start(script.tag), actors))
    gate.set()

    endings = Counter(run.result().get("error", {}).get("code") for run in runs)
    assert endings == {None: 3, "BUDGET_EXCEEDED": 9}
    assert len(script.requests) == 3
    (budget,) = tenant.limits()
    assert (budget["used"], budget["reserved"], budget["left"]) == ("300", "0", "0")
    refused = actors[0].submit("Again")
    assert refusal(refused) == (429, "BUDGET_EXCEEDED")
    assert int(refused.headers["retry-after"]) >= seconds_until(budget)


def test_a_budget_stops_a_run_between_requests_until_it_is_raised(tenant):
    actor = tenant.actor("member")
    tenant.limit("0.000004", "cost", "day", actor)

    run = tenant.run(actor, calls(("probe__look", {})))

    assert error_of(run) == "BUDGET_EXCEEDED"
    assert tenant.limit(1, "cost", "day", actor)["used"] == "0.0000045"
    assert tenant.run(actor).result()["output"] == {"text": "Hi"}


def test_a_cost_budget_passes_over_or_refuses_an_unpriced_deployment(tenant):
    actor = tenant.actor("member")
    tenant.limit(1, "cost")

    assert error_of(tenant.run(actor, operation="probe.unpriced")) == "BUDGET_UNMEASURABLE"
    assert tenant.run(actor, operation="probe.either").result()["output"] == {"text": "Hi"}
    attempts = answer(actor.get("/api/agent/usage/attempts"))["attempts"]
    assert [attempt["deployment"] for attempt in attempts] == ["priced"]


def test_a_cancelled_attempt_is_charged_its_reservation(tenant, model):
    actor = tenant.actor("member")
    tenant.limit(1000, "tokens")
    run = actor.start(model.script(says("Hi", threading.Event())).tag)
    run.wait_for("output.delta")
    (during,) = tenant.limits()

    run.cancel()

    (after,) = tenant.limits()
    assert int(during["reserved"]) > 100
    assert (after["used"], after["estimated"]) == (during["reserved"],) * 2
    assert after["reserved"] == "0"
    assert tenant.run(actor).result()["output"] == {"text": "Hi"}


def test_a_provider_that_reports_nothing_still_uses_a_budget_up(tenant):
    actor = tenant.actor("member")
    tenant.limit("0.00007", "cost")

    tenant.run(actor, says("Hi", usage=None))

    assert Decimal(tenant.limits()[0]["estimated"]) > Decimal("0.00007")
    assert refusal(actor.submit("Again")) == (429, "BUDGET_EXCEEDED")


def test_attempts_that_no_provider_took_on_cost_nothing(tenant):
    actor = tenant.actor("member")
    tenant.limit(1000, "tokens")

    tenant.run(actor, fails(503), says("Hi"), operation="probe.detour")

    (total,) = answer(actor.get("/api/agent/usage"))["totals"]
    assert total["unservedAttempts"] == total["attempts"] - 1 >= 2
    assert (tenant.limits()[0]["used"], total["unknownAttempts"]) == ("15", 0)


def test_a_tenants_manager_stays_under_the_operators_ceiling(metered, tenant):
    manager, member = tenant.actor("manager"), tenant.actor("member")
    ceiling = tenant.limit(100, "runs")

    def put(api, amount, **more):
        body = {"amount": amount, "measure": "runs", "period": "month", **more}
        return api.post("/api/admin/limits", json=body)

    def delete(api, limit):
        return api.delete(f"/api/admin/limits/{limit['limitId']}")

    assert answer(put(manager, "50")) == ceiling | {"amount": "50", "left": "50"}
    assert answer(put(manager, "100")) == ceiling
    assert refusal(put(manager, "101")) == (403, "FORBIDDEN")
    assert refusal(delete(manager, ceiling)) == (403, "FORBIDDEN")
    assert refusal(put(member, "1")) == (403, "FORBIDDEN")
    assert refusal(put(manager, "1", tenant="default")) == (404, "NOT_FOUND")
    assert refusal(put(manager, "1", actorId="admin")) == (404, "NOT_FOUND")
    assert refusal(put(metered.admin, "1", tenant="misspelt")) == (404, "NOT_FOUND")
    own = answer(put(manager, "500", actorId=member.actor_id))
    with metered.admin.new_actor("manager", tenant=f"other-{tenant.name}") as stranger:
        assert refusal(delete(stranger, own)) == (404, "NOT_FOUND")
    assert answer(member.get("/api/agent/limits"))["limits"] == [own]
    answer(delete(manager, own))
    answer(delete(metered.admin, ceiling))
    assert tenant.limits() == []
    done = "SELECT action FROM session_store.audit WHERE tenant = $1 AND code = ''"
    recorded = Counter(action for (action,) in metered.sql(done, tenant.name))
    assert (recorded["limit.set"], recorded["limit.delete"]) == (4, 2)


@pytest.mark.parametrize(
    ("amount", "measure", "period"),
    [
        ("-1", "runs", "day"),
        ("1.5", "tokens", "day"),
        ("1e3", "cost", "day"),
        ("0.0000001", "cost", "day"),
        ("1" * 16, "tokens", "day"),
        ("1", "tokens", "minute"),
    ],
)
def test_a_bad_limit_is_refused(metered, amount, measure, period):
    body = {"amount": amount, "measure": measure, "period": period}

    assert refusal(metered.admin.post("/api/admin/limits", json=body)) == (400, "INVALID_INPUT")
