"""Streaming, connections and keys, over real HTTP."""

import asyncio
import threading

import pytest

from backstay.errors import Code
from backstay.shared.models import RequestedCall
from tests.models.asking import PATIENCE_SECONDS, ask, failure, happens
from tests.models.reading import STOP, text
from tests.support.scripted_model import END, HANG_UP, ScriptedModel, calls, chunk, raw, says


async def test_text_arrives_while_the_reply_is_still_open(client, model):
    gate, shown = threading.Event(), []
    script = model.script(calls("One", " two", gate, " three", ("f", {"a": 1}, "x")))

    def on_text(piece):
        shown.append(piece)
        gate.set()

    reply = await ask(client, model.url, script.tag, on_text)
    assert shown == ["One two", " three"]
    assert (reply.text, reply.calls) == ("One two three", [RequestedCall("f", "x", b'{"a": 1}')])
    assert (reply.usage.input_tokens, reply.usage.output_tokens) == (10, 5)


async def test_the_connection_is_reused_and_keeps_no_cookie(client, model):
    script = model.script(*[raw(text("Hi"), STOP, headers={"set-cookie": "a=b"})] * 3)
    for _ in range(3):
        await ask(client, model.url.replace("127.0.0.1", "localhost"), script.tag)
    assert len(set(script.client_ports)) == 1
    assert not any("cookie" in headers for headers in script.headers)


async def test_the_connection_is_reused_when_the_body_ends_after_done(client, model, monkeypatch):
    monkeypatch.setattr("backstay.shared.models.streaming._DRAIN_SECONDS", PATIENCE_SECONDS)
    gate = threading.Event()
    script = model.script(raw(text("Hi"), STOP, gate), says("Hi"))
    for _ in range(2):
        await ask(client, model.url, script.tag, lambda _: gate.set())
    assert len(set(script.client_ports)) == 1


async def test_a_body_left_open_after_done_is_not_waited_for(client, model):
    script = model.script(raw(text("Hi"), STOP, threading.Event()))
    assert (await ask(client, model.url, script.tag)).text == "Hi"
    assert await happens(script.disconnected)


async def test_connections_have_no_cap(client, model):
    count, gate, started = 150, threading.Event(), []
    script = model.script(*[says("Hi", gate)] * count)

    def on_text(piece):
        started.append(piece)
        if len(started) == count:
            gate.set()

    await asyncio.gather(*(ask(client, model.url, script.tag, on_text) for _ in range(count)))
    assert len(set(script.client_ports)) == count


@pytest.mark.parametrize("before_headers", [True, False])
async def test_cancelling_closes_the_connection(client, model, before_headers):
    never, shown = threading.Event(), threading.Event()
    script = model.script(says("Hi", never, after=never if before_headers else None))
    task = asyncio.create_task(ask(client, model.url, script.tag, lambda _: shown.set()))
    assert await happens(script.requested if before_headers else shown)
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    assert await happens(script.disconnected)


async def test_an_error_from_on_text_is_the_callers_own(client, model):
    script = model.script(says("Hi", threading.Event()))

    def on_text(_):
        raise TimeoutError("Mine.")

    with pytest.raises(TimeoutError, match="Mine"):
        await ask(client, model.url, script.tag, on_text)
    assert await happens(script.disconnected)


@pytest.mark.parametrize("ending", [END, HANG_UP])
async def test_a_reply_cut_short_keeps_its_usage(client, model, ending):
    gate = threading.Event()
    usage = b'data: {"usage": {"prompt_tokens": 7}}\n\n'
    script = model.script(says(usage, "Hi", gate, ending))
    error = await failure(client, model.url, script.tag, lambda _: gate.set())
    assert (error.code, error.retryable) == (Code.STREAM_INTERRUPTED, True)
    assert error.usage.input_tokens == 7


async def test_a_hang_up_is_forgiven_only_after_a_reason_that_marked_the_end(client, model):
    gates = threading.Event(), threading.Event()
    last = chunk({"content": "b"}, "stop")
    script = model.script(
        raw(text("a") + last, gates[0], HANG_UP),
        raw(chunk({"content": "a"}, "stop") + last, gates[1], HANG_UP),
    )
    assert (await ask(client, model.url, script.tag, lambda _: gates[0].set())).text == "ab"
    error = await failure(client, model.url, script.tag, lambda _: gates[1].set())
    assert error.code == Code.STREAM_INTERRUPTED


async def test_the_key_is_read_for_each_request(client, model, monkeypatch):
    script = model.script(*[says("Hi")] * 3)
    await ask(client, model.url, script.tag)
    for key in ("first", "second\n"):
        monkeypatch.setenv("MODEL_KEY", key)
        await ask(client, model.url, script.tag, api_key_variable="MODEL_KEY")
    sent = [headers.get("authorization") for headers in script.headers]
    assert sent == [None, "Bearer first", "Bearer second"]


@pytest.mark.parametrize("key", [None, "", " ", "secret\nx: y", "secret密"])
async def test_an_unusable_key_sends_nothing(client, model, monkeypatch, key):
    monkeypatch.delenv("MODEL_KEY", raising=False)
    if key is not None:
        monkeypatch.setenv("MODEL_KEY", key)
    script = model.script(says("Hi"))
    error = await failure(client, model.url, script.tag, api_key_variable="MODEL_KEY")
    assert (error.code, error.retryable) == (Code.MODEL_ROUTE_UNAVAILABLE, False)
    assert "MODEL_KEY" in error.message
    assert "secret" not in error.message
    assert not script.requests


@pytest.mark.parametrize("endpoint", ["", "models/v1", "http://", "http://127.0.0.1:port"])
async def test_an_endpoint_that_is_no_address(client, endpoint):
    assert (await failure(client, endpoint)).code == Code.MODEL_ROUTE_UNAVAILABLE


async def test_proxies_in_the_environment_are_ignored(client, model, monkeypatch):
    with ScriptedModel() as proxy:
        for name in ("http_proxy", "HTTP_PROXY", "all_proxy"):
            monkeypatch.setenv(name, proxy.url.removesuffix("/v1"))
        for name in ("no_proxy", "NO_PROXY"):
            monkeypatch.delenv(name, raising=False)
        assert (await ask(client, model.url, model.script(says("Hi")).tag)).text == "Hi"


async def test_stream_options_can_be_switched_off(client, model):
    script = model.script(says("Hi"), unknown_parameters=["stream_options"])
    assert "`stream_options`" in (await failure(client, model.url, script.tag)).message
    assert (await ask(client, model.url, script.tag, stream_options=False)).text == "Hi"
