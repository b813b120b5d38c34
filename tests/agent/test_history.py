from hashlib import sha256
from itertools import pairwise

from hypothesis import given
from hypothesis import strategies as st

from agent_server.context.digests import RunningDigest
from agent_server.context.history import History
from tests.agent.events import add_turn, completed, decoded, history_of, responded, started, turn_of
from tests.support.scripted_model import why_refused

SIZES = st.lists(st.integers(0, 400), max_size=25)


@given(SIZES, st.integers(-100, 5000))
def test_a_window_is_the_newest_whole_turns_that_fit_and_wastes_little(sizes, room):
    history, turns = history_of("x" * size for size in sizes)

    window = history.window(room)

    left_out, used = window.turns_left_out, sum(len(turn) + 1 for turn in window.turns)
    assert window.turns == turns[left_out:]
    assert used <= max(room, 0)
    if window.turns:
        assert (window.first_sequence, window.last_sequence) == (10 * left_out + 1, 10 * len(turns))
    if left_out:
        assert sum(len(turn) + 1 for turn in turns) > room
        assert used + len(turns[left_out - 1]) + 1 > (room * 3 // 4 if window.turns else room)


def test_the_cut_stays_put_for_many_turns_though_the_room_varies():
    history, cuts = History(), [0]
    for number in range(1000):
        add_turn(history, "x" * 30)
        cuts.append(history.window(20_000 + number % 7, cuts[-1]).first_sequence)

    assert cuts[-1] > 7000
    assert sum(before != after for before, after in pairwise(cuts)) < 30


@given(st.lists(st.tuples(st.binary(max_size=1), st.lists(st.sampled_from([b"a", b"b"])))))
def test_a_running_digest_is_that_of_the_bytes_whatever_came_before(requests):
    running = RunningDigest()

    for head, parts in requests:
        assert running.of(head, parts, b"]") == sha256(head + b",".join([*parts, b"]"])).digest()


@given(st.integers(3000, 60_000), st.integers(9000, 12_000))
def test_one_large_turn_never_costs_all_those_before_it(size, room):
    history, turns = history_of(["First", "x" * size, "Last"], reach=12_000)

    window = history.window(room)

    if size < room - 400 or size > room:
        assert (window.turns[0], window.turns[2]) == (turns[0], turns[2])
        assert window.turns[1] == turns[1] or (size > 8900 and b"(cut short)" in window.turns[1])


def test_a_turn_of_very_many_calls_keeps_its_question_and_answer():
    ids, history = [f"call{number}" for number in range(100)], History(12_000)
    results = [completed(each, "x" * 500) for each in ids]

    history.add(turn_of(started("Go"), responded(call_ids=ids), *results, responded("Done.")), 200)

    assert [each["content"] for each in decoded(*history.window(12_000).turns)] == [
        "Go",
        "(I called shop__find. The calls are left out.)\nDone.",
    ]


def test_call_ids_stay_distinct_and_leave_with_their_turns():
    history = History(2000)
    for number in range(1, 200):
        ids = ["same", f"own{number}"]
        events = started('id":"same"'), responded(call_ids=ids), *map(completed, ids)
        history.add(turn_of(*events, responded("Ok."), first_sequence=number), number)

        messages = decoded(*history.window(2000).turns)
        shown = [each["tool_call_id"] for each in messages if each["role"] == "tool"]
        assert len(set(shown)) == len(shown)
        assert why_refused({"messages": [*messages, messages[0]]}) is None
        assert messages[0]["content"] == 'id":"same"'
        assert len(history.provider_ids) == 2 * len(history.turns) < 20


def test_adding_a_turn_twice_is_harmless():
    history, turns = history_of(["a", "b"])
    before = history.window(1000)

    history.add(turn_of(started("b"), responded("Ok.")), history.through)

    assert history.window(1000) == before
    assert before.turns == turns


def test_a_refused_turn_moves_the_history_on_and_adds_nothing():
    history, turns = history_of(["a"])

    history.add(turn_of(started("Refused")), 15, "CONTENT_FILTERED")

    assert (history.through, history.window(1000).turns) == (15, turns)


def test_memory_is_bounded_and_dropped_turns_count_as_left_out():
    history, turns = history_of((f"{number:1000}" for number in range(100)), reach=10_000)

    window = history.window(10**9)

    assert 10_000 < history.size < 12_500
    assert window.turns == turns[window.turns_left_out :] != []
