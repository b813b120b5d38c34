"""Traces into a real OTLP receiver, and metrics through Prometheus's own parser."""

import httpx
import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.support.api import Run, answer
from tests.support.collector import Collector
from tests.support.scripted_model import calls, fails, says
from tests.support.waiting import eventually
from tests.support.work_items import decide

TRACE_ID = "0af7651916cd43dd8448eb211c80319c"
MARKER = "private-marker"


@pytest.fixture(scope="module")
def observed(new_mesh, model, probe_dir):
    """A mesh that has served one run, with a failed attempt, an approval and a command."""
    (probe_dir / f"{MARKER}.go").touch()
    script = model.script(fails(500, MARKER), calls(("probe__pay", {"key": MARKER})), says(MARKER))
    with (
        Collector() as collector,
        new_mesh(
            OTEL_EXPORTER_OTLP_ENDPOINT=collector.endpoint,
            OTEL_BSP_SCHEDULE_DELAY=50,
            BACKSTAY_MONITOR_LISTEN="127.0.0.1:0",
        ) as mesh,
    ):
        created = mesh.admin.post(
            "/api/agent/runs",
            json={"operationKey": "probe.chat", "input": {"message": f"{script.tag} {MARKER}"}},
            headers={"Idempotency-Key": MARKER, "traceparent": f"00-{TRACE_ID}-{'1' * 16}-01"},
        )
        mesh.run, mesh.spans = Run(mesh.admin, answer(created, 202)), collector.spans
        answer(decide(mesh.admin, mesh.run.wait_for("approval.required"), "approved"))
        assert mesh.run.result()["status"] == "completed"
        assert mesh.admin.get(f"/api/agent/runs/{MARKER}").status_code == 404
        yield mesh


def monitor(mesh, service, path):
    (port,) = eventually(
        lambda: [
            record["port"]
            for record in mesh.log_records()
            if (record["service"], record["message"]) == (service, "monitoring")
        ]
    )
    return httpx.get(f"http://127.0.0.1:{port}{path}", trust_env=False)


def test_one_trace_spans_the_mesh_and_outlasts_a_wait(observed):
    def lineages():
        spans = {s.span_id: (name, s) for name, s in observed.spans if s.trace_id.hex() == TRACE_ID}
        found = set()
        for service, span in spans.values():
            names = []
            while span:
                names.insert(
                    0, span.name.rpartition(".")[2] if "Service/" in span.name else span.name
                )
                span = spans.get(span.parent_span_id, (None, None))[1]
            found.add((service.removeprefix("backstay-"), *names))
        return found

    admission = ("POST /api/agent/runs", "RunService/CreateRun")
    call = (*admission, "run", "ToolService/CallTool")
    wanted = {
        ("gateway", "POST /api/agent/runs"),
        ("session-store", *admission, "commit admit"),
        ("agent-server", *admission, "run", "model attempt"),
        ("session-store", *admission, "run", "commit append"),
        ("tool-host", *call, "tool probe.pay"),
        ("session-store", *call, "commit finish_command"),
    }
    eventually(lambda: wanted <= lineages())
    assert MARKER not in str(observed.spans)


@pytest.mark.parametrize(
    ("service", "name", "labels", "value"),
    [
        ("gateway", "http_seconds_count", {"route": "POST /api/agent/runs"}, 1),
        ("gateway", "http_errors_total", {"code": "NOT_FOUND"}, 1),
        ("agent-server", "model_attempt_seconds_count", {"deployment": "scripted"}, 3),
        ("agent-server", "run_slots", {"state": "free"}, 1000),
        ("tool-host", "tool_seconds_count", {"tool": "probe.pay"}, 1),
        ("session-store", "runs_ended_total", {"status": "completed", "code": ""}, 1),
        ("session-store", "backlog", {"kind": "queued_run"}, 0),
        ("memory-service", "rpc_seconds_count", {"rpc": "CreateMemory"}, 0),
    ],
)
def test_metrics_count_what_happened_and_name_no_request(observed, service, name, labels, value):
    text = monitor(observed, service, "/metrics").text

    samples = [each for family in text_string_to_metric_families(text) for each in family.samples]
    found = [
        each.value for each in samples if (each.name, each.labels) == (f"backstay_{name}", labels)
    ]
    assert found == [value]
    assert MARKER not in text
    assert observed.run.id not in text
    for probe in ("live", "ready"):
        assert monitor(observed, service, f"/health/{probe}").status_code == 200
