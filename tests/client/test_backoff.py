"""The spacing of attempts, on a clock that the test moves."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from backstay.client.recovery import FIRST_PAUSE, LONGEST_PAUSE, Backoff


class Outage:
    def __init__(self, retry_for):
        self.now = 0.0
        self.backoff = Backoff(retry_for, lambda: self.now)

    def fail(self, after=0.0, had_contact=False):
        self.now += after
        pause = self.backoff.pause(had_contact=had_contact)
        self.now += pause or 0
        return pause


def test_pauses_grow_to_a_ceiling_and_are_jittered():
    outage = Outage(retry_for=1000)
    pauses = [outage.fail() for _ in range(30)]

    assert pauses[0] <= FIRST_PAUSE < pauses[2] < pauses[4]
    assert all(LONGEST_PAUSE / 2 <= pause <= LONGEST_PAUSE for pause in pauses[5:])
    assert len({round(pause, 6) for pause in pauses[5:]}) > 10


def test_progress_shortens_the_pause_again_and_mere_contact_does_not():
    outage = Outage(retry_for=0)

    assert [outage.fail(had_contact=True) for _ in range(10)][-1] >= LONGEST_PAUSE / 2
    outage.backoff.note_progress()
    assert outage.fail(had_contact=True) <= FIRST_PAUSE


def test_a_stream_that_lasted_is_replaced_at_once():
    outage = Outage(retry_for=30)

    assert [outage.fail(after=30, had_contact=True) for _ in range(10)] == [0] * 10


@given(
    retry_for=st.floats(0, 60),
    earlier=st.lists(st.tuples(st.floats(0, 30), st.booleans())),
    attempt=st.floats(0, 30),
)
def test_it_gives_up_on_time_whatever_came_before_the_last_contact(retry_for, earlier, attempt):
    outage = Outage(retry_for)
    for duration, had_contact in earlier:
        outage.fail(duration, had_contact)
    assert outage.fail(had_contact=True) is not None

    first_failure = outage.now + attempt
    while outage.fail(attempt) is not None:
        assert outage.now <= first_failure + retry_for + 1e-6

    lasted = outage.now - first_failure
    assert lasted >= retry_for or lasted == pytest.approx(retry_for, abs=1e-6)
