"""A real `grpc.aio` server on loopback, whose every call follows a script."""

import asyncio
from collections import defaultdict, deque

import grpc
from google.protobuf.message_factory import GetMessageClass

from backstay.errors import BackstayError
from backstay.statuses import to_status
from tests.client.wire import METHODS

SILENCE = object()  # As a step: send nothing more, until the client leaves.


class Server(grpc.GenericRpcHandler):
    """A step is a response, a status, an error, `SILENCE`, or an `asyncio.Event` to wait for."""

    def __init__(self):
        self.requests = defaultdict(list)
        self.authorizations = set()
        self.silent = asyncio.Event()
        self.left = asyncio.Event()
        self.port = 0
        self._scripts = defaultdict(deque)

    @property
    def address(self):
        return f"127.0.0.1:{self.port}"

    @property
    def cursors(self):
        return [request.after for request in self.requests["WatchRun"]]

    def script(self, method, *steps):
        """What the next call of a method does. The last script serves all further calls."""
        self._scripts[method].append(steps)

    async def start(self, credentials=None):
        """A second start takes the same port."""
        self._server = grpc.aio.server(handlers=[self])
        if credentials:
            self.port = self._server.add_secure_port(self.address, credentials)
        else:
            self.port = self._server.add_insecure_port(self.address)
        await self._server.start()

    async def stop(self):
        await self._server.stop(None)

    def service(self, handler_call_details):
        method = METHODS[handler_call_details.method.rpartition("/")[2]]
        assert method.containing_service.full_name in handler_call_details.method

        async def stream(request, context):
            async for response in self._play(method.name, request, context):
                yield response

        async def unary(request, context):
            [response] = [each async for each in stream(request, context)]
            return response

        codecs = (
            GetMessageClass(method.input_type).FromString,
            GetMessageClass(method.output_type).SerializeToString,
        )
        if method.server_streaming:
            return grpc.unary_stream_rpc_method_handler(stream, *codecs)
        return grpc.unary_unary_rpc_method_handler(unary, *codecs)

    async def _play(self, method, request, context):
        self.requests[method].append(request)
        self.authorizations.add(dict(context.invocation_metadata())["authorization"])
        scripts = self._scripts[method]
        for step in scripts.popleft() if len(scripts) > 1 else scripts[0]:
            if step is SILENCE:
                self.silent.set()
                try:
                    await asyncio.Future()
                finally:
                    self.left.set()
            elif isinstance(step, asyncio.Event):
                await step.wait()
            elif isinstance(step, BackstayError):
                await context.abort(*to_status(step, step.request_id))
            elif isinstance(step, grpc.StatusCode):
                await context.abort(step)
            else:
                yield step
