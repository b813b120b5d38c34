import json

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from backstay.shared.models import (
    REQUEST_TAIL,
    RequestedCall,
    assistant_message,
    request_head,
    tool_alias,
    tool_message,
    user_message,
)
from backstay.shared.release import Deployment, Tool
from tests.support.scripted_model import why_refused

SCHEMA = {"type": "object", "properties": {"total": {"type": "number"}}}
HELLO = {"role": "user", "content": "Hello"}


def tool(key):
    return Tool(key=key, kind="query", description="Finds.", parameters=SCHEMA, permission=key)


def request(*later, instructions="", tools=(), output=None, **settings):
    deployment = Deployment(name="main", endpoint="", model="small", **settings)
    head = request_head(deployment, instructions, tools, output)
    body = json.loads(head + b",".join([user_message("Hello"), *later]) + REQUEST_TAIL)
    assert why_refused(body) is None
    return body


def test_only_what_is_configured_is_sent():
    least = {"model": "small", "stream": True, "messages": [HELLO]}
    assert request(stream_options=False, response_format="json_schema") == least
    assert request(parameters={"temperature": 0}) == {
        **least,
        "temperature": 0,
        "stream_options": {"include_usage": True},
    }


def test_parameters_cannot_change_the_kind_of_request():
    parameters = {"stream": False, "model": "x", "n": 2, "tools": [], "tool_choice": "auto"}
    assert request(parameters=parameters) == request()
    assert request(parameters=parameters, tools=[tool("a.b")])["tool_choice"] == "auto"


def test_instructions_and_tools():
    body = request(instructions="Be brief.", tools=[tool("shop.lookup")])
    assert body["messages"] == [{"role": "system", "content": "Be brief."}, HELLO]
    function = {"name": "shop__lookup", "description": "Finds.", "parameters": SCHEMA}
    assert body["tools"] == [{"type": "function", "function": function}]


@pytest.mark.parametrize(
    ("setting", "sent"),
    [
        ("none", None),
        ("json_object", {"type": "json_object"}),
        (
            "json_schema",
            {"type": "json_schema", "json_schema": {"name": "output", "schema": SCHEMA}},
        ),
    ],
)
def test_an_output_schema(setting, sent):
    body = request(instructions="Be brief.", output=SCHEMA, response_format=setting)
    lines = body["messages"][0]["content"].splitlines()
    assert (lines[0], json.loads(lines[-1])) == ("Be brief.", SCHEMA)
    assert body.get("response_format") == sent


def test_a_tool_round():
    calls = [RequestedCall("shop__lookup", "x", b'{"a":1.0}'), RequestedCall("f", "y", None)]
    later = [assistant_message("", calls), tool_message("x", "Blue"), tool_message("y", "No")]
    _, asked, result, _, answer = request(*later, assistant_message("Blue."))["messages"]
    assert asked["content"] is None
    assert [(call["id"], *call["function"].values()) for call in asked["tool_calls"]] == [
        ("x", "shop__lookup", '{"a":1.0}'),
        ("y", "f", "{}"),
    ]
    assert result == {"role": "tool", "tool_call_id": "x", "content": "Blue"}
    assert answer == {"role": "assistant", "content": "Blue."}


@pytest.mark.parametrize("name", ["", "shop..lookup", "9", "查询", "a" * 65, "f\n"])
def test_a_forbidden_name_goes_back_harmless(name):
    asked = assistant_message("", [RequestedCall(name, "x", None)])
    call = request(asked, tool_message("x", "No"))["messages"][1]["tool_calls"][0]
    assert call["function"]["name"].startswith("_invalid_")


def test_any_text_can_be_sent():
    assert json.loads(user_message('"\x00😀\u2028\ud800'))["content"] == '"\x00😀\u2028\ufffd'


MODULES = st.from_regex(r"a(_?[a-]){0,40}", fullmatch=True)
NAMES = st.from_regex(r"[aA][a_]{0,80}", fullmatch=True)


@given(st.sets(st.tuples(MODULES, NAMES), min_size=1))
@example({("a_a", "a"), ("a", "a_a"), ("a", "a__a"), ("a", "n" * 61), ("a", "n" * 62)})
@example({("a", "n" * 70), ("b", "n" * 70), ("m" * 70, "f"), ("m" * 71, "f")})
def test_aliases_are_allowed_distinct_and_end_in_the_name(keys):
    request(tools=[tool(".".join(key)) for key in keys])
    aliases = {tool_alias(f"{module}.{name}"): name for module, name in keys}
    assert len(aliases) == len(keys)
    assert all(alias.endswith(name[-40:]) for alias, name in aliases.items())
