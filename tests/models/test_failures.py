"""Statuses, broken HTTP and deadlines."""

import socket
import threading
import time
import traceback
from email.utils import formatdate

import pytest

from backstay.agent.v1.events_pb2 import USAGE_SOURCE_UNKNOWN
from backstay.errors import Code
from tests.models.asking import ask, bare_server, failure, happens
from tests.models.reading import STOP, fragment, fragments, text
from tests.support.scripted_model import chunk, fails, raw, says

OK = b"HTTP/1.1 200 OK\r\n\r\n"


@pytest.mark.parametrize(
    ("status", "code", "hint"),
    [
        (400, Code.PROVIDER_REJECTED, "parameters"),
        (401, Code.PROVIDER_REJECTED, "MODEL_KEY"),
        (403, Code.PROVIDER_REJECTED, "MODEL_KEY"),
        (404, Code.PROVIDER_REJECTED, "'small'"),
        (413, Code.PROVIDER_REJECTED, "context_tokens"),
        (408, Code.PROVIDER_UNAVAILABLE, "failed"),
        (429, Code.RATE_LIMITED, "rate limited"),
        (500, Code.PROVIDER_UNAVAILABLE, "failed"),
        (529, Code.PROVIDER_UNAVAILABLE, "failed"),
    ],
)
async def test_statuses(client, model, monkeypatch, status, code, hint):
    monkeypatch.setenv("MODEL_KEY", "private-key")
    script = model.script(fails(status, {"error": {"message": "private-body"}}))
    error = await failure(client, model.url, script.tag, api_key_variable="MODEL_KEY")
    assert (error.code, error.retryable) == (code, code != Code.PROVIDER_REJECTED)
    assert (error.usage.source, error.retry_after) == (USAGE_SOURCE_UNKNOWN, None)
    assert f"HTTP {status}" in error.message
    assert hint in error.message
    assert "private-" not in "".join(traceback.format_exception(error))


async def test_a_redirect_is_not_followed(client, model):
    script = model.script(fails(307, "", {"location": f"{model.url}/chat/completions"}), says("Hi"))
    assert (await failure(client, model.url, script.tag)).code == Code.PROVIDER_REJECTED
    assert len(script.requests) == 1


@pytest.mark.parametrize("status", [400, 500])
@pytest.mark.parametrize(
    "body",
    [
        {"error": {"message": "No.", "code": "context_length_exceeded"}},
        {"error": {"type": "exceed_context_size_error"}},
        {"error": "prompt is too long: 9000 tokens > 8000 maximum"},
        [{"error": {"message": "The input token count (9000) exceeds the maximum allowed."}}],
        {"object": "error", "message": "This model's maximum context length is 8000 tokens."},
        {"detail": "The prompt is longer than the maximum model length."},
        {"detail": [{"msg": "Input is too long."}]},
        "Your request exceeded model token limit: 8000",
    ],
)
async def test_overflow_in_any_shape(client, model, status, body):
    error = await failure(client, model.url, model.script(fails(status, body)).tag)
    assert (error.code, error.retryable) == (Code.CONTEXT_OVERFLOW, False)


@pytest.mark.parametrize(
    ("status", "body", "code"),
    [
        (422, {"detail": [{"msg": "No.", "input": "My context length?"}]}, Code.PROVIDER_REJECTED),
        (429, {"error": "Reduce the length of the messages, or wait."}, Code.RATE_LIMITED),
        (500, b"\xff" + b"[" * 50_000, Code.PROVIDER_UNAVAILABLE),
        (500, b"[" * 50_000, Code.PROVIDER_UNAVAILABLE),
    ],
    ids=["echoed prompt", "rate limit", "not text", "too deep"],
)
async def test_what_is_not_an_overflow(client, model, status, body, code):
    assert (await failure(client, model.url, model.script(fails(status, body)).tag)).code == code


@pytest.mark.parametrize("status", [429, 503])
async def test_retry_after(client, model, status):
    async def seconds(header):
        script = model.script(fails(status, headers={"retry-after": header}))
        return (await failure(client, model.url, script.tag)).retry_after

    assert await seconds("7") == 7
    assert await seconds("0.5") == 0.5
    assert 500 < await seconds(formatdate(time.time() + 600, usegmt=True)) <= 600
    assert await seconds(formatdate(0, usegmt=True)) == 0
    for nonsense in ("soon", "nan", "inf", "Mon, 01 Jan 99999999999 00:00:00 GMT"):
        assert await seconds(nonsense) is None


@pytest.mark.parametrize("part", [b"x" * 100_000, b"{"], ids=["large", "stalled"])
async def test_an_error_body_with_no_end_is_dropped(client, model, part):
    script = model.script(raw(part, threading.Event(), status=401))
    assert (await failure(client, model.url, script.tag)).code == Code.PROVIDER_REJECTED
    assert await happens(script.disconnected)


async def test_nothing_listens(client):
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        error = await failure(client, f"http://127.0.0.1:{reserved.getsockname()[1]}/v1")
    assert (error.code, error.retryable) == (Code.PROVIDER_UNAVAILABLE, True)
    assert "Connect call failed" not in "".join(traceback.format_exception(error))


async def test_https_to_a_plain_server(client):
    async with bare_server(OK) as url:
        error = await failure(client, url.replace("http:", "https:"))
    assert "HTTPS" in error.message


@pytest.mark.parametrize(
    "answer",
    [
        b"",
        b"SSH-2.0\r\n\r\n",
        b"HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\nnot a size\r\n",
        b"HTTP/1.1 200 OK\r\ncontent-length: 500\r\n\r\n" + b'{"choices": [',
    ],
)
async def test_broken_http_may_be_retried(client, answer):
    async with bare_server(answer) as url:
        assert (await failure(client, url)).retryable


async def test_a_body_that_ends_with_its_connection(client):
    async with bare_server(OK, text("Hi"), STOP) as url:
        assert (await ask(client, url)).text == "Hi"


@pytest.mark.parametrize(
    "heartbeat",
    [b": ping\n\n", chunk({"role": "assistant", "content": ""}), b'data: {"usage": {"a": 1}}\n\n'],
)
@pytest.mark.parametrize(
    ("opening", "setting"), [(b"", "first_token_seconds"), (text("Hi"), "progress_seconds")]
)
async def test_heartbeats_are_not_progress(client, heartbeat, opening, setting):
    async with bare_server(OK, opening, then_every_10_ms=heartbeat) as url:
        error = await failure(client, url, **{setting: 0.1})
    assert (error.code, error.retryable) == (Code.PROVIDER_UNAVAILABLE, True)
    assert setting in error.message


@pytest.mark.parametrize(
    "content",
    [text("a"), text("<think>"), chunk({"reasoning": "a"}), fragments(fragment("a", index=0))],
    ids=["text", "think block", "reasoning", "arguments"],
)
async def test_any_content_is_progress_until_the_total_deadline(client, content):
    async with bare_server(OK, then_every_10_ms=content) as url:
        limits = {"first_token_seconds": 0.6, "progress_seconds": 0.6, "total_seconds": 0.9}
        assert "total_seconds" in (await failure(client, url, **limits)).message


async def test_the_first_token_deadline_covers_the_headers(client, model):
    script = model.script(says("Hi", after=threading.Event()))
    limits = {"first_token_seconds": 0.3, "progress_seconds": 0.01}
    assert "first_token_seconds" in (await failure(client, model.url, script.tag, **limits)).message
    assert await happens(script.disconnected)


async def test_a_stall_after_the_reason_is_a_success(client, model):
    script = model.script(raw(chunk({"content": "Hi"}, "stop"), threading.Event()))
    assert (await ask(client, model.url, script.tag, progress_seconds=0.1)).text == "Hi"
