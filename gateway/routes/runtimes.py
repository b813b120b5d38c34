"""The runs of the document and speech services, and the routes that are WebSockets."""

from dataclasses import dataclass, replace

from google.protobuf.descriptor import MethodDescriptor

from backstay.speech.v1 import live_pb2, speech_pb2
from gateway.routes import runs
from gateway.routes.route import Route, rpcs_of
from gateway.services import DOCUMENTS, RUNTIMES, SPEECH

_SERVICES = {"document": DOCUMENTS, "speech": SPEECH}
_FOLLOWING = {"GetRun", "GetRunResult", "CancelRun", "GetTrajectory", "GetRunUsage"}


@dataclass(frozen=True)
class Socket:
    """A WebSocket onto a bidirectional RPC. `gateway.sockets` says what its messages need."""

    path: str
    rpc: MethodDescriptor
    service: str


def _under(runtime: str, path: str) -> str:
    return path.replace("/api/agent/", f"/api/{runtime}/")


def _of_runtime(runtime: str, route: Route) -> Route:
    """Only its own service starts a run, but any can follow or cancel it."""
    own, events = _SERVICES[runtime], EVENTS_PATHS[runtime]
    route = replace(route, path=_under(runtime, route.path), qualifier=runtime.title())
    if route.rpc.name in _FOLLOWING:
        return replace(route, services=tuple(dict.fromkeys((own, *RUNTIMES))))
    links = {"eventsUrl": lambda run: events.format(run_id=run["runId"])}
    return replace(route, services=(own,), links=links)


EVENTS_PATHS = {runtime: _under(runtime, runs.EVENTS_PATH) for runtime in _SERVICES}
ROUTES = [
    _of_runtime(runtime, route)
    for runtime in _SERVICES
    for route in runs.ROUTES
    if route.rpc.name in ("CreateRun", *_FOLLOWING)
]
_SPEECH, _LIVE = rpcs_of(speech_pb2), rpcs_of(live_pb2)
ROUTES.append(
    Route(
        "POST",
        "/api/speech/live-sessions",
        _LIVE["CreateLiveSession"],
        "Make a short-lived token for talking with an agent, on the socket /api/speech/live.",
        status=201,
        required=("operation_key",),
        services=(SPEECH,),
    )
)
SOCKETS = [
    Socket("/api/speech/transcribe", _SPEECH["Transcribe"], SPEECH),
    Socket("/api/speech/dictate", _SPEECH["Dictate"], SPEECH),
    Socket("/api/speech/synthesize", _SPEECH["Synthesize"], SPEECH),
    Socket("/api/speech/live", _LIVE["Converse"], SPEECH),
]
