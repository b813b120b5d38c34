"""Routes with several deployments, or with none that can be used."""

import socket
import threading
import time

import pytest

from tests.support.api import answer
from tests.support.runs import answered, conversation, outline, project_with
from tests.support.scripted_model import END, calls, fails, says

CONFIG = """
deployments:
  first: {endpoint: "${MODEL_URL}", model: first, api_key: "${FIRST_KEY}"}
  second:
    endpoint: ${MODEL_URL}
    model: second
    api_key: ${ABSENT_KEY:-}
    stream_options: false
    parameters: {temperature: 0}
  tiny: {endpoint: "${MODEL_URL}", model: tiny, context_tokens: 500}
  impatient:
    {endpoint: "${MODEL_URL}", model: impatient, first_token_seconds: 0.5, progress_seconds: 0.5}
  down: {endpoint: "${CLOSED_URL}", model: down}
  unset: {endpoint: "", model: unset}
routes:
  agent.fast: [first]
  pair: [first, second]
  growing: [tiny, first]
  shrinking: [first, tiny]
  impatient: [impatient, second]
  patchy: [unset, down, first]
  empty: []
"""
ROUTES = ["pair", "growing", "shrinking", "impatient", "patchy", "empty"]
UNKNOWN = "usage.reported step-1 unknown"
OVERFLOW = fails(400, {"message": "This exceeds the maximum context length."})
ECHO = ("probe__echo", {"text": "a"})


@pytest.fixture(scope="module")
def admin(new_mesh, tmp_path_factory):
    project = project_with(tmp_path_factory.mktemp("routes"), CONFIG, ROUTES)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))  # Ours, and never listening.
        closed_url = f"http://127.0.0.1:{closed.getsockname()[1]}/v1"
        with new_mesh(project, FIRST_KEY="first-key", CLOSED_URL=closed_url) as mesh:
            yield mesh.admin


def asked(script):
    return [request["model"] for request in script.requests]


@pytest.mark.parametrize(
    "failure",
    [fails(503), fails(401), fails(429, headers={"retry-after": "50"}), calls(ECHO, END), OVERFLOW],
    ids=["503", "401", "429", "cut-off call", "overflow"],
)
def test_the_next_deployment_answers_when_no_text_has_been_shown(admin, model, failure):
    script = model.script(failure, says("Hi."))

    run = admin.start(script.tag, "own.pair")

    assert outline(run.events()) == ["run.started", UNKNOWN, *answered("Hi.")]
    assert asked(script) == ["first", "second"]


def test_each_deployment_gets_its_own_key_and_settings(admin, model):
    script = model.script(fails(503), says("Hi."))

    admin.start(script.tag, "own.pair").events()

    assert [each.get("authorization") for each in script.headers] == ["Bearer first-key", None]
    first, second = (request.keys() for request in script.requests)
    assert (first - second, second - first) == ({"stream_options"}, {"temperature"})


def test_after_visible_text_only_the_same_deployment_is_tried(admin, model):
    script = model.script(says("Half", END), fails(503), says("Again", END), says("Never"))

    assert outline(admin.start(script.tag, "own.pair").events()) == [
        *("run.started", "output.delta step-1 Half", UNKNOWN, "output.reset step-1", UNKNOWN),
        *("output.delta step-1 Again", UNKNOWN, "run.failed STREAM_INTERRUPTED"),
    ]
    assert asked(script) == ["first"] * 3


def test_a_deployment_that_refused_is_not_asked_again(admin, model):
    script = model.script(fails(401), *[fails(503)] * 4)

    run = admin.start(script.tag, "own.pair")

    assert run.result()["error"]["code"] == "PROVIDER_UNAVAILABLE"
    assert asked(script) == ["first", "second", "second", "second"]


def test_a_filtered_answer_is_not_taken_elsewhere(admin, model):
    script = model.script(says(finish="content_filter"), says("Never"))

    assert admin.start(script.tag, "own.pair").result()["error"]["code"] == "CONTENT_FILTERED"


def test_reasoning_goes_back_only_to_the_deployment_that_gave_it(admin, model):
    script = model.script(
        calls({"reasoning_content": "Of the first."}, ECHO),
        *(fails(503), calls({"reasoning": "Of the second."}, ECHO)),
        *(fails(503), says("Done.")),
    )

    assert admin.start(script.tag, "own.pair").result()["status"] == "completed"

    assert asked(script) == ["first", "first", "second", "first", "second"]
    assert [
        [name for name in ("first", "second") if f"Of the {name}." in str(request)]
        for request in script.requests
    ] == [[], ["first"], [], ["first"], ["second"]]


def test_a_silent_deployment_is_given_up_and_a_stalled_one_tried_again(admin, model):
    never = threading.Event()
    silent = model.script(says(b": ping\n\n", never), says("Hi."))
    stalled = model.script(says("Half", never), says("Hi."))

    runs = [admin.start(script.tag, "own.impatient") for script in (silent, stalled)]

    assert [run.result()["output"] for run in runs] == [{"text": "Hi."}] * 2
    assert [asked(silent), asked(stalled)] == [["impatient", "second"], ["impatient"] * 2]
    assert silent.disconnected.wait(20)
    assert stalled.disconnected.wait(20)


def test_deployments_that_are_unset_or_down_are_passed_over(admin, model):
    run = admin.start(model.script(says("Hi.")).tag, "own.patchy")

    assert outline(run.events()) == ["run.started", UNKNOWN, *answered("Hi.")]


def test_a_turn_that_is_too_long_for_one_deployment_goes_to_the_next(admin, model):
    script = model.script(says("Hi."))

    run = admin.start(script.tag + "." * 6000, "own.growing")

    assert outline(run.events()) == ["run.started", *answered("Hi.")]
    assert asked(script) == ["first"]


def test_retry_after_is_waited_out_when_the_fallback_is_too_small(admin, model):
    script = model.script(fails(429, headers={"retry-after": "1"}), says("Hi."))
    began = time.monotonic()

    run = admin.start(script.tag + "." * 6000, "own.shrinking")

    assert outline(run.events()) == ["run.started", UNKNOWN, *answered("Hi.")]
    assert time.monotonic() - began >= 1
    assert asked(script) == ["first", "first"]


def test_one_deployments_overflow_costs_another_no_history(admin, model):
    earlier = admin.start(model.script(says("Remember me.")).tag, "own.pair")
    script = model.script(OVERFLOW, fails(503), says("Hi."))

    admin.start(script.tag, "own.pair", sessionId=earlier.session_id).events()

    assert asked(script) == ["first", "first", "second"]
    assert [len(conversation(request)) for request in script.requests] == [3, 1, 3]


def test_an_empty_route_fails_closed(admin):
    run = admin.start("Hello", "own.empty")

    assert outline(run.events()) == ["run.started", "run.failed MODEL_ROUTE_UNAVAILABLE"]


def test_with_no_provider_configured_runs_fail_closed_and_all_else_works(new_mesh):
    with new_mesh(MODEL_URL="") as mesh, mesh.admin.new_actor("member") as member:
        run = member.start("Hello", sessionId=member.new_session())

        assert outline(run.events()) == ["run.started", "run.failed MODEL_ROUTE_UNAVAILABLE"]
        error = run.result()["error"]
        assert not error["retryable"]
        assert "backstay.yaml" in error["message"]
        assert member.get("/health/ready").status_code == 200
        memory = {"kind": "user-preference", "text": "Likes tea"}
        assert answer(member.post("/api/agent/memories", json=memory), 201)["memoryId"]
