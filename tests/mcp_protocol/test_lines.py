import asyncio
import json

from hypothesis import given
from hypothesis import strategies as st

from backstay.shared.mcp_client.lines import TOO_LARGE, bounded_lines

MOST = 300


def read(data, size):
    async def chunks():
        for start in range(0, len(data), size):
            yield data[start : start + size]

    async def collect():
        return [line async for line in bounded_lines(chunks(), MOST)]

    return asyncio.run(collect())


@given(
    st.lists(st.tuples(st.integers(0, 900), st.permutations(["jsonrpc", "id", "result"]))),
    st.integers(1, 2000),
    st.sampled_from([b"", b"data: "]),
    st.sampled_from([b"\n", b"\r\n"]),
)
def test_a_long_line_becomes_an_error_for_its_own_call(messages, size, field, end):
    lines = []
    for number, (length, order) in enumerate(messages):
        parts = {"jsonrpc": "2.0", "id": number, "result": {"text": "x" * length, "id": 999}}
        lines.append(field + json.dumps({name: parts[name] for name in order}).encode() + end)

    for number, (sent, got) in enumerate(zip(lines, read(b"".join(lines), size), strict=True)):
        if len(sent) <= MOST:
            assert got == sent
        else:
            stand_in = json.loads(got.removeprefix(field.strip()))
            assert (stand_in["id"], stand_in["error"]["code"]) == (number, TOO_LARGE)


def test_a_long_line_that_answers_no_call_fails_none():
    notice = {"jsonrpc": "2.0", "method": "log", "params": {"text": "x" * MOST, "id": 1}}

    (got,) = read(json.dumps(notice).encode() + b"\n", 64)

    assert json.loads(got)["id"] is None
