"""Lists, chats, replays and checkpoints."""

import threading

import pytest

from backstay.client import Client, RunCompleted
from tests.cli.commands import backstay, output
from tests.sessions.support import Session, everything, listed, pages
from tests.support.api import answer, refusal
from tests.support.scripted_model import calls, says


def test_the_list_is_the_callers_own_newest_first(mesh, member, model):
    sessions = [Session(member, model) for _ in range(3)]
    mesh.admin.new_session()
    answer(
        member.submit("  What is\n the time?" + " And then?" * 20, sessionId=sessions[1].id), 202
    )

    first, second = pages(member, "/api/agent/sessions", "sessions", limit=2)

    assert [each["sessionId"] for each in first + second] == [s.id for s in reversed(sessions)]
    assert [each["title"] for each in first] == ["", ("What is the time?" + " And then?" * 7)[:80]]
    assert second == [sessions[0].summary()]
    assert listed(member, archived=True) == []


def test_a_chat_has_each_turns_message_and_answer_and_nothing_of_the_tools(session):
    reply = calls(("probe__echo", {"text": "an argument"}), ("nothing", {}))
    run = session.start(reply, says("Done."))
    events = run.events()

    asked, answered = session.messages()

    assert (asked["role"], asked["text"], asked["runId"]) == ("user", run.script.tag, run.id)
    assert (asked["sequence"], answered["sequence"]) == (1, events[-1]["sequence"])
    assert (answered["text"], answered["status"]) == ("Done.", "completed")
    assert [(c["toolKey"], c["finished"], "errorCode" in c) for c in answered["toolCalls"]] == [
        ("probe.echo", True, False),
        ("", True, True),
    ]
    assert "an argument" not in str(answered)
    assert answered["createdAt"] == session.summary()["updatedAt"]


def test_a_chat_shows_an_open_turn_and_leaves_out_a_run_that_never_started(session, new_probe):
    probe = new_probe()
    run = session.start(calls(("probe__look", probe.arguments)), says("Seen."))
    probe.wait_for("started")
    session.start(says("Never.")).cancel()

    _, so_far = session.messages()
    assert (so_far["status"], so_far["toolCalls"][0]["finished"]) == ("running", False)
    assert session.summary()["activeRunId"] == run.id

    probe.let_go()
    run.events()
    assert session.answers() == ["Seen."]
    assert "activeRunId" not in session.summary()


def test_a_chat_shows_a_steering_message_in_its_turn(member, session, new_probe):
    probe = new_probe()
    run = session.start(calls(("probe__look", probe.arguments)), says("Seen."))
    probe.wait_for("started")
    steer = {"message": "Be brief."}
    answer(member.post(f"{run.path}/steer", json=steer, headers={"Idempotency-Key": run.id}))
    assert [each.get("status") for each in session.messages()] == [None, None, "running"]
    probe.let_go()
    run.events()

    assert [m["text"] for m in session.messages(limit=1)] == [run.script.tag, "Be brief.", "Seen."]


def test_pages_of_any_size_give_the_same(session):
    streamed = [event for text in "abc" for event in session.turn(text).events()]

    assert session.answers() == ["a", "b", "c"]
    for limit in (1, 3):
        assert session.messages(limit=limit) == session.messages()
        assert session.replay(limit=limit) == streamed


def test_a_page_of_long_messages_is_cut_short(session):
    for letter in "abc":
        session.turn(f"{letter} " * 300_000)

    found = pages(session.api, f"{session.path}/messages", "messages")

    assert [len(page) for page in found] == [3, 2, 1]


def test_a_checkpoint_names_a_point_to_replay_and_fork_from(session):
    first = session.turn("One.").events()
    made = answer(session.post("checkpoints", name="Before 二"), 201)
    session.turn("Two.")
    early = answer(session.post("checkpoints", name="Start", atSequence=1), 201)
    path = f"{session.path}/checkpoints"

    assert (made["name"], made["sequence"]) == ("Before 二", first[-1]["sequence"])
    assert everything(session.api, path, "checkpoints", limit=1) == [early, made]
    assert session.replay(checkpointId=made["checkpointId"]) == first
    assert session.replay(atSequence=1) == first[:1]
    assert session.fork(checkpointId=made["checkpointId"]).answers() == ["One."]

    answer(session.api.delete(f"{path}/{made['checkpointId']}"))
    assert refusal(session.post("fork", checkpointId=made["checkpointId"])) == (404, "NOT_FOUND")


@pytest.mark.parametrize(
    ("what", "body"),
    [
        ("fork", {"atSequence": 1}),
        ("fork", {"atSequence": 2**64 - 1}),
        ("fork", {"atSequence": 0, "checkpointId": "00000000-0000-7000-8000-000000000000"}),
        ("checkpoints", {"name": ""}),
        ("checkpoints", {"name": "n" * 201}),
        ("checkpoints", {"name": "n", "atSequence": 1}),
    ],
)
def test_a_bad_point_or_name_is_refused(session, what, body):
    assert refusal(session.post(what, **body)) == (400, "INVALID_INPUT")


def test_an_event_of_an_unknown_kind_stops_every_rebuild_with_one_error(mesh, session):
    end = session.turn("One.").events()[-1]["sequence"]
    session.turn("Two.")
    session.turn("Three.")
    fork = session.fork()
    change = (
        "UPDATE session_store.events SET kind = 'novelty' WHERE (session_id, sequence) = ($1, $2)"
    )
    mesh.sql(change, session.id, end + 2)

    refused = [
        session.api.get(f"{session.path}/messages"),
        session.api.get(f"{session.path}/replay"),
        session.post("fork"),
        fork.post("fork"),
    ]
    error = fork.start(says("Never.")).result()["error"]

    assert {refusal(each) for each in refused} == {(409, error["code"])}
    assert {each.json()["error"]["message"] for each in refused} == {error["message"]}
    assert f"event {end + 2} is of an unknown kind" in error["message"]
    assert session.fork(atSequence=end).answers() == ["One."]


def test_an_archived_session_is_read_only_and_listed_apart(member, session):
    gate = threading.Event()
    run = session.start(says(gate, "One."))
    assert refusal(session.post("archive")) == (409, "RUN_CONFLICT")
    gate.set()
    run.events()

    archived = answer(session.post("archive"))

    assert (archived["archived"], archived["readOnly"]) == (True, True)
    assert answer(session.post("archive")) == archived
    assert (listed(member), listed(member, archived=True)) == ([], [session.id])
    assert refusal(member.submit("More.", sessionId=session.id)) == (409, "SESSION_ARCHIVED")
    assert refusal(session.post("checkpoints", name="Late")) == (409, "SESSION_ARCHIVED")
    assert session.answers() == ["One."]
    assert session.fork().history() == [("user", run.script.tag), ("assistant", "One.")]


def test_the_client_covers_it_and_it_is_audited(mesh, member, session):
    session.turn("One.")
    with Client(mesh.info["grpc"]["agent-server"][0], token=member.token) as client:
        checkpoint = client.create_checkpoint(session.id, "First")
        assert list(client.list_checkpoints(session.id)) == [checkpoint]
        fork = client.fork_session(session.id, checkpoint_id=checkpoint.checkpoint_id)
        client.delete_checkpoint(session.id, checkpoint.checkpoint_id)
        *_, message = client.list_session_messages(session.id, page_size=1)
        *_, ending = client.replay_session(session.id, page_size=2)
        assert (message.text, type(ending)) == ("One.", RunCompleted)
        assert client.archive_session(session.id).archived
        assert list(client.list_sessions()) == [client.get_session(fork)]
        client.delete_session(session.id)
        client.delete_sessions([fork])
        assert list(client.list_sessions()) == []

    records = everything(mesh.admin, "/api/admin/audit", "records", target=session.id)
    assert {each["actorId"] for each in records} == {member.actor_id}
    assert {each["action"] for each in records} == {
        *(f"session.{verb}" for verb in ("read", "replay", "fork", "archive", "delete")),
        *("checkpoint.create", "checkpoint.delete"),
    }


def test_the_command_line_shows_and_forks_a_session(mesh, member, session):
    def sessions(*arguments):
        place = {"BACKSTAY_ADDRESS": mesh.address("agent-server"), "BACKSTAY_TOKEN": member.token}
        return output(backstay("sessions", *arguments, **place))

    tag = session.turn("One.").script.tag

    fork = sessions("fork", session.id, "--at", 1).strip()
    sessions("archive", session.id)

    assert sessions("show", fork) == f"[1] user: {tag}\n[2] assistant (cancelled): \n"
    assert session.id in sessions("list", "--archived")
    sessions("delete", fork, session.id)
    assert listed(member) == listed(member, archived=True) == []
