"""Reaching Temporal, as the doctor reports it."""

import asyncio
import ssl
from contextlib import suppress

import pytest

from backstay.local.child import free_port
from backstay.local.services import Service, environment_for
from backstay.shared.secret_names import TEMPORAL_API_KEY
from tests.operations.certificates import Authority
from tests.operations.tools import backstay


def finding(**settings):
    variables = {f"BACKSTAY_TEMPORAL_{name.upper()}": value for name, value in settings.items()}
    (line,) = (
        each for each in backstay("doctor", **variables)[1].splitlines() if "temporal:" in each
    )
    return line


def test_only_the_agent_server_gets_the_key():
    holders = [each for each in Service if environment_for(each, {TEMPORAL_API_KEY: "key"}, ())]

    assert holders == [Service.AGENT_SERVER]


@pytest.mark.slow
def test_the_doctor_names_what_is_wrong(temporal, tmp_path):
    address = temporal.address

    assert finding(address=address).startswith("ok")
    assert "elsewhere is not found" in finding(address=address, namespace="elsewhere")
    assert "cannot be used" in finding(address=f"127.0.0.1:{free_port()}")
    assert "cannot be used" in finding(address=address, api_key="never-in-the-clear")
    assert "BACKSTAY_TEMPORAL_CA cannot be read" in finding(address=address, ca=tmp_path / "none")


@pytest.mark.slow
async def test_mutual_tls(temporal, tmp_path):
    """The development server has no TLS, so it stands behind a proxy that does."""
    authority = Authority(tmp_path)
    (*own, ca), (certificate, key, _) = authority.issue().values(), authority.issue().values()
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=ca)
    context.load_cert_chain(*own)
    context.verify_mode = ssl.CERT_REQUIRED
    context.set_alpn_protocols(["h2"])

    async def copy(reader, writer):
        with suppress(OSError):
            while data := await reader.read(65536):
                writer.write(data)
        writer.close()

    async def relay(reader, writer):
        answers, requests = await asyncio.open_connection(*temporal.address.split(":"))
        await asyncio.gather(copy(reader, requests), copy(answers, writer))

    async def verdict(**files):
        return (await asyncio.to_thread(finding, address=f"127.0.0.1:{port}", **files)).split()[0]

    async with await asyncio.start_server(relay, "127.0.0.1", port := free_port(), ssl=context):
        assert await verdict(ca=ca, certificate=certificate, key=key, api_key="a-secret") == "ok"
        assert await verdict(ca=ca) == "fault"
        assert (
            await verdict(ca=Authority(tmp_path).path, certificate=certificate, key=key) == "fault"
        )
