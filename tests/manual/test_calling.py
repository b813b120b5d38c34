"""Starting and following runs, with curl and with each client."""

import asyncio
import json
import re
import threading
from pathlib import Path

import pytest

from backstay import Client
from tests.artifacts.pictures import opened, picture
from tests.manual.pages import block, examples, shape
from tests.manual.reader import GATEWAY
from tests.mcp_protocol.clients import connected
from tests.support.api import Run, answer, read_events
from tests.support.collector import Collector
from tests.support.npm import node_modules
from tests.support.waiting import eventually

pytestmark = pytest.mark.slow

WHERE = "Where is order A-1001?"


def events_in(printed):
    return [*read_events(line for line in printed.splitlines() if not line.startswith("{"))]


@pytest.fixture
def run(mesh, reader):
    """One that has ended, which the pages call $RUN."""
    (run := mesh.admin.start(WHERE, "shop.chat")).result()
    reader.variables |= {"RUN": run.id, "SESSION": run.session_id}
    return run


@examples("api.md", calls="order-1001", frame="event: output.delta", refusal="FORBIDDEN")
def test_rest(mesh, reader, calls, frame, refusal):
    printed = reader.shell(calls)
    with mesh.admin.new_actor() as nobody:
        refused = nobody.submit(WHERE, "shop.chat").json()

    assert "Friday" in json.loads(printed.splitlines()[-1])["output"]["text"]
    assert shape(events_in(frame.text + "\n\n")[0]) in map(shape, events_in(printed))
    assert refused == {
        "error": refusal.data["error"] | {"requestId": refused["error"]["requestId"]}
    }


@examples("runs.md", calls="question-1", result='"status"', outline="step-2", resuming="after=6")
def test_a_run_is_followed_and_resumed(reader, calls, result, outline, resuming):
    printed = reader.shell(calls)
    events = events_in(printed)

    assert shape(json.loads(printed.splitlines()[-1])) == shape(result.data)
    assert [each["type"] for each in events] == re.findall(r"(?m)^\S+", outline.text)
    assert re.findall(r"step-\d", outline.text) == [e["stepId"] for e in events if "stepId" in e]
    assert events_in(reader.shell(resuming)) == [e for e in events if e["sequence"] > 6] * 2 != []


@examples("runs.md", next_turn="question-2", steering="aside-1", cancelling="/cancel")
def test_a_turn_is_steered_and_cancelled(
    mesh, reader, run, shopkeeper, monkeypatch, next_turn, steering, cancelling
):
    monkeypatch.setattr(shopkeeper, "gate", threading.Event())
    reader.shell(next_turn)
    Run(mesh.admin, {"runId": reader.variables["RUN"], "sessionId": ""}).wait_for("run.started")

    steered, cancelled = reader.answers(steering, cancelling)

    assert steered["outcome"] == "injected"
    assert (cancelled["status"], cancelled["sessionId"]) == ("cancelled", run.session_id)


@examples("approvals.md", trying="WORK_ITEM_ID")
def test_a_refund_is_approved(reader, trying):
    *setup, start, listing, decide, follow = trying.commands
    (started,) = reader.answers(*setup, start)
    (item,) = eventually(lambda: reader.answers(listing)[0]["workItems"])
    reader.shell(decide.replace("WORK_ITEM_ID", item["workItemId"]))

    assert item["arguments"] == {"order_id": "A-1001", "amount": 20}
    assert "Refunded 20.00" in reader.shell(follow.replace("RUN_ID", started["runId"]))


@examples("sessions.md", calls="/fork")
def test_a_session_is_read_forked_and_listed(reader, run, calls):
    read, fork, listing = calls.commands
    chat, forked = reader.answers(read, fork)

    assert chat["messages"][0]["text"] == WHERE
    assert forked["forkedFrom"] == run.session_id
    assert forked["sessionId"] in reader.shell(listing)


@examples("context.md", calls="/contexts")
def test_what_the_model_saw(reader, run, calls):
    listing, reading = calls.commands
    first, _ = reader.answers(listing)[0]["contexts"]
    (rebuilt,) = reader.answers(reading, CONTEXT=first["contextId"])

    assert rebuilt["exact"]
    assert WHERE in str(rebuilt["messages"])


@examples("trajectories.md", reading="curl", sending="--otlp")
def test_a_trajectory(reader, run, reading, sending):
    with Collector() as collector:
        printed = reader.shell(
            reading, sending.where({"http://localhost:4317": collector.endpoint})
        )

    assert printed.count("shop.order_status") == 2
    assert {span.trace_id.hex() for _, span in collector.spans} == {run.id.replace("-", "")}


@examples("artifacts.md", upload="curl", artifact="sha256")
def test_an_upload(reader, upload, artifact):
    reader.write("dent.jpg", picture("JPEG"))
    (stored,) = reader.answers(upload)

    assert shape(stored) == shape(artifact.data)
    assert stored["fileName"] == "dent.jpg"


@examples("client-agents.md", opening="curl")
def test_a_client_session(reader, opening):
    assert reader.answers(opening)[0].keys() == {"session", "token", "basePath"}


@examples("memory.md", calls="curl")
def test_a_memory_is_found(reader, calls):
    stored, found = reader.answers(calls)

    assert found["results"][0]["memoryId"] == stored["memoryId"]


@pytest.mark.parametrize(
    ("example", "expected"),
    [
        (block("README.md", "Client.local"), "Friday"),
        (block("api.md", "import grpc"), "Tuesday"),
        (block("client.md", "OutputDelta"), "Hello."),
    ],
    ids=str,
)
def test_a_program_prints_its_answer(reader, capsys, example, expected):
    reader.python(example)

    assert expected in capsys.readouterr().out


@examples("client.md", program="AsyncClient")
def test_the_asynchronous_client(mesh, reader, program):
    program = program.where({"127.0.0.1:40001": mesh.address("agent-server")})

    assert reader.python(program, token=mesh.admin.token)["answer"] == {"text": "Hello."}


@examples("vision.md", program="upload_artifact")
def test_a_photo_reaches_the_model(mesh, reader, shopkeeper, program):
    reader.write("dent.jpg", picture("JPEG"))
    with Client.local(mesh.data_dir) as client:
        reader.python(program, client=client, Path=Path)["run"].result()

    _, image = shopkeeper.requests[-1]["messages"][-1]["content"]
    assert opened(image["image_url"]["url"]).size == (40, 20)


@examples("protocols.md", program="HttpAgent")
def test_ag_ui(mesh, reader, program):
    (reader.folder / "node_modules").symlink_to(node_modules("@ag-ui/client@1.0.5"))
    text = program.where({GATEWAY: mesh.url}).text
    reader.write("page.mjs", f"const token = process.env.TOKEN;\n{text}console.log(result.text);")

    assert "Friday" in reader.shell("node page.mjs")


@examples("protocols.md", decision="workItemId")
def test_an_a2a_task_is_approved(mesh, decision):
    def send(**message):
        params = {"message": {"role": "ROLE_USER", "messageId": str(message), **message}}
        call = {"jsonrpc": "2.0", "id": 1, "method": "SendMessage", "params": params}
        sent = mesh.admin.post("/a2a/shop.chat", json=call, headers={"A2A-Version": "1.0"})
        return answer(sent)["result"]["task"]

    task = send(parts=[{"text": "Refund 20 dollars for order A-1003."}])
    item_id = task["status"]["message"]["parts"][1]["data"]["workItemId"]
    task = send(taskId=task["id"], parts=[{"data": decision.where({"0199…": item_id}).data}])

    assert "Refunded 20.00" in task["artifacts"][0]["parts"][0]["text"]


@examples("mcp.md", config="mcpServers")
def test_an_mcp_client_reaches_a_servers_tool(mesh, config):
    async def call(server):
        token = server["headers"]["Authorization"].removeprefix("Bearer ")
        async with connected(server["url"].removesuffix("/mcp"), token) as client:
            return await client.call_tool("demo__get-sum", {"a": 2, "b": 3})

    config = config.where({GATEWAY: mesh.url, "TOKEN": mesh.admin.token})
    result = asyncio.run(call(config.data["mcpServers"]["backstay"]))

    assert "is 5" in result.structured_content["result"]
