import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from backstay.errors import BackstayError
from backstay.shared.inputs import first_event, read_input
from backstay.shared.limits import MAX_JSON_DEPTH, MAX_REQUEST_BYTES
from backstay.shared.release import Operation

NAMES = st.sampled_from(["a", "", "0", "1", "01", "-1", "/", "~", "~1"])
SHAPES = st.recursive(
    st.none(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(NAMES, inner, max_size=4),
    max_leaves=12,
)


def event_for(value, **fields):
    operation = Operation(key="shop.ask", permission="", instructions="", route="", **fields)
    return first_event(operation, value, json.dumps(value).encode())


def sent(value, *pointers):
    return json.loads(event_for(value, input={}, send=pointers).message)


def step(name):
    return "/" + str(name).replace("~", "~0").replace("/", "~1")


def labelled(shape, pointer=""):
    """The shape, with each leaf holding the pointer to itself."""
    if isinstance(shape, dict):
        return {name: labelled(part, pointer + step(name)) for name, part in shape.items()}
    if isinstance(shape, list):
        return [labelled(part, pointer + step(index)) for index, part in enumerate(shape)]
    return pointer


def leaves(value):
    if isinstance(value, str):
        return [value]
    parts = value.values() if isinstance(value, dict) else value
    return [leaf for part in parts for leaf in leaves(part)]


@given(SHAPES, st.data())
def test_exactly_what_the_pointers_cover_is_sent(shape, data):
    value = labelled(shape)
    anywhere = st.lists(NAMES.map(step), max_size=3).map("".join)
    real = st.sampled_from(leaves(value) or ["/a"])
    pointers = data.draw(st.lists(anywhere | real, min_size=1, max_size=4))

    covered = [
        leaf for leaf in leaves(value) if any(f"{leaf}/".startswith(f"{p}/") for p in pointers)
    ]
    assert sorted(leaves(sent(value, *pointers))) == sorted(covered)


@pytest.mark.parametrize(
    ("value", "pointers", "expected"),
    [
        ({"a": {"b": 1, "c": 2}, "d": 3}, ["/a/b", "/e"], {"a": {"b": 1}}),
        ({"a": {"b": 1, "c": 2}}, ["/a/b", "/a"], {"a": {"b": 1, "c": 2}}),
        ({"a": None, "b": None}, ["/a/name", "/b"], {"b": None}),
        ({"a": "text"}, ["/a/0"], {}),
        (["x", "y", "z"], ["/2", "/0"], ["x", "z"]),
        (["x", "y", "z"], ["/-1", "/01", "/3", "/-"], []),
    ],
)
def test_what_is_sent_keeps_its_shape(value, pointers, expected):
    assert sent(value, *pointers) == expected


def test_the_default_input_is_sent_as_text_and_stored_once():
    event = event_for({"message": "Hi"})

    assert (event.message, event.input_json) == ("Hi", b"")


@pytest.mark.parametrize(
    "value", [{}, {"message": ""}, {"message": ["secret"]}, {"message": "secret", "a": 1}, "secret"]
)
def test_what_is_not_the_default_input(value):
    with pytest.raises(BackstayError, match=r"INVALID_INPUT: .* fit shop\.ask") as caught:
        event_for(value)

    assert "secret" not in caught.value.message


@pytest.mark.parametrize(
    ("fits", "over", "code"),
    [
        (b"1".ljust(MAX_REQUEST_BYTES), b"1".ljust(MAX_REQUEST_BYTES + 1), "PAYLOAD_TOO_LARGE"),
        (*(b"[" * n + b"]" * n for n in (MAX_JSON_DEPTH, MAX_JSON_DEPTH + 1)), "INVALID_INPUT"),
        (b"null", b"", "INVALID_INPUT"),
    ],
    ids=["size", "depth", "missing"],
)
def test_limits(fits, over, code):
    assert read_input(fits) == json.loads(fits)
    with pytest.raises(BackstayError, match=code):
        read_input(over)
