"""Two of each service."""

import os
import signal
import threading

import pytest

from backstay import Client
from tests.support.api import Run, next_of, text_of, types
from tests.support.scripted_model import calls, says
from tests.support.waiting import eventually

RESUMED = [
    *("run.started", "output.delta", "run.resumed", "usage.reported", "output.reset"),
    *("output.delta", "usage.reported", "run.completed"),
]


@pytest.fixture(scope="module")
def pair(new_mesh):
    with new_mesh(replicas=2) as mesh:
        yield mesh


@pytest.fixture
def through(pair):
    """A client of one agent server, which therefore holds the runs that it starts."""
    clients = [Client(pair.address("agent-server", n), pair.admin.token) for n in (0, 1)]
    for client in clients:
        client.create_session()
    yield clients
    for client in clients:
        client.close()


def start(pair, client, script, **options):
    info = client.start("probe.chat", {"message": script.tag}, **options).info()
    return Run(pair.admin, {"runId": info.run_id, "sessionId": info.session_id})


def test_a_session_keeps_its_history_from_one_replica_to_the_other(pair, through, model):
    session_id, said = through[0].create_session(), []
    for turn, client in enumerate([*through, *through]):
        script = model.script(says(f"Answer {turn}."))
        start(pair, client, script, session_id=session_id).events()
        said.append(script.tag)
        assert [message["content"] for message in script.requests[0]["messages"][1:]] == said
        said.append(f"Answer {turn}.")


def test_a_cancel_through_one_replica_stops_the_model_request_of_the_other(pair, through, model):
    script = model.script(says("Half ", threading.Event()))
    run = start(pair, through[0], script)
    run.wait_for("output.delta")

    assert through[1].run(run.id).cancel().status == "cancelled"

    assert script.disconnected.wait(20)
    assert types(run.events())[-1] == "run.cancelled"


def test_a_stopping_replica_hands_its_runs_over(pair, through, model):
    run = start(pair, through[0], model.script(says("Half ", threading.Event()), says("Whole.")))
    run.wait_for("output.delta")

    pair.restart("agent-server", 0, signal.SIGTERM)

    assert types(run.events()) == RESUMED
    assert "handing runs over" in pair.log.read_text()


def test_a_replica_that_wakes_after_losing_its_lease_can_do_nothing(
    pair, through, model, new_probe
):
    letter, woken, taken_over = new_probe(held=False), threading.Event(), threading.Event()
    stale = calls("Half ", woken, ("probe__notify", letter.arguments))
    script = model.script(stale, says("Whole", taken_over, "."))
    run, frozen = start(pair, through[0], script), pair.pid("agent-server", 0)

    with run.stream() as stream:
        next_of(stream, "output.delta")
        os.kill(frozen, signal.SIGSTOP)
        try:
            woken.set()
            next_of(stream, "output.delta")
        finally:
            os.kill(frozen, signal.SIGCONT)
    # The woken replica has had its say once a later run of its own has gone through.
    start(pair, through[0], model.script(says("Awake."))).events()
    taken_over.set()

    assert types(run.events()) == RESUMED
    assert text_of(run.events()) == "Whole."
    assert letter.notes() == []


def test_a_run_that_keeps_killing_its_tool_host_ends(pair, model):
    run = pair.admin.start(model.script(calls(("probe__crash", {}))).tag)

    error = run.result()["error"]

    assert error["code"] == "RUNTIME_UNAVAILABLE"
    assert "probe.crash" in error["message"]


@pytest.mark.slow
def test_a_run_that_keeps_killing_its_worker_ends(new_mesh, model):
    script = model.script(*[says(threading.Event())] * 5)
    with new_mesh() as mesh:
        run = mesh.admin.start(script.tag)
        for attempt in range(1, 6):
            eventually(lambda attempt=attempt: len(script.requests) == attempt)
            mesh.restart("agent-server")

        assert run.result()["error"]["code"] == "RUN_ABANDONED"
        assert types(run.events()).count("run.resumed") == 4
