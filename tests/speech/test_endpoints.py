"""Against a stand-in for an OpenAI-compatible audio server."""

import json
import os
import signal
import threading
from email import message_from_bytes
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from speech_service.pcm import as_wav
from tests.speech.support import CALL, stream
from tests.speech.test_files import content, recording, transcribe
from tests.support.api import answer
from tests.support.scripted_model import says

pytestmark = pytest.mark.slow

KEY = "the-audio-servers-key"
CONFIG = """
deployments:
  broken: {endpoint: "${AUDIO_URL}/broken", model: whisper-1}
  audio: {endpoint: "${AUDIO_URL}/v1", model: audio-1, api_key: "${AUDIO_KEY}"}
  relay: {endpoint: "${AUDIO_URL}/relay", model: scripted, relay: true}
  scripted: {endpoint: "${MODEL_URL}", model: scripted}
routes:
  speech.transcribe: [relay, broken, audio]
  speech.synthesize: [audio]
  speech.dictation.polish: [scripted]
speech:
  operations:
    speech.transcribe.batch: {classification: sensitive}
    speech.dictation: {classification: sensitive}
roles:
  member: ["speech.*"]
"""


class AudioServer(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["content-length"]))
        status, reply = 200, b"<html>"
        if self.path == "/v1/audio/speech":
            request, reply = json.loads(body), as_wav(bytes(44_100), 22_050)
        else:
            form = message_from_bytes(bytes(self.headers) + body).get_payload()
            request = {
                part.get_param("name", header="content-disposition"): part.get_payload(decode=True)
                for part in form
            }
            if self.path == "/v1/audio/transcriptions":
                segment = {"start": 0.5, "end": 99, "text": " Hello.", "avg_logprob": -0.1}
                segment["avg_logprob"] -= 2 * (request.get("prompt") == b"mumble")
                reply = json.dumps({"text": "Hello.", "segments": [segment]}).encode()
        recorded = "SELECT count(*) FROM session_store.events WHERE kind = 'model_requested'"
        request |= {"path": self.path, "recorded": self.server.mesh.sql(recorded)[0][0]}
        self.server.requests.append(request | {"key": self.headers["authorization"]})
        self.send_response_only(status)
        self.end_headers()
        self.wfile.write(reply)


@pytest.fixture(scope="module")
def server():
    with ThreadingHTTPServer(("127.0.0.1", 0), AudioServer) as server:
        server.requests = []
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture(scope="module")
def mesh(new_mesh, server, tmp_path_factory):
    project = tmp_path_factory.mktemp("project")
    (project / "backstay.yaml").write_text(CONFIG)
    variables = {"AUDIO_URL": f"http://127.0.0.1:{server.server_port}", "AUDIO_KEY": KEY}
    with new_mesh(project, BACKSTAY_RUNTIMES="speech", BACKSTAY_OFFLINE=1, **variables) as mesh:
        server.mesh = mesh
        yield mesh


def test_only_speech_is_sent_each_request_after_its_record_and_to_a_fit_deployment(member, server):
    run = transcribe(member, recording(10, CALL, 10), language="en", vocabulary=["Sam", KEY])
    (segment,) = run.result()["output"]["segments"]

    broken, request = server.requests
    assert [(each["path"], each["recorded"]) for each in (broken, request)] == [
        ("/broken/audio/transcriptions", 1),
        ("/v1/audio/transcriptions", 2),
    ]
    assert (request["key"], request["model"]) == (f"Bearer {KEY}", b"audio-1")
    assert request["prompt"].startswith(b"Sam, [")
    seconds = (len(request["file"]) - 44) / 32_000
    assert seconds < 3
    assert segment["start"] == pytest.approx(10.3, abs=0.3)
    assert segment["end"] == pytest.approx(segment["start"] - 0.5 + seconds)
    assert (segment["text"], segment["confidence"]) == ("Hello.", 0.905)
    report = member.get("/api/agent/usage", params={"by": "deployment"})
    totals = {each["deployment"]: each.get("audioSeconds") for each in answer(report)["totals"]}
    assert totals == {"broken": None, "audio": pytest.approx(seconds)}


def test_text_is_screened_and_sent_by_the_sentence(member, server):
    given = {"text": f"Hello. The key is {KEY}.", "voice": "nova", "speed": 1.5}
    output = member.start(given, "speech.synthesize", runtime="speech").result()["output"]

    first, second = server.requests[-2:]
    assert (first["input"], first["voice"], first["speed"]) == ("Hello.", "nova", 1.5)
    assert second["input"].startswith("The key is [")
    assert output["seconds"] == 2
    assert content(member, output["audio"]).content.startswith(b"RIFF")


def test_dictation_needs_no_agent_server_and_leaves_unsure_segments_alone(mesh, member, model):
    def dictated(**options):
        with stream(member, "dictate", purpose=script.tag, **options) as socket:
            socket.say(CALL)
            socket.send("finish")
            text = socket.until("dictation.completed")["text"]
        assert not socket.all("asr.partial")
        return text, [each["code"] for each in socket.all("dictation.warning")]

    script = model.script(says("Hello!"))
    os.kill(frozen := mesh.pid("agent-server"), signal.SIGSTOP)
    try:
        assert dictated() == ("Hello!", [])
        assert dictated(vocabulary=["mumble"]) == ("Hello.", ["LOW_CONFIDENCE"])
    finally:
        os.kill(frozen, signal.SIGCONT)
    assert len(script.requests) == 1
