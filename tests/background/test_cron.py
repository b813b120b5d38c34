from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from backstay.shared.cron import instant_after, instant_until
from backstay.shared.release import Schedule

SPRING, AUTUMN = datetime(2027, 3, 28, tzinfo=UTC), datetime(2027, 10, 31, tzinfo=UTC)


def in_berlin(cron):
    return Schedule(name="", cron=cron, timezone="Europe/Berlin", operation="", actor="", input={})


def instants(schedule, start, end):
    while (start := instant_after(schedule, start)) <= end:
        yield start


@pytest.mark.parametrize(
    ("cron", "day", "in_utc"),
    [
        ("30 2 * * *", SPRING, ["01:00"]),
        ("30 2 * * *", AUTUMN, ["00:30"]),
        ("30 * * * *", SPRING, ["00:30", "01:30", "02:30"]),
        ("30 * * * *", AUTUMN, ["00:30", "01:30", "02:30"]),
    ],
)
def test_the_clocks_change(cron, day, in_utc):
    found = instants(in_berlin(cron), day, day + timedelta(hours=3))

    assert [f"{each:%H:%M}" for each in found] == in_utc


@given(
    st.sampled_from(["30 2 * * *", "0,45 1-3 * * *", "*/20 * * * *", "*/30 2 * * *", "0 3 * * *"]),
    st.sampled_from([SPRING, AUTUMN]),
    st.integers(-12, 48).map(lambda steps: timedelta(minutes=5 * steps)),
)
def test_looking_back_finds_what_looking_ahead_promised(cron, day, offset):
    schedule, now = in_berlin(cron), day + offset

    *_, latest = instants(schedule, day - timedelta(days=2), now)

    assert instant_until(schedule, now) == latest
