"""What the generated tests check of REST's routes, for the endpoints outside that table."""

import httpx
import pytest

from backstay.shared.limits import MAX_REQUEST_BYTES
from tests.support.api import refusal
from tests.support.scripted_model import calls

POSTS = ["/v1/chat/completions", "/ag-ui/desk.talk", "/a2a/desk.talk"]
HELLO = {"id": "1", "role": "user", "content": "Hi"}
BODY = {"model": "desk.talk", "messages": [HELLO], "threadId": "t", "runId": "r"}


@pytest.mark.parametrize("headers", [{}, {"Authorization": "Bearer wrong"}])
def test_each_needs_a_credential(site, headers):
    with httpx.Client(base_url=site.url, headers=headers, trust_env=False, verify=False) as http:
        answers = [http.post(path, json=BODY) for path in (*POSTS, "/a2a/desk.none")]
        answers += map(http.get, ["/v1/models", "/v1/models/desk.talk"])

    assert {(each.status_code, each.headers["www-authenticate"]) for each in answers} == {
        (401, "Bearer")
    }


def test_each_needs_the_permission(site):
    with site.admin.new_actor("talker") as api:
        assert [api.post(path, json=BODY).status_code for path in POSTS] == [403] * 3


@pytest.mark.parametrize("path", POSTS)
def test_a_bad_body_is_refused_without_being_quoted(user, path):
    assert user.post(path, content=b" " * (MAX_REQUEST_BYTES + 1)).status_code == 413
    for body in (b"", b"{", b"\xff", b"[" * 100_000, b'"\\ud800"', b'{"messages": "private"}'):
        response = user.post(path, content=body)
        assert response.status_code == (200 if "a2a" in path else 400)
        assert "private" not in response.json()["error"]["message"]


def test_an_interrupt_of_someone_elses_run_is_not_found(site, user, model, new_probe):
    run = user.start(model.script(calls(("probe__refund", new_probe().arguments))).tag)
    item = run.wait_for("approval.required")["workItemId"]

    def resume(api, interrupt):
        entry = {"interruptId": interrupt, "status": "cancelled"}
        return refusal(api.post("/ag-ui/probe.chat", json=BODY | {"resume": [entry]}))

    with site.admin.new_actor("member") as other:
        assert resume(other, f"{run.id}/0/{item}") == (404, "NOT_FOUND")
        assert other.get("/api/agent/work-items", params={"workItemId": item}).json() == {
            "workItems": []
        }
    assert resume(user, item) == (400, "INVALID_INPUT")
    assert run.state()["status"] == "awaiting-approval"
