"""A trajectory as an OpenTelemetry trace. Its ids come from the run's, so a repeat is the same."""

import uuid
from collections.abc import Sequence
from dataclasses import asdict
from datetime import datetime
from typing import Any

from opentelemetry.exporter.otlp.proto.grpc.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import SERVICE_NAME, Resource
from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.sdk.trace.export import SpanExportResult
from opentelemetry.sdk.util.instrumentation import InstrumentationScope
from opentelemetry.trace import SpanContext, Status, StatusCode

from backstay.client import RunInfo, TrajectoryStep

# A collector takes 4 MiB at a time by default.
_SPANS_AT_ONCE = 1000
_ROOT = 2**63  # No event has this sequence.

# Where OpenTelemetry has a name of its own. Any other field is `backstay.<field>`.
_ATTRIBUTES = {
    "model": "gen_ai.request.model",
    "input_tokens": "gen_ai.usage.input_tokens",
    "output_tokens": "gen_ai.usage.output_tokens",
    "tool_key": "gen_ai.tool.name",
    "tool_call_id": "gen_ai.tool.call.id",
    "error_code": "error.type",
}


def spans_of(run: RunInfo, steps: Sequence[TrajectoryStep]) -> list[ReadableSpan]:
    """One for the run, which has ended, and one for each step. A wait is under its tool call."""
    trace_id, resource = uuid.UUID(run.run_id).int, Resource({SERVICE_NAME: "backstay"})

    def span(name: str, span_id: int, parent: int | None, facts: dict[str, Any]) -> ReadableSpan:
        began, ended, code = facts.pop("started_at"), facts.pop("ended_at"), facts["error_code"]
        return ReadableSpan(
            name,
            SpanContext(trace_id, span_id, is_remote=False),
            None if parent is None else SpanContext(trace_id, parent, is_remote=False),
            resource,
            attributes={
                _ATTRIBUTES.get(field, f"backstay.{field}"): value
                for field, value in facts.items()
                if value not in (None, "", ())
            },
            status=Status(StatusCode.ERROR, code) if code else Status(),
            start_time=_nanoseconds(began),
            end_time=_nanoseconds(ended),
            instrumentation_scope=InstrumentationScope("backstay.trajectory"),
        )

    whole = asdict(run) | {"ended_at": steps[-1].ended_at, "error_code": steps[-1].error_code}
    whole["started_at"] = whole.pop("created_at")
    spans = [span(f"run {run.operation_key}", _ROOT, None, whole)]
    calls: dict[str | None, int] = {}
    for step in steps:
        facts = asdict(step)
        facts |= facts.pop("usage") or {}
        facts["usage_source"] = facts.pop("source", None)
        name = " ".join(filter(None, (step.kind, step.deployment or step.tool_key or step.node_id)))
        spans.append(span(name, step.sequence, calls.get(step.tool_call_id, _ROOT), facts))
        if step.kind == "tool-call":
            calls[step.tool_call_id] = step.sequence
    return spans


def send(spans: Sequence[ReadableSpan], endpoint: str) -> bool:
    """The standard `OTEL_EXPORTER_OTLP_*` variables give headers, certificates and the timeout."""
    exporter = OTLPSpanExporter(endpoint)
    try:
        return all(
            exporter.export(spans[start : start + _SPANS_AT_ONCE]) is SpanExportResult.SUCCESS
            for start in range(0, len(spans), _SPANS_AT_ONCE)
        )
    finally:
        exporter.shutdown()


def _nanoseconds(time: datetime) -> int:
    return round(time.timestamp() * 10**6) * 1000
