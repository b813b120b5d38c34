import json
import threading

import pytest

from backstay.client import Client, RewritePatch
from speech_service.pcm import SPEAKING_RATE
from tests.speech.support import CALL, PARCEL, spoken, stream, words
from tests.support.scripted_model import fails, says

TIDY = "The package will arrive Friday morning!"


def shown(socket, text="", edits=0):
    """What the manual's rule for clients makes of the patches."""
    for patch in socket.all("rewrite.patch"):
        if patch["edits"] == edits:
            text = text[: patch["range"]["start"]] + patch["text"] + text[patch["range"]["end"] :]
    return text


def asked(script):
    return [json.loads(request["messages"][-1]["content"]) for request in script.requests]


def warnings(socket):
    return [(each["code"], each["segmentId"]) for each in socket.all("dictation.warning")]


def test_stable_segments_are_polished_and_then_the_whole_but_no_fact_changes(member, model):
    whole = "The package will arrive Friday morning; please call me back today."
    script = model.script(says(TIDY), says("Please call me back at 5 today."), says(whole))
    options = {"purpose": script.tag, "vocabulary": ["Backstay"], "surroundingText": "Dear Sam, "}
    with stream(member, "dictate", **options) as socket:
        socket.say(PARCEL)
        socket.until("asr.partial")
        socket.say(1, CALL)
        socket.send("finish")
        completed = socket.until("dictation.completed")

    first, second = (final["text"] for final in socket.all("asr.final"))
    assert [each["transcript"] for each in asked(script)] == [first, second, f"{TIDY} {second}"]
    assert asked(script)[1]["before"] == f"Dear Sam, {TIDY}"
    assert (asked(script)[0]["vocabulary"], script.requests[0]["temperature"]) == (["Backstay"], 0)
    assert warnings(socket) == [("REWRITE_DROPPED", "segment-2")]
    assert [patch["revision"] for patch in socket.all("rewrite.patch")] == [1, 2, 3, 4]
    assert shown(socket) == completed["text"] == whole
    output = socket.run.result()["output"]
    assert (output["text"], output["rawText"]) == (whole, f"{first} {second}")
    assert words(output["rawText"]) == words(f"{PARCEL} {CALL}")


@pytest.mark.slow
def test_an_edit_wins_over_a_rewrite_that_is_under_way(member, model):
    script = model.script(says(TIDY, after=(gate := threading.Event())))
    with stream(member, "dictate", purpose=script.tag, partials=False) as socket:
        socket.say(PARCEL, 1)
        socket.until("rewrite.patch")
        assert script.requested.wait(60)
        # As if typed before that patch had arrived, which so comes again.
        socket.send("edit", revision=0, text="Note:")
        again = socket.until("rewrite.patch")
        edited = shown(socket, "Note:", edits=1).replace("Friday", "Monday")
        socket.send("edit", revision=again["revision"], text=edited)
        socket.send("finish")
        gate.set()
        completed = socket.until("dictation.completed")

    assert (completed["text"], completed["edits"]) == (edited, 2)
    assert warnings(socket) == [("CONTEXT_CONFLICT", "segment-1")]
    assert words(edited) == words("Note: The package will arrive on Monday morning.")
    assert words(completed["rawText"]) == words(PARCEL)


@pytest.mark.slow
def test_when_the_route_fails_the_raw_text_stands(mesh, member, model):
    script = model.script(fails(401))
    with Client.local(mesh.data_dir, member.token) as client:
        options = {"sample_rate": SPEAKING_RATE, "purpose": script.tag, "partials": False}
        _, final, patch, warning, completed = client.speech_service.dictate(spoken(CALL), **options)

    assert isinstance(patch, RewritePatch)
    assert patch.apply("") == final.text == completed.text == completed.raw_text
    assert (warning.code, "HTTP 401" in warning.message) == ("POLISH_UNAVAILABLE", True)
