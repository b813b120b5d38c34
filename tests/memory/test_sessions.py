"""Summaries, and what becomes of a session's memories when it goes."""

import pytest

from tests.memory.users import save
from tests.support.api import answer
from tests.support.scripted_model import says
from tests.support.waiting import eventually

SESSIONS = "/api/agent/sessions"


def answer_with(summary, scripts):
    """The request for a summary takes the script of the last turn in it."""
    for script in scripts:
        script.replies.clear()
        script.replies.append(says(summary))


def until_summarised(user, session, summary, scripts):
    for _ in range(12):
        answer_with(summary, scripts)
        scripts.append(script := user.model.script(says("Ok.")))
        message = f"{script.tag} tea{' x' * 500}"
        assert user.api.start(message, "desk.recap", sessionId=session).result()["output"]
        if summary in str(script.requests):
            return eventually(lambda: user.memories().get(summary))
    raise AssertionError("The window never filled.")


def recap(user, session, *wanted):
    return user.turn("Well?", *wanted, operation="desk.recap", session=session).shown


def test_a_session_has_one_summary_which_its_actor_can_delete(user):
    session, scripts = user.api.new_session(), []

    first = until_summarised(user, session, "They spoke of otters.", scripts)
    second = until_summarised(user, session, "They spoke of herons.", scripts)

    assert (second["kind"], second["sessionId"]) == ("session-summary", session)
    assert second["memoryId"] == first["memoryId"]
    assert user.memories().keys() == user.found("herons") == {"They spoke of herons."}
    assert "herons" not in user.turn("Who spoke of what?").shown
    user.delete(second["memoryId"])
    answer_with("They spoke.", scripts)
    assert "herons" not in recap(user, session)


def test_a_summary_that_was_stored_too_late_for_its_run_can_be_deleted_too(mesh, user):
    mesh.sql(
        "CREATE FUNCTION public.dawdle() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN "
        "PERFORM pg_sleep(4); RETURN NEW; EXCEPTION WHEN query_canceled THEN RETURN NEW; END $$"
    )
    mesh.sql(
        "CREATE TRIGGER dawdle BEFORE INSERT ON memory_service.memories "
        "FOR EACH ROW EXECUTE FUNCTION public.dawdle()"
    )
    session, scripts = user.api.new_session(), []
    try:
        summary = until_summarised(user, session, "They spoke of otters.", scripts)
    finally:
        mesh.sql("DROP FUNCTION public.dawdle CASCADE")

    user.delete(summary["memoryId"])

    answer_with("They spoke.", scripts)
    assert "otters" not in recap(user, session)


def test_a_fork_keeps_its_context_when_its_parents_summary_goes(mesh, user):
    session = user.api.new_session()
    until_summarised(user, session, "They spoke of otters.", [])
    fork = answer(user.api.post(f"{SESSIONS}/{session}/fork", json={}), 201)["sessionId"]

    answer(user.api.delete(f"{SESSIONS}/{session}"))

    eventually(lambda: user.rows_in(mesh) == 0)
    assert "They spoke of otters." in recap(user, fork)


def test_a_summary_does_not_tie_unrelated_memories_together(user):
    tea, session = user.state("Likes green tea."), user.api.new_session()
    until_summarised(user, session, "They ride a tandem, and like green tea.", [])
    recap(user, session, save("Will ride a tandem to work."))

    user.delete(tea)

    assert user.memories().keys() == {"Will ride a tandem to work."}


@pytest.mark.parametrize(("verb", "tail"), [("DELETE", ""), ("POST", "/archive")])
def test_what_a_session_saved_goes_with_it(mesh, user, verb, tail):
    user.state("Likes green tea.")
    run = user.turn("Hello.", save("Rides a tandem."), save("Draft one is open.", "note"))

    answer(user.api.request(verb, f"{SESSIONS}/{run.session_id}{tail}", json={}))

    assert user.memories().keys() == {"Likes green tea."}
    assert "Rides" not in user.turn("A tandem?").shown
    eventually(lambda: user.rows_in(mesh) == 1)
