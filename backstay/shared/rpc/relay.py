"""Unary calls to another service, of which those that are close in time share a stream.

A stream takes calls only for a moment, and the channel gives each new one to the next replica. So
load still spreads, new replicas are found, and one that stops is soon left alone.
"""

import asyncio
import itertools
from collections import deque
from typing import Any

import grpc
from google.protobuf.descriptor import MethodDescriptor
from google.protobuf.message import Message
from google.protobuf.message_factory import GetMessageClass

from backstay.internal.relay.v1.relay_pb2 import RelayedAnswer, RelayedCall, RelayRequest
from backstay.internal.relay.v1.relay_pb2_grpc import RelayServiceStub
from backstay.shared import tracing
from backstay.shared.rpc.channel import Metadata, Peer, ReplicaLost
from backstay.shared.rpc.multiplexing import one_message_of
from backstay.shared.tasks import spawn
from backstay.statuses import from_message, from_rpc_error, to_message

_TAKING_SECONDS = 0.1
_MOST_CALLS = 64


class Relay:
    def __init__(self, peer: Peer) -> None:
        self.peer = peer
        self._stream: _Stream | None = None

    async def call(
        self, method: MethodDescriptor, request: Message, credential: Metadata | None = None
    ) -> Any:
        """Waits for a replica, however long. `credential` replaces our own."""
        if self._stream is None or not self._stream.taking:
            self._stream = _Stream(self.peer)
        ((_, authorization),) = credential or self.peer.credential
        answer = await self._stream.call(
            RelayedCall(
                method=method.full_name,
                request=request.SerializeToString(),
                authorization=authorization,
                traceparent=tracing.traceparent(),
            )
        )
        if answer is None:
            raise ReplicaLost
        if answer.HasField("error"):
            refusal = from_message(answer.error)
            if answer.HasField("retry_after_seconds"):
                refusal.retry_after = answer.retry_after_seconds
            raise refusal
        return GetMessageClass(method.output_type).FromString(answer.response)


class _Stream:
    def __init__(self, peer: Peer) -> None:
        self.taking = True
        self._numbers = itertools.count(1)
        self._waiting: dict[int, asyncio.Future[RelayedAnswer | None]] = {}
        self._unsent: deque[RelayedCall] = deque()
        self._dropped: list[int] = []
        self._due = asyncio.Event()
        stub = RelayServiceStub(peer.channel)
        self._rpc = stub.Relay(metadata=peer.credential, wait_for_ready=True)
        spawn(self._receive())
        asyncio.get_running_loop().call_later(_TAKING_SECONDS, self._stop_taking)

    async def call(self, call: RelayedCall) -> RelayedAnswer | None:
        number = call.number = next(self._numbers)
        self._waiting[number] = asyncio.get_running_loop().create_future()
        self._unsent.append(call)
        self._due.set()
        self.taking &= number < _MOST_CALLS
        try:
            return await self._waiting[number]
        except asyncio.CancelledError:
            self._unsent = deque(each for each in self._unsent if each is not call)
            self._dropped.append(number)
            self._due.set()
            raise
        finally:
            del self._waiting[number]
            self._end_if_spent()

    def _stop_taking(self) -> None:
        self.taking = False
        self._end_if_spent()

    def _end_if_spent(self) -> None:
        if not (self.taking or self._waiting):
            self._rpc.cancel()

    async def _send(self) -> None:
        while await self._due.wait():
            request = RelayRequest(calls=one_message_of(self._unsent))
            if not self._unsent:
                self._due.clear()
            request.dropped_numbers.extend(self._dropped)
            self._dropped.clear()
            await self._rpc.write(request)

    async def _receive(self) -> None:
        sender, refusal = asyncio.create_task(self._send()), None
        try:
            async for response in self._rpc:
                for answer in response.answers:
                    self.taking &= not answer.error.retryable  # A retry goes to the next replica.
                    waiter = self._waiting.get(answer.number)
                    if waiter and not waiter.done():
                        waiter.set_result(answer)
        except grpc.RpcError as failure:
            # Only a service's own errors have an id. gRPC has many words for a lost connection.
            if (error := from_rpc_error(failure)).request_id:
                refusal = RelayedAnswer(error=to_message(error, error.request_id))
        finally:
            self.taking = False
            for waiter in self._waiting.values():
                if not waiter.done():
                    waiter.set_result(refusal)
            # Whatever stopped the sender has reached this reader too.
            sender.cancel()
            await asyncio.gather(sender, return_exceptions=True)
