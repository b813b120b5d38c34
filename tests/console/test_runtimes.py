"""Documents and dictation, on the real services and models."""

import os
import re
import signal
import threading
import wave

import pytest
from playwright.sync_api import expect

from backstay.local.models import folder_of
from speech_service.pcm import SPEAKING_RATE
from tests.console.browsing import check_accessibility
from tests.console.stock import PROJECT
from tests.console.test_pages import cells, choose_file, press
from tests.documents.scans import LEFT, TABLE, Sheet, columns, saved
from tests.speech.support import CALL, PARCEL, TINY, spoken, words
from tests.support.api import answer
from tests.support.browser import chromium
from tests.support.scripted_model import says
from tests.support.waiting import eventually

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def mesh(new_mesh):
    folder_of(TINY)
    with new_mesh(
        PROJECT, BACKSTAY_RUNTIMES="documents,speech", BACKSTAY_EMBEDDINGS="false"
    ) as mesh:
        yield mesh


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    """Its microphone says two sentences each time that it is opened."""
    path = tmp_path_factory.mktemp("microphone") / "speech.wav"
    with wave.open(str(path), "wb") as file:
        file.setparams((1, 2, SPEAKING_RATE, 0, "NONE", ""))
        file.writeframes(spoken(2, PARCEL, 2, CALL, 2))
    fake = ["--use-fake-device-for-media-stream", "--use-fake-ui-for-media-stream"]
    with chromium(*fake, f"--use-file-for-fake-audio-capture={path}%noloop") as browser:
        yield browser


@pytest.mark.parametrize("kind", ["PDF", "TIFF"])
def test_a_scan_is_shown_beside_what_was_read(console, member, kind):
    scans = columns().scan(), Sheet(260, 120).table(TABLE).scan()
    page = console(member, "/documents")
    check_accessibility(page)
    choose_file(page, f"scan.{kind.lower()}", saved(kind, *scans))
    result = page.get_by_role("region", name="Result")
    expect(result).to_contain_text(LEFT[0], timeout=180_000)

    page.reload()
    result.get_by_role("heading", name="A Day at the Harbour").hover()
    expect(page.locator("polygon.marked")).to_have_count(1)
    shape = """async (drawn) => {
        const image = Object.assign(new Image(), {src: drawn.href.baseVal});
        return image.decode().then(() => image.width / image.height);
    }"""
    assert page.locator("svg image").evaluate(shape) == pytest.approx(400 / 170, abs=0.02)
    press(page, "Next")
    expect(result.get_by_role("row").nth(2).get_by_role("cell")).to_have_text(TABLE[2])
    check_accessibility(page)
    with page.expect_download() as saving:
        press(page, "CSV")
    assert "Steel bolts" in saving.value.path().read_text()

    page.get_by_role("main").get_by_role("link", name="Documents").click()
    page.get_by_role("link", name="document.parse.layout").click()
    expect(result).to_contain_text(LEFT[0])
    press(page, "Delete")
    press(page.get_by_role("dialog"), "Delete")
    expect(page.get_by_role("link", name="document.parse.layout")).to_be_visible()
    eventually(lambda: answer(member.get("/api/artifacts"))["artifacts"] == [])


def test_a_file_that_cannot_be_read_says_why(console, member):
    page = console(member, "/documents")
    choose_file(page, "notes.pdf", b"Just some text.")
    expect(page.get_by_role("alert")).to_contain_text("not a PDF")


def test_a_chat_sends_what_was_read_from_a_scan(console, member, model):
    script = model.script(says("It is about a harbour."))
    page = console(member, "/chat")
    page.get_by_label("Agent").select_option("desk.ask")
    scan = {"name": "scan.pdf", "mimeType": "application/pdf"}
    page.locator("input[type=file]").set_input_files(
        scan | {"buffer": saved("PDF", columns().scan())}
    )
    expect(page.get_by_role("button", name="Remove scan.pdf")).to_be_visible(timeout=180_000)
    page.get_by_role("textbox", name="Message").fill(script.tag)
    press(page, "Send")

    expect(page.get_by_text("It is about a harbour.")).to_be_visible()
    assert LEFT[0] in script.requests[0]["messages"][-1]["content"]
    assert len(answer(member.get("/api/agent/runs"))["runs"]) == 1
    eventually(lambda: answer(member.get("/api/artifacts"))["artifacts"] == [])


def test_dictation_polishes_what_was_said_and_keeps_what_was_typed(console, member, model):
    typed = threading.Event()
    tidy = "Please call me back today!"
    script = model.script(says("The package will arrive Friday!", after=typed), says(tidy))
    page = console(member, "/dictation")
    box = page.get_by_role("textbox", name="Text")
    box.fill("Dear Sam 👋,")
    page.reload()
    page.get_by_label("Spoken language").select_option("en")
    page.get_by_label("What you are writing").fill(script.tag)
    page.evaluate("""() => {
        const partial = document.querySelector(".partial");
        new MutationObserver(() => window.guessed ||= partial.textContent)
            .observe(partial, {subtree: true, childList: true, characterData: true});
    }""")
    press(page, "Start dictating")

    expect(box).to_have_value(re.compile("^Dear Sam 👋, The package .* Friday"), timeout=120_000)
    box.evaluate("(box) => (box.focus(), box.setSelectionRange(17, 24))")
    page.keyboard.type("par")
    # The rest comes from an input method, which is still open when the next sentence is heard.
    keyboard = page.context.new_cdp_session(page)
    keyboard.send("Input.imeSetComposition", {"text": "sl", "selectionStart": 2, "selectionEnd": 2})
    expect(page.locator("details")).to_contain_text("call me back", ignore_case=True)
    keyboard.send("Input.insertText", {"text": "cel"})
    expect(box).to_have_value(re.compile("call me back", re.IGNORECASE))
    typed.set()
    expect(box).to_have_value(re.compile(f"{tidy}$"))
    press(page, "Stop")
    expect(page.get_by_role("button", name="Start dictating")).to_be_enabled()

    assert words(box.input_value()) == words(
        f"Dear Sam {PARCEL.replace('package', 'parcel')} {CALL}"
    )
    assert page.evaluate("window.guessed")
    (run,) = answer(member.get("/api/agent/runs"))["runs"]
    result = answer(member.get(f"/api/speech/runs/{run['runId']}/result"))
    assert result["output"]["text"] == box.input_value()


def test_health_shows_a_service_that_stops_answering(console, mesh):
    page = console(mesh.admin, "/health")
    service = page.get_by_role("listitem").filter(has_text="Document service")
    expect(cells(page, "Document service").nth(2)).to_have_text("Serving")
    os.kill(pid := mesh.pid("document-service"), signal.SIGSTOP)
    try:
        expect(service).to_contain_text("Not serving")
        expect(cells(page, "Document service").nth(2)).to_have_text("Lost")
    finally:
        os.kill(pid, signal.SIGCONT)
