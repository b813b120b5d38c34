"""Client sessions, used by the `openai` package and by PageAgent in Chromium."""

import json
import re
import shutil
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from datetime import datetime
from pathlib import Path

import httpx
import openai
import pytest

from backstay.client import Client
from backstay.shared.settings import variable_of
from tests.client_agents.support import (
    CLICK,
    ORIGIN,
    OTHER_ORIGIN,
    PROVIDER_KEY,
    Page,
    failure,
    opening,
    project_in,
    user,
)
from tests.gateway.operations import GUARDED
from tests.gateway.rpcs import PUBLIC, rpc_refusal
from tests.identity.issuer import Issuer
from tests.support.api import Api, Run, answer, refusal
from tests.support.browser import chromium, new_page, serving
from tests.support.npm import node_modules
from tests.support.scripted_model import HANG_UP, calls, fails, says
from tests.support.waiting import eventually

MANUAL = (Path(__file__).parents[2] / "docs/client-agents.md").read_text()
FOR_THE_PAGE = {"CreateClientCompletion", "CreateClientReceipt", "CloseClientSession"}
SECRET = "AKIA" + "Q7RZ" * 4
IMAGE = "data:image/png;base64,AAAA"


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    with serving(folder) as origin:
        yield folder, origin


@pytest.fixture(scope="module")
def mesh(new_mesh, tmp_path_factory, site):
    project = project_in(tmp_path_factory.mktemp("project"), ORIGIN, OTHER_ORIGIN, site[1])
    with new_mesh(project, MODEL_API_KEY=PROVIDER_KEY) as mesh:
        yield mesh
    assert [record for record in mesh.log_records() if record["level"] == "error"] == []


@pytest.fixture
def page(member):
    with Page(member) as page:
        yield page


def audited(mesh, actor):
    page = answer(mesh.admin.get("/api/admin/audit", params={"actorId": actor.actor_id}))
    return page["records"][::-1]


def run_of(page, completion_id):
    return Run(page.owner, {"runId": completion_id[-36:], "sessionId": page.id})


def test_page_agent_completes_a_task_in_a_browser(mesh, member, model, site):
    folder, origin = site
    shutil.copy(Path(__file__).with_name("page.html"), folder)
    bundle = node_modules("page-agent@1.12.4") / "page-agent/dist/iife/page-agent.demo.js"
    shutil.copy(bundle, folder)
    actions = {
        "input_text": {"index": 0, "text": "A guest"},
        "click_element_by_index": {"index": 1},
        "done": {"text": "Invited.", "success": True},
    }
    script = model.script(*(calls(("AgentOutput", {"action": {n: actions[n]}})) for n in actions))
    example = re.search("```js\n(.+?)```", MANUAL, re.DOTALL)[1]
    program = f"async ({{gateway, basePath, token, task}}) => {{{example}return result.data;}}"
    ask = "([url, token]) => fetch(url, {method: 'POST', headers: {Authorization: token}})"

    with Page(member, origin=origin) as session, chromium() as browser:
        tab, sent = new_page(browser), []
        tab.goto(f"{origin.replace('127.0.0.1', 'localhost')}/page.html")
        elsewhere = tab.evaluate(
            f"{ask}.then(() => 'sent', () => 'blocked')",
            [f"{mesh.url}{session.path}/close", f"Bearer {session.token}"],
        )
        tab.on("request", lambda request: sent.append(request.url))
        tab.goto(f"{origin}/page.html")
        given = {"gateway": mesh.url, "task": f"Invite a guest. {script.tag}"} | session.opened
        result = tab.evaluate(program, given)

        assert (elsewhere, result, tab.inner_text("#guests")) == ("blocked", "Invited.", "A guest")
        assert all(url.startswith((origin, mesh.url + session.path)) for url in sent)
        state = session.state()
        assert (state["status"], state["completions"]) == ("closed", 3)
        assert (state["usage"]["inputTokens"], state["usage"]["outputTokens"]) == (30, 15)
        receipts = [(each["action"], each["outcome"]) for each in session.receipts()]
        assert receipts[::-1] == [(name, "succeeded") for name in actions]
    shown = script.requests[-1]["messages"]
    assert shown[0]["content"].startswith("Never pay.\n\n")
    assert "The caterer is at" in shown[1]["content"]
    assert "kitchen@example.com" not in shown[1]["content"]
    assert script.requests[0]["tool_choice"]["function"] == {"name": "AgentOutput"}
    assert {each["authorization"] for each in script.headers} == {f"Bearer {PROVIDER_KEY}"}


def test_a_tool_loop_is_answered_metered_and_audited(mesh, member, page, model):
    script = model.script(calls(("click", {"on": "Save"})), says("It is ", "saved."))
    messages = user(script.tag)

    first = page.chat.create(model="any", messages=messages, tools=[CLICK], temperature=2)
    (call,) = first.choices[0].message.tool_calls
    receipt = answer(page.tell(first.id, call.id, action="save"), 201)
    messages += [
        first.choices[0].message,
        {"role": "tool", "tool_call_id": call.id, "content": "ok"},
    ]
    options = {"stream": True, "stream_options": {"include_usage": True}}
    *chunks, last = page.chat.create(model="any", messages=messages, tools=[CLICK], **options)

    assert (call.function.name, json.loads(call.function.arguments)) == ("click", {"on": "Save"})
    assert "".join(each.choices[0].delta.content or "" for each in chunks) == "It is saved."
    assert (first.usage.total_tokens, last.usage.total_tokens) == (15, 15)
    assert (script.requests[0]["model"], "temperature" in script.requests[0]) == ("first", False)
    assert page.receipts() == [receipt]
    assert (receipt["tool"], receipt["runId"]) == ("click", first.id[-36:])
    assert run_of(page, first.id).state()["engine"] == "client"
    assert answer(page.post(f"{page.path}/close"))["usage"]["attempts"] == 2
    assert [each["action"] for each in audited(mesh, member)] == [
        *("client-session.open", "run.create", "model.request", "client-tool.receipt"),
        *("run.create", "model.request", "session.archive"),
    ]


def test_the_token_opens_nothing_else(mesh, member, page, model):
    run = member.start(model.script(says("Mine.")).tag)
    others = [each for each in GUARDED if each.described["operationId"] not in FOR_THE_PAGE]

    statuses = {str(each): each.send(page, part=page.id).status_code for each in others}

    assert {name for name, status in statuses.items() if status not in (401, 403)} == set()
    for name in set(PUBLIC) - FOR_THE_PAGE:
        assert rpc_refusal(mesh, page.token, name) == ("PERMISSION_DENIED", "FORBIDDEN"), name
    assert refusal(page.get(f"{run.path}/events")) == (403, "FORBIDDEN")
    assert page.get(page.path).status_code == 403
    last = audited(mesh, member)[-1]
    assert (last["target"], last["code"]) == ("GetClientSession", "FORBIDDEN")
    with Page(member) as sibling:
        page.path = sibling.path
        assert failure(page.ask("Hello.")) == (404, "NOT_FOUND")
        assert refusal(page.post(f"{page.path}/close")) == (404, "NOT_FOUND")


def test_a_runs_token_follows_that_run_alone(mesh, member, page, model):
    other = member.start(model.script(says("Mine.")).tag, key="same")
    body = {"request": {"messages": user(model.script(says("Yours.")).tag)}}

    first, again = (
        answer(page.post(f"{page.path}/runs", json=body, headers={"Idempotency-Key": "same"}), 202)
        for _ in range(2)
    )

    assert first["run"]["runId"] == again["run"]["runId"] != other.id
    with Api(mesh.url, first["runToken"], member.actor_id) as api:
        assert Run(api, first["run"]).result()["output"] == {"text": "Yours.", "toolCalls": []}
        for route in ("events", "result"):
            assert refusal(api.get(f"{other.path}/{route}")) == (404, "NOT_FOUND")


def test_only_its_own_origin_may_use_it(mesh, page):
    def preflight(origin, route):
        headers = {"Origin": origin, "Access-Control-Request-Method": "POST"}
        response = httpx.options(f"{mesh.url}{route}", headers=headers, trust_env=False)
        return response.headers.get("access-control-allow-origin")

    assert preflight(ORIGIN, f"{page.path}/chat/completions") == ORIGIN
    assert preflight(OTHER_ORIGIN, f"{page.path}/chat/completions") is None
    for route in (page.path, "/api/agent/runs", "/v1/chat/completions"):
        assert preflight(ORIGIN, route) is None
    for origin in (OTHER_ORIGIN, ""):
        page.headers["Origin"] = origin
        refused = page.ask("Hello."), page.tell(page.id, "a"), page.post(f"{page.path}/close")
        assert {failure(each) for each in refused} == {(403, "FORBIDDEN")}
        assert "access-control-allow-origin" not in refused[0].headers


def test_a_session_is_opened_only_within_its_operation(mesh, member):
    assert refusal(opening(member, origin="https://else.example.com")) == (403, "FORBIDDEN")
    assert refusal(opening(member, tools=["pay"])) == (403, "FORBIDDEN")
    assert refusal(opening(member, "probe.chat")) == (400, "INVALID_INPUT")
    for seconds in (0, 901):
        assert refusal(opening(member, seconds=seconds)) == (400, "INVALID_INPUT")
    with mesh.admin.new_actor("reviewer") as outsider:
        assert refusal(opening(outsider)) == (403, "FORBIDDEN")
    assert refusal(member.submit("Hello.", "help.pilot")) == (400, "INVALID_INPUT")
    assert "help.pilot" not in member.get("/api/agent/operations").text


def test_only_its_tools_are_offered_or_called(member, model):
    script = model.script(calls(("click", {})), calls(("type", {}), ("type", {})))
    typing = {"type": "function", "function": {"name": "type"}}

    with Page(member, tools=["type"]) as page:
        assert failure(page.ask(script.tag, tools=[CLICK])) == (403, "FORBIDDEN")
        assert script.requests == []
        assert failure(page.ask(script.tag, tools=[typing])) == (502, "TOOL_DENIED")
        one = answer(page.ask(script.tag, tools=[typing], parallel_tool_calls=False))
        assert len(one["choices"][0]["message"]["tool_calls"]) == 1


@pytest.mark.parametrize(
    ("how", "refused"),
    [
        ("roles", (403, "FORBIDDEN")),
        ("key", (401, "UNAUTHENTICATED")),
        ("budget", (429, "BUDGET_EXCEEDED")),
    ],
)
def test_a_revocation_or_a_spent_budget_binds_the_next_request(
    mesh, member, page, model, how, refused
):
    script, actor = model.script(says("One.")), f"/api/admin/actors/{member.actor_id}"
    if how == "budget":
        limit = {"actorId": member.actor_id, "measure": "tokens", "period": "day", "amount": "10"}
        assert mesh.admin.post("/api/admin/limits", json=limit).is_success
    answer(page.ask(script.tag))

    if how == "roles":
        mesh.admin.set_roles(member)
    elif how == "key":
        (key,) = answer(mesh.admin.get(f"{actor}/keys"))["keys"]
        answer(mesh.admin.delete(f"{actor}/keys/{key['keyId']}"))
    response = page.ask(script.tag)

    assert (failure(response), len(script.requests)) == (refused, 1)
    assert response.headers["access-control-allow-origin"] == ORIGIN


def test_it_expires(member):
    with Page(member, seconds=1) as page:
        eventually(lambda: page.state()["status"] == "expired")

        assert failure(page.ask("Hello.")) == (401, "UNAUTHENTICATED")
        page.headers["Authorization"] = member.headers["Authorization"]
        assert failure(page.ask("Hello.")) == (409, "SESSION_ARCHIVED")


def test_closing_cancels_what_is_under_way(page, model):
    script = model.script(says("Never.", after=threading.Event()))

    with ThreadPoolExecutor() as pool:
        asking = pool.submit(page.ask, script.tag)
        assert script.requested.wait(30)
        closed = [answer(page.post(f"{page.path}/close"))["status"] for _ in range(2)]

    assert (closed, failure(asking.result())) == (["closed"] * 2, (409, "RUN_CANCELLED"))
    assert script.disconnected.wait(30)
    assert failure(page.ask("Hello.")) == (409, "SESSION_ARCHIVED")
    assert refusal(page.tell(page.id, "a")) == (409, "SESSION_ARCHIVED")


def test_a_caller_who_leaves_ends_the_request(page, model):
    script = model.script(says("It is ", threading.Event()))

    with page.chat.create(model="any", messages=user(script.tag), stream=True) as chunks:
        completion_id = next(chunks).id

    assert script.disconnected.wait(30)
    assert run_of(page, completion_id).result()["status"] == "cancelled"


def test_a_whole_answer_fails_over_and_a_stream_is_never_spliced(page, model):
    whole = model.script(says("It is ", HANG_UP), says("Blue."))
    streamed = model.script(fails(503), says("It is ", HANG_UP), says("Blue."))
    text = ""

    completion = page.chat.create(model="any", messages=user(whole.tag))
    with pytest.raises(openai.APIError) as broken:  # noqa: PT012
        for chunk in page.chat.create(model="any", messages=user(streamed.tag), stream=True):
            text += chunk.choices[0].delta.content

    assert completion.choices[0].message.content == "Blue."
    assert (text, broken.value.code) == ("It is ", "STREAM_INTERRUPTED")
    for script in (whole, streamed):
        assert [each["model"] for each in script.requests] == ["first", "second"]


def test_the_data_policy_covers_every_part_of_a_request(member, page, model):
    script = model.script(says("Fine."))
    call = {"id": SECRET, "function": {"name": SECRET, "arguments": json.dumps({"a": SECRET})}}
    function = {"name": "click", "description": SECRET, "parameters": {"title": SECRET}}
    request = {
        "messages": [
            {"role": "system", "content": f"{SECRET} {PROVIDER_KEY} {page.token}"},
            {"role": "user", "name": SECRET, "content": [{"type": "text", "text": SECRET}]},
            {"role": "assistant", "content": SECRET, "tool_calls": [call]},
            {"role": "tool", "tool_call_id": SECRET, "content": SECRET},
            *user(script.tag),
            {"role": "developer", "content": SECRET},
        ],
        "tools": [{"type": "function", "function": function}],
        "response_format": {"type": "json_schema", "json_schema": {"schema": {"title": SECRET}}},
        "stop": SECRET,
        "user": SECRET,
    }

    answer(page.ask("", **request))
    with Page(member, "help.strict") as strict:
        assert failure(strict.ask("", **request)) == (403, "EGRESS_REFUSED")

    (body,) = script.bodies
    assert [each for each in (SECRET, PROVIDER_KEY, page.token) if each.encode() in body] == []


def test_images_go_inline_to_a_deployment_that_sees(page, model):
    script = model.script(says("A dot."))

    def showing(*urls):
        images = [{"type": "image_url", "image_url": {"url": url}} for url in urls]
        return page.ask([{"type": "text", "text": script.tag}, *images])

    assert failure(showing(f"{model.url}/dot.png")) == (400, "INVALID_INPUT")
    assert failure(showing(IMAGE, IMAGE)) == (400, "INVALID_INPUT")
    answer(showing(IMAGE))

    (request,) = script.requests
    assert request["model"] == "second"
    assert request["messages"][1]["content"][1]["image_url"] == {"url": IMAGE}


def test_bad_requests_are_refused_with_their_cause(mesh, page):
    path = f"{page.path}/chat/completions"
    deep = b'{"messages":%b}' % (b"[" * 5000 + b"]" * 5000)

    for body in (b"", b"{", b"[]", b'{"messages":[]}', b'{"messages":[{"role":"king"}]}', deep):
        assert failure(page.post(path, content=body)) == (400, "INVALID_INPUT")
    assert failure(page.ask("", messages=[{"role": "system"}])) == (400, "INVALID_INPUT")
    assert failure(page.ask("a" * 2**20)) == (413, "PAYLOAD_TOO_LARGE")
    with mesh.admin.new_actor("admin") as stranger:
        for authorization, refused in (
            ("", (401, "UNAUTHENTICATED")),
            (f"Bearer {page.token[:-4]}", (401, "UNAUTHENTICATED")),
            ("Bearer bsb_", (401, "UNAUTHENTICATED")),
            (stranger.headers["Authorization"], (404, "NOT_FOUND")),
        ):
            assert failure(page.ask("Hello.", {"Authorization": authorization})) == refused


def test_a_receipt_is_for_a_call_that_was_made_and_is_given_once(mesh, member, page, model):
    script = model.script(calls(("click", {}, "same"), ("click", {}, "same")))
    completion = page.chat.create(model="any", messages=user(script.tag), tools=[CLICK])
    one, two = (call.id for call in completion.choices[0].message.tool_calls)

    receipts = [answer(page.tell(completion.id, call_id), 201) for call_id in (one, two, one)]

    assert page.receipts() == [receipts[1], receipts[0]] == receipts[1:]
    assert refusal(page.tell(completion.id, one, "failed")) == (409, "RUN_CONFLICT")
    assert refusal(page.tell(completion.id, "another")) == (404, "NOT_FOUND")
    assert refusal(page.tell(completion.id, one, action="not a name")) == (400, "INVALID_INPUT")
    with Page(member) as sibling:
        assert refusal(sibling.tell(completion.id, one)) == (404, "NOT_FOUND")

    assert answer(member.delete(f"/api/agent/sessions/{page.id}"))["erased"]
    assert failure(page.ask("Hello.")) == (404, "NOT_FOUND")
    for table in ("client_sessions", "client_receipts"):
        assert mesh.sql(f"SELECT FROM session_store.{table} WHERE session_id = $1", page.id) == []


def test_the_python_client(mesh, member, model):
    script = model.script(calls(("click", {}, "one"), ("click", {}, "two")))

    with Client(mesh.address("agent-server"), member.token) as client:
        opened = client.create_client_session("help.pilot", ORIGIN, tools=["click"], seconds=600)
        session_id = opened.session.client_session_id
        request = {"messages": user(script.tag), "tools": [CLICK]}
        run_id = client.create_client_completion(session_id, request).run_id
        made = client.run(run_id).result()["toolCalls"]
        told = [client.create_client_receipt(session_id, run_id, c["id"], "declined") for c in made]

        assert list(client.list_client_receipts(session_id, page_size=1)) == told[::-1]
        assert client.close_client_session(session_id) == client.get_client_session(session_id)
        assert client.get_client_session(session_id).usage.input_tokens == 10
        assert opened.token not in repr(opened)


@pytest.mark.slow
def test_a_request_outlives_its_agent_server(mesh, page, model):
    never = threading.Event()
    whole = model.script(says("Lost.", after=never), says("Found."))
    streamed = model.script(says("It is ", never), says("Blue."))

    with ThreadPoolExecutor() as pool, Page(page.owner) as other:
        asking = pool.submit(page.ask, whole.tag)
        chunks = other.chat.create(model="any", messages=user(streamed.tag), stream=True)
        assert whole.requested.wait(30)
        mesh.restart("agent-server")

        with pytest.raises(openai.APIError, match="broke off"):
            list(chunks)
    assert answer(asking.result())["choices"][0]["message"]["content"] == "Found."


@pytest.mark.slow
def test_a_session_is_bound_by_its_makers_oidc_token_and_by_the_release(new_mesh, tmp_path, model):
    project, expiry = project_in(tmp_path, ORIGIN), int(time.time()) + 400
    with ExitStack() as stack:
        issuer = stack.enter_context(Issuer())
        settings = {variable_of(name): value for name, value in issuer.settings.items()}
        mesh = stack.enter_context(new_mesh(project, MODEL_API_KEY=PROVIDER_KEY, **settings))
        actor = {"id": "visitor", "roles": ["member"], "oidcSubject": "idp|1"}
        answer(mesh.admin.post("/api/admin/actors", json=actor), 201)
        owner = stack.enter_context(Api(mesh.url, issuer.token("idp|1", exp=expiry), "visitor"))
        page = stack.enter_context(Page(owner))

        assert datetime.fromisoformat(page.state()["expiresAt"]).timestamp() == expiry
        answer(page.ask(model.script(says("One.")).tag))

        project_in(tmp_path, OTHER_ORIGIN)
        eventually(lambda: opening(mesh.admin).status_code == 403, seconds=90)
        assert failure(page.ask("Hello.")) == (403, "FORBIDDEN")
