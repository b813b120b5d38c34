"""What the audit log records, and who may read it."""

import asyncio
import json
import re
import uuid

import pytest

from backstay.client import AsyncClient
from backstay.errors import BackstayError
from gateway.routes import ROUTES
from tests.artifacts.support import stored
from tests.operations.tools import backstay
from tests.sandbox.support import skill_md, zipped
from tests.support.api import answer, refusal
from tests.support.runs import held_run
from tests.support.scripted_model import calls, says
from tests.support.work_items import decide

AUDIT = "/api/admin/audit"
MARKER = "private-marker"


@pytest.fixture
def tenant():
    return f"tenant-{uuid.uuid4().hex}"


@pytest.fixture
def auditor(mesh, tenant):
    with mesh.admin.new_actor("admin", tenant=tenant) as api:
        yield api


@pytest.fixture
def member(mesh, tenant):
    with mesh.admin.new_actor("member", tenant=tenant) as api:
        yield api


def records(api, **query):
    """Oldest first."""
    found, page = [], {"nextCursor": ""}
    while "nextCursor" in page:
        page = answer(api.get(AUDIT, params={"cursor": page["nextCursor"], **query}))
        found += page["records"]
    return found[::-1]


def brief(found):
    return [(each["action"], each.get("target"), each.get("code")) for each in found]


def test_a_run_with_tools_and_an_approval(member, auditor, model, new_probe):
    script = model.script(
        calls(("probe__echo", {"text": MARKER})),
        calls((MARKER, {})),
        calls(("probe__refund", new_probe(held=False).arguments)),
        says(MARKER),
    )
    run = member.start(f"{script.tag} {MARKER}")
    asked = run.wait_for("approval.required")
    answer(decide(auditor, asked, "approved"))
    run.events()

    found = records(auditor, runId=run.id, limit=3)

    request = ("model.request", "scripted", None)
    assert brief(found) == [
        ("run.create", "probe.chat", None),
        *(request, ("tool.request", "probe.echo", None)),
        *(request, ("tool.request", None, None), ("tool.deny", None, "TOOL_DENIED")),
        *(request, ("tool.request", "probe.refund", None)),
        ("work-item.decide", asked["workItemId"], None),
        *(("command.start", "probe.refund", None), request),
    ]
    decision = found.pop(-3)
    assert (decision["actorId"], decision["facts"]["outcome"]) == (auditor.actor_id, "approved")
    assert {each["actorId"] for each in found} == {member.actor_id}
    sent = [each for each in found if each["action"] == "model.request"]
    assert [each["facts"] for each in sent] == [{"host": "127.0.0.1"}] * 4
    assert len({each["digest"] for each in sent}) == 4
    assert MARKER not in json.dumps(found)


def test_a_repeat_adds_no_record_and_a_cancel_names_who_asked(member, auditor, model):
    run = held_run(member, model, key="once")
    assert member.start(run.script.tag, key="once").id == run.id
    for _ in range(2):
        answer(auditor.post(f"{run.path}/cancel", json={"reason": MARKER}))

    found = records(auditor, runId=run.id)

    assert [each["action"] for each in found] == ["run.create", "model.request", "run.cancel"]
    assert found[-1]["actorId"] == auditor.actor_id
    assert MARKER not in json.dumps(found)


def test_a_model_request_that_a_revocation_stops(member, auditor, model, new_probe):
    probe = new_probe()
    run = member.start(model.script(calls(("probe__look", probe.arguments))).tag)
    probe.wait_for("started")
    auditor.set_roles(member)
    probe.let_go()
    run.events()

    assert brief(records(auditor, decision="refused")) == [
        ("model.request", "probe.chat", "FORBIDDEN")
    ]
    (update,) = records(auditor, action="actor.update", target=member.actor_id)
    assert (update["actorId"], update["facts"]) == (auditor.actor_id, {"roles": []})


def test_a_redacted_request_is_counted_as_such(member, auditor, model):
    member.start(f"{model.script(says('Hi.')).tag} My key is the-provider-key.").events()

    (record,) = records(auditor, decision="redacted")
    assert (record["action"], record["redactions"]) == ("model.request", 1)
    query = {"action": "model.request", "period": "hour"}
    (total,) = answer(auditor.get(f"{AUDIT}/totals", params=query))["totals"]
    assert (total["allowed"], total["redacted"], total["refused"]) == (0, 1, 0)


def test_refused_calls_are_recorded_without_what_the_caller_typed(mesh, tenant, auditor):
    with mesh.admin.new_actor("talker", tenant=tenant) as talker:
        talker.submit("Hi", "probe.hasty")
        talker.submit("Hi", MARKER)
        talker.submit({MARKER: MARKER})
        talker.get(AUDIT)

        assert brief(records(auditor, actorId=talker.actor_id)) == [
            ("run.create", "probe.hasty", "FORBIDDEN"),
            ("run.create", None, "OPERATION_NOT_FOUND"),
            ("run.create", "probe.chat", "INVALID_INPUT"),
            ("api.call", "ListAuditRecords", "FORBIDDEN"),
        ]


def test_a_flood_of_refusals_is_counted_in_few_records_while_a_run_goes_on(
    mesh, member, auditor, model
):
    async def flood():
        async with AsyncClient.local(mesh.data_dir, member.token) as client:
            refused = asyncio.gather(
                *(client.start("no.such", {}) for _ in range(300)), return_exceptions=True
            )
            run = await client.start("probe.chat", {"message": model.script(says("Hi.")).tag})
            assert await run.result() == {"text": "Hi."}
            assert {type(each) for each in await refused} == {BackstayError}

    asyncio.run(flood())

    found = records(auditor, decision="refused")
    assert sum(each["times"] for each in found) == 300
    assert len(found) < 150
    totals = answer(auditor.get(f"{AUDIT}/totals", params={"action": "run.create"}))["totals"]
    assert [sum(each[name] for each in totals) for name in ("allowed", "refused")] == [1, 300]


@pytest.mark.parametrize("part", ["list", "export", "totals"])
def test_a_tenant_reads_its_own_and_sees_who_else_did(mesh, tenant, member, auditor, part):
    path = f"{AUDIT}/{part}".removesuffix("/list")

    assert refusal(member.get(path)) == (403, "FORBIDDEN")
    assert refusal(auditor.get(path, params={"tenant": "default"})) == (403, "FORBIDDEN")
    own = answer(auditor.get(path))
    answer(mesh.admin.get(path, params={"tenant": tenant}))

    assert "nextCursor" not in own
    assert part == "totals" or {each["tenant"] for each in own["records"]} == {tenant}
    readers = [each["actorId"] for each in records(auditor, action=f"audit.{part}")]
    assert readers == [auditor.actor_id, "admin"]


def test_only_the_default_tenant_checks_the_log(auditor):
    assert refusal(auditor.get(f"{AUDIT}/verify")) == (403, "FORBIDDEN")


@pytest.mark.parametrize(
    ("path", "query"),
    [
        ("", {"cursor": "00"}),
        ("", {"cursor": "0001" + "00" * 40}),
        ("", {"action": "a\0"}),
        ("", {"tenant": "a\0"}),
        ("", {"limit": 0}),
        ("", {"since": "0001-01-01T00:00:00+10:00"}),
        ("/export", {"cursor": "é"}),
        ("/totals", {"period": "year"}),
        ("/verify", {"head": "nonsense"}),
    ],
)
def test_bad_input(mesh, path, query):
    assert refusal(mesh.admin.get(AUDIT + path, params=query)) == (400, "INVALID_INPUT")


@pytest.mark.parametrize("path", ["", "/export", "/totals"])
def test_the_ends_of_time_are_times_too(auditor, path):
    span = {"since": "0001-01-01T00:00:00Z", "until": "9999-12-31T23:59:59Z"}

    page = answer(auditor.get(AUDIT + path, params=span))

    assert page.get("records") or page.get("totals")


def test_a_release_is_recorded(mesh):
    (current,) = mesh.sql("SELECT release_digest FROM session_store.directory")[0]

    assert current in [each["target"] for each in records(mesh.admin, action="release.publish")]


def test_the_commands(mesh, member, tenant, model):
    run = member.start(model.script(says("Hi.")).tag)
    run.events()

    def audit(*arguments):
        status, said = backstay("audit", *arguments, "--data-dir", mesh.data_dir)
        assert status == 0, said
        return said

    exported = map(json.loads, audit("export", "--since", "2020-01-01").splitlines())
    facts = [each.get("facts") for each in exported if each.get("runId") == run.id]
    assert facts == [None, {"host": "127.0.0.1"}]
    assert re.search(r"model\.request +1 +0 +0", audit("totals", "--tenant", tenant))
    assert "run.create" in audit("list", "--tenant", tenant, "--run", run.id)
    assert "Faults: 0." in audit("verify")


def test_every_administrative_write_is_recorded(mesh, tenant):
    written, admin = set(), mesh.admin

    def write(verb, path, action, body=None, by=admin, **ids):
        """Gives the answer."""
        written.add((verb, re.sub("{.*?}", "{}", f"/api/admin{path}")))
        before = records(admin, tenant=tenant, action=action)
        response = by.request(verb, "/api/admin" + path.format(tenant=tenant, **ids), json=body)
        assert response.is_success, response.text
        after = records(admin, tenant=tenant, action=action)
        assert (after[:-1], after[-1]["actorId"]) == (before, by.actor_id)
        return response.json()

    actor = f"actor-of-{tenant}"
    write("POST", "/tenants", "tenant.create", {"id": tenant})
    made = write("POST", "/actors", "actor.create", {"id": actor, "tenant": tenant})
    write("PATCH", "/actors/{id}", "actor.update", {"roles": ["member"]}, id=actor)
    key = write("POST", "/actors/{id}/keys", "key.create", {}, id=actor)
    write("DELETE", "/actors/{id}/keys/{key}", "key.revoke", id=actor, key=key["keyId"])
    write("PUT", "/tenants/{tenant}/roles/{name}", "role.set", {"permissions": []}, name="own")
    write("DELETE", "/tenants/{tenant}/roles/{name}", "role.delete", name="own")
    write(
        "PUT", "/features/{key}", "feature.set", {"enabled": False, "tenant": tenant}, key="probe"
    )
    write("PUT", "/tenants/{tenant}/entitlements/{key}", "entitlement.set", {}, key="probe")
    write("DELETE", "/tenants/{tenant}/entitlements/{key}", "entitlement.delete", key="probe")
    terms = {"tenant": tenant, "measure": "runs", "period": "day", "amount": "1"}
    limit = write("POST", "/limits", "limit.set", terms)
    write("DELETE", "/limits/{id}", "limit.delete", id=limit["limitId"])
    with admin.new_actor("admin", tenant=tenant) as own:
        source = {"kind": "probe.note", "sourceId": "n-1"}
        write("POST", "/sources/revoke", "source.revoke", source | {"actorId": actor}, own)
        write("POST", "/sources/restore", "source.restore", source | {"actorId": actor}, own)
        write("POST", "/sources/forget", "source.forget", source, own)
        archive = {"artifactId": stored(own, zipped(("SKILL.md", skill_md())))}
        draft = write("POST", "/skills/imports", "skill.prepare", archive, own)["skill"]
        skill, seen = draft["skillId"], {"sha256": draft["sha256"]}
        write("POST", "/skills/imports/{id}/confirm", "skill.publish", seen, own, id=skill)
        write("DELETE", "/skills/{id}", "skill.delete", by=own, id=skill)
    write("POST", "/actors/{id}/erase", "actor.erase", {}, id=actor)
    write("PATCH", "/tenants/{tenant}", "tenant.update", {"disabled": True})

    kept = json.dumps(records(admin, tenant=tenant))
    assert made["token"] not in kept
    assert key["token"] not in kept
    assert written == {
        (route.verb, re.sub("{.*?}", "{}", route.path))
        for route in ROUTES
        # Another release would change the shared mesh.
        if route.path.startswith("/api/admin") and route.verb != "GET"
        if route.rpc.name != "ActivateRelease"
    }
