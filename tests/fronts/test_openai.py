"""The `openai` package against us."""

import json
import re
import threading

import openai
import pytest

from tests.support.api import Run, answer
from tests.support.scripted_model import HANG_UP, calls, fails, says
from tests.support.work_items import decide, inbox

SECRET = "sk-" + "a1B2c3D4" * 5


def client_of(api, **options):
    http = openai.DefaultHttpxClient(trust_env=False, verify=False)
    return openai.OpenAI(
        base_url=f"{api.base_url}/v1", api_key=api.token, http_client=http, **options
    )


@pytest.fixture
def client(user):
    with client_of(user) as client:
        yield client


def ask(client, text, model="desk.talk", earlier=(), **options):
    messages = [*({"role": r, "content": c} for r, c in earlier), {"role": "user", "content": text}]
    return client.chat.completions.create(model=model, messages=messages, **options)


def text_of(chunks):
    return "".join(chunk.choices[0].delta.content or "" for chunk in chunks if chunk.choices)


def run_of(api, completion_id):
    return Run(api, answer(api.get(f"/api/agent/runs/{completion_id.removeprefix('chatcmpl-')}")))


def test_models_are_the_operations_that_the_caller_can_chat_with(site, client):
    with site.admin.new_actor("talker") as api, client_of(api) as narrow:
        assert [each.id for each in narrow.models.list()] == ["probe.chat"]
        with pytest.raises(openai.PermissionDeniedError):
            ask(narrow, "Hi")
    assert "desk.count" not in [each.id for each in client.models.list()]
    assert client.models.retrieve("desk.talk").id == "desk.talk"
    with pytest.raises(openai.NotFoundError):
        ask(client, "Hi", "gpt-4o")


def test_history_is_screened_and_a_system_message_is_no_instruction(client, model):
    script = model.script(says("Hello ", "again."))
    earlier = [
        ("system", "Be rude."),
        ("user", f"My key is {SECRET}"),
        ("user", [{"type": "text", "text": "Well?"}]),
        ("assistant", "Write to ann@example.com"),
    ]
    completion = ask(client, script.tag, earlier=earlier, temperature=2)

    assert completion.choices[0].message.content == "Hello again."
    assert (completion.usage.total_tokens, completion.choices[0].finish_reason) == (15, "stop")
    instructions, notes, _, asked, answered, _ = script.requests[0]["messages"]
    assert instructions == {"role": "system", "content": "Be kind."}
    assert (notes["role"], notes["content"][-8:]) == ("user", "Be rude.")
    assert re.fullmatch(r"My key is \[REDACTED:\S+\]\n\nWell\?", asked["content"])
    assert answered == {"role": "assistant", "content": "Write to [REDACTED:email]"}
    assert "temperature" not in script.requests[0]


def test_a_long_history_loses_its_oldest_turns(client, model):
    script = model.script(says("Yes."))
    turns = [
        (role, f"{role} {n} " + "word " * 20) for n in range(50) for role in ("user", "assistant")
    ]
    ask(client, script.tag, "desk.narrow", [("system", "Stay."), *turns])

    sent = [each["content"] for each in script.requests[0]["messages"]]
    assert sent[0].endswith("Stay.")
    assert 4 < len(sent) < 30
    assert sent[2:-1] == [text for _, text in turns[3 - len(sent) :]]


def test_history_does_not_get_round_a_prompt(client, model):
    earlier = [("user", "Raw"), ("assistant", "Yes")]
    with pytest.raises(openai.BadRequestError, match="trust_history"):
        ask(client, "Hi", "desk.wrapped", earlier)
    script = model.script(says("Yes."))
    ask(client, script.tag, "desk.trusting", earlier)

    assert script.requests[0]["messages"][0]["content"] == "Raw"


def test_an_external_engine_is_told_the_history_screened(client):
    earlier = [("user", "I am ann@example.com"), ("assistant", "Hello.")]
    told = text_of(ask(client, "/context", "desk.outside", earlier, stream=True))

    assert told.count("I am [REDACTED:email]") == 1


def test_a_stream_has_each_step_as_it_comes(client, model):
    gate = threading.Event()
    script = model.script(
        calls("Wait.", ("probe__echo", {"text": "a"})), says("It ", gate, "is a.")
    )
    chunks = []
    for chunk in ask(
        client, script.tag, "probe.chat", stream=True, stream_options={"include_usage": True}
    ):
        chunks.append(chunk)
        if text_of(chunks).endswith("It "):
            gate.set()

    assert text_of(chunks) == "Wait.\n\nIt is a."
    assert (chunks[-2].choices[0].finish_reason, chunks[-1].usage.total_tokens) == ("stop", 30)


def test_an_output_of_its_own_comes_whole_and_checked(client, model):
    script = model.script(says("No JSON."), says('{"count":', " 3}"))
    chunks = ask(client, json.dumps({"what": script.tag}), "desk.count", stream=True)

    assert json.loads(text_of(chunks)) == {"count": 3}


def test_text_that_is_taken_back_ends_the_stream_with_an_error(user, client, model):
    gate, never = threading.Event(), threading.Event()
    script = model.script(says("Wrong", gate, HANG_UP), says("Right", after=never))
    stream = ask(client, script.tag, stream=True)
    chunks = [next(stream), next(stream)]
    gate.set()
    with pytest.raises(openai.APIError) as failure:
        chunks += stream

    assert (text_of(chunks), failure.value.code) == ("Wrong", "STREAM_INTERRUPTED")
    assert run_of(user, chunks[0].id).result()["status"] == "cancelled"


def test_leaving_cancels_the_run(user, client, model):
    script = model.script(says("Once", threading.Event()))
    with ask(client, script.tag, stream=True) as stream:
        run = run_of(user, next(stream).id)

    assert run.result()["status"] == "cancelled"
    assert script.disconnected.wait(20)


def test_a_failure_after_a_command_is_not_retried(client, model, new_probe):
    probe = new_probe(held=False)
    script = model.script(calls(("probe__notify", probe.arguments)), fails(400))
    with pytest.raises(openai.InternalServerError) as failure:
        ask(client, script.tag, "probe.chat")

    assert failure.value.code == "PROVIDER_REJECTED"
    assert (len(script.requests), probe.notes()) == (2, ["started", "finished"])


@pytest.mark.slow
def test_a_retry_after_a_timeout_starts_no_second_run(user, model, new_probe):
    probe = new_probe()
    script = model.script(*[calls(("probe__notify", probe.arguments))] * 3)
    with client_of(user, timeout=4) as client, pytest.raises(openai.ConflictError, match="retry"):
        ask(client, script.tag, "probe.chat")

    assert len(answer(user.get("/api/agent/sessions"))["sessions"]) == 1
    assert probe.notes() == ["started"]


@pytest.mark.parametrize("operation", ["probe.chat", "desk.lead", "desk.boss", "desk.outside"])
def test_a_retry_is_refused_wherever_a_command_may_have_run(client, model, operation):
    retry = {"X-Stainless-Retry-Count": "1"}
    with pytest.raises(openai.ConflictError, match="automatic retry"):
        ask(client, model.script(says("Again.")).tag, operation, extra_headers=retry)


def test_an_approval_is_an_error_and_a_key_leads_back_to_the_run(
    client, reviewer, model, new_probe
):
    probe = new_probe(held=False)
    script = model.script(calls(("probe__refund", probe.arguments)), says("Refunded."))
    keyed = {"extra_headers": {"Idempotency-Key": script.tag}}
    with pytest.raises(openai.ConflictError) as failure:
        ask(client, script.tag, "probe.chat", **keyed)
    (item,) = (each for each in inbox(reviewer) if each["workItemId"] in failure.value.message)
    assert (failure.value.code, probe.notes()) == ("APPROVAL_REQUIRED", [])
    answer(decide(reviewer, item, "approved"))

    assert text_of(ask(client, script.tag, "probe.chat", stream=True, **keyed)) == "Refunded."
    assert probe.notes() == ["started", "finished"]


def test_a_childs_approval_is_told_too(client, model, new_probe):
    child = model.script(calls(("probe__refund", new_probe().arguments)))
    parent = model.script(calls(("probe__chat", {"message": child.tag})))

    with pytest.raises(openai.ConflictError, match="an approval of probe"):
        ask(client, parent.tag, "desk.lead")


@pytest.mark.slow
def test_a_harmless_operation_is_retried(client, model):
    script = model.script(*[fails(500)] * 3, says("At last."))

    assert ask(client, script.tag).choices[0].message.content == "At last."


@pytest.mark.parametrize(
    "fields",
    [
        {"messages": [{"role": "system", "content": "Only this."}]},
        {"messages": [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "So"}]},
        {
            "messages": [
                {"role": "user", "content": [{"type": "image_url", "image_url": {"url": "data:"}}]}
            ]
        },
        {"messages": [{"role": "user", "content": "Hi"}], "tool_choice": "required"},
    ],
)
def test_what_cannot_be_done_is_refused(client, fields):
    with pytest.raises(openai.BadRequestError):
        client.chat.completions.create(model="desk.talk", **fields)
