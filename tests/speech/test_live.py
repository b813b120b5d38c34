"""Live conversation, on the real speech models and the scripted chat model."""

import json
import threading
from contextlib import contextmanager

import pytest
from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect

from backstay.client import Client, Decide, DecisionWanted, SpeechSentence
from speech_service.pcm import SPEAKING_RATE
from tests.speech.support import CALL, PARCEL, Socket, spoken, stream, words
from tests.support.api import Api, Run, answer, refusal
from tests.support.scripted_model import HANG_UP, calls, says
from tests.support.waiting import eventually

REFUND = calls(("desk__refund", {"order": "A-1"}))
SESSIONS = "/api/speech/live-sessions"


@pytest.fixture
def caller(mesh):
    with mesh.admin.new_actor("caller") as api:
        yield api


@contextmanager
def browser(api):
    """A socket with no header."""
    with connect(f"{api.base_url.copy_with(scheme='ws')}/api/speech/live", proxy=None) as opened:
        yield Socket(opened)


@contextmanager
def talking(api, model, *replies, seconds=900, **start):
    """Speech holds no script's tag, so an earlier turn of the session does."""
    script = model.script(says("Hello."), *replies)
    earlier = api.start(script.tag, "desk.chat")
    earlier.result()
    bound = {"operationKey": "desk.chat", "sessionId": earlier.session_id}
    made = answer(api.post(SESSIONS, json=bound | {"expiresInSeconds": seconds}), 201)
    with browser(api) as socket:
        socket.send("auth", token=made["token"])
        socket.send(
            "start", sampleRate=SPEAKING_RATE, language="en", partials=False, **bound | start
        )
        path = f"/api/speech/runs/{socket.until('conversation.started')['runId']}"
        socket.run, socket.script = Run(api, answer(api.get(path)) | {"eventsUrl": path}), script
        yield socket


def last_words(socket):
    """The refusal, and the code that the socket closes with."""
    code = socket.until("error")["error"]["code"]
    with pytest.raises(ConnectionClosed) as closed:
        socket.until("nothing")
    return code, closed.value.rcvd.code


def said(socket):
    return [each["text"] for each in socket.all("speech.sentence")]


def test_speech_is_answered_in_speech_after_a_tool_and_its_approval(mesh, caller, member, model):
    with talking(caller, model, REFUND, says("The **package** will ", PARCEL[17:])) as socket:
        socket.say(CALL, 1)
        item = socket.until("approval.required")["workItemId"]
        socket.send("decide", workItemId=item, outcome="approved")
        assert socket.until("request.refused")["error"]["code"] == "NOT_FOUND"
        decision = f"/api/agent/work-items/{item}/decision"
        answer(mesh.admin.post(decision, json={"outcome": "approved"}))
        socket.until("speech.ended")
        socket.send("finish")
        assert socket.until("conversation.completed")["turns"] == 1

    *_, asked, _, result = socket.script.requests[-1]["messages"]
    assert (words(asked["content"]), result["content"]) == (words(CALL), "Refunded A-1.")
    assert said(socket) == [PARCEL]
    with stream(member, "transcribe", partials=False) as ear:
        ear.connection.send(b"".join(each["pcm"] for each in socket.all("audio")))
        ear.send("finish")
        assert {"arrive", "friday"} <= {*words(ear.until("transcription.completed")["text"])}
    events = socket.run.events()
    heard, spoke = (each["usage"] for each in events if "usage" in each)
    assert (heard["audioSeconds"] > 1, spoke["characters"]) == (True, len(PARCEL))
    assert "call me" not in json.dumps(events).lower()


def test_a_token_opens_one_conversation_and_nothing_else(mesh, caller, member):
    made = answer(caller.post(SESSIONS, json={"operationKey": "desk.chat"}), 201)
    bound = {"sessionId": made["sessionId"], "operationKey": "desk.chat"}

    def refused(token, **start):
        with browser(caller) as socket:
            socket.send("auth", token=token)
            socket.send("start", **bound | start)
            return last_words(socket)

    assert refused(made["token"], sessionId=caller.new_session()) == ("NOT_FOUND", 4404)
    assert refused(made["token"], operationKey="desk.other") == ("NOT_FOUND", 4404)
    assert refused(made["token"][:-2]) == ("UNAUTHENTICATED", 4401)
    assert refused(mesh.admin.token) == ("NOT_FOUND", 4404)
    with Api(mesh.url, made["token"], "page") as page:
        assert refusal(page.submit("Hi", "desk.chat")) == (403, "FORBIDDEN")
        assert refusal(page.post(SESSIONS, json=bound)) == (403, "FORBIDDEN")
    assert refusal(mesh.admin.post(SESSIONS, json=bound)) == (404, "NOT_FOUND")
    assert refusal(member.post(SESSIONS, json=bound)) == (403, "FORBIDDEN")
    for wrong in ({"operationKey": "desk.grade"}, {"expiresInSeconds": 3601}):
        assert refusal(caller.post(SESSIONS, json=bound | wrong)) == (400, "INVALID_INPUT")
    assert made["token"] not in mesh.log.read_text()


@pytest.mark.parametrize("frame", [b"\0\0", "[", '{"type": "start"}'])
def test_a_socket_without_a_credential_is_refused(caller, frame):
    with browser(caller) as socket:
        socket.connection.send(frame)
        assert last_words(socket) == ("UNAUTHENTICATED", 4401)


@pytest.mark.parametrize("frame", ["[", "[]", '{"type": []}', '{"type": "start", "speed": "x"}'])
def test_a_malformed_frame_is_refused(caller, frame):
    with browser(caller) as socket:
        socket.send("auth", token=caller.token)
        socket.connection.send(frame)
        assert last_words(socket) == ("INVALID_INPUT", 4400)


def test_a_frame_that_is_too_large_closes_the_socket(caller):
    with browser(caller) as socket, pytest.raises(ConnectionClosed) as closed:  # noqa: PT012
        socket.connection.send(bytes(2**20 + 1))
        socket.until("nothing")
    assert closed.value.rcvd is None or closed.value.rcvd.code == 1009


@pytest.mark.slow
def test_speech_silences_an_answer_before_it_is_understood_and_then_takes_its_place(caller, model):
    endless = says(f"{PARCEL} " * 30, threading.Event())
    with talking(caller, model, endless, says("I will.")) as socket:
        socket.send("text", text="Where is it?")
        first = socket.until("speech.sentence")["runId"]
        socket.say(CALL)
        socket.until("speech.interrupted")
        assert socket.all("asr.final") == []
        socket.seen.clear()
        socket.say(1)
        assert socket.until("run.cancelled")["runId"] == first
        socket.until("speech.ended")
    assert said(socket) == ["I will."]
    kinds = [each["type"] for each in socket.seen]
    assert kinds.index("speech.sentence") < kinds.index("audio")


@pytest.mark.slow
def test_without_barge_in_speech_waits_for_its_turn(caller, model):
    gate = threading.Event()
    with talking(
        caller, model, says("One. ", gate, "Two."), says("Three."), bargeIn=False
    ) as socket:
        socket.send("text", text="Count.")
        socket.until("speech.sentence")
        socket.say(CALL, 1)
        socket.until("asr.final")
        gate.set()
        socket.send("finish")
        socket.until("conversation.completed")
    assert (said(socket), socket.all("speech.interrupted")) == (["One.", "Two.", "Three."], [])


@pytest.mark.slow
def test_an_interruption_withdraws_an_approval_and_a_lost_attempt_is_not_finished(caller, model):
    with talking(caller, model, REFUND, says("Half a sent", HANG_UP), says("Whole.")) as socket:
        socket.send("text", text="Refund it.")
        socket.until("approval.required")
        socket.send("interrupt")
        assert socket.until("approval.resolved")["outcome"] == "cancelled"
        socket.send("text", text="")
        assert socket.until("request.refused")["error"]["code"] == "INVALID_INPUT"
        socket.send("text", text="Go on.")
        socket.until("speech.ended")
    assert said(socket) == ["Whole."]


@pytest.mark.slow
def test_a_conversation_ends_with_its_token_and_with_its_makers_rights(mesh, caller, model):
    with talking(caller, model, seconds=6) as socket:
        assert last_words(socket) == ("UNAUTHENTICATED", 4401)
    with talking(caller, model) as socket:
        mesh.admin.set_roles(caller, "member")  # It keeps `speech.live`.
        assert last_words(socket) == ("FORBIDDEN", 4403)


@pytest.mark.slow
def test_the_python_client_talks_and_gives_its_own_approval(mesh, model):
    script, wanted, told = model.script(REFUND, says("Done.")), threading.Event(), []

    def turns():
        yield script.tag
        yield spoken(0.1)
        assert wanted.wait(60)
        (asked,) = (each for each in told if isinstance(each, DecisionWanted))
        yield Decide(asked.work_item.work_item_id, "approved")

    with (
        mesh.admin.new_actor("caller", "clerk") as api,
        Client.local(mesh.data_dir, api.token) as backend,
    ):
        live = backend.speech_service.create_live_session("desk.chat")
    with Client.local(mesh.data_dir, live.token) as device:
        for each in device.speech_service.converse("desk.chat", live.session_id, turns()):
            told.append(each)
            if isinstance(each, DecisionWanted):
                wanted.set()
    assert [each.text for each in told if isinstance(each, SpeechSentence)] == ["Done."]


@pytest.mark.slow
def test_a_sensitive_agent_is_not_voiced_by_an_endpoint_that_it_may_not_use(
    new_mesh, model, tmp_path
):
    (tmp_path / "modules").mkdir()
    (tmp_path / "backstay.yaml").write_text(
        "deployments:\n"
        "  own: {endpoint: '${MODEL_URL}', model: scripted}\n"
        "  cloud: {endpoint: '${MODEL_URL}', model: voice, relay: true}\n"
        "routes: {fast: [own], speech.synthesize: [cloud]}\n"
    )
    module = tmp_path / "modules" / "desk.yaml"
    module.write_text(plain := "module: desk\noperations:\n  chat:\n    route: fast\n")

    def release():
        return answer(mesh.admin.get("/api/admin/project"))["releaseDigest"]

    with (
        new_mesh(tmp_path, BACKSTAY_RUNTIMES="speech", BACKSTAY_RELOAD_SECONDS=0.1) as mesh,
        talking(mesh.admin, model, says("A secret.")) as already_open,
    ):
        before = release()
        module.write_text(f"{plain}    classification: sensitive\n")
        eventually(lambda: release() != before, 60)
        with talking(mesh.admin, model, says("A secret.")) as opened_since:
            for socket in (opened_since, already_open):
                socket.send("text", text="Tell me.")
                assert "fit for this operation" in socket.until("error")["error"]["message"]
