import json
from itertools import accumulate, pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from backstay.errors import Code
from backstay.shared.limits import MAX_JSON_DEPTH
from tests.models.reading import STOP, fragments, read, read_as, read_large, text
from tests.models.reading import fragment as part
from tests.support.scripted_model import DONE, chunk

A, B = '{"a":1}', '{"b":2}'
ONE = [("f", "x", A)]
TWO = [("f", "x", A), ("g", "y", B)]

CASES = {
    "no index": ([part('{"a"', "f", id="x"), part(":1}"), part("", "g", id="y"), part(B)], TWO),
    "no index, interleaved": (
        [part("{", "f", id="x"), part("{", "g", id="y"), part(A[1:], id="x"), part(B[1:], id="y")],
        TWO,
    ),
    "index only at first": ([part("", "f", index=0, id="x"), part(A)], ONE),
    "all at index 0": (
        [part(A, "f", index=0, id="x"), part("", "g", index=0, id="y"), part(B, index=0)],
        TWO,
    ),
    "all at index 0, interleaved": (
        [part("", "f", index=0, id="x"), part(B, "g", index=0, id="y"), part(A, index=0, id="x")],
        TWO,
    ),
    "from index 1, interleaved": (
        [part("", "f", index=1, id="x"), part(B, "g", index=10**12, id="y"), part(A, index=1)],
        TWO,
    ),
    "one id at two indexes": (
        [part(A, "f", index=0, id="x"), part(A, "f", index=1, id="x")],
        ONE * 2,
    ),
    "the same call under a new id": (
        [part(A, "f", index=0, id="x"), part(A, "f", index=0, id="y")],
        [("f", "x", A), ("f", "y", A)],
    ),
    "no ids, different arguments": (
        [part(A, "f", id=""), part(B, "f", id="")],
        [("f", "", A), ("f", "", B)],
    ),
    "no ids, different arguments after the name": (
        [part("", "f"), part(A), part("", "f"), part('{"'), part('b":2}')],
        [("f", "", A), ("f", "", B)],
    ),
    "no ids, true is not 1": (
        [part(A, "f"), part('{"a":true}', "f")],
        [("f", "", A), ("f", "", '{"a":true}')],
    ),
    "no ids, another name": ([part("", "f"), part("", "g")], [("f", "", "{}"), ("g", "", "{}")]),
    "a broken call before a good one": (
        [part('{"a', "f", index=0, id="x"), part(B, "g", index=0, id="y")],
        [("f", "x", None), ("g", "y", B)],
    ),
    "a broken call after a good one": (
        [part(A, "f", index=0, id="x"), part("oops", "g", index=0, id="y")],
        [("f", "x", A), ("g", "y", None)],
    ),
    "late id": ([part("", "f", index=0), part(A, "f", index=0, id="x")], ONE),
    "late name": ([part(A, index=0, id="x"), part("", "f", index=0)], ONE),
    "no name": ([part(A, index=0, id="x")], [("", "x", A)]),
    "a number for an id": ([part(A, "f", id=7)], [("f", "7", A)]),
    "changing id": ([part("{", "f", index=0, id="x"), part(A[1:], index=0, id="y")], ONE),
    "changing id, no index": ([part("{", "f", id="x"), part(A[1:], id="y")], ONE),
    "changing id, repeated name": ([part("{", "f", id="x"), part(A[1:], "f", id="y")], ONE),
    "repeated name": ([part(piece, "f", index=0, id="x") for piece in ("", *A, "", "\n")], ONE),
    "repeated name, split inside an escape": (
        [part(piece, "f") for piece in ('{"a":', '"\\', "", '"}', '{"}')],
        [("f", "", r'{"a":"\"}{"}')],
    ),
    "empty id and name": ([part("", "f", index=0, id="x"), part(A, "", index=0, id="")], ONE),
    "an empty fragment at a new index": ([part(A, "f", index=0, id="x"), part(index=1)], ONE),
    "the whole call twice": ([part(A, "f", index=0, id="x")] * 3, ONE),
    "the call again, spaced": ([part(A, "f", id="x"), part('{"a": 1}', "f", id="x")], ONE),
    "surrogates in name and id": ([part(A, "f\ud800", id="\udc00")], [("f\ufffd", "\ufffd", A)]),
}


@pytest.mark.parametrize("case", CASES)
def test_fragments_find_their_call(case):
    sent, expected = CASES[case]
    expected = [(name, call_id, value and value.encode()) for name, call_id, value in expected]
    assert read(fragments(*sent), STOP).calls == expected
    assert read(chunk({"tool_calls": sent}), STOP).calls == expected


def nested(depth):
    return '{"a":' * depth + '"[["' + "}" * depth


@pytest.mark.parametrize(
    ("pieces", "expected"),
    [
        ([{"a": 1.0, "b": 10**30}], f'{{"a": 1.0, "b": {10**30}}}'),
        ([{}, A], A),
        ([{}], "{}"),
        ([None], "{}"),
        (["", " "], "{}"),
        (["{", '{"a', '{"a":', A], A),
        (['{"a":', '{"a":1}}'], '{"a":{"a":1}}'),
        (['{"a":', A, "}"], '{"a":{"a":1}}'),
        ([A, A], A),
        ([A + A], A),
        (['{"a"', ":1}", A], A),
        (['{"a":"\ud83d', '\ude00"}'], '{"a":"😀"}'),
        ([nested(MAX_JSON_DEPTH)], nested(MAX_JSON_DEPTH)),
        ([nested(MAX_JSON_DEPTH + 1)], None),
        (['{"a":', '"cut of'], None),
        (["{", '{"a', '{"a":1'], None),
        ([A, '{"a"'], None),
        ([A, B], None),
        (["[1]"], None),
        ([[1]], None),
        (["null"], None),
        ([json.dumps(A)], None),
        (["{'a': 1}"], None),
        (['{"a":NaN}'], None),
        (['{"a":1e999}'], None),
        (['{"a":"\\ud83d"}'], None),
        (['{"a":"\ud83d"}'], None),
    ],
)
def test_arguments(pieces, expected):
    sent = [part(None, "f", index=0, id="x"), *(part(piece, index=0) for piece in pieces)]
    outcome = read(fragments(*sent), chunk(finish="tool_calls"), DONE)
    assert outcome.calls == [("f", "x", expected and expected.encode())]


def test_a_call_written_as_prose_is_only_text():
    prose = '<tool_call>{"name": "f", "arguments": {}}</tool_call>'
    reply = read(text(prose), chunk(finish="tool_calls"), DONE).reply
    assert (reply.text, reply.calls) == (prose, [])


def test_arguments_too_deep_to_decode():
    assert read_large(fragments(part(nested(50_000), "f")), STOP).calls == [("f", "", None)]


def test_arguments_in_100_000_fragments_that_each_look_like_a_call():
    pieces = ['{"rows":[', *["{}", ","] * 50_000, "{}]}"]
    outcome = read_large(fragments(*(part(piece, "f", index=0) for piece in pieces)), STOP)
    assert outcome.calls == [("f", "", "".join(pieces).encode())]


def test_cumulative_arguments_count_once_towards_the_limit():
    whole = json.dumps({"a": "b" * 20_000})
    sent = [part(whole[:end], "f") for end in range(9, len(whole) + 1, 50)]
    assert read_large(fragments(*sent), STOP).calls == [("f", "", whole.encode())]
    assert read_large(fragments(*sent, part("x")), STOP).code == Code.OUTPUT_TRUNCATED


def test_empty_calls_are_bounded():
    sent = [{"index": index, "id": "x"} for index in range(40_000)]
    assert read_large(chunk({"tool_calls": sent}), STOP).code == Code.OUTPUT_TRUNCATED


AWKWARD = st.text('{}"\\ a😀', max_size=5)
VALUES = st.recursive(AWKWARD, lambda inner: st.dictionaries(AWKWARD, inner), max_leaves=4)


@given(
    objects=st.lists(st.dictionaries(AWKWARD, VALUES, max_size=2), min_size=1, max_size=3),
    indexes=st.sampled_from([(0, 1, 2), (1, 2, 3), (0, 0, 0), (None, None, None)]),
    repeats_name=st.booleans(),
    repeats_id=st.booleans(),
    cumulative=st.booleans(),
    data=st.data(),
)
def test_any_mix_of_habits_gives_the_same_calls(
    objects, indexes, repeats_name, repeats_id, cumulative, data
):
    sent, expected = [], []
    for number, (value, index) in enumerate(zip(objects, indexes, strict=False)):
        whole, call_id = json.dumps(value, ensure_ascii=False), f"id{number}"
        cuts = sorted(data.draw(st.sets(st.integers(1, len(whole) - 1))))
        pieces = [whole[start:end] for start, end in pairwise([0, *cuts, len(whole)])]
        sent.append(part("", "f", index=index, id=call_id))
        sent += [
            part(piece, "f" * repeats_name, index=index, id=call_id * repeats_id)
            for piece in (accumulate(pieces) if cumulative else pieces)
        ]
        expected.append(("f", call_id, whole.encode()))
    assert read_as([fragments(*sent), STOP]).calls == expected
