import asyncio
import threading
from contextlib import suppress

import grpc
import pytest
from websockets.exceptions import ConnectionClosed

from backstay.client import AsrFinal, AsyncClient, Client, SynthesisCompleted
from backstay.errors import BackstayError
from backstay.speech.v1.speech_pb2_grpc import SpeechServiceStub
from speech_service.pcm import SPEAKING_RATE
from tests.gateway.rpcs import RPCS, SPEECH, call, channel_to, error_info, service_token
from tests.speech.support import CALL, PARCEL, socket_to, spoken, stream, words
from tests.support.api import refusal, text_of


def test_partials_come_while_someone_speaks_and_a_pause_makes_a_final(member):
    with stream(member, "transcribe") as socket:
        socket.say(1, PARCEL)
        partial = socket.until("asr.partial")
        socket.say(1.5)
        first = socket.until("asr.final")
        socket.say(CALL)
        socket.send("finish")
        completed = socket.until("transcription.completed")

    assert partial["segmentId"] == first["segmentId"]
    assert words(partial["text"])[0] == "the"
    assert (words(first["text"]), first["start"]) == (words(PARCEL), pytest.approx(1, abs=0.4))
    assert words(completed["text"]) == words(f"{PARCEL} {CALL}")
    events = socket.run.events()
    assert socket.run.result()["output"]["text"] == text_of(events) == completed["text"]
    used = [event["usage"]["audioSeconds"] for event in events if "usage" in event]
    assert used == pytest.approx([each["end"] - each["start"] for each in socket.all("asr.final")])


def test_silence_gives_empty_text_and_too_much_audio_an_error(member):
    with stream(member, "transcribe") as socket:
        socket.say(2)
        socket.send("finish")
        assert socket.until("transcription.completed")["text"] == ""
    assert len(socket.seen) == 2
    with stream(member, "transcribe", sampleRate=8000) as socket:
        for _ in range(2):
            socket.connection.send(bytes(61 * 16_000))
        assert "limit of 120 seconds" in socket.until("error")["error"]["message"]
    assert socket.run.result()["error"]["code"] == "PAYLOAD_TOO_LARGE"


def test_a_revocation_ends_a_stream_whose_audio_keeps_coming(mesh, member):
    def flood():
        with suppress(ConnectionClosed):
            while True:
                socket.connection.send(bytes(2))

    with stream(member, "transcribe") as socket:
        (sender := threading.Thread(target=flood)).start()
        mesh.admin.set_roles(member)
        assert socket.until("error")["error"]["code"] == "FORBIDDEN"
    sender.join()
    assert socket.run.result()["status"] in ("cancelled", "failed")


def test_a_closed_socket_cancels_its_run_which_is_its_owners_alone(mesh, member):
    with stream(member, "transcribe") as socket, mesh.admin.new_actor("member") as other:
        assert refusal(other.get(socket.run.path)) == (404, "NOT_FOUND")
    assert socket.run.result()["status"] == "cancelled"


@pytest.mark.parametrize("name", ["transcribe", "dictate", "synthesize"])
def test_a_bad_start_is_refused(mesh, member, name):
    def refused(api, kind, **fields):
        with socket_to(api, name) as socket:
            socket.send(kind, **fields)
            return socket.until("error")["error"]["code"]

    with mesh.admin.new_actor() as stranger:
        assert refused(stranger, "start") == "FORBIDDEN"
    wrong = {"speed": 0} if name == "synthesize" else {"sampleRate": 1}
    assert refused(member, "start", **wrong) == refused(member, "finish") == "INVALID_INPUT"
    with stream(member, name) as socket:
        socket.send("start")
        assert "second `start`" in socket.until("error")["error"]["message"]


@pytest.mark.parametrize("name", [each for each in SPEECH if RPCS[each].client_streaming])
def test_an_rpc_takes_only_an_actors_token_and_protobuf(mesh, member, name):
    for token in (None, member.token[:-1], service_token(mesh)):
        assert call(mesh, token, name).error.code == "UNAUTHENTICATED"
    assert call(mesh, member.token, name, b"\xff\xff\xff").error.code == "INVALID_INPUT"


def test_a_failure_is_also_the_calls_status(mesh):
    with (
        channel_to(mesh.address("speech-service")) as channel,
        pytest.raises(grpc.RpcError) as failure,
    ):
        list(SpeechServiceStub(channel).Transcribe(iter([])))
    assert error_info(failure.value).reason == "UNAUTHENTICATED"


def test_a_refusal_reaches_a_caller_that_is_still_sending(member):
    for _ in range(5):
        with socket_to(member, "transcribe") as socket:
            socket.send("start", sampleRate=1)
            with suppress(ConnectionClosed):
                for _ in range(60):
                    socket.connection.send(bytes(640))
            assert socket.until("error")["error"]["code"] == "INVALID_INPUT"


def test_a_sentence_is_spoken_before_the_text_has_ended(member):
    with stream(member, "synthesize") as socket:
        socket.send("text", text="Hello. Good")
        socket.until("audio")
        socket.send("text", text="bye")
        socket.send("finish")
        seconds = socket.until("synthesis.completed")["seconds"]

    size = sum(len(event["pcm"]) for event in socket.all("audio"))
    assert size / 2 / SPEAKING_RATE == pytest.approx(seconds, abs=0.001)
    used = [event["usage"]["characters"] for event in socket.run.events() if "usage" in event]
    assert used == [len("Hello."), len("Goodbye")]


@pytest.mark.slow
def test_both_python_clients_speak_and_hear(mesh, member):
    def broken():
        yield b"\0\0"
        raise OSError("The microphone is gone.")

    async def hear(audio):
        async with AsyncClient.local(mesh.data_dir, member.token) as client:
            events = client.speech_service.transcribe(audio, sample_rate=SPEAKING_RATE)
            return [event.text async for event in events if isinstance(event, AsrFinal)]

    with Client.local(mesh.data_dir, member.token) as client:
        started, *pieces, completed = client.speech_service.synthesize("Hello.", speed=2)
        with pytest.raises(OSError, match="microphone"):
            list(client.speech_service.dictate(broken()))
        with pytest.raises(BackstayError, match=r"INVALID_INPUT.*speed"):
            list(client.speech_service.synthesize("Hello.", speed=3))
    seconds = round(len(b"".join(pieces)) / 2 / started.sample_rate, 3)
    assert completed == SynthesisCompleted(seconds)
    assert [words(text) for text in asyncio.run(hear(spoken(CALL)))] == [words(CALL)]
    with pytest.raises(OSError, match="microphone"):
        asyncio.run(hear(broken()))
