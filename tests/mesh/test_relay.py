"""Calls that share a stream keep their own credentials and fates."""

from queue import SimpleQueue

from backstay.agent.v1.sessions_pb2 import CreateSessionResponse
from backstay.internal.relay.v1.relay_pb2 import RelayedCall, RelayRequest
from backstay.internal.relay.v1.relay_pb2_grpc import RelayServiceStub
from backstay.shared.rpc.channel import bearer
from tests.gateway.rpcs import RPCS, channel_to, service_token


def test_each_call_is_judged_by_its_own_credential(mesh, member):
    calls = [
        ("CreateSession", member.token, b""),
        ("CreateSession", service_token(mesh), b""),
        ("CreateSession", member.token, b"\xff"),
        ("ListActors", member.token, b""),
        ("WatchRun", member.token, b""),
    ]
    request, requests, answers = RelayRequest(), SimpleQueue(), {}
    for number, (name, token, data) in enumerate(calls):
        call = {"method": RPCS[name].full_name, "authorization": f"Bearer {token}", "request": data}
        request.calls.append(RelayedCall(number=number, **call))
    requests.put(request)

    with channel_to(mesh.address("agent-server")) as channel:
        responses = RelayServiceStub(channel).Relay(
            iter(requests.get, None), metadata=bearer(service_token(mesh)), timeout=20
        )
        while len(answers) < len(calls):
            answers |= {each.number: each for each in next(responses).answers}
        requests.put(None)

    assert CreateSessionResponse.FromString(answers[0].response).session_id
    assert [answers[number].error.code for number in range(1, 5)] == [
        *("UNAUTHENTICATED", "INVALID_INPUT", "FORBIDDEN", "RUNTIME_UNAVAILABLE")
    ]
