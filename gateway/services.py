"""Which service takes a call. One that is absent or down fails only what it alone can serve."""

import asyncio
from collections.abc import Mapping, Sequence
from typing import Any

import grpc
from google.protobuf.descriptor import MethodDescriptor
from google.protobuf.message import Message

from backstay.errors import BackstayError, Code
from backstay.shared.rpc.channel import Metadata, Peer
from backstay.shared.rpc.relay import Relay

DOCUMENTS, SPEECH = "document-service", "speech-service"
RUNTIMES = ("agent-server", DOCUMENTS, SPEECH)

_RESTART_SECONDS = 8  # Within the deadline of a call.


class AnyOf:
    """The first of some services that is up."""

    def __init__(self, services: Mapping[str, Peer], names: Sequence[str]) -> None:
        self._name = names[0].replace("-", " ")
        self._peers = [services[name] for name in names if name in services]
        self._relays = [Relay(peer) for peer in self._peers]

    async def peer(self) -> Peer:
        """It waits out a restart."""
        return self._peers[await self._first_up()]

    async def call(self, method: MethodDescriptor, request: Message, credential: Metadata) -> Any:
        return await self._relays[await self._first_up()].call(method, request, credential)

    async def _first_up(self) -> int:
        if not self._peers:
            message = (
                f"This installation has no {self._name}. "
                "Install its extra, or give the gateway its address."
            )
            raise BackstayError(Code.RUNTIME_UNAVAILABLE, message, retryable=False)
        deadline = asyncio.get_running_loop().time() + _RESTART_SECONDS
        while asyncio.get_running_loop().time() < deadline:
            for place, peer in enumerate(self._peers):
                if peer.channel.get_state(try_to_connect=True) is grpc.ChannelConnectivity.READY:
                    return place
            await asyncio.sleep(0.01)
        raise BackstayError(Code.RUNTIME_UNAVAILABLE, f"The {self._name} does not answer.")
