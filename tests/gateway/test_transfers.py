"""A download, while the connection to the service behind the gateway is lost."""

from contextlib import asynccontextmanager

import grpc
import httpx
import pytest
from starlette.applications import Starlette
from starlette.routing import Route

from backstay.agent.v1 import artifacts_pb2_grpc
from backstay.agent.v1.artifacts_pb2 import Artifact, DownloadArtifactResponse
from backstay.errors import BackstayError, Code
from backstay.shared.rpc.channel import connect
from backstay.statuses import to_status
from gateway.services import AnyOf
from gateway.transfers import Transfers
from tests.support.settings import caller_settings

LOST = (grpc.StatusCode.UNAVAILABLE, "Stream removed (GOAWAY received)")


class Replica(artifacts_pb2_grpc.ArtifactServiceServicer):
    """Each call takes the next script, of parts to send and a status to end with."""

    def __init__(self, scripts):
        self.scripts = scripts

    async def DownloadArtifact(self, request, context):  # noqa: N802
        for step in self.scripts.pop(0):
            if isinstance(step, tuple):
                await context.abort(*step)
            yield DownloadArtifactResponse(artifact=Artifact(artifact_id="a"), data=step)


@asynccontextmanager
async def gateway_before(scripts):
    server = grpc.aio.server()
    artifacts_pb2_grpc.add_ArtifactServiceServicer_to_server(Replica(scripts), server)
    address = f"127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}"
    await server.start()
    try:
        async with connect(address, caller_settings("s" * 32)) as peer:
            transfers = Transfers(AnyOf({"agent-server": peer}, ["agent-server"]), peer)
            app = Starlette(routes=[Route("/{artifact_id}", transfers.download)])
            async with httpx.AsyncClient(
                transport=httpx.ASGITransport(app),
                base_url="http://gateway",
                headers={"Authorization": "Bearer token"},
            ) as client:
                yield client
    finally:
        await server.stop(None)


@pytest.mark.parametrize("parts", [[b""], [b"One, ", b"two."]], ids=["empty", "in parts"])
async def test_one_that_is_lost_before_its_first_byte_begins_again(parts):
    async with gateway_before([[LOST], [LOST], parts]) as client:
        response = await client.get("/a")

    assert (response.status_code, response.content) == (200, b"".join(parts))


async def test_a_services_own_refusal_is_passed_on():
    refusal = to_status(BackstayError(Code.RUNTIME_UNAVAILABLE, "The bucket is away."), "id")

    async with gateway_before([[refusal], [b"Never sent."]]) as client:
        with pytest.raises(BackstayError, match="bucket is away"):
            await client.get("/a")
