"""Memories, and what has been made from a source."""

import time

import pytest

from tests.artifacts.support import download, stored
from tests.forgetting.support import (
    killed_before,
    markers_in,
    new_marker,
    outbox_stopped,
    wait_for_outbox,
)
from tests.governance.test_privacy import dump, holds
from tests.knowledge.support import Shelf
from tests.support.api import answer, refusal
from tests.support.scripted_model import calls
from tests.support.waiting import eventually

MEMORIES = "/api/agent/memories"


def remembered(desk):
    """The markers that a list, a search or a new session's recall still gives."""
    found = answer(desk.api.post(f"{MEMORIES}/search", json={"query": "tea"}))
    recalled = desk.turn(operation="desk.recalling", words="tea").requests
    return markers_in([answer(desk.api.get(MEMORIES)), found, recalled])


def rows_of(desk):
    sql = "SELECT id FROM memory_service.memories WHERE actor_id = $1"
    return len(desk.mesh.sql(sql, desk.api.actor_id))


def saving(text):
    return calls(("system__save_memory", {"text": text}))


def test_a_deleted_memory_goes_with_all_that_repeated_it(desk, mesh):
    marker = new_marker()
    memory = {"kind": "user-preference", "text": f"Takes tea with {marker}."}
    memory_id = answer(desk.api.post(MEMORIES, json=memory), 201)["memoryId"]
    run = desk.turn(saving(f"Buy more {marker} tea."), operation="desk.recalling", words="tea")
    fork = desk.fork(run)
    assert (rows_of(desk), desk.shown(fork)) == (2, {marker})

    with outbox_stopped(mesh):
        answer(desk.api.delete(f"{MEMORIES}/{memory_id}"))

        assert remembered(desk) == desk.shown(run) == desk.shown(fork) == set()
        assert rows_of(desk) == 1
    wait_for_outbox(mesh.admin)

    assert rows_of(desk) == 0
    assert desk.kinds_holding(marker, run.session_id) == {"model_responded"}
    assert not holds(dump(mesh), marker)


@pytest.mark.slow
def test_a_memory_service_that_is_killed_midway_finishes_the_job(desk, mesh):
    note = desk.write()
    desk.turn(saving(f"Tea: {note.marker}"), after=desk.read(note), operation="desk.recalling")
    elsewhere = desk.turn(operation="desk.recalling", words="tea")
    assert markers_in(elsewhere.requests) == {note.marker}

    with killed_before(mesh, "memory-service", "DELETE ON memory_service.memories", "true"):
        invalidation = desk.forget(note)
        assert desk.shown(elsewhere) == set()
        assert not desk.forget(note)["complete"]
        assert rows_of(desk) == 1
    eventually(lambda: desk.api.get(MEMORIES).is_success)
    assert remembered(desk) == set()
    desk.wait_until_complete(invalidation)

    assert rows_of(desk) == 0
    assert desk.kinds_holding(note.marker, elsewhere.session_id) == {"model_responded"}


@pytest.mark.parametrize(("verb", "path"), [("POST", "/archive"), ("DELETE", "")])
def test_what_a_session_saved_goes_with_it(desk, mesh, verb, path):
    marker = new_marker()
    origin = desk.turn(saving(f"Tea: {marker}"), operation="desk.recalling")
    elsewhere = desk.turn(operation="desk.recalling", words="tea")
    assert markers_in(elsewhere.requests) == {marker}

    with outbox_stopped(mesh):
        answer(desk.api.request(verb, f"/api/agent/sessions/{origin.session_id}{path}"))
        assert remembered(desk) == desk.shown(elsewhere) == set()
    wait_for_outbox(mesh.admin)

    assert rows_of(desk) == 0
    assert desk.kinds_holding(marker, elsewhere.session_id) == {"model_responded"}


@pytest.mark.parametrize("deleted", ["document", "artifact"])
def test_a_document_goes_with_what_was_learnt_from_it(desk, mesh, deleted):
    marker, shelf = new_marker(), Shelf(desk.api, "desk.manuals")
    artifact_id = stored(desk.api, f"Brew tea with {marker}.".encode(), "text/plain")
    document = shelf.ready(shelf.add(f"{deleted}.txt", artifactId=artifact_id))
    run = desk.turn(operation="desk.informed", words="tea")
    fork = desk.fork(run)
    desk.turn(saving(f"Tea: {marker}"), after=fork, operation="desk.recalling")
    assert remembered(desk) == markers_in(shelf.search("tea")) == {marker}

    with outbox_stopped(mesh):
        paths = {"document": shelf.at(document), "artifact": f"/api/artifacts/{artifact_id}"}
        answer(desk.api.delete(paths[deleted]))

        assert shelf.search("tea") == []
        assert desk.shown(run, operation="desk.informed", words="tea") == set()
        assert remembered(desk) == desk.shown(fork) == set()
    wait_for_outbox(mesh.admin)

    assert rows_of(desk) == 0
    eventually(lambda: not mesh.sql("SELECT FROM memory_service.passages"))
    assert desk.kinds_holding(marker, fork) == {"model_responded"}


@pytest.mark.slow
def test_an_artifact_expires_with_its_source(desk, mesh):
    note = desk.write()
    briefly, long = (
        desk.api.start({"note": note.id, "until": time.time() + seconds}, "office.lend").result()
        for seconds in (8, 3600)
    )
    gone_id, kept_id = briefly["output"]["text"], long["output"]["text"]

    eventually(lambda: not any(mesh.data_dir.rglob(gone_id)), seconds=60)

    assert refusal(download(desk.api, gone_id)) == (404, "NOT_FOUND")
    assert download(desk.api, kept_id).text == note.marker


def test_a_workflows_values_and_artifacts_go_with_their_source(desk, mesh):
    note, other = desk.write(), desk.write()
    run, kept = (desk.api.start(each.id, "office.file") for each in (note, other))
    gone_id, kept_id = (each.result()["output"]["text"] for each in (run, kept))
    assert download(desk.api, gone_id).text == note.marker
    assert desk.kinds_holding(note.marker, run.session_id) >= {"tool_completed", "node_ended"}

    with outbox_stopped(mesh):
        invalidation = desk.forget(note)

        assert refusal(download(desk.api, gone_id)) == (404, "NOT_FOUND")
        listed = answer(desk.api.get("/api/artifacts"))["artifacts"]
        assert [each["artifactId"] for each in listed] == [kept_id]
        again = desk.api.start(note.id, "office.file")
        assert again.result()["error"]["code"] == "SOURCE_WITHDRAWN"
    desk.wait_until_complete(invalidation)

    assert not any(mesh.data_dir.rglob(gone_id))
    assert desk.kinds_holding(note.marker, run.session_id) == set()
    assert answer(desk.api.get(f"{run.path}/graph"))
