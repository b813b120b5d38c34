"""OpenTelemetry traces. Without an endpoint nothing is imported, and each function does nothing.

Spans hold ids, keys and codes. They never hold an exception's text, which may quote a payload.
"""

import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

from backstay.errors import BackstayError, Code

_ENDPOINT_VARIABLES = ("OTEL_EXPORTER_OTLP_ENDPOINT", "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT")
# These belong to no one request. A stream carries a traceparent in each of its items instead.
_UNTRACED_RPCS = (
    "Relay",
    "Commit",
    "Follow",
    "Heartbeat",
    "WatchNudges",
    "ReadDirectory",
    "Check",
    "Watch",
)
_NOTHING = nullcontext()

_tracer: Any = None


@contextmanager
def exporting(service: str) -> Iterator[None]:
    global _tracer
    if not any(map(os.environ.get, _ENDPOINT_VARIABLES)):
        yield
        return
    from opentelemetry import trace
    from opentelemetry.sdk.resources import SERVICE_NAME, Resource
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor

    from backstay.shared.span_export import DiscreetExporter

    name = os.environ.get("OTEL_SERVICE_NAME") or f"backstay-{service}"
    provider = TracerProvider(resource=Resource.create({SERVICE_NAME: name}))
    provider.add_span_processor(BatchSpanProcessor(DiscreetExporter(timeout=3)))
    trace.set_tracer_provider(provider)  # So that a tool's own spans join the run's trace.
    _tracer = provider.get_tracer("backstay")
    try:
        yield
    finally:
        provider.shutdown()


def is_on() -> bool:
    return _tracer is not None


def span(name: str, parent: str | None = None, **facts: str) -> AbstractContextManager[None]:
    """A child of the current span, or of the traceparent `parent`. An empty one starts a trace."""
    return _span(name, parent, facts) if _tracer else _NOTHING


def note(**facts: str) -> None:
    """Add to the current span."""
    if _tracer:
        from opentelemetry import trace

        trace.get_current_span().set_attributes(_attributes(facts))


def past_span(name: str, parent: str, began_ns: int, **facts: str) -> None:
    """A span that ends now, for one item of a batch."""
    _tracer.start_span(
        name, _context(parent), attributes=_attributes(facts), start_time=began_ns
    ).end()


def traceparent() -> str:
    if not _tracer:
        return ""
    carrier: dict[str, str] = {}
    _propagator().inject(carrier)
    return carrier.get("traceparent", "")


def client_interceptors() -> list[Any]:
    if not _tracer:
        return []
    from opentelemetry.instrumentation import grpc

    instrumentation: Any = grpc
    # The first is the unary one. The others would wrap every item of every stream.
    return list(instrumentation.aio_client_interceptors(filter_=_is_traced)[:1])


def server_interceptors() -> list[Any]:
    if not _tracer:
        return []
    from opentelemetry.instrumentation import grpc

    instrumentation: Any = grpc
    return [instrumentation.aio_server_interceptor(filter_=_is_traced)]


@contextmanager
def _span(name: str, parent: str | None, facts: dict[str, str]) -> Iterator[None]:
    from opentelemetry.trace import StatusCode

    with _tracer.start_as_current_span(
        name,
        None if parent is None else _context(parent),
        attributes=_attributes(facts),
        record_exception=False,
        set_status_on_exception=False,
    ) as current:
        try:
            yield
        except Exception as error:
            code = error.code if isinstance(error, BackstayError) else Code.INTERNAL.value
            current.set_status(StatusCode.ERROR, code)
            raise


def _is_traced(call: Any) -> bool:
    method = call.method if isinstance(call.method, str) else call.method.decode()
    return method.rpartition("/")[2] not in _UNTRACED_RPCS


def _attributes(facts: dict[str, str]) -> dict[str, str]:
    return {f"backstay.{name}": value for name, value in facts.items()}


def _context(parent: str) -> Any:
    return _propagator().extract({"traceparent": parent})


def _propagator() -> Any:
    from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

    return TraceContextTextMapPropagator()
