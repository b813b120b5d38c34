"""The running services against the protos."""

import json
import threading

import grpc
import pytest
from google.protobuf.descriptor_pool import DescriptorPool
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import (
    ProtoReflectionDescriptorDatabase,
)

from backstay.agent.v1 import runs_pb2, runs_pb2_grpc
from tests.gateway.rpcs import (
    INTERNAL,
    PUBLIC,
    RPCS,
    SERVICES,
    call,
    channel_to,
    error_info,
    home,
    rpc_refusal,
    service_token,
)
from tests.support.scripted_model import says

UNAUTHENTICATED = ("UNAUTHENTICATED", "UNAUTHENTICATED")
STANDARD_SERVICES = {"grpc.health.v1.Health", "grpc.reflection.v1alpha.ServerReflection"}
PROCESSES = sorted({home(service) for service in SERVICES} - {"speech-service"})
RELAY = RPCS["Relay"].containing_service  # Every process has it.


def signatures(service):
    return [
        (
            *(rpc.name, rpc.client_streaming, rpc.server_streaming),
            *([field.name for field in side.fields] for side in (rpc.input_type, rpc.output_type)),
        )
        for rpc in service.methods
    ]


@pytest.mark.parametrize("process", PROCESSES)
def test_reflection_shows_a_process_its_own_services_and_no_others(mesh, process):
    own = {service.full_name: service for service in SERVICES if home(service) == process}
    own[RELAY.full_name] = RELAY

    with channel_to(mesh.address(process)) as channel:
        reflection = ProtoReflectionDescriptorDatabase(channel)
        pool = DescriptorPool(reflection)

        assert set(reflection.get_services()) == own.keys() | STANDARD_SERVICES
        for name, service in own.items():
            assert signatures(pool.FindServiceByName(name)) == signatures(service)


@pytest.mark.parametrize("process", PROCESSES)
def test_health_needs_no_credential_and_knows_each_service(mesh, process):
    own = [service.full_name for service in SERVICES if home(service) == process]

    with channel_to(mesh.address(process)) as channel:
        check = health_pb2_grpc.HealthStub(channel).Check
        for name in ("", "live", *own):
            status = check(health_pb2.HealthCheckRequest(service=name), timeout=20).status
            assert status == health_pb2.HealthCheckResponse.SERVING
        with pytest.raises(grpc.RpcError) as failure:
            check(health_pb2.HealthCheckRequest(service="backstay.Nothing"), timeout=20)
    assert failure.value.code() == grpc.StatusCode.NOT_FOUND


@pytest.mark.parametrize("name", INTERNAL)
def test_an_internal_rpc_refuses_all_but_the_service_token(mesh, name):
    for token in (None, mesh.admin.token, service_token(mesh)[:-1]):
        assert rpc_refusal(mesh, token, name) == UNAUTHENTICATED


def test_the_service_token_is_what_an_internal_rpc_takes(mesh):
    assert call(mesh, service_token(mesh), "ReadDirectory").release_digest


@pytest.mark.parametrize("name", PUBLIC)
def test_a_public_rpc_refuses_all_but_an_actors_token(mesh, member, name):
    for token in (None, "", member.token[:-1], service_token(mesh)):
        assert rpc_refusal(mesh, token, name) == UNAUTHENTICATED
    assert rpc_refusal(mesh, member.token, name) != UNAUTHENTICATED


@pytest.mark.parametrize("name", [*INTERNAL, *PUBLIC])
def test_a_request_that_is_not_protobuf_is_invalid_input(mesh, name):
    token = service_token(mesh) if name in INTERNAL else mesh.admin.token

    assert rpc_refusal(mesh, token, name, b"\xff\xff\xff") == ("INVALID_ARGUMENT", "INVALID_INPUT")
    assert rpc_refusal(mesh, None, name, b"\xff\xff\xff") == UNAUTHENTICATED


def test_an_error_carries_the_callers_request_id_and_whether_to_retry(mesh, member, model):
    gate = threading.Event()
    run = member.start(model.script(says("Late.", after=gate)).tag)

    with pytest.raises(grpc.RpcError) as failure:
        call(mesh, member.token, "GetRunResult", run_id=run.id, metadata=[("x-request-id", "r-7")])
    gate.set()

    info = error_info(failure.value)
    assert failure.value.code() == grpc.StatusCode.FAILED_PRECONDITION
    assert info.reason == "RUN_CONFLICT"
    assert dict(info.metadata) == {"retryable": "true", "requestId": "r-7"}


def test_the_generated_stubs_alone_do_the_whole_job(mesh, member, model):
    script = model.script(says("It is ", "blue."))
    options = {"metadata": [("authorization", f"Bearer {member.token}")], "timeout": 20}
    request = runs_pb2.CreateRunRequest(
        operation_key="probe.chat",
        input_json=json.dumps({"message": script.tag}).encode(),
        idempotency_key="only-stubs",
    )

    with channel_to(mesh.address("agent-server")) as channel:
        runs = runs_pb2_grpc.RunServiceStub(channel)
        run_id = runs.CreateRun(request, **options).run.run_id
        pages = runs.WatchRun(runs_pb2.WatchRunRequest(run_id=run_id), **options)
        events = [event for page in pages for event in page.events]
        result = runs.GetRunResult(runs_pb2.GetRunResultRequest(run_id=run_id), **options)

    assert "".join(event.output_delta.text for event in events) == "It is blue."
    assert events[-1].WhichOneof("kind") == "run_completed"
    assert json.loads(result.output_json) == {"text": "It is blue."}
    same = member.start(script.tag, key="only-stubs")
    assert same.id == run_id
    assert [event["sequence"] for event in same.events()] == [event.sequence for event in events]
