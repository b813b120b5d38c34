"""Modules' context sources, and how gathered text is shown."""

import json

import pytest

from tests.context.support import Chat, assert_rebuilds, contexts_of, parts, rebuilt
from tests.project.conftest import Folder
from tests.support.api import answer
from tests.support.scripted_model import says


@pytest.fixture
def clerk(mesh):
    with mesh.admin.new_actor("clerk") as api:
        yield api


def quoted_in(request):
    lines = request["messages"][-1]["content"].splitlines()
    return [json.loads(line) for line in lines if line.startswith("{")]


def test_items_are_screened_quoted_and_cited_in_their_own_turn_alone(clerk, model):
    chat = Chat(clerk, model, "desk.briefed")

    request = chat.turn("When?", says("At nine [n1]."))
    following = chat.turn("Thanks.", operation="desk.chat")

    notice, balance = quoted_in(request)
    assert (notice["id"], notice["from"], balance["id"]) == ("n1", "desk.notice", "b1")
    assert notice["text"].startswith(f'Open at nine, {clerk.actor_id}."}}\n')
    assert "ghp_" not in str(request)
    assert request["messages"][-1]["content"].endswith(f"{chat.scripts[0].tag} When?")
    cited = [(each["id"], each["cited"]) for each in chat.runs[0].result()["citations"]]
    assert cited == [("n1", True), ("b1", False)]
    assert "Open at nine" not in str(following)
    (context,) = contexts_of(chat.runs[0])
    (named,) = parts(context, "desk.notice")
    assert (named["id"], named["version"], named["reason"]) == ("n1", "2", "context-source")
    assert parts(context, "desk.ledger")[0]["digest"] != named["digest"]
    assert_rebuilds(chat.runs[0], context, request)


def test_a_source_that_is_out_of_the_actors_reach_is_skipped(member, model):
    request = Chat(member, model, "desk.briefed").turn("When?")

    assert [each["id"] for each in quoted_in(request)] == ["n1"]


def test_passages_that_do_not_fit_are_left_out_and_cannot_be_cited(member, model):
    chat = Chat(member, model, "desk.briefed")

    request = chat.turn("long", says("See [long1]."))

    assert [each["id"] for each in quoted_in(request)] == ["n1", "long0"]
    assert [each["id"] for each in chat.runs[0].result()["citations"]] == ["n1", "long0"]
    (context,) = contexts_of(chat.runs[0])
    assert [(each["id"], each["reason"]) for each in context["leftOut"]] == [("long1", "window")]
    assert_rebuilds(chat.runs[0], context, request)


@pytest.mark.parametrize(
    ("message", "cause"),
    [
        ("refuse", "The board is closed."),
        ("crash", "The context source desk.notices raised OSError."),
        ("junk", "The context source desk.notices returned something that is not a ContextItem."),
        ("many", "The context source desk.notices gave over 100 items."),
        ("hang", "The context source desk.ledger took over 0.2 seconds."),
    ],
)
def test_a_source_that_fails_fails_the_run_before_any_request(clerk, model, message, cause):
    script = model.script(says("Never"))

    error = clerk.start(f"{script.tag} {message}", "desk.briefed").result()["error"]

    assert (error["code"], error["message"], script.requests) == ("PREPARE_FAILED", cause, [])


def test_what_is_forgotten_is_marked_and_never_rebuilt(mesh, model):
    with mesh.admin.new_actor("admin", tenant="forgetful") as owner:
        chat = Chat(owner, model, "desk.briefed")
        chat.turn("When?", says("Open at nine."))
        chat.turn("Thanks.", operation="desk.chat")

        notice = {"kind": "desk.notice", "sourceId": "n1"}
        answer(owner.post("/api/admin/sources/forget", json=notice), 202)

        for _ in range(2):  # Before any run has noticed, and after.
            first, second = (contexts_of(run)[0] for run in chat.runs[:2])
            assert [each["id"] for each in first["sources"] if each["forgotten"]] == ["n1"]
            assert parts(second, "history")[0]["forgotten"]
            for each in (*first["sources"], *second["sources"]):
                assert not (each["forgotten"] and "digest" in each)
            for run, context in zip(chat.runs, (first, second), strict=False):
                again = rebuilt(run, context)
                assert ("nine" in str(again), again["exact"]) == (False, False)
            assert [each["id"] for each in quoted_in(chat.turn("And now?"))] == ["b1"]


@pytest.mark.parametrize(
    ("code", "cause"),
    [
        ("@shop.context_source\ndef stock(): ...", "is not a function of the input"),
        ("@shop.context_source(timeout_seconds=0)\ndef stock(given): ...", "number of seconds"),
        ("shop.context_source(lambda given: [])", "A context source is a function named"),
        ("shop.operation('a', route='fast', context=[len])", "`len` is not a context source"),
        ("shop.operation('a', route='fast', context=['shop.x'])", "no context source `shop.x`"),
    ],
)
def test_a_mistake_in_declaring_one_is_named(tmp_path, code, cause):
    assert cause in Folder(tmp_path).shop(code).problem()
