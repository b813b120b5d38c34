"""What is recorded of each attempt, and who reads it."""

import json
import subprocess
import threading
from datetime import UTC, datetime
from decimal import Decimal

import pytest

from backstay.client import Client, Price, Usage
from tests.support.api import answer, refusal
from tests.support.mesh import BACKSTAY
from tests.support.scripted_model import fails, says
from tests.support.waiting import eventually

DETAILED = {
    "prompt_tokens": 1000,
    "completion_tokens": 30,
    "prompt_tokens_details": {"cached_tokens": 999},
    "completion_tokens_details": {"reasoning_tokens": 20},
}


def totals(api, **query):
    return answer(api.get("/api/agent/usage", params=query))["totals"]


def test_an_attempt_has_its_counts_its_price_and_an_exact_cost(metered, tenant):
    actor = tenant.actor("member")
    run = tenant.run(actor, says("Hi", usage=DETAILED))

    with Client.local(metered.data_dir, actor.token) as client:
        (attempt,) = client.list_attempts(run_id=run.id)

    assert attempt.usage == Usage("provider-reported", 1000, 30, 999, 20)
    assert (attempt.deployment, attempt.price) == ("priced", Price("0.1", "0.000001", "0.7"))
    assert (attempt.cost, attempt.estimated_cost) == ("0.000021100999", None)
    assert attempt.first_token_seconds > 0
    (event,) = [event for event in run.events() if event["type"] == "usage.reported"]
    assert event.keys() == {"type", "runId", "sequence", "stepId", "usage"}
    assert event["sequence"] == attempt.sequence


def test_what_is_unknown_or_unpriced_is_counted_and_is_not_zero(tenant):
    actor = tenant.actor("member")
    tenant.run(actor, says("Hi", usage=None))
    tenant.run(actor, fails(400), operation="probe.unpriced")
    tenant.run(actor, operation="probe.unpriced")

    priced, unpriced = totals(actor, by="deployment")

    assert (priced["attempts"], priced["unknownAttempts"], priced["unpricedAttempts"]) == (1, 1, 0)
    assert priced.keys().isdisjoint({"inputTokens", "outputTokens", "cost"})
    assert priced["estimatedTokens"] > 100
    assert Decimal(priced["estimatedCost"]) > Decimal("0.00007")
    assert unpriced.pop("meanFirstTokenSeconds") > 0
    assert unpriced == {
        "deployment": "unpriced",
        "attempts": 2,
        "unservedAttempts": 1,
        "unknownAttempts": 0,
        "unpricedAttempts": 1,
        "inputTokens": 10,
        "outputTokens": 5,
        "estimatedTokens": 0,
    }


def test_reports_group_and_page(metered, tenant):
    one, other = sorted((tenant.actor("member") for _ in "12"), key=lambda api: api.actor_id)
    runs = [tenant.run(one), tenant.run(one), tenant.run(other)]
    runs.append(tenant.run(other, operation="probe.unpriced"))
    today = datetime.now(UTC).date()

    with Client.local(metered.data_dir, tenant.actor("reader").token) as client:
        groups = list(client.report_usage("actor", "operation", "day", page_size=1))
        (month,) = client.report_usage("month", since=today, until=today)
        attempts = list(client.list_attempts(page_size=3))
        assert list(client.report_usage(until="2020-01-31")) == []

    assert [(g.period, g.operation_key, g.actor_id, g.attempts, g.cost) for g in groups] == [
        (str(today), "probe.chat", one.actor_id, 2, "0.000009"),
        (str(today), "probe.chat", other.actor_id, 1, "0.0000045"),
        (str(today), "probe.unpriced", other.actor_id, 1, None),
    ]
    assert (month.period, month.input_tokens, month.cost) == (f"{today:%Y-%m}", 40, "0.0000135")
    assert [attempt.run_id for attempt in attempts] == [run.id for run in reversed(runs)]


def test_an_actor_reads_their_own_and_a_reader_the_tenants(metered, tenant):
    one, other, reader = tenant.actor("member"), tenant.actor("member"), tenant.actor("reader")
    tenant.run(one)
    theirs = tenant.run(other)

    assert [total["actorId"] for total in totals(one, by="actor")] == [one.actor_id]
    assert len(totals(reader, by="actor")) == 2
    assert totals(metered.admin, tenant=tenant.name)[0]["attempts"] == 2
    found = one.get("/api/agent/usage/attempts", params={"runId": theirs.id})
    assert answer(found) == {"attempts": []}
    for path in ("usage", "usage/attempts", "limits"):
        for api, query in (
            (one, {"actorId": other.actor_id}),
            (reader, {"tenant": "default"}),
            (reader, {"actorId": "admin"}),
            (reader, {"tenant": tenant.name, "actorId": "admin"}),
        ):
            assert refusal(api.get(f"/api/agent/{path}", params=query)) == (404, "NOT_FOUND")
    readers = "SELECT actor_id FROM session_store.audit WHERE action = 'usage.read' AND tenant = $1"
    assert sorted(metered.sql(readers, tenant.name)) == [(reader.actor_id,), ("admin",)]


def test_the_store_records_an_attempt_that_a_crash_cut_off(metered, tenant, model):
    actor = tenant.actor("member")
    tenant.limit(10_000, "tokens")
    script = model.script(says("Hi", threading.Event()), says("Hi"))
    run = actor.start(script.tag)
    run.wait_for("output.delta")

    for replica in (0, 1):
        metered.restart("agent-server", replica)
    assert script.disconnected.wait(20)
    ended = "SELECT FROM session_store.runs WHERE id = $1 AND status = 'completed'"
    eventually(lambda: metered.sql(ended, run.id), seconds=60)

    *_, lost = attempts = answer(actor.get("/api/agent/usage/attempts"))["attempts"]
    (budget,) = tenant.limits()
    assert (lost["usage"], lost["price"]["output"]) == ({"source": "unknown"}, "0.7")
    assert "cost" not in lost
    assert int(budget["used"]) == sum(each["estimatedTokens"] for each in attempts) + 15
    assert budget["reserved"] == "0"


@pytest.mark.parametrize(
    "query",
    [
        "usage?by=colour",
        "usage?by=day,month",
        "usage?since=yesterday",
        "usage?since=2030-01-02&until=2030-01-01",
        "usage?cursor=%00é",
        "usage?cursor=AAoKCg==",
        "usage?limit=0",
        "usage/attempts?cursor=1.2",
        "limits?cursor=x",
    ],
)
def test_a_bad_query_is_refused(metered, query):
    assert refusal(metered.admin.get(f"/api/agent/{query}")) == (400, "INVALID_INPUT")


def test_the_commands(metered, tenant):
    def backstay(*words):
        command = [*BACKSTAY, *words, "--data-dir", metered.data_dir]
        options = {"env": metered.environment, "text": True}
        return subprocess.check_output(command, **options)

    actor = tenant.actor("member")
    whose = ("--actor", actor.actor_id)
    run = tenant.run(actor)

    limit = json.loads(backstay("limits", "set", "2.50", "cost", "day", *whose, "--json"))
    assert (limit["amount"], limit["used"], limit["left"]) == ("2.5", "0.0000045", "2.4999955")
    assert limit["limitId"] in backstay("limits", "list", *whose)
    _, row = backstay("usage", "report", *whose).splitlines()
    assert row.split() == ["probe.chat", "1", "0", "0", "10", "5", "0.0000045"]
    assert run.id in backstay("usage", "attempts", *whose)
    backstay("limits", "delete", limit["limitId"])
    assert tenant.limits() == []
