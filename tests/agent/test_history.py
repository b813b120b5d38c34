from itertools import pairwise

from hypothesis import given
from hypothesis import strategies as st

from agent_server.context.history import History
from backstay.shared.limits import MIB
from tests.agent.events import add_turn, history_of, responded, started, turn_of

SIZES = st.lists(st.integers(0, 400), max_size=25)


@given(SIZES, st.integers(-100, 5000))
def test_a_window_is_the_newest_whole_turns_that_fit_and_wastes_little(sizes, room):
    history, turns = history_of("x" * size for size in sizes)

    window = history.window(room)

    left_out, used = window.turns_left_out, sum(map(len, window.turns))
    assert window.turns == turns[left_out:]
    assert used <= max(room, 0)
    if window.turns:
        assert (window.first_sequence, window.last_sequence) == (10 * left_out + 1, 10 * len(turns))
    if left_out:
        assert sum(map(len, turns)) > room
        assert used + len(turns[left_out - 1]) > (room * 3 / 4 if window.turns else room)


def test_the_cut_stays_put_for_many_turns_though_the_room_varies():
    history, cuts = History(), []
    for number in range(1000):
        add_turn(history, "x" * 30)
        cuts.append(history.window(20_000 + number % 7).turns_left_out)

    assert cuts[-1] > 700
    assert sum(before != after for before, after in pairwise(cuts)) < 30


@given(st.lists(st.text("ab", max_size=1), min_size=1, max_size=4), st.data())
def test_the_digest_tells_windows_apart(texts, data):
    others = data.draw(st.lists(st.text("ab", max_size=1), min_size=1, max_size=4))
    one, same, other = (
        history_of(each)[0].window(room)
        for each, room in [(texts, 200), (texts, 200), (others, data.draw(st.integers(0, 400)))]
    )

    assert one == same
    assert one.digest != other.digest or one.turns == other.turns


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


def test_memory_is_bounded_and_forgotten_turns_count_as_left_out():
    history, turns = history_of(str(number) * MIB for number in range(10))

    window = history.window(100 * MIB)

    assert history.size == sum(map(len, window.turns)) <= 8 * MIB
    assert (window.turns_left_out, window.first_sequence) == (3, 31)
    assert window.turns == turns[3:]
