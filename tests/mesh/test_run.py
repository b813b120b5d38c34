from tests.support.api import text_of, types
from tests.support.scripted_model import calls, says


def test_a_run_calls_a_tool_and_streams_its_answer(member, model):
    script = model.script(calls(("probe__echo", {"text": "blue"})), says("It is ", "blue."))

    run = member.start(script.tag)

    events = run.events()
    assert types(events) == [
        *("run.started", "usage.reported", "tool.requested", "tool.completed"),
        *("output.delta", "usage.reported", "run.completed"),
    ]
    assert text_of(events) == "It is blue."
    assert run.result() == {
        "runId": run.id,
        "status": "completed",
        "output": {"text": "It is blue."},
    }
    assert script.requests[1]["messages"][-1]["content"] == "blue"
