"""The rules at the socket. Names come from a table, and only the test's own server can be reached.

So even if the guard were broken, nothing would be sent anywhere else.
"""

import socket
import ssl

import pytest
from aiohttp.abc import AbstractResolver
from cryptography import x509

from backstay.errors import Code
from backstay.sdk import NetworkRefused
from backstay.shared.models import (
    REQUEST_TAIL,
    AttemptFailed,
    ModelClient,
    request_head,
    user_message,
)
from backstay.shared.models.probe import probe
from backstay.shared.network.connections import Connections
from backstay.shared.release import Deployment
from tests.models.asking import ask, failure
from tests.operations.certificates import Authority
from tests.support.scripted_model import ScriptedModel, fails, says
from tool_host.http import CallClient

PUBLIC, METADATA, LOOPBACK = "93.184.216.34", "169.254.169.254", "127.0.0.1"


class Network(AbstractResolver):
    def __init__(self, server):
        self.names, self.looked_up, self.dialled = {}, [], []
        self.server = server.server_address
        self.connections = Connections(self, self._new_socket)
        self.client = ModelClient(self.connections)

    def url(self, host, scheme="http"):
        return f"{scheme}://{host}:{self.server[1]}/v1"

    async def resolve(self, host, port=0, family=0):
        self.looked_up.append(host)
        rest = {"hostname": host, "port": port, "proto": 0, "flags": socket.AI_NUMERICHOST}
        return [
            {"host": each, "family": socket.AF_INET6 if ":" in each else socket.AF_INET, **rest}
            for each in self.names[host]
        ]

    async def close(self):
        pass

    def _new_socket(self, target):
        self.dialled.append(target[4][0])
        if target[4] != self.server:
            raise ConnectionRefusedError
        return socket.socket(*target[:3])


@pytest.fixture
async def network(model):
    network = Network(model)
    async with network.client:
        yield network


@pytest.mark.parametrize(
    ("scheme", "addresses", "why"),
    [
        ("https", [METADATA], "metadata"),
        ("https", [f"::ffff:{METADATA}", "fe80::1", "fd00:ec2::254"], "metadata"),
        ("http", [PUBLIC], "needs HTTPS"),
    ],
)
async def test_a_listed_name_is_refused_for_its_address(network, scheme, addresses, why):
    network.names["api.test"] = addresses

    url = network.url("api.test", scheme)
    error = await failure(network.client, url, allowed_hosts=("api.test",))

    assert (error.code, error.retryable, network.dialled) == (Code.EGRESS_REFUSED, False, [])
    assert why in error.message


async def test_a_public_address_is_dialled_only_when_listed(network):
    network.names["api.test"], url = [PUBLIC], network.url("api.test", "https")

    assert (await failure(network.client, url)).code == Code.EGRESS_REFUSED
    assert network.dialled == []
    for entry in ("api.test", f"{PUBLIC}/32"):
        error = await failure(network.client, url, allowed_hosts=(entry,))
        assert error.code == Code.PROVIDER_UNAVAILABLE
    assert network.dialled == [PUBLIC, PUBLIC]


async def test_a_sensitive_request_is_refused_where_another_may_go(network):
    network.names["api.test"], url = [PUBLIC], network.url("api.test", "https")
    deployment = Deployment(name="main", endpoint=url, model="m", allowed_hosts=("api.test",))
    body = request_head(deployment, "", [], None) + user_message("Hi") + REQUEST_TAIL

    with pytest.raises(AttemptFailed, match="PROVIDER_UNAVAILABLE"):
        await network.client.stream(deployment, body, print)
    with pytest.raises(AttemptFailed, match=r"EGRESS_REFUSED.*sensitive"):
        await network.client.stream(deployment, body, print, sensitive=True)
    assert network.dialled == [PUBLIC]


async def test_only_the_allowed_addresses_of_a_name_are_dialled(network, model):
    network.names["models.test"] = [METADATA, PUBLIC, LOOPBACK]

    await ask(network.client, network.url("models.test"), model.script(says("Hi.")).tag)

    assert (network.looked_up, network.dialled) == (["models.test"], [LOOPBACK])


async def test_what_the_url_gives_away_is_refused_without_a_lookup(network):
    for host in (METADATA, "2852039166", f"[::ffff:{METADATA}]", "metadata", f"a:b@{LOOPBACK}"):
        assert (await failure(network.client, network.url(host))).code == Code.EGRESS_REFUSED
    assert network.looked_up == network.dialled == []


async def test_a_redirect_is_not_followed(network, model):
    script = model.script(fails(307, headers={"location": f"{model.url}/chat/completions"}))

    error = await failure(network.client, model.url, script.tag)

    assert "Redirects are not followed" in error.message
    assert len(script.requests) == 1


async def test_the_probe_goes_the_same_way(network):
    network.names["models.test"] = [METADATA]
    deployment = Deployment(name="main", endpoint=network.url("models.test"), model="m")

    verdict = await probe(network.client, deployment, 20)

    assert (verdict.state, network.dialled) == ("unready", [])
    assert "metadata" in verdict.detail


async def test_a_pooled_connection_serves_only_the_policy_that_judged_it(network, model):
    network.names["stock.test"] = [LOOPBACK]
    script = model.script(says("One."), says("Two."))

    def post(*allowlists):
        http = CallClient(network, allowlists, is_async=True)()
        body = {"messages": [{"role": "user", "content": script.tag}]}
        return http.post(f"{network.url('stock.test')}/chat/completions", json=body)

    for _ in range(2):
        assert (await post(("127.0.0.0/8",))).status_code == 200
    for allowlists in ([("10.0.0.0/8",)], [("127.0.0.0/8",), ()]):
        with pytest.raises(NetworkRefused, match="allowlist"):
            await post(*allowlists)

    assert (network.dialled, len(script.requests)) == ([LOOPBACK], 2)


async def test_a_private_authority_is_trusted_for_its_own_deployment_and_name(tmp_path):
    authority, other = Authority(tmp_path), Authority(tmp_path)
    files = authority.issue(names=[x509.DNSName("models.test")])
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(files["BACKSTAY_TLS_CERTIFICATE"], files["BACKSTAY_TLS_KEY"])
    server = ScriptedModel()
    server.socket = context.wrap_socket(server.socket, True, do_handshake_on_connect=False)
    network = Network(server)
    network.names = {"models.test": [LOOPBACK], "wrong.test": [LOOPBACK], "far.test": [PUBLIC]}
    pem, script = authority.path.read_text(), server.script(says("Private."))

    with server:
        async with network.client as client:
            url = network.url("models.test", "https")
            assert (await ask(client, url, script.tag, ca_certificates=pem)).text == "Private."
            for host, trusted in (
                ("models.test", None),
                ("models.test", other.path.read_text()),
                ("wrong.test", pem),
            ):
                error = await failure(client, network.url(host, "https"), ca_certificates=trusted)
                assert "certificate" in error.message
            far = network.url("far.test", "https")
            error = await failure(client, far, ca_certificates=pem, allowed_hosts=("far.test",))

    assert (error.code, set(network.dialled)) == (Code.EGRESS_REFUSED, {LOOPBACK})
