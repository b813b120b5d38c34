"""What did the model see, and why?"""

from hashlib import sha256

from backstay.client import Client
from backstay.internal.store.v1.context_pb2 import KeyDigestsRequest, ReadRangeRequest
from tests.context.support import (
    Chat,
    ask_store,
    assert_rebuilds,
    contexts_of,
    parts,
    rebuilt,
    turns_left_out,
)
from tests.support.api import answer, refusal
from tests.support.scripted_model import calls, fails, says

READ = ("desk__read", {"size": 10})


def test_each_attempt_names_its_sources_and_the_digest_of_the_bytes_sent(mesh, member, model):
    chat = Chat(member, model)
    for _ in range(3):
        chat.turn("Hello.", calls(READ), says("Done."))
    run, script = chat.runs[-1], chat.scripts[-1]

    first, second = contexts_of(run)

    assert [(each["kind"], each["reason"]) for each in second["sources"]] == [
        ("instructions", "operation"),
        ("tools", "operation"),
        ("history", "earlier-turns"),
        ("prompt", "input"),
        ("model-output", "this-turn"),
        ("tool-result", "this-turn"),
        ("tool", "operation"),
    ]
    assert all(each in second["sources"] and each["digest"] for each in first["sources"])
    assert parts(first, "history")[0]["turns"] == 2
    assert parts(second, "tool-result")[0]["id"] == run.wait_for("tool.requested")["toolCallId"]
    assert parts(first, "tool")[0]["version"] == run.created["releaseDigest"]

    plain = [sha256(body).digest() for body in script.bodies]
    keyed = ask_store(mesh, "KeyDigests", KeyDigestsRequest(digests=plain)).digests
    shown = [each["requestDigest"] for each in (first, second)]
    assert shown == [each.hex() for each in keyed]
    assert not any(each.hex()[:16] in str((first, second)) for each in plain)
    records = answer(mesh.admin.get("/api/admin/audit", params={"runId": run.id}))["records"]
    assert {each["digest"] for each in records if each["action"] == "model.request"} == {*shown}
    assert "context.list" in [each["action"] for each in records]


def test_a_version_does_not_list_again_what_the_one_before_it_did(mesh, member, model):
    chat = Chat(member, model)
    chat.turn("Hello.", calls(READ), fails(503), calls(READ), says("Done."))

    events = ask_store(mesh, "ReadRange", ReadRangeRequest(run_id=chat.runs[0].id)).events

    versions = [each.model_requested.context for each in events if each.HasField("model_requested")]
    assert [[each.kind for each in version.sources] for version in versions] == [
        ["instructions", "tools", "prompt"],
        ["model-output", "tool-result"],
        [],
        ["model-output", "tool-result"],
    ]
    assert [bool(version.tool_keys) for version in versions] == [True, False, False, False]


def test_the_owner_gets_the_messages_as_they_were_sent(member, model):
    chat = Chat(member, model)
    for _ in range(2):
        chat.turn(f"My key is ghp_{'a1B2' * 9}.", calls(READ, READ), says("Done."))

    for run, script in zip(chat.runs, chat.scripts, strict=True):
        for context, request in zip(contexts_of(run), script.requests, strict=True):
            assert context["redactions"] > 0
            assert_rebuilds(run, context, request)


def test_reasoning_is_never_given_back(member, model):
    chat = Chat(member, model)
    chat.turn("Hi.", calls({"reasoning_content": "a thought"}, READ), says("Done."))

    assert "a thought" in str(chat.scripts[0].requests[1])
    assert "a thought" not in str(rebuilt(chat.runs[0], contexts_of(chat.runs[0])[1]))


def test_a_sensitive_turn_is_counted_as_hidden(member, model):
    chat = Chat(member, model)
    chat.turn("The merger.", operation="desk.private")
    request = chat.turn("Hello.")

    (context,) = contexts_of(chat.runs[-1])

    assert turns_left_out(context) == {"hidden": 1}
    assert_rebuilds(chat.runs[-1], context, request)


def test_an_auditor_learns_what_was_left_out_but_gets_no_messages(mesh, member, model):
    chat = Chat(member, model)
    chat.turn("Hello.")
    (run,) = chat.runs
    (own,) = contexts_of(run)
    messages = f"{run.path}/contexts/{own['contextId']}/messages"

    with mesh.admin.new_actor("auditor") as auditor, mesh.admin.new_actor("member") as other:
        (seen,) = contexts_of(run, auditor)
        assert refusal(auditor.get(messages)) == (403, "FORBIDDEN")
        assert refusal(other.get(messages)) == (404, "NOT_FOUND")
        assert refusal(other.get(f"{run.path}/contexts")) == (404, "NOT_FOUND")

    assert [(each["id"], each["reason"]) for each in seen["leftOut"]] == [
        ("desk.restricted", "not-allowed")
    ]
    assert own["leftOut"] == []
    assert refusal(member.get(f"{run.path}/contexts/0/messages")) == (404, "NOT_FOUND")
    bad = member.get(f"{run.path}/contexts", params={"cursor": "x"})
    assert refusal(bad) == (400, "INVALID_INPUT")


def test_the_client_pages_through_them(mesh, member, model):
    chat = Chat(member, model)
    chat.turn("Hello.", calls(READ), calls(READ), says("Done."))

    with Client(mesh.address("agent-server"), token=member.token) as client:
        contexts = list(client.list_contexts(chat.runs[0].id, page_size=2))
        last = client.get_context_messages(chat.runs[0].id, contexts[-1].context_id)

    assert [each.step_id for each in contexts] == ["step-1", "step-2", "step-3"]
    assert last.messages == chat.scripts[0].requests[2]["messages"][1:]
