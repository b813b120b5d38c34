"""What has been forgotten is in no later request, whatever the outbox is doing."""

import threading
import time

import pytest

from tests.artifacts.pictures import picture
from tests.artifacts.support import stored
from tests.forgetting.support import markers_in, new_marker, outbox_stopped
from tests.support.api import answer
from tests.support.runs import conversation, tool_results
from tests.support.scripted_model import calls, fails, says
from tests.support.waiting import eventually


def reading(note, **arguments):
    return calls(("desk__read", {"note": note.id, **arguments}))


def test_answers_that_repeated_a_source_leave_with_it_and_earlier_turns_stay(desk, mesh):
    kept, gone, later = desk.write(), desk.write(), desk.write()
    with outbox_stopped(mesh):
        first = desk.read(kept)
        second = desk.read(gone, after=first, tool="publish")
        third = desk.turn(calls(("desk__" + gone.marker, {"x": gone.marker})), after=first)
        assert markers_in(third.requests) == {kept.marker, gone.marker}

        assert not desk.forget(gone)["complete"]
        (request,) = desk.turn(after=first).requests

        assert markers_in(request) == {kept.marker}
        said = conversation(request)
        assert [text.strip() for role, text in said if role == "user"][:3] == [
            run.tag for run in (first, second, third)
        ]
        assert ("assistant", ["desk__publish"]) in said
        desk.read(later, after=first)
        assert desk.shown(first) == {kept.marker, later.marker}

        mesh.restart("agent-server")
        assert desk.shown(first) == {kept.marker, later.marker}
        desk.forget(kept)
        assert desk.shown(first) == set()
        assert "tool_completed" in desk.kinds_holding(gone.marker, first.session_id)


def test_a_run_in_flight_loses_it_before_its_next_request(desk, mesh):
    note, gate = desk.write(), threading.Event()
    with outbox_stopped(mesh):
        run = desk.start(reading(note), fails(503, after=gate))
        eventually(lambda: len(run.requests) == 2)
        desk.forget(note)
        gate.set()

        assert run.result()["output"] == {"text": "I saw:"}
    assert [markers_in(each) for each in run.requests] == [set(), {note.marker}, set()]


def test_a_result_that_arrives_after_the_deletion_is_never_shown_and_is_erased(desk, new_probe):
    note, probe = desk.write(), new_probe()
    run = desk.start(calls(("desk__publish", {"note": note.id, "key": probe.key})))
    run.wait_for("tool.requested")
    desk.wait_until_complete(desk.forget(note))
    probe.let_go()

    assert run.result()["status"] == "completed"
    assert markers_in(run.requests) == set()
    eventually(lambda: not desk.kinds_holding(note.marker, run.session_id))


def test_a_hooks_prompt_goes_and_the_users_message_comes_back(desk):
    note = desk.write()
    run = desk.turn(operation="desk.briefed", words=note.id)
    assert desk.shown(run) == {note.marker}

    desk.wait_until_complete(desk.forget(note))
    (request,) = desk.turn(after=run).requests

    assert conversation(request)[0] == ("user", f"{run.tag} {note.id}")
    assert markers_in(request) == set()
    assert desk.kinds_holding(note.marker, run.session_id) == {"model_responded"}


def test_a_message_that_its_hook_kept_back_does_not_come_back(desk):
    note = desk.write()
    run = desk.turn(operation="desk.masked", words=f"{new_marker()} {note.id}")
    assert markers_in(run.requests) == {note.marker}

    desk.forget(note)

    assert desk.shown(run) == set()


def test_a_running_turn_is_prepared_again(desk):
    earlier, own = desk.write(), desk.write()
    shredding = calls(("desk__shred", {"note": earlier.id}))

    run = desk.turn(shredding, after=desk.read(earlier), operation="desk.briefed", words=own.id)

    assert [markers_in(each) for each in run.requests] == [
        {earlier.marker, own.marker},
        {own.marker},
    ]


def test_a_hook_that_keeps_giving_what_is_forgotten_fails_its_run(desk):
    note = desk.write()
    desk.forget(note)

    run = desk.start(operation="desk.briefed", words=note.id)

    assert run.result()["error"]["code"] == "PREPARE_FAILED"
    assert run.requests == []
    assert desk.shown(run) == set()


def test_a_superseded_version_leaves_the_new_one_valid(desk):
    old = desk.write(version="1")
    new = desk.write(old.id, version="2")
    stale, fresh = desk.read(old, version="1"), desk.read(new, version="2")

    desk.turn(calls(("desk__edit", {"note": old.id, "version": "1"})))

    assert (desk.shown(stale), desk.shown(fresh)) == (set(), {new.marker})


def test_a_revocation_binds_one_actor_until_it_ends(desk, actor):
    note, mine = desk.write(), desk.api
    run = desk.read(note)
    desk.api = actor("member")
    theirs = desk.read(note)

    desk.wait_until_complete(desk.forget(note, "revoke", actorId=mine.actor_id))

    assert desk.shown(theirs) == {note.marker}
    assert "tool_completed" in desk.kinds_holding(note.marker, theirs.session_id)
    assert "tool_completed" not in desk.kinds_holding(note.marker, run.session_id)
    desk.api = mine
    assert markers_in(desk.turn(reading(note), after=run).requests) == set()
    desk.forget(note, "restore", actorId=mine.actor_id)
    desk.read(note, after=run)


def test_a_module_revokes_and_restores(desk):
    note = desk.write()
    run = desk.read(note)

    desk.turn(calls(("desk__share", {"note": note.id, "allowed": False})))
    assert desk.shown(run) == set()
    desk.turn(calls(("desk__share", {"note": note.id, "allowed": True})))
    desk.read(note, after=run)


@pytest.mark.parametrize("kind", ["other.note", "desk2.note"])
def test_a_module_cannot_invalidate_anothers_kind(desk, kind):
    run = desk.turn(calls(("desk__shred", {"note": "a", "kind": kind})))

    assert tool_results(run.requests[1]) == [
        "TOOL_FAILED: The module desk may invalidate only its own kinds."
    ]


def test_what_expires_leaves_requests_and_the_log(desk):
    note, expiry = desk.write(), time.time() + 3
    run = desk.turn(reading(note, expires_at=expiry))
    assert markers_in(run.requests) == {note.marker} or time.time() > expiry

    eventually(lambda: "tool_completed" not in desk.kinds_holding(note.marker, run.session_id))

    assert time.time() > expiry
    assert desk.shown(run) == set()


def test_losing_the_tools_permission_takes_its_sources_away(desk, mesh):
    run = desk.read(desk.write())

    mesh.admin.set_roles(desk.api, "talker")

    assert desk.shown(run) == set()


def test_what_was_said_of_a_deleted_image_goes(desk, mesh):
    marker, image = new_marker(), stored(desk.api, picture(), "image/png")
    run = desk.turn(says(marker), given={"images": [{"artifactId": image}]})
    assert desk.shown(run) == {marker}

    with outbox_stopped(mesh):
        answer(desk.api.delete(f"/api/artifacts/{image}"))
        assert desk.shown(run) == set()
        (folder,) = mesh.data_dir.rglob(image)
    eventually(lambda: not folder.exists())


def test_a_source_is_read_back_once_however_often_it_was_used(desk, mesh):
    first, again = desk.write(), desk.write()
    run = desk.read(first)
    counts = (
        "SELECT count(*) FILTER (WHERE NOT repeated), count(review_at) "
        "FROM session_store.uses WHERE session_id = $1"
    )
    for _ in range(3):
        desk.read(again, after=run)
    eventually(lambda: mesh.sql(counts, run.session_id) == [(2, 0)])

    desk.forget(first)  # That withholds those uses, so the next is the first that counts.
    for _ in range(2):
        desk.read(again, after=run)
    eventually(lambda: mesh.sql(counts, run.session_id) == [(3, 0)])
    fork = desk.fork(run)
    assert desk.shown(fork) == {again.marker}
    desk.forget(again)

    assert desk.shown(desk.fork(run)) == desk.shown(fork) == set()
