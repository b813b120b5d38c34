"""The running gateway against its OpenAPI document, and against the names that never change."""

import re
import threading

import httpx
import openapi_spec_validator
import pytest

from tests.gateway.operations import DOCUMENT, GUARDED, OPERATIONS, assert_fits, operation_of
from tests.gateway.rpcs import PUBLIC, service_token
from tests.support.api import answer, refusal
from tests.support.scripted_model import calls, fails, says

EVENT_FIELDS = {
    "run.started": set(),
    "output.delta": {"stepId", "text"},
    "tool.requested": {"toolCallId", "toolKey"},
    "tool.completed": {"toolCallId", "toolKey"},
    "usage.reported": {"usage"},
    "run.completed": set(),
    "run.failed": {"error"},
    "run.cancelled": set(),
}


@pytest.fixture
def anonymous(mesh):
    with httpx.Client(base_url=mesh.url, timeout=30, trust_env=False, verify=False) as client:
        yield client


@pytest.fixture
def api(mesh):
    """An admin, every response to whom is checked against the document."""

    def check(response):
        response.read()
        operation_of(response.request).assert_describes(response)

    with mesh.admin.new_actor("admin") as api:
        api.event_hooks["response"].append(check)
        yield api


def test_the_document_is_served_and_valid(anonymous):
    served = answer(anonymous.get("/openapi.json"))

    openapi_spec_validator.validate(served)
    assert served == DOCUMENT


def test_every_public_rpc_has_a_route_and_every_route_an_rpc():
    names = [each.described["operationId"] for each in GUARDED]

    assert {re.sub("^(Document|Speech)", "", name) for name in names} == set(PUBLIC)


@pytest.mark.parametrize("operation", GUARDED, ids=str)
def test_a_route_refuses_all_but_an_actors_token(mesh, anonymous, operation):
    token = mesh.admin.token
    wrong = ("Bearer", token, f"Basic {token}", f"Bearer {token[:-1]}", "Bearer é".encode())

    for header in (None, *wrong, f"Bearer {service_token(mesh)}"):
        response = operation.send(anonymous, headers=header and {"Authorization": header})

        assert refusal(response) == (401, "UNAUTHENTICATED")
        assert response.headers["www-authenticate"] == "Bearer"
        operation.assert_describes(response)


@pytest.mark.parametrize("operation", OPERATIONS, ids=str)
def test_a_route_answers_as_the_document_says(api, operation):
    response = operation.send(api)

    assert response.status_code in (200, 201, 202, 400, 404)
    assert "no such route" not in response.text
    assert response.headers["cache-control"] == "no-store"


def test_health_needs_no_token(anonymous):
    assert answer(anonymous.get("/health/live")) == {"status": "live"}
    assert answer(anonymous.get("/health/ready"))["status"] == "ready"


def test_the_names_and_statuses_of_runs(api, model):
    gate = threading.Event()
    script = model.script(says("Done.", after=gate))
    session_id = answer(api.post("/api/agent/sessions", json={}), 201)["sessionId"]

    run = api.start(script.tag, key="k", sessionId=session_id)
    queued = api.start("Next.", sessionId=session_id, ifBusy="queue")

    assert (run.created["status"], run.created["eventsUrl"]) == ("accepted", f"{run.path}/events")
    assert "blockedBy" not in run.created
    assert queued.created["blockedBy"] == run.id
    assert api.start(script.tag, key="k", sessionId=session_id).id == run.id
    assert refusal(api.submit("Another.", key="k", sessionId=session_id)) == (409, "RUN_CONFLICT")
    assert run.state()["status"] == "running"
    early = api.get(f"{run.path}/result")
    assert (refusal(early), early.json()["error"]["retryable"]) == ((409, "RUN_CONFLICT"), True)

    assert queued.cancel(reason="No need.")["status"] == queued.cancel()["status"] == "cancelled"
    assert queued.result()["error"]["code"] == "RUN_CANCELLED"
    gate.set()
    assert run.result() == {"runId": run.id, "status": "completed", "output": {"text": "Done."}}
    assert run.state()["status"] == "completed"


def test_the_names_and_statuses_of_actors_and_memories(api):
    actor_id = f"{api.actor_id}-2"
    actor = {"id": actor_id, "tenant": "acme", "roles": []}
    assert answer(api.post("/api/admin/actors", json=actor), 201).keys() == {"id", "token"}
    changed = answer(api.patch(f"/api/admin/actors/{actor_id}", json={"roles": ["member"]}))
    assert changed == actor | {"roles": ["member"], "scopes": [], "disabled": False}

    memory = {"kind": "user-preference", "text": "Green tea."}
    memory_id = answer(api.post("/api/agent/memories", json=memory), 201)["memoryId"]
    search = api.post("/api/agent/memories/search", json={"query": "tea", "limit": 1})
    assert [found.keys() for found in answer(search)["results"]] == [{"memoryId", "text", "score"}]
    assert len(answer(api.get("/api/agent/memories"))["memories"]) == 1
    assert api.delete(f"/api/agent/memories/{memory_id}").is_success


def test_events_have_their_fixed_fields_and_fit_the_document(api, model):
    completed = model.script(calls(("probe__echo", {"text": "a"}), ("nothing", {})), says("Done."))
    runs = [api.start(script.tag) for script in (completed, model.script(fails(400)))]
    runs.append(api.start(model.script(says("Never.", after=threading.Event())).tag))
    runs[-1].cancel(reason="Enough.")

    events = [event for run in runs for event in run.events()]

    assert {event["type"] for event in events} == EVENT_FIELDS.keys()
    for event in events:
        assert event.keys() >= {"type", "runId", "sequence", *EVENT_FIELDS[event["type"]]}
        assert_fits(event, {"$ref": "#/components/schemas/RunEvent"})
