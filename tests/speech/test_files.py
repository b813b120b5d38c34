import pytest

from speech_service.containers import encode
from speech_service.pcm import SPEAKING_RATE, as_wav
from tests.speech.support import CALL, PARCEL, spoken, words
from tests.support.api import refusal, types

BATCH, SYNTHESIS = "speech.transcribe.batch", "speech.synthesize"
slow = pytest.mark.slow


def transcribe(api, content, **options):
    return api.start(
        {"source": api.upload(content, "audio/wav"), **options}, BATCH, runtime="speech"
    )


def recording(*parts, kind="wav"):
    return encode(spoken(*parts), SPEAKING_RATE, kind)


def content(api, shown):
    response = api.get(f"/api/artifacts/{shown['artifactId']}/content")
    assert response.status_code == 200
    return response


def test_a_recording_gives_text_times_subtitles_and_usage(member):
    run = transcribe(member, recording(2, PARCEL, 5, CALL, 1, kind="mp3"))
    output = run.result()["output"]

    assert (words(output["text"]), output["language"]) == (words(f"{PARCEL} {CALL}"), "en")
    first, second = output["segments"]
    parcel = len(spoken(PARCEL)) / 2 / SPEAKING_RATE
    times = [first["start"], first["end"], second["start"], second["end"]]
    assert times == pytest.approx([2, 2 + parcel, 7 + parcel, output["seconds"] - 1], abs=0.7)
    assert content(member, output["srt"]).text.startswith("1\n00:00:0")
    vtt = content(member, output["vtt"])
    assert vtt.text.startswith("WEBVTT\n\n00:00:0")
    assert vtt.text.endswith(f"\n{second['text']}\n\n")
    events = run.events()
    assert types(events).count("run.progress") == 3
    heard = sum(event["usage"]["audioSeconds"] for event in events if "usage" in event)
    assert heard == pytest.approx(output["seconds"] - 8, abs=1.5)


@slow
@pytest.mark.parametrize("kind", ["wav", "m4a", "ogg", "webm"])
def test_every_container_is_heard_whatever_its_label(member, kind):
    run = transcribe(member, recording(CALL, kind=kind), language="en")
    assert words(run.result()["output"]["text"]) == words(CALL)


@slow
def test_speech_without_a_long_pause_loses_no_word_where_it_is_cut(member):
    colours = ["red", "green", "yellow", "purple", "orange", "black", "white", "silver"]
    parts = [f"The next thing that we need to paint is the {each} door." for each in colours]
    run = transcribe(member, recording(*(each for part in parts for each in (part, 0.9))))
    output = run.result()["output"]
    assert output["seconds"] > 30
    assert [word for word in words(output["text"]) if word in colours] == colours


def test_silence_gives_empty_text(member):
    output = transcribe(member, recording(3)).result()["output"]
    assert (output["text"], output["segments"], output["seconds"]) == ("", [], 3)
    assert content(member, output["vtt"]).text == "WEBVTT\n\n"
    assert content(member, output["srt"]).text == ""


def test_bad_input_fails_with_its_cause(member):
    def failure(run):
        error = run.result()["error"]
        return f"{error['code']}: {error['message']}"

    assert "AUDIO_UNREADABLE: The file is not WAV" in failure(transcribe(member, b"#EXTM3U\n"))
    too_long = transcribe(member, as_wav(bytes(121 * 2000), 1000))
    assert (
        failure(too_long) == "PAYLOAD_TOO_LARGE: The audio is longer than the limit of 120 seconds."
    )
    assert "no language 'xx'" in failure(transcribe(member, recording(CALL), language="xx"))
    for given, cause in ({"text": "?!"}, "no word"), ({"text": "Hi", "voice": "x"}, "ljspeech"):
        assert cause in failure(member.start(given, SYNTHESIS, runtime="speech"))
    fast = member.submit({"text": "Hi", "speed": 9}, SYNTHESIS, runtime="speech")
    assert refusal(fast) == (400, "INVALID_INPUT")


def test_what_is_synthesized_can_be_transcribed(member):
    run = member.start({"text": PARCEL, "format": "ogg"}, SYNTHESIS, runtime="speech")
    audio = run.result()["output"]["audio"]

    assert content(member, audio).content.startswith(b"OggS")
    assert f'"characters":{len(PARCEL)}' in member.get(f"{run.path}/usage").text
    back = member.start({"source": {"artifactId": audio["artifactId"]}}, BATCH, runtime="speech")
    assert {"friday", "morning"} <= set(words(back.result()["output"]["text"]))


@slow
def test_after_a_crash_it_goes_on_from_the_last_utterance(mesh, member):
    run = transcribe(member, recording(*(CALL, 4) * 10), language="en")
    run.wait_for("run.progress")
    mesh.restart("speech-service")

    assert words(run.result()["output"]["text"]) == words(CALL) * 10
    events = run.events()
    assert types(events).count("run.resumed") == 1
    done = [event["done"] for event in events if "done" in event]
    assert len(done) == 11
    assert done == sorted(set(done))
