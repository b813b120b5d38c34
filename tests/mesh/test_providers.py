"""What the loop does about a model server's habits. `tests/models` covers reading its stream."""

import threading

import pytest

from tests.support.runs import answered, next_turn, outline, tool_results
from tests.support.scripted_model import (
    DONE,
    END,
    HANG_UP,
    calls,
    chunk,
    event,
    fails,
    raw,
    says,
)

UNKNOWN = "usage.reported step-1 unknown"
ECHO = ("probe__echo", {"text": "a"})
ERROR = event({"error": {"message": "The provider's own words."}})


def test_only_what_is_configured_is_sent(member, model):
    script = model.script(says("Hi."))

    member.start(script.tag).events()

    (request,) = script.requests
    assert request.pop("tools")[0]["function"]["name"] == "probe__echo"
    assert request == {
        "model": "scripted",
        "stream": True,
        "stream_options": {"include_usage": True},
        "messages": [
            {"role": "system", "content": "Answer briefly."},
            {"role": "user", "content": script.tag},
        ],
    }


@pytest.mark.parametrize(
    ("failure", "usage"),
    [
        (fails(503), UNKNOWN),
        (fails(429), UNKNOWN),
        (raw(HANG_UP), UNKNOWN),
        (raw(b"event: error\ndata: {}\n\n"), UNKNOWN),
        (says(" "), "usage.reported step-1"),
        (says({"reasoning": "Hm."}, END), UNKNOWN),
    ],
    ids=["503", "429", "hang-up", "error event", "nothing said", "only reasoning"],
)
def test_a_failure_before_any_text_is_retried_with_the_same_request(member, model, failure, usage):
    script = model.script(failure, says("Hi."))

    assert outline(member.start(script.tag).events()) == ["run.started", usage, *answered("Hi.")]
    assert script.requests[0] == script.requests[1]


@pytest.mark.parametrize(
    "failure",
    [
        says("Half an", END),
        says("Half an", ERROR),
        raw(chunk({"content": "Half an"}, "network_error"), DONE),
    ],
    ids=["no ending", "error", "network_error"],
)
def test_a_failure_after_text_resets_it_and_leaves_no_trace_in_history(member, model, failure):
    script = model.script(failure, says("A whole answer."))

    run = member.start(script.tag)

    assert outline(run.events()) == [
        *("run.started", "output.delta step-1 Half an", UNKNOWN, "output.reset step-1"),
        *answered("A whole answer."),
    ]
    assert run.result()["output"] == {"text": "A whole answer."}
    assert next_turn(run, model) == [("user", script.tag), ("assistant", "A whole answer.")]


def test_a_retry_resets_only_its_own_step_and_runs_no_tool_again(member, model, new_probe):
    probe = new_probe(held=False)
    script = model.script(
        calls("Sending.", ("probe__notify", probe.arguments)), says("Se", END), says("Sent.")
    )

    assert outline(member.start(script.tag).events()) == [
        *("run.started", "output.delta step-1 Sending.", "usage.reported step-1"),
        *("tool.requested probe.notify", "tool.completed probe.notify"),
        *("output.delta step-2 Se", "usage.reported step-2 unknown", "output.reset step-2"),
        *answered("Sent.", step=2),
    ]
    assert probe.notes() == ["started", "finished"]


def test_three_failed_attempts_end_the_run_and_none_runs_a_tool(mesh, member, model, new_probe):
    probe = new_probe(held=False)
    call = ("probe__notify", probe.arguments)
    script = model.script(calls(call, END), calls(call, HANG_UP), calls(call, ERROR), says("Never"))

    run = member.start(script.tag)

    events = run.events()
    assert outline(events) == ["run.started", *[UNKNOWN] * 3, "run.failed PROVIDER_UNAVAILABLE"]
    error = {
        "code": "PROVIDER_UNAVAILABLE",
        "message": "Deployment 'scripted' reported an error in place of its answer.",
        "retryable": True,
        "requestId": run.id,
    }
    assert events[-1]["error"] == error
    assert run.result() == {"runId": run.id, "status": "failed", "error": error}
    assert probe.notes() == []
    assert "own words" not in mesh.log.read_text()


@pytest.mark.parametrize(
    ("reply", "seen", "code"),
    [
        (fails(401), [UNKNOWN], "PROVIDER_REJECTED"),
        (fails(400, {"detail": "maximum context length"}), [UNKNOWN], "CONTEXT_OVERFLOW"),
        (fails(429, headers={"retry-after": "120"}), [UNKNOWN], "RATE_LIMITED"),
        (calls(ECHO, finish="length"), ["usage.reported step-1"], "OUTPUT_TRUNCATED"),
        (says("Half", finish="length"), answered("Half")[:2], "OUTPUT_TRUNCATED"),
        (says("Half", finish="content_filter"), answered("Half")[:2], "CONTENT_FILTERED"),
    ],
)
def test_what_a_retry_would_not_mend_ends_the_run_at_once(member, model, reply, seen, code):
    run = member.start(model.script(reply, says("Never")).tag)

    assert outline(run.events()) == ["run.started", *seen, f"run.failed {code}"]


def test_a_wait_that_would_outlast_the_run_is_not_begun(member, model):
    script = model.script(fails(429, headers={"retry-after": "30"}))

    run = member.start(script.tag, "probe.hasty")

    assert outline(run.events()) == ["run.started", UNKNOWN, "run.failed RATE_LIMITED"]


def test_each_attempt_reports_its_own_usage(member, model):
    details = {
        "prompt_tokens": 30,
        "completion_tokens": 0,
        "prompt_tokens_details": {"cached_tokens": 20},
        "completion_tokens_details": {"reasoning_tokens": 0},
    }
    script = model.script(
        says(event({"choices": [], "usage": {"prompt_tokens": 7}}), END),
        calls(ECHO, usage=details),
        says("Done.", usage=None),
    )

    events = member.start(script.tag).events()

    reported = {"source": "provider-reported"}
    counts = {"inputTokens": 30, "outputTokens": 0, "cachedTokens": 20, "reasoningTokens": 0}
    assert [(each["stepId"], each["usage"]) for each in events if "usage" in each] == [
        ("step-1", {**reported, "inputTokens": 7}),
        ("step-1", {**reported, **counts}),
        ("step-2", {"source": "unknown"}),
    ]


def test_what_arrived_counts_and_prose_is_never_run(member, model):
    prose = '<tool_call>{"name": "probe__echo", "arguments": {"text": "b"}}</tool_call>'
    script = model.script(calls(ECHO, finish="STOP"), says(prose, finish="tool_calls"))

    assert outline(member.start(script.tag).events()) == [
        *("run.started", "usage.reported step-1"),
        *("tool.requested probe.echo", "tool.completed probe.echo", *answered(prose, step=2)),
    ]


def test_cut_off_arguments_go_back_as_valid_json_with_the_reason(member, model):
    script = model.script(calls(("probe__echo", '{"text": "a')), calls(ECHO), says("Done."))

    assert member.start(script.tag).result()["status"] == "completed"

    (call,) = script.requests[1]["messages"][2]["tool_calls"]
    assert call["function"] == {"name": "probe__echo", "arguments": "{}"}
    assert tool_results(script.requests[2]) == [
        "TOOL_ARGUMENTS_INVALID: The arguments were not one whole JSON object, so the tool did "
        "not run. Call it again.",
        "a",
    ]


def test_a_providers_ids_go_back_only_while_they_are_unique(member, model, new_probe):
    def charge(provider_id):
        return "probe__charge", new_probe(held=False).arguments, provider_id

    first = model.script(
        calls(charge("0"), charge("0"), charge("")), calls(charge("0")), says("Done.")
    )
    second = model.script(calls(charge("0"), charge("new")), says("Done."))

    one = member.start(first.tag)
    two = member.start(second.tag, sessionId=one.session_id)

    assert two.result()["status"] == "completed"
    ours = [f"{one.id}.{place}" for place in ("1.1", "1.2", "1.3", "2.1")]
    ours += [f"{two.id}.1.1", f"{two.id}.1.2"]
    assert tool_results(second.requests[1]) == [f"charged under {each}" for each in ours]
    theirs = [each.get("tool_call_id") for each in second.requests[1]["messages"]]
    kept, *replaced, new = filter(None, theirs)
    assert (kept, new) == ("0", "new")
    assert [len(each) == 9 and each.isalnum() for each in replaced] == [True] * 4


@pytest.mark.parametrize("ending", ["completed", "cancelled", "failed"])
def test_reasoning_goes_back_is_never_shown_and_is_erased_at_the_end(mesh, member, model, ending):
    gate = threading.Event()
    finish = "length" if ending == "failed" else "stop"
    script = model.script(
        calls({"reasoning_content": "Private one."}, ECHO),
        says("<think>Private two.</think>Do", gate, "ne.", finish=finish),
    )
    kept = """SELECT sealed NOTNULL FROM session_store.events
        WHERE session_id = $1 AND kind = 'reasoning_kept'"""
    run = member.start(script.tag)
    run.wait_for("output.delta")
    assert script.requests[1]["messages"][2]["reasoning_content"] == "Private one."
    assert mesh.sql(kept, run.session_id) == [(True,)]

    run.cancel() if ending == "cancelled" else gate.set()

    assert run.result()["status"] == ending
    assert mesh.sql(kept, run.session_id) == [(False,)]
    later = model.script(says("Hi."))
    member.start(later.tag, sessionId=run.session_id).events()
    assert "Private" not in str([run.events(), run.result(), later.requests[0]])


def test_reasoning_with_no_opening_tag_is_taken_back_and_then_held(member, model):
    leak = calls("Private.\n</think>\n\n", ECHO)
    # The last answer has no reasoning, so the shared deployment streams again for other tests.
    run = member.start(model.script(leak, leak, says("Done.")).tag)
    assert run.result()["output"]["text"] == "Done."
    events = run.events()
    reset = outline(events).index("output.reset step-1")
    assert "Private" not in str(events[reset:])
    assert [each["type"] for each in events].count("tool.requested") == 1

    later = model.script(says("Hi."))
    member.start(later.tag, sessionId=run.session_id).events()
    assert "Private" not in str(later.requests[0])
