"""The manual's tools, hooks and providers do what their pages say. `site.py` has put them in."""

import json

import pytest

from tests.manual.pages import examples, shape
from tests.manual.site import WEBHOOK_SECRET
from tests.support.api import answer

pytestmark = pytest.mark.slow


def output(api, operation, given, **fields):
    result = api.start(given, operation, **fields).result()
    assert "output" in result, result
    return result["output"]


def call(tool, **arguments):
    return f"/call {tool} {json.dumps(arguments)}"


def test_a_tool_submits_a_job(mesh):
    job_id = output(mesh.admin, "shop.remind", {"order_id": "A-1001"})["result"]
    job = answer(mesh.admin.get(f"/api/agent/runs/{job_id}"))

    assert (job["operationKey"], job["status"]) == ("shop.follow-up", "accepted")


def test_a_tool_calls_its_host(mesh):
    assert output(mesh.admin, "shop.stock", {"sku": "lamp"}) == {"result": "3 of /stock?sku=lamp"}


def test_a_context_source_is_cited(mesh):
    (citation,) = mesh.admin.start("When?", "orders.chat").result()["citations"]

    assert citation == {"id": "1042", "title": "Order 1042", "cited": True}


@examples("prompts.md", cited='"cited"')
def test_a_hook_and_a_tool_give_citations(mesh, shopkeeper, cited):
    result = mesh.admin.start({"question": "Returns?", "email": "a@b.example"}, "faq.ask").result()
    system, asked, *_ = (each["content"] for each in shopkeeper.requests[-1]["messages"])

    assert result["citations"] == cited.data["citations"]
    assert "You answer for default." in system
    assert "A customer asks: Returns?" in asked
    assert "a@b.example" not in system + asked


def test_a_deleted_note_is_forgotten(mesh, shopkeeper):
    session = {"sessionId": mesh.admin.new_session()}
    read = output(mesh.admin, "notes.chat", call("notes.read_note", note_id="1"), **session)
    output(mesh.admin, "notes.chat", call("notes.delete_note", note_id="1"), **session)

    assert "Buy milk." in read["text"]
    assert "Buy milk." not in str(shopkeeper.requests[-1])


def test_a_finding_is_shown_while_its_adapter_vouches(mesh):
    with mesh.admin.new_actor("admin") as api:
        for report in ("open", "sealed"):
            noting = call("claims.note_finding", finding=f"It is {report}.", report_id=report)
            output(api, "claims.work", {"claimId": "17", "message": noting})
        (memory,) = answer(api.get("/api/agent/memories"))["memories"]

    assert (memory["kind"], memory["text"]) == ("case-candidate", "It is open.")


def test_tickets_are_imported(mesh):
    (ticket,) = answer(mesh.admin.get("/api/agent/imported-sessions"))["sessions"]
    chat = answer(mesh.admin.get(f"/api/agent/imported-sessions/{ticket['sessionId']}"))

    assert (ticket["title"], chat["messages"][0]["text"]) == ("A dent", "It is dented.")


def test_the_mock_engine_calls_a_tool(mesh):
    asked = call("shop.order_status", order_id="A-1001")

    assert "Friday" in output(mesh.admin, "workshop.try", asked)["text"]


@examples("sandbox.md", exchange="exitCode")
def test_code_runs_on_a_file(mesh, exchange):
    code = "print(open('orders.csv').read()); open('totals.csv', 'w').write('1')"
    own = {"...": code, "0199…": mesh.admin.upload(b"1204.50")["artifactId"]}
    arguments, expected = map(json.loads, exchange.where(own).text.splitlines())

    told = output(mesh.admin, "analyst.ask", call("system.run_code", **arguments))["text"]
    result, _ = json.JSONDecoder().raw_decode(told, told.index("{"))

    assert shape(result) == shape(expected)
    assert result["stdout"] == expected["stdout"]


@examples("background.md", body='"timestamp"', verifying="standardwebhooks")
def test_a_webhook_is_verified(mesh, reader, office, body, verifying):
    run, sent = mesh.admin.start("Hi", "shop.chat"), b""
    while run.id.encode() not in sent:
        sent, headers = office.deliveries.get(timeout=30)

    names = {"secret": WEBHOOK_SECRET, "request_body": sent, "request_headers": headers}

    assert shape(reader.python(verifying, **names)["event"]) == shape(body.data)
