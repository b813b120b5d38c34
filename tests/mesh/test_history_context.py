"""The context of each request: its budget, its record, and rebuilding it from the log."""

import hashlib
import json
import signal
from itertools import pairwise

import grpc
import pytest

from backstay.internal.store.v1.store_pb2 import ReadSessionRequest
from backstay.internal.store.v1.store_pb2_grpc import StoreServiceStub
from tests.support.runs import conversation, held_run, outline, project_with
from tests.support.scripted_model import calls, fails, says
from tests.support.waiting import eventually

CONFIG = """
deployments:
  large: {endpoint: "${MODEL_URL}", model: large, context_tokens: 1000000}
  small: {endpoint: "${MODEL_URL}", model: small, context_tokens: 4000}
routes:
  agent.fast: [large]
  small: [small]
"""
SERVICE_TOKEN = "the-service-token-of-this-test-mesh"
NO_PROXY = [("grpc.enable_http_proxy", 0)]
ECHO = ("probe__echo", {"text": "a"})


@pytest.fixture(scope="module")
def mesh(new_mesh, tmp_path_factory):
    project = project_with(tmp_path_factory.mktemp("context"), CONFIG, ["small"])
    with new_mesh(project, BACKSTAY_SERVICE_TOKEN=SERVICE_TOKEN) as mesh:
        yield mesh


def records_of(mesh, run):
    """What the log says of each of the run's requests."""
    request, events = ReadSessionRequest(session_id=run.session_id), []
    metadata = [("authorization", f"Bearer {SERVICE_TOKEN}")]
    with grpc.insecure_channel(mesh.address("session-store"), NO_PROXY) as channel:
        while True:
            page = StoreServiceStub(channel).ReadSession(request, metadata=metadata, timeout=20)
            events += page.events
            if page.last:
                break
            request.after = events[-1].sequence
    return [
        event.model_requested
        for event in events
        if event.run_id == run.id and event.HasField("model_requested")
    ]


def as_sent(request):
    return json.dumps(request, separators=(",", ":"), ensure_ascii=False).encode()


def test_old_turns_leave_whole_and_in_strides(mesh, model):
    session, scripts = {"sessionId": mesh.admin.new_session()}, []
    for _ in range(60):
        scripts.append(model.script(calls(ECHO), says("Done.")))
        run = mesh.admin.start(scripts[-1].tag, "own.small", **session)
        assert run.result()["status"] == "completed"

    tags, firsts = [script.tag for script in scripts], []
    for number, script in enumerate(scripts):
        request = script.requests[0]
        assert len(as_sent(request)) < 3 * 4000
        *earlier, _ = conversation(request)
        first = number - len(earlier) // 4
        assert [text for _, text in earlier[::4]] == tags[first:number]
        firsts.append(first)
    moves = [after - before for before, after in pairwise(firsts) if after != before]
    assert len(moves) >= 3
    assert min(moves) >= 3  # So most requests begin as the one before did.
    assert records_of(mesh, run)[0].context.turns_left_out == firsts[-1]


def test_a_message_that_cannot_fit_is_never_sent(mesh, model):
    script = model.script(says("Never"))

    run = mesh.admin.start(script.tag + "." * 40_000, "own.small")

    assert outline(run.events()) == ["run.started", "run.failed CONTEXT_OVERFLOW"]
    assert not script.requests


def test_each_attempt_is_on_record_while_the_provider_has_it(mesh, model):
    opening = model.script(fails(503), says("Hi."))
    first = mesh.admin.start(opening.tag, "own.small")
    earlier = first.events()

    run = held_run(mesh.admin, model, "own.small", sessionId=first.session_id)

    (record,) = records_of(mesh, run)
    context, egress = record.context, record.egress
    assert context.tool_keys == ["probe.echo", "probe.look", "probe.notify"]
    assert context.history_from == earlier[0]["sequence"]
    assert context.history_through == earlier[-1]["sequence"]
    assert (egress.deployment, egress.endpoint, egress.model) == ("small", model.url, "small")
    assert egress.request_bytes == int(run.script.headers[0]["content-length"])
    assert [each.context.request_digest for each in records_of(mesh, first)] == [
        hashlib.sha256(as_sent(request)).digest() for request in opening.requests
    ]
    run.gate.set()


def test_nothing_is_sent_when_its_record_cannot_be_stored(mesh, model):
    session_id, script = mesh.admin.new_session(), model.script(says("Never"))
    mesh.sql(f"""ALTER TABLE session_store.events
        ADD CHECK (session_id <> '{session_id}' OR kind <> 'model_requested')""")

    run = mesh.admin.start(script.tag, sessionId=session_id)

    assert run.result()["status"] == "failed"
    assert not script.requests


def test_history_read_back_from_the_log_is_what_was_in_memory(mesh, model):
    admin, long_text = mesh.admin, "é\x00" * 150_000  # Several pages of the log.
    session = {"sessionId": admin.new_session()}
    turns = [
        ("probe.chat", calls({"reasoning": "Hm."}, (*ECHO, "0"), ("x y", "{")), says(long_text)),
        ("probe.chat", calls((*ECHO, "0")), says("Half", finish="length")),
        ("kit.classify", says("No JSON"), says('{"team": "billing", "confidence": 1}')),
        ("probe.chat", calls(ECHO), fails(400)),
        ("probe.chat", calls(("probe__echo", {"text": long_text[:100_000]})), says("Done.")),
    ]
    for operation, *replies in turns:
        admin.start(model.script(*replies).tag, operation, **session).events()
    cancelled = held_run(admin, model, **session)
    admin.start("Never sent", **session).cancel()
    cancelled.cancel()
    # A refused message leaves no turn, so this one can be asked twice of the same history.
    script = model.script(fails(400), calls((*ECHO, "0")), says("Done."))
    warm = admin.start(script.tag, **session)
    warm.events()

    mesh.restart("agent-server", how=signal.SIGTERM)
    eventually(lambda: admin.get("/health/ready").is_success)
    cold = admin.start(script.tag, **session)

    assert cold.result()["status"] == "completed"
    assert [role for role, _ in conversation(script.requests[0])].count("user") == 8
    assert script.requests[1] == script.requests[0]
    digests = [records_of(mesh, run)[0].context.request_digest for run in (warm, cold)]
    assert digests[0] == digests[1]
