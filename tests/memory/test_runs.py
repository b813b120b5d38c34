"""Recall, the model's tools, and what forgetting takes along."""

import json
import os
import signal
import threading
from datetime import datetime, timedelta

import pytest

from tests.memory.users import MEMORIES, port, save, search
from tests.search.preferences import PREFERENCES
from tests.support.api import answer, refusal
from tests.support.scripted_model import calls, says
from tests.support.waiting import eventually


def lifetime(memory):
    created, expires = (datetime.fromisoformat(memory[name]) for name in ("createdAt", "expiresAt"))
    return round((expires - created) / timedelta(minutes=1))


def test_only_an_operation_that_opts_in_is_shown_memories(user):
    user.state("Likes green tea.")

    assert "Preference: Likes green tea." in user.turn("Which tea?").shown
    assert "green" not in user.turn("Which tea?", operation="desk.plain").shown


def test_a_few_memories_are_all_recalled_and_of_many_only_the_relevant(user):
    first, *others = list(PREFERENCES)[:8]
    user.state(first)
    assert first in user.turn("Explain quantum tunnelling.").shown

    for text in others:
        user.state(text)

    assert "Preference:" not in user.turn("Explain quantum tunnelling.").shown
    assert "Toyota" in user.turn("What vehicle?").shown


def test_a_run_without_memory_does_not_need_the_service(mesh, user):
    os.kill(mesh.pid("memory-service"), signal.SIGSTOP)
    try:
        user.turn("Hello.", operation="desk.plain")
    finally:
        os.kill(mesh.pid("memory-service"), signal.SIGCONT)


def test_what_the_model_saves_names_its_run_and_is_found_later(user):
    run = user.turn("Hello.", save("Rides a tandem."))

    assert run.results == ["Saved."]
    memory = user.memories()["Rides a tandem."]
    assert (memory["scope"], memory["runId"]) == ("actor", run.id)
    assert memory["sources"] == [{"kind": "session", "id": run.session_id}]
    assert user.read(memory["memoryId"]) == memory
    (result,) = user.turn("Hello.", search("tandem")).results
    assert json.loads(result) == ["Preference: Rides a tandem."]


def test_working_context_stays_in_its_session_for_a_day_at_most(user):
    run = user.turn(
        "Hello.",
        save("Draft one is open.", "note"),
        port("save_working_context", text="Draft two is open.", ttl_seconds=10**7),
        port("save_working_context", text="Draft six is open.", ttl_seconds=600),
    )

    lifetimes = {text[6:9]: lifetime(memory) for text, memory in user.memories().items()}
    assert lifetimes == {"one": 1440, "two": 1440, "six": 10}
    assert "Working note: Draft two" in user.turn("Which draft?", session=run.session_id).first
    assert "Draft" not in user.turn("Which draft?").shown


def test_repeats_are_merged_but_not_other_numbers_or_negations(user):
    first = user.state("Takes 1.5 sugars.")

    assert user.state("  takes 1.5 SUGARS!") == first
    assert user.turn("Hello.", save("Takes 1.5 sugars")).results == ["It was already known."]
    user.state("Takes 15 sugars.")
    user.state("Never takes 1.5 sugars.")
    assert len(user.memories()) == 3


def test_recalled_text_is_not_saved_again(user):
    user.state("Likes green tea. Takes no sugar in tea.")
    copies = save("Preference: Likes green tea. Takes no sugar in tea."), save("likes green tea")

    run = user.turn("Which tea?", *copies, save("Takes no sugar in tea.", "note"))

    assert run.results == ["It was already known."] * 3
    assert len(user.memories()) == 1


def test_deleting_takes_what_shares_its_wording_and_nothing_else(mesh, user):
    tea = user.state("The user prefers green tea.")
    user.turn("Tea?", save("Brews green tea at noon."), save("The user prefers dark mode."))
    user.turn("Noon?", save("Brews nothing after noon."))
    assert len(user.memories()) == 4

    user.delete(tea)

    assert user.memories().keys() == {"The user prefers dark mode."}
    assert user.found("green tea noon") <= {"The user prefers dark mode."}
    eventually(lambda: user.rows_in(mesh) == 1)


def test_an_unrelated_memory_passes_on_neither_its_session_nor_its_expiry(user):
    user.turn("Hello.", port("save_preference", text="Likes green tea.", ttl_seconds=600))

    run = user.turn("Which tea?", save("Rides a tandem."))

    assert "green tea" in run.first
    memory = user.memories()["Rides a tandem."]
    assert memory["sources"] == [{"kind": "session", "id": run.session_id}]
    assert "expiresAt" not in memory


@pytest.mark.parametrize("way", ["recalled", "searched", "saved"])
def test_a_deleted_memory_leaves_later_requests(user, way):
    text = "The safe opens with zanzibar."
    if way != "saved":
        user.state(text)
    wanted = {"recalled": [], "searched": [search("safe")], "saved": [save(text)]}[way]
    run = user.turn("The safe?" if way == "recalled" else "Hi.", *wanted, reply="It is zanzibar.")
    assert text in run.shown

    user.delete(user.memories()[text]["memoryId"])

    assert "zanzibar" not in user.turn("The safe?", session=run.session_id).shown


def test_a_model_cannot_save_what_was_deleted_while_it_wrote(user, model):
    memory_id, gate = user.state("The safe opens with zanzibar."), threading.Event()
    script = model.script(calls(save("Say zanzibar."), after=gate), says("Done."))
    run = user.api.start(f"{script.tag} The safe?", "desk.chat")
    assert script.requested.wait(20)

    user.delete(memory_id)
    gate.set()

    assert run.result()["status"] == "completed"
    assert user.memories() == {}
    assert "zanzibar" not in json.dumps(script.requests[1])


def test_what_the_user_states_too_outlives_the_run_that_saved_it(user):
    tea = user.state("Likes green tea.")
    user.turn("Tea?", save("Brews green tea at noon."))
    saved = user.memories()["Brews green tea at noon."]["memoryId"]

    assert user.state("brews green tea at noon") == saved
    user.delete(tea)

    assert user.read(saved)["sources"] == []


def test_an_expired_memory_is_not_served_and_then_erased(mesh, user):
    memory_id = user.state("Likes green tea.", ttlSeconds=0.001)

    assert user.memories() == {}
    assert user.found("tea") == set()
    assert refusal(user.api.get(f"{MEMORIES}/{memory_id}")) == (404, "NOT_FOUND")
    eventually(lambda: user.rows_in(mesh) == 0)
    reasons = "SELECT reason FROM session_store.invalidations WHERE source_id = $1"
    assert mesh.sql(reasons, memory_id) == [("expired",)]


def test_a_sensitive_runs_memory_is_only_for_sensitive_operations(user):
    user.state("Has a dentist.")
    user.turn("Hello.", save("Has asthma."), operation="desk.private")

    usual = user.turn("Has what?", search("asthma"))
    private = user.turn("Has what?", operation="desk.private")

    assert "Has asthma" not in usual.shown
    assert "Has asthma" in private.shown
    assert "Has a dentist" in private.shown
    assert user.memories()["Has asthma."]["sensitive"]


def test_an_actors_room_is_capped_and_deleting_frees_it(user):
    ids = [user.state(letter * 16_000) for letter in "abc"]
    body = {"kind": "user-preference", "text": "d" * 16_000}

    assert refusal(user.api.post(MEMORIES, json=body)) == (409, "MEMORY_FULL")
    assert "Delete some" in user.turn("Hello.", save(body["text"])).results[0]
    assert user.state("a" * 16_000) == ids[0]
    user.delete(ids[0])
    user.state(body["text"])


@pytest.mark.parametrize(
    "fields", [{"kind": "verified-fact"}, {"ttlSeconds": 0}, {"ttlSeconds": 1e12}], ids=str
)
def test_a_user_states_only_preferences_that_can_last(user, fields):
    response = user.api.post(MEMORIES, json={"kind": "user-preference", "text": "Tea.", **fields})

    assert refusal(response) == (400, "INVALID_INPUT")


def test_writes_are_audited_without_their_text(mesh, user):
    memory_id = user.state("Likes green tea.")
    user.delete(memory_id)

    page = mesh.admin.get("/api/admin/audit", params={"actorId": user.api.actor_id})
    records = answer(page)["records"]
    assert {(each["action"], each["target"]) for each in records} == {
        ("memory.create", memory_id),
        ("memory.delete", memory_id),
    }
    assert "green" not in page.text


def test_nothing_is_served_while_the_outbox_lags(mesh, user):
    tea = user.state("Likes green tea.")
    user.turn("Tea?", save("Brews green tea at noon."))
    # A tombstone without deliveries is one whose worker never comes.
    mesh.sql(
        "INSERT INTO session_store.invalidations (tenant, kind, source_id, version, actor_id, "
        "reason) VALUES ('default', 'memory', $1, '', '', 'deleted')",
        tea,
    )

    assert (user.memories(), user.found("tea")) == ({}, set())
    assert "green" not in user.turn("Tea?", search("tea")).shown
    assert user.rows_in(mesh) == 2
    assert user.state("Likes green tea.") != tea
