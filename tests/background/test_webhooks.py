import asyncio
import json
import uuid
from contextlib import aclosing

import pytest
from standardwebhooks import Webhook, WebhookVerificationError

from agent_server.background import webhooks
from backstay.shared.directory import Directory, RemoteDirectory
from backstay.shared.network.policy import Policy
from backstay.shared.release import Webhook as Declared
from backstay.shared.rpc.channel import connect
from tests.background.conftest import SECRETS, SERVICE_TOKEN, new_secret
from tests.support.api import answer, refusal
from tests.support.settings import caller_settings
from tests.support.waiting import eventually
from tests.support.work_items import decide

EVERYTHING = "/everything?code=in-the-url"


@pytest.fixture
def heard(site):
    with site.admin.new_actor("member", tenant="heard") as api:
        yield api


def listed(api):
    return {each["name"]: each for each in answer(api.get("/api/admin/webhooks"))["webhooks"]}


def test_an_end_is_reported_once_and_signed_with_each_secret(site, heard, receiver):
    run = heard.start("A private matter.", "chores.note")

    ((headers, body),) = eventually(lambda: receiver.of_run(EVERYTHING, run.id))

    for secret in SECRETS:
        assert Webhook(secret).verify(body, headers)["type"] == "run.completed"
    with pytest.raises(WebhookVerificationError):
        Webhook(new_secret()).verify(body, headers)
    assert json.loads(body)["data"] == {
        "runId": run.id,
        "sessionId": run.session_id,
        "operationKey": "chores.note",
        "tenant": "heard",
        "actorId": heard.actor_id,
    }
    eventually(lambda: listed(site.admin)["everything"]["pending"] == 0)
    assert len(receiver.of_run(EVERYTHING, run.id)) == 1
    audited = "SELECT target, facts FROM session_store.audit WHERE action = $1 AND run_id = $2"
    ((target, facts),) = site.sql(audited, "webhook.send", run.id)
    assert (target, json.loads(facts)["deliveryId"]) == ("everything", headers["webhook-id"])


def test_an_approval_is_reported_and_filters_hold(site, heard, receiver):
    run = heard.start("A private matter.", "chores.review")
    other = heard.start("Never mind.", "chores.listen")
    other.cancel()

    ((_, body),) = eventually(lambda: receiver.of_run(EVERYTHING, run.id))
    with site.admin.new_actor("reviewer", tenant="heard") as reviewer:
        answer(decide(reviewer, json.loads(body)["data"], "rejected", reason="A private reason."))

    ((_, body),) = eventually(lambda: receiver.of_run("/failures", run.id))
    assert json.loads(body)["data"]["errorCode"] == "APPROVAL_REJECTED"
    eventually(lambda: receiver.types(EVERYTHING, run.id) == ["approval.required", "run.failed"])
    eventually(lambda: receiver.types(EVERYTHING, other.id) == ["run.cancelled"])
    assert receiver.of_run("/failures", other.id) == []
    assert "private" not in str(receiver.received)


def test_a_question_is_reported(heard, receiver):
    run = heard.start("A private matter.", "chores.ask")

    ((_, body),) = eventually(lambda: receiver.of_run(EVERYTHING, run.id))
    told = json.loads(body)
    assert (told["type"], told["data"]["nodeId"]) == ("question.asked", "ask")
    answer(decide(heard, told["data"], "answered", value={"text": "A private answer."}))

    eventually(lambda: receiver.types(EVERYTHING, run.id) == ["question.asked", "run.completed"])
    assert "private" not in str(receiver.received)


def test_an_unknown_outcome_is_reported(site, heard, receiver, new_probe):
    letter = new_probe()
    run = heard.start(letter.key, "chores.write")
    letter.wait_for("started")
    for replica in range(2):
        site.restart("tool-host", replica)

    ((_, body),) = eventually(lambda: receiver.of_run(EVERYTHING, run.id), seconds=60)
    told = json.loads(body)
    assert (told["type"], told["data"]["toolKey"]) == ("tool.outcome-unknown", "probe.notify")
    assert letter.key not in body
    with site.admin.new_actor("admin", tenant="heard") as admin:
        answer(decide(admin, told["data"], "fail"))

    eventually(lambda: receiver.types(EVERYTHING, run.id) == ["run.failed", "tool.outcome-unknown"])


def test_an_address_that_is_refused_on_connecting_is_sent_nothing(site, receiver, monkeypatch):
    """Loopback is always open to a webhook, so a narrower policy makes the receiver forbidden."""
    monkeypatch.setattr(webhooks, "policy_of", lambda _: Policy(("10.0.0.0/8",)))
    monkeypatch.setenv("SECRET", SECRETS[0])
    run_id, url = str(uuid.uuid4()), f"http://localhost:{receiver.server_port}/refused"
    declared = Declared(name="refused", endpoint=url, secret_variable="SECRET")
    owed = "INSERT INTO session_store.webhook_deliveries VALUES ($1, $2, 'default', $3, $1, $4)"
    site.sql(owed, run_id, declared.name, "run.completed", run_id)

    async def deliver():
        settings = caller_settings(SERVICE_TOKEN)
        async with connect(site.address("session-store"), settings) as store:
            sender = webhooks.Webhooks(store, Directory(RemoteDirectory(store)))
            async with aclosing(sender._connections):
                return await sender._deliver(declared, await sender._claim(declared, [], 1))

    assert asyncio.run(deliver()) == []
    assert receiver.of_run("/refused", run_id) == []
    kept = "DELETE FROM session_store.webhook_deliveries WHERE id = $1 RETURNING failure"
    assert site.sql(kept, run_id) == [("The host is not on the allowlist.",)]
    audited = "SELECT code FROM session_store.audit WHERE action = 'webhook.fail' AND run_id = $1"
    assert site.sql(audited, run_id) == [("EGRESS_REFUSED",)]


def test_a_tenant_hears_and_sees_only_its_own(site, owner, heard, receiver):
    unheard = owner.start("Hello.", "chores.note")
    unheard.result()
    owed = "SELECT FROM session_store.webhook_deliveries WHERE run_id = $1"
    assert site.sql(owed, unheard.id) == []
    assert unheard.id not in str(receiver.received)

    with site.admin.new_actor("admin", tenant="heard") as admin:
        assert set(listed(admin)) == {"everything", "failures"}
    assert "in-the-url" not in str(listed(site.admin))
    assert refusal(heard.get("/api/admin/webhooks")) == (403, "FORBIDDEN")


def test_a_failure_is_shown_and_retried_while_another_receiver_hangs(site, receiver):
    receiver.statuses |= {"/flaky": 307, "/dead": None}
    with site.admin.new_actor("member", tenant="unlucky") as unlucky:
        run = unlucky.start("Hello.", "chores.note")

    eventually(lambda: listed(site.admin)["flaky"]["failing"] == 1)
    assert listed(site.admin)["flaky"]["lastFailure"] == "The answer was HTTP 307."
    eventually(lambda: receiver.of_run("/dead", run.id))

    del receiver.statuses["/flaky"]
    site.sql("UPDATE session_store.webhook_deliveries SET due_at = now() WHERE consumer = 'flaky'")
    eventually(lambda: listed(site.admin)["flaky"]["pending"] == 0)

    (first, body), (second, again) = receiver.of_run("/flaky", run.id)
    assert (first["webhook-id"], body) == (second["webhook-id"], again)
    assert listed(site.admin)["dead"]["pending"] == 1
    assert receiver.of_run("/elsewhere", run.id) == []

    site.sql("UPDATE session_store.webhook_deliveries SET created_at = now() - interval '4 days'")
    site.restart("session-store")  # It looks for the old as it starts.
    dropped = "SELECT target FROM session_store.audit WHERE action = 'webhook.drop' AND run_id = $1"
    assert eventually(lambda: site.sql(dropped, run.id)) == [("dead",)]
    assert listed(site.admin)["dead"]["pending"] == 0


def test_a_jobs_end_is_reported(heard, receiver):
    job_id = heard.start("Soon.", "chores.send-off").result()["output"]["text"]

    assert eventually(lambda: receiver.types(EVERYTHING, job_id)) == ["run.completed"]
