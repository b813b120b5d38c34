"""Servers that read pages, agents that have pages read, and a service that dies."""

import base64
import json
import threading
from io import BytesIO

import pypdfium2
import pytest
from PIL import Image

from tests.artifacts.support import stored
from tests.documents.paddle import Paddle, found
from tests.documents.scans import ENGLISH, TABLE, Sheet, saved
from tests.documents.support import (
    FAST,
    HANDWRITING,
    LONG,
    TABLES,
    output_of,
    progress,
    read,
    result,
    start,
    usage,
)
from tests.knowledge.support import Shelf, pdf
from tests.support.api import answer, next_of, refusal, types
from tests.support.runs import call_tools
from tests.support.scripted_model import says
from tests.support.waiting import eventually

# A relay counts as public, wherever it is.
CONFIG = """
deployments:
  chat: {endpoint: "${MODEL_URL}", model: scripted}
  seer: {endpoint: "${MODEL_URL}", model: scripted, capabilities: [vision], relay: true}
  paddle: {endpoint: "${PADDLE_URL}", model: OCR, capabilities: [paddleocr]}
routes: {chat: [chat], seeing: [seer], paddle: [paddle]}
roles: {clerk: ["desk.*"]}
documents:
  readers:
    document.extract.handwriting: {route: seeing, prompt: "${TAG}"}
    document.parse.long: {route: seeing, prompt: "${TAG}"}
    document.extract.table: {route: paddle}
    document.ocr.accurate: {model: ./nowhere}
"""
MODULE = """
module: desk
knowledge_bases: {vault: {classification: sensitive}}
operations:
  ask: {route: chat, subagents: [document.ocr.fast]}
  confide: {route: chat, classification: sensitive, subagents: [document.extract.handwriting]}
"""
NOTE = saved("PNG", Sheet(300, 40).write(ENGLISH[:1]).scan(90))


@pytest.fixture(scope="module")
def paddle():
    with Paddle() as server:
        yield server


@pytest.fixture(scope="module")
def seer(model):
    return model.script()


@pytest.fixture(scope="module")
def mesh(new_mesh, tmp_path_factory, paddle, seer):
    project = tmp_path_factory.mktemp("project")
    (project / "modules").mkdir()
    (project / "modules" / "desk.yaml").write_text(MODULE)
    (project / "backstay.yaml").write_text(CONFIG)
    variables = {"PADDLE_URL": paddle.url, "TAG": seer.tag, "BACKSTAY_MODEL_WORKERS": 2}
    with new_mesh(project, BACKSTAY_RUNTIMES="documents", **variables) as mesh:
        yield mesh


def picture(encoded):
    return Image.open(BytesIO(base64.b64decode(encoded)))


def test_paddleocr_is_sent_an_upright_page_and_tried_again(api, paddle, mesh):
    sheet = Sheet(260, 120).table(TABLE)
    paddle.answers += [(503, {}), found(sheet, scale=2)]
    run = start(api, TABLES, saved("PNG", sheet.scan(270)))
    assert result(api, output_of(run), "tables")["tables"][0]["rows"] == TABLE
    request = paddle.requests[-1]
    assert picture(request["file"]).size == pytest.approx((520, 240), abs=5)
    assert (request["fileType"], request["useDocUnwarping"]) == (1, False)
    assert usage(run)["pages"] == 1

    paddle.answers.append((200, {"choices": []}))
    assert "as PaddleOCR's OCR pipeline" in start(api, TABLES, NOTE).result()["error"]["message"]
    listed = answer(mesh.admin.get("/api/admin/deployments"))["deployments"]
    assert [each["readiness"] for each in listed if each["name"] == "paddle"] == ["ready"]


def test_a_vision_model_transcribes(api, seer):
    seer.replies.append(says("# Note\n\nCall me.\n\n| a | b |\n|---|---|\n| 1 | =2 |"))
    output = read(api, HANDWRITING, NOTE, results=["csv", "pdf"])
    assert output["text"] == "Note\n\nCall me.\n\na\tb\n1\t=2"
    assert result(api, output, "csv").decode("utf-8-sig") == '"a","b"\r\n"1","\'=2"\r\n'
    searchable = pypdfium2.PdfDocument(result(api, output, "pdf"))
    assert "Call me." in searchable[0].get_textpage().get_text_bounded()
    prompt, image = seer.requests[-1]["messages"][-1]["content"]
    width, height = picture(image["image_url"]["url"].partition(",")[2]).size
    assert (prompt["text"], width > height) == (seer.tag, True)


def test_what_is_sensitive_stays_here(api, model, seer):
    before = len(seer.requests)
    assert read(api, HANDWRITING, NOTE, sensitive=True)["text"] == ENGLISH[0]
    asked = ("document__extract__handwriting", {"source": api.upload(NOTE), "sensitive": False})
    assert ENGLISH[0] in call_tools(api, model, asked, operation="desk.confide")[0]
    vault = Shelf(api, "desk.vault")
    vault.ready(vault.add("note.png", artifactId=stored(api, NOTE)))
    assert vault.texts("refunds") == ENGLISH[:1]
    assert len(seer.requests) == before


def test_no_page_leaves_once_its_file_is_deleted(api, seer):
    gate, before = threading.Event(), len(seer.requests)
    seer.replies += [says("A page.", after=gate)] * 4
    source = api.upload(saved("TIFF", *[Sheet(90, 30).write(["Page"]).scan()] * 6))
    run = api.start({"source": source}, HANDWRITING, runtime="document")
    eventually(lambda: len(seer.requests) == before + 4, seconds=60)
    api.delete(f"/api/artifacts/{source['artifactId']}").raise_for_status()
    gate.set()
    assert run.result()["error"]["code"] == "NOT_FOUND"
    assert len(seer.requests) == before + 4


def test_an_agent_reads_only_what_its_actor_may(api, model, mesh):
    own, foreign = api.upload(pdf(["Total due: 42"])), mesh.admin.upload(pdf(["Not yours"]))
    asked = [("document__ocr__fast", {"source": each}) for each in (own, foreign)]
    given, refused = call_tools(api, model, *asked, operation="desk.ask")
    assert json.loads(given)["text"] == "Total due: 42"
    assert "NOT_FOUND" in refused


def test_reading_takes_the_permission(mesh):
    with mesh.admin.new_actor("clerk") as clerk:
        given = {"source": clerk.upload(NOTE)}
        assert refusal(clerk.submit(given, FAST, runtime="document")) == (403, "FORBIDDEN")
        vault = Shelf(clerk, "desk.vault")
        failed = vault.ended(vault.add("note.png", **given["source"]))
        assert f"someone who may run {LONG}" in failed["error"]["message"]


def test_a_missing_model_is_named(api):
    error = start(api, "document.ocr.accurate", NOTE).result()["error"]
    assert (error["code"], "det.onnx" in error["message"]) == ("MODEL_ROUTE_UNAVAILABLE", True)


def test_after_a_crash_no_finished_page_is_read_again(api, mesh):
    texts = [f"This is sheet number {n}." for n in range(1, 9)]
    run = start(api, FAST, saved("TIFF", *(Sheet(160, 40).write([t]).scan() for t in texts)))
    with run.stream() as events:
        next_of(events, "run.progress")
        mesh.restart("document-service")
    assert output_of(run)["text"].split("\n\f") == texts
    events = run.events()
    assert types(events).index("run.progress") < types(events).index("run.resumed")
    assert progress(events) == [(n, 8) for n in range(1, 9)]
    assert usage(run)["pages"] == 8
