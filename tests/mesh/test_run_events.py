"""A run's event stream: cursors, heartbeats and subscribers."""

import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import httpx
import pytest

from tests.support.api import next_of, read_events, refusal, text_of
from tests.support.runs import answered, held_run, outline
from tests.support.scripted_model import calls, says


@pytest.fixture
def ended(member, model):
    """The second run of its session, so that its sequences do not start at 1."""
    first = member.start(model.script(says("Hi.")).tag)
    script = model.script(calls("Hm.", ("probe__echo", {"text": "a"})), says("Found."))
    run = member.start(script.tag, sessionId=first.session_id)
    run.live = run.events()
    return run


def test_every_cursor_replays_exactly_what_follows_it(ended):
    for cursor in range(ended.live[-1]["sequence"] + 1):
        assert ended.events(cursor) == [each for each in ended.live if each["sequence"] > cursor]


def test_last_event_id_wins_over_the_cursor_in_the_address(member, ended):
    headers = {"Last-Event-ID": str(ended.live[2]["sequence"])}

    response = member.get(ended.created["eventsUrl"], params={"after": 0}, headers=headers)

    assert response.headers["content-type"] == "text/event-stream; charset=utf-8"
    assert list(read_events(response.iter_lines())) == ended.live[3:]


def test_the_ending_alone_comes_whenever_it_is_asked_for(member, model):
    run = held_run(member, model)
    path = f"{run.path}/events?endingOnly=true"

    with member.stream("GET", path) as response:
        run.gate.set()
        live = list(read_events(response.iter_lines()))

    assert live == list(read_events(member.get(path).iter_lines())) == run.events()[-1:]


def test_a_cursor_that_the_run_has_not_reached_is_refused(member, ended):
    response = member.get(f"{ended.path}/events", params={"after": ended.live[-1]["sequence"] + 1})

    assert refusal(response) == (400, "INVALID_INPUT")


def test_a_quiet_stream_has_heartbeats_and_then_carries_on(member, model):
    run = held_run(member, model)

    with member.stream("GET", f"{run.path}/events") as response:
        lines = response.iter_lines()
        assert ": heartbeat" in lines  # Reads up to it.
        run.gate.set()
        rest = list(read_events(lines))

    assert text_of(rest) == "two."
    assert rest == run.events()[2:]


def test_subscribers_see_the_same_events_whenever_they_join(member, model):
    gates = [threading.Event() for _ in range(4)]
    script = model.script(says(*(part for gate in gates for part in ("word ", gate))))
    run = member.start(script.tag)

    with ExitStack() as stack:
        pacer, streams = stack.enter_context(run.stream()), []
        for gate in gates:
            next_of(pacer, "output.delta")
            streams += [stack.enter_context(run.stream()) for _ in range(3)]
            gate.set()
        seen = [list(stream) for stream in streams]

    assert seen == [run.events()] * 12
    assert outline(seen[0]) == ["run.started", *answered("word " * 4)]


def test_leaving_does_not_cancel_and_a_cursor_resumes(member, model):
    run = held_run(member, model)
    with run.stream() as events:
        before = [next(events), next(events)]

    with run.stream(after=before[-1]["sequence"]) as events:
        assert run.state()["status"] == "running"
        run.gate.set()
        after = list(events)

    assert outline(before + after) == ["run.started", *answered("One, two.")]
    assert not run.script.disconnected.is_set()


def test_a_reader_that_stalls_holds_nobody_up_and_misses_nothing(mesh, member, model):
    # JSON writes each of these in six bytes, so the stream is far larger than any socket buffer.
    piece, gate = "\x01" * 100_000, threading.Event()
    run = member.start(model.script(says(*[piece] * 20, after=gate)).tag)
    narrow = httpx.HTTPTransport(socket_options=[(socket.SOL_SOCKET, socket.SO_RCVBUF, 65536)])

    with (
        httpx.Client(transport=narrow, headers=member.headers, timeout=30) as client,
        client.stream("GET", f"{mesh.url}{run.path}/events") as stalled,
    ):
        gate.set()
        events = run.events()
        assert member.start(model.script(says("Hi.")).tag).result()["status"] == "completed"
        late = list(read_events(stalled.iter_lines()))

    assert text_of(events) == piece * 20
    assert late == events


def test_a_log_of_more_events_than_a_page_holds(member, model):
    # Calls with broken arguments make events quickly. A good call in each round lets it go on.
    steps = [calls(("kit__add", {"a": 1}), *[("kit__add", "{")] * 127) for _ in range(5)]
    run = member.start(model.script(*steps, says("Done.")).tag, "kit.chat")
    live = run.events()

    assert len(outline(live)) == 1 + 5 * (1 + 2 * 128) + 3
    for skipped in (0, 1, len(live) - 1001, len(live) - 1000, len(live) - 999):
        assert run.events(after=live[skipped]["sequence"]) == live[skipped + 1 :]


def test_a_reader_gets_past_an_answer_that_fills_a_page_of_the_log(member, model):
    rest = threading.Event()
    run = member.start(model.script(says("x" * 300_000, rest, "y" * 300_000)).tag)
    run.wait_for("output.delta")
    rest.set()
    events = run.events()

    assert text_of(events) == "x" * 300_000 + "y" * 300_000
    time.sleep(1.1)  # Until then the store would answer from memory.
    assert run.events(after=events[-2]["sequence"]) == events[-1:]


def test_readers_who_share_a_read_of_the_log_are_each_judged_and_keep_their_cursors(
    mesh, member, model
):
    run = member.start(model.script(says("x" * 600_000)).tag)  # Too large to stay in memory.
    events = run.events()
    skips = [0, 1] * 4

    with mesh.admin.new_actor("member") as stranger, ThreadPoolExecutor(16) as pool:
        asked = [
            (
                pool.submit(run.events, events[skipped]["sequence"]),
                pool.submit(stranger.get, f"{run.path}/events?after={events[skipped]['sequence']}"),
            )
            for skipped in skips
        ]
        got = [(own.result(), other.result().status_code) for own, other in asked]

    assert got == [(events[skipped + 1 :], 404) for skipped in skips]
