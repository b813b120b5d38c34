"""Forgetting reaches forks, summaries, and what has long left the window."""

import random

import pytest

from tests.context.support import contexts_of, rebuilt, restart_agent_server
from tests.forgetting.support import markers_in, outbox_stopped
from tests.support.api import answer
from tests.support.scripted_model import calls

FILLER = " x" * 600


def test_forks_lose_it_too_even_when_their_parent_is_gone(desk, mesh):
    note = desk.write()
    run = desk.read(note)
    child = desk.fork(run)
    desk.turn(after=child)
    grandchild = desk.fork(child)
    answer(desk.api.delete(f"/api/agent/sessions/{run.session_id}"))
    assert desk.shown(grandchild) == {note.marker}

    with outbox_stopped(mesh):
        invalidation = desk.forget(note)
        assert desk.shown(child) == desk.shown(grandchild) == desk.shown(desk.fork(child)) == set()
    desk.wait_until_complete(invalidation)

    assert desk.kinds_holding(note.marker, grandchild) == {"model_responded"}


def test_a_fork_from_before_the_withholding_notices_by_itself(desk):
    note = desk.write()
    run = desk.read(note)
    desk.forget(note)
    assert desk.shown(run) == set()

    assert desk.shown(desk.fork(run, atSequence=run.events()[-1]["sequence"])) == set()


def test_a_summary_goes_though_its_source_left_the_window_long_ago(desk, mesh):
    note = desk.write()
    first = desk.turn(calls(("desk__read", {"note": note.id})), operation="desk.recap")
    for _ in range(24):
        last = desk.turn(after=first, operation="desk.recap", words=FILLER)
    assert first.tag not in str(last.requests[0])
    assert "history_summarized" in desk.kinds_holding(note.marker, first.session_id)
    restart_agent_server(mesh)
    assert desk.shown(first, operation="desk.recap") == {note.marker}

    with outbox_stopped(mesh):
        desk.forget(note)
        assert markers_in(rebuilt(last, contexts_of(last)[-1])) == set()
        seen = len(desk.model.requests)
        for _ in range(8):
            desk.turn(after=first, operation="desk.recap", words=FILLER)

    assert len(desk.model.requests) - seen > 8  # It has been summarized anew.
    assert markers_in(desk.model.requests[seen:]) == set()


@pytest.mark.slow
def test_exactly_what_came_before_the_first_forgotten_source_stays(desk, mesh):
    """A seeded walk. Each session is modelled as the markers that it holds, oldest first."""
    dice, notes, forgotten = random.Random(5), {}, set()
    sessions = {desk.api.new_session(): []}
    with outbox_stopped(mesh):
        for _ in range(60):
            session_id = dice.choice(list(sessions))
            held, step = sessions[session_id], dice.random()
            if step < 0.15 and held:
                forgotten.add(marker := dice.choice(held))
                desk.forget(notes[marker])
            elif step < 0.25:
                sessions[desk.fork(session_id)] = list(held)
            else:
                first_lost = next((at for at, m in enumerate(held) if m in forgotten), len(held))
                del held[first_lost:]
                note = desk.write()
                run = desk.read(note, after=session_id)
                assert markers_in(run.requests[0]) == set(held)
                notes[note.marker] = note
                held.append(note.marker)
    assert len(forgotten) > 3
    assert len(sessions) > 3
