"""The examples of the document and speech services, on their real models."""

import json

import pytest
from websockets.sync.client import connect

from backstay import Client
from tests.documents.scans import ENGLISH, TABLE, Sheet, saved
from tests.manual.pages import block, examples, shape
from tests.support.api import Run
from tests.support.browser import chromium, new_page

pytestmark = pytest.mark.slow


@pytest.fixture
def scans(reader):
    reader.write("scan.pdf", saved("PDF", Sheet().write(ENGLISH).scan()))
    reader.write("invoice.pdf", saved("PDF", Sheet(260, 120).table(TABLE).scan()))


@pytest.fixture(scope="module")
def pcm(mesh):
    with Client.local(mesh.data_dir) as client:
        said = client.speech_service.synthesize("Please call me back.")
        return b"".join(each for each in said if isinstance(each, bytes))


@pytest.mark.parametrize(
    ("example", "expected"),
    [
        (block("documents.md", "invoice.pdf"), "steel bolts"),
        (block("runtimes.md", "upload_artifact"), "keep the receipt"),
        (block("speech.md", "call.mp3"), "call me back"),
        (block("speech.md", "AsrFinal"), "call me back"),
        (block("dictation.md", "RewritePatch"), "call me back"),
        (block("live.md", "converse"), "hello."),
    ],
    ids=str,
)
def test_a_program_prints_what_was_read_or_heard(reader, scans, capsys, example, expected):
    reader.python(example)

    assert expected in capsys.readouterr().out.lower()


@examples("runtimes.md", calls="scan-1", pulling="models pull")
def test_a_scan_over_rest(mesh, reader, scans, calls, pulling):
    (reader.folder / "my-agents").symlink_to(mesh.project)
    (created,) = reader.answers(calls)
    variables = {"BACKSTAY_RUNTIMES": "speech", "CRM_WEBHOOK_SECRET": "unused"}

    assert "Keep the receipt" in Run(mesh.admin, created).result()["output"]["text"]
    assert "whisper-tiny" in reader.shell(pulling, **variables)


@examples("speech.md", exchange="stream.started")
def test_the_frames_of_a_transcription(mesh, pcm, exchange):
    lines = exchange.where({"16000": 24_000}).text.splitlines()
    start, _, finish = (line[2:] for line in lines if line[0] == ">")
    started, _, *ending = (shape(json.loads(line[2:])) for line in lines if line[0] == "<")
    url = f"{mesh.url.replace('http', 'ws')}/api/speech/transcribe"
    headers = {"Authorization": f"Bearer {mesh.admin.token}"}

    with connect(url, additional_headers=headers, proxy=None) as socket:
        for frame in (start, bytes(24_000), pcm, finish):
            socket.send(frame)
        told = [each for each in map(json.loads, socket) if each["type"] != "asr.partial"]

    assert [*map(shape, told)] == [started, *ending]


def in_a_page(mesh, program, **given):
    with chromium() as browser:
        (page := new_page(browser)).goto(f"{mesh.url}/health/live")
        return page.evaluate(f"async ({{{', '.join(given)}}}) => {{{program}}}", given)


@examples("live.md", making="curl", script="new WebSocket")
def test_a_page_holds_a_conversation(mesh, reader, making, script):
    (made,) = reader.answers(making)
    program = f"""
        let bytes = 0;
        const host = location.host, play = (audio) => bytes += audio.byteLength;
        {script.where({"wss:": "ws:"}).text}
        await new Promise((done) => socket.addEventListener("open", done));
        socket.send(JSON.stringify({{type: "text", text: "Hi"}}));
        socket.send(JSON.stringify({{type: "finish"}}));
        await new Promise((done) => socket.onclose = done);
        return bytes;
    """

    assert shape(made) == shape(json.loads(making.commands[-1].removeprefix("#")))
    assert in_a_page(mesh, program, **made) > 0


@examples("dictation.md", script="setRangeText")
def test_a_page_takes_dictation_after_an_edit(mesh, pcm, script):
    program = f"""
        const box = document.createElement("textarea");
        const socket = new WebSocket(`ws://${{location.host}}/api/speech/dictate`);
        {script.text}
        await new Promise((done) => socket.onopen = done);
        socket.send(JSON.stringify({{type: "auth", token}}));
        socket.send(JSON.stringify({{type: "start", sampleRate: 24000}}));
        box.value = "Dear Ann,";
        box.dispatchEvent(new Event("input"));
        socket.send(new Uint8Array(pcm));
        socket.send(JSON.stringify({{type: "finish"}}));
        await new Promise((done) => socket.onclose = done);
        return box.value;
    """
    text = in_a_page(mesh, program, token=mesh.admin.token, pcm=[*pcm])

    assert text.lower().startswith("dear ann, please call me back")
