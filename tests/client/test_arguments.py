"""Bad arguments are refused before anything is sent, by name and without being quoted."""

import json
import math
import subprocess
import sys
from datetime import date
from functools import reduce
from typing import Any
from uuid import UUID

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import BaseModel, Field

from backstay.client import Client
from backstay.client.arguments import encode_json
from backstay.errors import Code
from tests.client.messages import PATIENCE, RUN_ID, TOKEN, raises
from tests.client.wire import in_thread

BROKEN = "private \ud800"
CYCLE = []
CYCLE.append(CYCLE)


class Order(BaseModel):
    due: date = Field(date(2030, 1, 2), alias="dueDate")
    price: float = 1.0
    extra: Any = None


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        ({"message": BROKEN}, "surrogate"),
        ({BROKEN: 1}, "surrogate"),
        (Order(extra=BROKEN), "surrogate"),
        (Order(extra={BROKEN: 1}), "surrogate"),
        ({"private": math.nan}, "NaN"),
        ([-math.inf], "infinity"),
        (Order(price=math.nan), "NaN"),
        ({"order": Order(extra=[math.nan])}, "NaN"),
        ({"private": object()}, "no JSON form"),
        (CYCLE, "cycle"),
        (reduce(lambda inner, _: [inner], range(100_000), []), "too deeply"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_input_that_is_not_json(client, value, cause):
    with raises(Code.INVALID_INPUT, f"`input`.*{cause}") as caught:
        in_thread(client.start, "shop.chat", value).result(PATIENCE)
    assert "private" not in str(caught.value)


def test_a_model_is_sent_in_its_json_form_under_its_aliases():
    order = Order(extra={UUID(int=1): "é"})

    assert json.loads(encode_json("input", order)) == {
        "dueDate": "2030-01-02",
        "price": 1.0,
        "extra": {str(UUID(int=1)): "é"},
    }


@given(
    st.recursive(
        st.none() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text(),
        lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
        max_leaves=10,
    )
)
def test_json_arrives_unchanged(value):
    # Unlike `==`, a repr tells 1 from 1.0.
    assert repr(json.loads(encode_json("input", value))) == repr(value)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda client: client.start(BROKEN, {}), "`operation_key`.*surrogate"),
        (lambda client: client.start("a.b", {}, if_busy="wait"), "queue, reject, interrupt"),
        (lambda client: client.start("a.b", {}, session_id=5), "`session_id` has the wrong type"),
        (lambda client: client.run(RUN_ID).cancel(BROKEN), "`reason`.*surrogate"),
        (lambda client: next(client.run(RUN_ID).events(-1)), "`after` is out of range"),
        (lambda client: client.create_actor("a", roles="admin"), "`roles` must be a list"),
        (lambda client: client.update_actor("a", roles=[BROKEN]), "`roles`.*surrogate"),
        (lambda client: client.create_memory(BROKEN), "`text`.*surrogate"),
        (lambda client: client.create_memory("t", kind="unspecified"), "one of: user-preference"),
        (lambda client: client.search_memories("q", limit=-1), "`limit` is out of range"),
    ],
)
def test_a_bad_argument_is_named(client, call, message):
    with raises(Code.INVALID_INPUT, message) as caught:
        in_thread(call, client).result(PATIENCE)
    assert "private" not in str(caught.value)


@pytest.mark.parametrize("token", ["", "private\n", "privaté", "Bearer private", None])
def test_a_token_that_cannot_be_a_header_is_not_quoted(wire, token):
    with raises(Code.INVALID_INPUT, "`token`") as caught:
        Client(wire, token)
    assert "privat" not in str(caught.value)


@pytest.mark.parametrize(
    ("name", "seconds"),
    [("timeout", 0), ("timeout", math.inf), ("stream_timeout", math.nan), ("retry_for", -1)],
)
def test_a_time_that_makes_no_sense(wire, name, seconds):
    with raises(Code.INVALID_INPUT, f"`{name}`"):
        Client(wire, TOKEN, **{name: seconds})


def test_plain_json_is_sent_without_importing_pydantic():
    code = (
        "import sys; from backstay.client.arguments import encode_json; "
        "encode_json('input', {'message': 'Hi'}); print('pydantic' in sys.modules)"
    )

    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"
