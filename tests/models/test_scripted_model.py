"""Other tests rely on the scripted model to refuse what real servers refuse."""

import threading

import httpx
import pytest

from tests.support.scripted_model import HANG_UP, says


def user(text):
    return {"role": "user", "content": text}


def asks(*ids, name="shop__lookup", arguments="{}"):
    made = [{"id": one, "function": {"name": name, "arguments": arguments}} for one in ids]
    return {"role": "assistant", "content": "", "tool_calls": made}


def result(call_id):
    return {"role": "tool", "tool_call_id": call_id, "content": "ok"}


ANSWER = {"role": "assistant", "content": "ok"}


def post(model, *messages, **parameters):
    body = {"messages": messages, **parameters}
    return httpx.post(f"{model.url}/chat/completions", json=body, trust_env=False)


@pytest.mark.parametrize(
    ("messages", "parameters", "reason"),
    [
        ([], {"tools": [{"function": {"name": "shop.lookup"}}]}, "Bad tool name"),
        ([], {"tools": []}, "`tools` is empty"),
        ([], {"user_id": 1}, "Unknown parameters"),
        ([asks("a", name=""), result("a")], {}, "Bad tool name"),
        ([asks("a", arguments='{"a'), result("a")], {}, "Arguments"),
        ([asks("a", arguments={}), result("a")], {}, "Arguments"),
        ([asks(""), result("")], {}, "id is empty"),
        ([asks("a"), result("a"), asks("a"), result("a")], {}, "used twice"),
        ([asks("a", "b"), result("a")], {}, "without its result"),
        ([asks("a"), ANSWER, result("a")], {}, "without its result"),
        ([ANSWER, result("a")], {}, "without its call"),
        ([asks("a"), result("a"), user("And?")], {}, "after a tool message"),
        ([user("And?")], {}, "after a user message"),
    ],
)
def test_refuses_what_real_servers_refuse(model, messages, parameters, reason):
    script = model.script(says("Fine."))
    assert post(model, user(script.tag), *messages, **parameters).status_code == 400
    assert reason in script.refusals[0]
    assert script.refusals[0] in model.refusals


def test_the_newest_tag_chooses_the_script_until_it_runs_out(model):
    old, new = model.script(says("Old.")), model.script(says("New."))
    history = [user(old.tag), ANSWER, user(new.tag), asks("a"), result("a"), ANSWER, user("And?")]
    assert "New." in post(model, *history).text
    assert post(model, *history).status_code == 400
    assert (len(old.requests), len(new.requests)) == (0, 2)
    assert new.refusals == [f"{new.tag}: No scripted reply is left."]


def test_notices_a_hang_up_at_a_gate(model):
    script = model.script(says("First.", threading.Event(), "Never."))
    url, body = f"{model.url}/chat/completions", {"messages": [user(script.tag)]}
    with httpx.stream("POST", url, json=body, trust_env=False) as response:
        lines = response.iter_lines()
        assert any("First." in line for line in lines)
        assert not script.disconnected.is_set()
    assert script.disconnected.wait(10)


def test_can_drop_the_connection(model):
    with pytest.raises(httpx.RemoteProtocolError):
        post(model, user(model.script(says("First.", HANG_UP)).tag))
