"""Carries tool calls to the tool hosts. Calls that are close in time share a stream.

A stream takes calls only for a moment, and the channel gives each new one to the next host. So
load still spreads, new hosts are found, and one that stops is soon left alone.
"""

import asyncio
import itertools
from collections import deque

import grpc

from backstay.internal.tools.v1 import tools_pb2_grpc
from backstay.internal.tools.v1.tools_pb2 import Answer, Call, CallToolsRequest
from backstay.shared.rpc.channel import Peer
from backstay.shared.rpc.multiplexing import one_message_of
from backstay.shared.tasks import spawn
from backstay.statuses import from_rpc_error, to_message

_TAKING_SECONDS = 0.1
_MOST_CALLS = 64


class ToolStreams:
    def __init__(self, tool_host: Peer) -> None:
        self._tool_host = tool_host
        self._stream: _Stream | None = None

    async def call(self, call: Call) -> Answer | None:
        """None if the host was lost. Cancelling this stops a query."""
        if self._stream is None or not self._stream.taking:
            self._stream = _Stream(self._tool_host)
        return await self._stream.call(call)


class _Stream:
    def __init__(self, tool_host: Peer) -> None:
        self.taking = True
        self._numbers = itertools.count(1)
        self._waiting: dict[int, asyncio.Future[Answer | None]] = {}
        self._unsent: deque[Call] = deque()
        self._dropped: list[int] = []
        self._due = asyncio.Event()
        stub = tools_pb2_grpc.ToolServiceStub(tool_host.channel)
        self._rpc = stub.CallTools(metadata=tool_host.credential, wait_for_ready=True)
        spawn(self._receive())
        asyncio.get_running_loop().call_later(_TAKING_SECONDS, self._stop_taking)

    async def call(self, call: Call) -> Answer | None:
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
            request = CallToolsRequest(calls=one_message_of(self._unsent))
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
                    self.taking &= not answer.HasField("error")  # A retry goes to the next host.
                    waiter = self._waiting.get(answer.number)
                    if waiter and not waiter.done():
                        waiter.set_result(answer)
        except grpc.RpcError as failure:
            # Only the host's own errors have an id. gRPC has several words for a lost connection.
            refusal = error if (error := from_rpc_error(failure)).request_id else None
        finally:
            self.taking = False
            for waiter in self._waiting.values():
                if not waiter.done():
                    waiter.set_result(refusal and Answer(error=to_message(refusal)))
            # Whatever stopped the sender has reached this reader too.
            sender.cancel()
            await asyncio.gather(sender, return_exceptions=True)
