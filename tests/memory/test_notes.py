"""A model's own note ends without taking its conversation along."""

import uuid

from tests.memory.users import port, save
from tests.support.api import answer

NOTE, ANSWER = "The Lisbon itinerary is open.", "Take the early train."


def test_its_day_ends_and_the_answers_and_preferences_stay(mesh, user):
    session = user.turn("Hello.", save(NOTE, "note"), reply=ANSWER).session_id
    user.turn("Lisbon?", save("Wants each itinerary as a table."), session=session)

    user.expire(mesh, NOTE)

    shown = user.turn("Lisbon?", session=session).shown
    assert ANSWER in shown
    assert "Working note" not in shown
    (preference,) = user.memories().values()
    assert "expiresAt" not in preference


def test_a_fork_keeps_its_answers_when_the_note_goes_with_its_parent(user):
    parent = f"/api/agent/sessions/{user.turn('Hi.', save(NOTE, 'note'), reply=ANSWER).session_id}"
    fork = answer(user.api.post(f"{parent}/fork", json={}), 201)["sessionId"]

    answer(user.api.delete(parent))

    assert user.memories() == {}
    assert ANSWER in user.turn("Lisbon?", session=fork).shown


def test_a_modules_note_is_withdrawn_when_it_expires(mesh, user):
    session = user.turn("Hello.", port("save_working_context", text=NOTE)).session_id
    user.turn("Lisbon?", session=session, reply=ANSWER)

    user.expire(mesh, NOTE)

    assert ANSWER not in user.turn("Lisbon?", session=session).shown


def test_what_an_ended_note_was_made_from_still_counts(mesh, user):
    record = {"record": uuid.uuid4().hex, "version": "1"}
    session = user.turn("Hello.", save("A start.", "note")).session_id
    user.turn("Read it.", ("desk__read", record), session=session)
    user.turn("Note it.", save(NOTE, "note"), session=session)
    # From here on the note alone brings the record into the conversation.
    user.delete(user.memories()["A start."]["memoryId"])
    assert NOTE in user.turn("Lisbon?", session=session).first
    user.expire(mesh, NOTE)
    user.turn("Keep it.", save("Is going to Lisbon."), session=session)
    assert user.memories().keys() == {"Is going to Lisbon."}

    user.turn("Edit it.", ("desk__edit", record))

    assert user.memories() == {}
