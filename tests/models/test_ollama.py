"""Ollama's window. The server here answers as Ollama 0.24 was seen to."""

import json
from dataclasses import dataclass, field

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from backstay.errors import Code
from backstay.shared.models import REQUEST_TAIL, assistant_message, request_head, user_message
from backstay.shared.models.images import with_images
from backstay.shared.models.replies import RequestedCall
from backstay.shared.release import Deployment
from tests.models.asking import ask, failure
from tests.support.scripted_model import DONE, HANG_UP, event

FITS, TOO_LONG = "word " * 400, "word " * 600


@dataclass
class Ollama:
    """A word is a token."""

    url: str = ""
    window: int = 512
    fingerprint: str = "fp_ollama"
    loaded: str = "small:latest"
    answer_tokens: int = 2
    statuses: dict = field(default_factory=dict)
    paths: list = field(default_factory=list)
    trials: list = field(default_factory=list)

    async def handle(self, request):
        self.paths.append(request.path)
        if (status := self.statuses.get(request.path)) is HANG_UP:
            request.transport.close()
            return web.Response()
        if status:
            return web.Response(status=status, text="No.")
        if request.path == "/api/ps":
            loaded = {"name": self.loaded, "context_length": self.window}
            return web.json_response({"models": [loaded]})
        body = await request.json()
        tokens = len(str(body["messages"][-1]["content"]).split())
        if request.path == "/api/chat":
            self.trials.append(body)
            if tokens > self.window and body["truncate"] is False:
                error = {"error": "the input length exceeds the context length"}
                return web.json_response(error, status=400)
            return web.json_response({"done": True})
        kept = tokens if tokens <= self.window else 25
        usage = {"prompt_tokens": kept, "completion_tokens": self.answer_tokens}
        choice = {"delta": {"content": "Hi"}, "finish_reason": "stop"}
        answer = event({"system_fingerprint": self.fingerprint, "choices": [choice]})
        return web.Response(body=answer + event({"choices": [], "usage": usage}) + DONE)


@pytest.fixture
async def ollama():
    ollama, app = Ollama(), web.Application()
    app.router.add_route("*", "/{path:.*}", ollama.handle)
    async with TestServer(app) as server:
        ollama.url = str(server.make_url("/v1"))
        yield ollama


async def test_a_request_that_was_cut_fails_and_the_next_is_not_sent(client, ollama):
    error = await failure(client, ollama.url, TOO_LONG)
    assert (error.code, error.usage.input_tokens) == (Code.CONTEXT_OVERFLOW, 25)
    assert "512 tokens" in error.message
    assert "OLLAMA_CONTEXT_LENGTH" in error.message

    ollama.paths.clear()
    assert (await failure(client, ollama.url, TOO_LONG)).message == error.message
    assert ollama.paths == ["/api/chat"]


async def test_only_a_request_that_might_not_fit_is_tried_and_once(client, ollama):
    for message, trials in [(FITS, 1), ("Hello", 1), (FITS, 2), ("-" * 100_000, 3)]:
        assert (await ask(client, ollama.url, message)).text == "Hi"
        assert len(ollama.trials) == trials


async def test_a_larger_window_serves_at_once(client, ollama):
    await failure(client, ollama.url, TOO_LONG)
    ollama.window = 4096
    assert (await ask(client, ollama.url, TOO_LONG)).text == "Hi"


async def test_a_smaller_window_is_noticed_at_once(client, ollama):
    ollama.window = 4096
    await ask(client, ollama.url)
    ollama.window = 512
    assert (await failure(client, ollama.url, TOO_LONG)).code == Code.CONTEXT_OVERFLOW


async def test_an_answer_that_outgrows_the_window_fails(client, ollama):
    ollama.answer_tokens = 112
    await ask(client, ollama.url, FITS)
    ollama.answer_tokens += 1
    assert (await failure(client, ollama.url, FITS)).code == Code.CONTEXT_OVERFLOW


async def test_a_model_that_is_unloaded_at_once_is_still_checked(client, ollama):
    ollama.loaded = "another:latest"
    await ask(client, ollama.url, FITS)
    assert (await failure(client, ollama.url, TOO_LONG)).code == Code.CONTEXT_OVERFLOW


async def test_a_trial_that_fails_is_no_verdict(client, ollama):
    ollama.statuses["/api/chat"] = 503
    assert (await failure(client, ollama.url, TOO_LONG)).retryable


@pytest.mark.parametrize("refusal", [404, HANG_UP], ids=["not found", "hang-up"])
async def test_a_proxy_that_hides_the_native_api_still_serves(client, ollama, refusal):
    ollama.statuses = {"/api/ps": refusal, "/api/chat": refusal}
    assert (await ask(client, ollama.url, FITS)).text == "Hi"
    assert "/api/chat" not in ollama.paths


async def test_another_server_is_asked_nothing(client, ollama):
    await ask(client, ollama.url)
    ollama.fingerprint = "fp_other"
    ollama.paths.clear()
    for message in ("Hello", TOO_LONG):
        await ask(client, ollama.url, message)
    assert ollama.paths == ["/v1/chat/completions"] * 2


async def send(client, ollama, *messages, **settings):
    deployment = Deployment(name="main", endpoint=ollama.url, **settings)
    body = request_head(deployment, "", [], None) + b",".join(messages) + REQUEST_TAIL
    await client.stream(deployment, body, lambda _: None)


async def test_a_cloud_model_is_asked_nothing(client, ollama):
    await send(client, ollama, user_message(FITS), model="big:120b-cloud")
    assert ollama.paths == ["/v1/chat/completions"]


async def test_a_trial_holds_the_same_prompt_in_native_form(client, ollama):
    reasoning = json.dumps({"fields": {"reasoning": "Hm"}}).encode()
    await send(
        client,
        ollama,
        with_images(user_message("See"), ["data:image/png;base64,AAAA"]),
        assistant_message("", [RequestedCall("f", "x", b'{"a":1}')], reasoning),
        model="small",
        parameters={"reasoning_effort": "none"},
    )
    [trial] = ollama.trials
    user, assistant = trial["messages"]
    assert (user["content"], user["images"], trial["think"]) == ("See", ["AAAA"], False)
    assert assistant["tool_calls"][0]["function"] == {"name": "f", "arguments": {"a": 1}}
    assert assistant["thinking"] == "Hm"
