"""Against a stand-in for an OpenAI-compatible audio server."""

import json
import os
import queue
import signal
import socket as sockets
import threading
from contextlib import suppress
from email import message_from_bytes
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from websockets.exceptions import ConnectionClosed

from speech_service.pcm import as_wav
from tests.speech.support import CALL, spoken, stream
from tests.speech.test_files import content, recording, transcribe
from tests.support.api import Api, answer
from tests.support.scripted_model import says
from tests.support.waiting import eventually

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
        reply = b"<html>"
        if self.path == "/v1/audio/speech":
            request = json.loads(body)
            reply = as_wav(bytes(44_100 * (20 if request["input"] == "Long." else 1)), 22_050)
        else:
            form = message_from_bytes(bytes(self.headers) + body).get_payload()
            request = {
                part.get_param("name", header="content-disposition"): part.get_payload(decode=True)
                for part in form
            }
            if self.path == "/v1/audio/transcriptions":
                segment = {"start": 0.5, "end": 99, "text": " Hello.", "avg_logprob": -0.1}
                segment["avg_logprob"] -= 2 * (request.get("prompt") == b"mumble")
                self.server.gate.wait()
                reply = json.dumps({"text": "Hello.", "segments": [segment]}).encode()
        recorded = "SELECT count(*) FROM session_store.events WHERE kind = 'model_requested'"
        request |= {"path": self.path, "recorded": self.server.mesh.sql(recorded)[0][0]}
        self.server.requests.append(request | {"key": self.headers["authorization"]})
        self.send_response_only(200)
        self.end_headers()
        self.wfile.write(reply)


@pytest.fixture(scope="module")
def server():
    with ThreadingHTTPServer(("127.0.0.1", 0), AudioServer) as server:
        server.requests, server.gate = [], threading.Event()
        server.gate.set()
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


def test_a_sender_is_held_up_while_recognition_is_behind(member, server):
    def flood():
        with suppress(ConnectionClosed):
            for _ in range(1000):  # 140 MB, and within the limit on audio.
                socket.connection.send(pcm)
                sent.put(None)

    pcm = spoken(CALL, 1)
    server.gate.clear()
    with stream(member, "transcribe") as socket:
        sent, count = queue.Queue(), 0
        (sender := threading.Thread(target=flood)).start()
        with suppress(queue.Empty):
            while sent.get(timeout=3) is None:
                count += 1
        server.gate.set()
        assert 4 < count < 500
        finals = [socket.until("asr.final")["segmentId"] for _ in range(8)]
        assert finals == [f"segment-{number}" for number in range(1, 9)]
        socket.connection.socket.shutdown(sockets.SHUT_RDWR)
    sender.join()
    assert socket.run.result()["status"] == "cancelled"


def test_a_revocation_ends_the_run_of_a_caller_that_has_stopped_reading(mesh, member, server):
    def has_stalled():
        counts.append(len(server.requests))
        return counts[-1] > counts[0] and counts[-300:] == counts[-1:] * 300

    signed_in = answer(member.post("/api/agent/sign-ins"), 201)["token"]
    with Api(mesh.url, signed_in, "") as page, stream(page, "synthesize") as socket:
        counts = [len(server.requests)]
        socket.send("text", text="Long. " * 1000)
        eventually(has_stalled, 60)
        answer(page.delete("/api/agent/sign-ins/current"))
        eventually(lambda: answer(member.get(socket.run.path))["status"] == "cancelled")
        assert socket.until("error")["error"]["code"] == "UNAUTHENTICATED"
