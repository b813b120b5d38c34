"""The client of `a2a-sdk` against us."""

import json
import signal
import threading
import uuid
from contextlib import asynccontextmanager, suppress

import httpx
import pytest
from a2a.client import ClientConfig, create_client
from a2a.client.errors import A2AClientError
from a2a.helpers import new_data_part
from a2a.types import a2a_pb2 as a2a
from a2a.utils import errors
from google.protobuf.json_format import MessageToDict

from tests.support.api import answer
from tests.support.scripted_model import HANG_UP, calls, fails, says
from tests.support.waiting import eventually
from tests.support.work_items import decide

WITH_A_LONG_ID = {"messageId": "1", "parts": [{"data": {"order": 2**53 + 1}}]}


@asynccontextmanager
async def agent(api, operation="probe.chat", **config):
    headers = {"Authorization": f"Bearer {api.token}"}
    async with httpx.AsyncClient(
        headers=headers, timeout=30, trust_env=False, verify=False
    ) as http:
        config = ClientConfig(httpx_client=http, **config)
        yield await create_client(f"{api.base_url}/a2a/{operation}", config)


def message(said, **fields):
    part = a2a.Part(text=said) if isinstance(said, str) else new_data_part(said)
    fields = {"message_id": uuid.uuid4().hex, "role": a2a.ROLE_USER, "parts": [part], **fields}
    return a2a.SendMessageRequest(message=a2a.Message(**fields))


def is_ready(api):
    with suppress(httpx.TransportError):
        return api.get("/health/ready").is_success
    return False


class Seen:
    """A task, as a client builds it from a stream."""

    def __init__(self):
        self.text, self.states = "", []

    def take(self, event):
        if event.HasField("task"):
            self.id, self.context_id = event.task.id, event.task.context_id
            self.parts = [part for each in event.task.artifacts for part in each.parts]
        if event.HasField("artifact_update"):
            update = event.artifact_update
            self.parts = [*self.parts * update.append, *update.artifact.parts]
        else:
            self.status = getattr(event, event.WhichOneof("payload")).status
            self.states.append(a2a.TaskState.Name(self.status.state).removeprefix("TASK_STATE_"))
        self.text = "".join(part.text for part in self.parts)
        return self

    @property
    def facts(self):
        return [MessageToDict(part.data) for part in self.status.message.parts if not part.text]


async def seen(events, on_event=lambda _: None):
    task = Seen()
    async for event in events:
        on_event(task.take(event))
    return task


async def test_a_card_without_a_credential_tells_nothing_of_the_project(site, user):
    def card(key, **headers):
        url = f"{site.url}/a2a/{key}/.well-known/agent-card.json"
        return httpx.get(url, headers=headers, trust_env=False, verify=False).text

    assert card("desk.talk").replace("desk.talk", "desk.none") == card("desk.none")
    assert card("desk.talk", authorization="Bearer wrong") == card("desk.talk")
    assert '"url":"https://' in card("desk.talk", **{"x-forwarded-proto": "https"})
    async with agent(user, "desk.talk") as client:
        extended = await client.get_extended_agent_card(a2a.GetExtendedAgentCardRequest())
    assert extended.description == "Talks about the secret plan."


async def test_a_task_is_a_run_and_a_context_is_a_session(user, model):
    script = model.script(
        calls("Wait.", ("probe__echo", {"text": "a"})), says("It ", "is a."), says("Yes.")
    )
    async with agent(user) as streaming, agent(user, streaming=False) as blocking:
        first = await seen(streaming.send_message(request := message(script.tag)))
        repeat = await seen(blocking.send_message(request))
        second = await seen(blocking.send_message(message("Sure?", context_id=first.context_id)))
        read = await blocking.get_task(a2a.GetTaskRequest(id=first.id))

    assert (first.states, first.text) == (["SUBMITTED", "WORKING", "COMPLETED"], "It is a.")
    assert (repeat.id, repeat.text, read.artifacts[0].parts[0].text) == (
        first.id,
        *[first.text] * 2,
    )
    assert (second.states, second.text) == (["COMPLETED"], "Yes.")
    assert script.requests[2]["messages"][-2]["content"] == "It is a."
    assert answer(user.get(f"/api/agent/runs/{second.id}"))["sessionId"] == first.context_id


async def test_text_that_is_taken_back_is_replaced(user, model):
    gate = threading.Event()
    script = model.script(says("Wrong", gate, HANG_UP), says("Right"))
    async with agent(user) as client:
        events = client.send_message(message(script.tag))
        task = await seen(events, lambda task: task.text == "Wrong" and gate.set())

    assert task.text == "Right"


async def test_data_goes_in_and_comes_out(user, model):
    script = model.script(says('{"count": 3}'))
    async with agent(user, "desk.count") as client:
        task = await seen(client.send_message(message({"what": script.tag, "times": 2})))
        with pytest.raises(errors.InvalidParamsError, match="/times"):
            await seen(client.send_message(message({"times": "two"})))

    assert script.requests[0]["messages"][-1]["content"].endswith(
        f'"times":2,"what":"{script.tag}"}}'
    )
    assert [MessageToDict(part.data) for part in task.parts] == [{"count": 3}]


@pytest.mark.parametrize(
    "more", ["9007199254740993", '{"a":' * 50 + "1" + "}" * 50], ids=["long", "deep"]
)
async def test_what_a_data_part_cannot_hold_comes_as_json(user, model, more):
    script = model.script(says(output := f'{{"count": 3, "more": {more}}}'))
    async with agent(user, "desk.count") as client:
        task = await seen(client.send_message(message({"what": script.tag})))

    assert (task.states[-1], json.loads(task.text)) == ("COMPLETED", json.loads(output))


async def test_an_approval_needs_input_and_a_subscriber_sees_it_given(
    user, reviewer, model, new_probe
):
    script = model.script(calls(("probe__refund", new_probe(held=False).arguments)), says("Done."))
    async with agent(user) as client:
        task = await seen(client.send_message(message(script.tag)))
        (item,) = task.facts
        assert (task.states[-1], item["toolKey"]) == ("INPUT_REQUIRED", "probe.refund")
        assert not item["mayDecide"]
        assert "arguments" not in item
        own = message({"workItemId": item["workItemId"], "approved": True}, task_id=task.id)
        with pytest.raises(A2AClientError, match="403"):
            await seen(client.send_message(own))

        events = client.subscribe(a2a.SubscribeToTaskRequest(id=task.id))
        approve = lambda task: len(task.states) == 1 and decide(reviewer, item, "approved")  # noqa: E731
        later = await seen(events, approve)

    assert (later.states[0], later.states[-1], later.text) == (
        "INPUT_REQUIRED",
        "COMPLETED",
        "Done.",
    )


async def test_whoever_may_decide_does_so_by_naming_each_item(reviewer, model, new_probe):
    probes = [new_probe(held=False), new_probe(held=False)]
    script = model.script(
        calls(*(("probe__pay", each.arguments) for each in probes)), says("Paid.")
    )
    async with agent(reviewer) as client:
        task = await seen(client.send_message(message(script.tag)))
        first, second = ({"workItemId": e["workItemId"], "approved": True} for e in task.facts)
        assert {e["arguments"]["key"] for e in task.facts} == {each.key for each in probes}
        with pytest.raises(errors.InvalidParamsError):
            await seen(client.send_message(message("yes", task_id=task.id)))
        half = await seen(client.send_message(message(first, task_id=task.id)))
        assert [each["workItemId"] for each in half.facts] == [second["workItemId"]]
        with pytest.raises(errors.InvalidParamsError):
            await seen(client.send_message(message(first, task_id=task.id)))
        whole = await seen(client.send_message(message(second, task_id=task.id)))

    assert (whole.states[-1], whole.text) == ("COMPLETED", "Paid.")


async def test_a_question_is_answered_in_words(user):
    async with agent(user, "desk.ask", streaming=False) as client:
        task = await seen(client.send_message(message("Go")))
        assert task.status.message.parts[0].text == "Which colour?"
        done = await seen(client.send_message(message("blue", task_id=task.id)))

    assert (done.states, done.text) == (["COMPLETED"], "You said blue")


async def test_a_task_outlives_its_stream_until_it_is_cancelled(site, user, model):
    script = model.script(says("So far", threading.Event()))
    async with agent(user) as client:
        task, events = Seen(), client.send_message(message(script.tag))
        while not task.take(await anext(events)).text:
            pass
        await events.aclose()
        with site.admin.new_actor("member") as api:
            async with agent(api) as other, agent(user, "desk.talk") as elsewhere:
                for stranger in (other, elsewhere):
                    with pytest.raises(errors.TaskNotFoundError):
                        await stranger.cancel_task(a2a.CancelTaskRequest(id=task.id))
                with pytest.raises(errors.InvalidParamsError, match="no such session"):
                    await seen(other.send_message(message("Hi", context_id=task.context_id)))

        again = client.subscribe(a2a.SubscribeToTaskRequest(id=task.id))
        assert Seen().take(await anext(again)).text == "So far"
        cancelled = await client.cancel_task(a2a.CancelTaskRequest(id=task.id))
        last = [event async for event in again][-1].status_update

    assert cancelled.status.state == last.status.state == a2a.TASK_STATE_CANCELED


async def test_a_failure_and_what_is_not_supported_say_so(user, model):
    async with agent(user) as client:
        task = await seen(client.send_message(message(model.script(fails(400)).tag)))
        assert (task.states[-1], task.facts[0]["error"]["code"]) == ("FAILED", "PROVIDER_REJECTED")
        with pytest.raises(errors.TaskNotCancelableError):
            await client.cancel_task(a2a.CancelTaskRequest(id=task.id))
        with pytest.raises(errors.UnsupportedOperationError):
            await seen(client.subscribe(a2a.SubscribeToTaskRequest(id=task.id)))
        with pytest.raises(errors.UnsupportedOperationError):
            await client.list_tasks(a2a.ListTasksRequest())
        with pytest.raises(errors.ContentTypeNotSupportedError):
            await seen(client.send_message(message("", parts=[a2a.Part(raw=b"file")])))


@pytest.mark.parametrize(
    ("body", "code"),
    [
        ([], -32600),
        ({"method": "GetTask", "id": "private" * 40}, -32600),
        ({"method": "message/send"}, -32009),
        ({"method": "SendMessage", "params": {"message": WITH_A_LONG_ID}}, -32602),
        ({"method": "Dance"}, -32601),
        ({"method": "GetTask", "params": {"id": 5}}, -32602),
        ({"method": "SendMessage", "params": {"message": {"parts": "private"}}}, -32602),
        ({"method": "GetTask", "params": {"id": "none"}}, -32001),
    ],
)
def test_a_bad_call_gets_its_code(user, body, code):
    response = user.post("/a2a/desk.talk", json=body and {"jsonrpc": "2.0", "id": 1, **body})

    assert answer(response)["error"]["code"] == code
    assert "private" not in response.text


@pytest.mark.slow
async def test_a_stopping_gateway_ends_a_stream_and_the_next_resumes_it(site, user, model):
    gate = threading.Event()
    async with agent(user) as client:
        task, events = Seen(), client.send_message(message(model.script(says("A", gate, "B")).tag))
        while not task.take(await anext(events)).text:
            pass
        site.restart("gateway", how=signal.SIGTERM)
        assert [event async for event in events] == []
    eventually(lambda: is_ready(user), seconds=60)
    async with agent(user) as client:
        events = client.subscribe(a2a.SubscribeToTaskRequest(id=task.id))
        resumed = await seen(events, lambda _: gate.set())

    assert (resumed.states[-1], resumed.text) == ("COMPLETED", "AB")
