"""Every RPC in `protos/`, so that tests cover a new one by themselves."""

import json
from importlib import import_module
from pathlib import Path

import grpc
from google.protobuf.message_factory import GetMessageClass
from google.rpc.error_details_pb2 import ErrorInfo
from grpc_status import rpc_status

_PROTOS = Path(__file__).parents[2] / "protos"
_HOMES = {
    "backstay.admin": "agent-server",
    "backstay.agent": "agent-server",
    "backstay.memory": "memory-service",
    "backstay.speech": "speech-service",
    "backstay.internal.memory": "memory-service",
    "backstay.internal.relay": "agent-server",
    "backstay.internal.store": "session-store",
    "backstay.internal.tools": "tool-host",
}


def _descriptor(proto):
    module = ".".join(proto.relative_to(_PROTOS).with_suffix("").parts)
    return import_module(f"{module}_pb2").DESCRIPTOR


SERVICES = [
    service
    for proto in sorted(_PROTOS.rglob("*.proto"))
    for service in _descriptor(proto).services_by_name.values()
]
RPCS = {method.name: method for service in SERVICES for method in service.methods}
assert len(RPCS) == sum(len(service.methods) for service in SERVICES), "Two RPCs share a name."
INTERNAL = [name for name, rpc in RPCS.items() if rpc.full_name.startswith("backstay.internal.")]
# The usual mesh has no speech service, and these have no REST route: tests/speech covers them.
SPEECH = [name for name, rpc in RPCS.items() if rpc.full_name.startswith("backstay.speech.")]
PUBLIC = [name for name in RPCS if name not in (*INTERNAL, *SPEECH)]


def home(service):
    """The process that serves it."""
    return _HOMES[service.file.package.rpartition(".")[0]]


def channel_to(address):
    return grpc.insecure_channel(address, [("grpc.enable_http_proxy", 0)])


def service_token(mesh):
    return json.loads((mesh.data_dir / "secrets.json").read_text())["BACKSTAY_SERVICE_TOKEN"]


def call(mesh, token, name, data=None, /, *, metadata=(), **fields):
    """The first response to a request of these fields, or of the bytes in `data`."""
    rpc = RPCS[name]
    if data is None:
        data = GetMessageClass(rpc.input_type)(**fields).SerializeToString()
    if token is not None:
        metadata = [*metadata, ("authorization", f"Bearer {token}")]
    with channel_to(mesh.address(home(rpc.containing_service))) as channel:
        # On the wire, any call is a stream each way.
        method = channel.stream_stream(f"/{rpc.containing_service.full_name}/{name}")
        response = next(method(iter([data]), metadata=metadata, timeout=20))
    return GetMessageClass(rpc.output_type).FromString(response)


def error_info(failure):
    """Read by gRPC's own library, which also checks the details against the status."""
    (detail,) = rpc_status.from_call(failure).details
    info = ErrorInfo()
    assert detail.Unpack(info)
    assert info.domain == "backstay"
    assert info.metadata["retryable"] in ("true", "false")
    assert info.metadata["requestId"]
    return info


def rpc_refusal(*arguments, **fields):
    """The status and the code with which `call` fails, or None if it succeeds."""
    try:
        call(*arguments, **fields)
    except grpc.RpcError as failure:
        return failure.code().name, error_info(failure).reason
    return None
