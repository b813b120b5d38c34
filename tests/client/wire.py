"""The server's end of a `grpc_testing` channel, while the blocking client runs in a thread."""

import threading
from concurrent.futures import Future

import grpc
import grpc_testing

from backstay.admin.v1 import actors_pb2
from backstay.agent.v1 import runs_pb2, sessions_pb2
from backstay.errors import BackstayError
from backstay.memory.v1 import memories_pb2
from backstay.statuses import to_status

SERVICES = [
    service
    for module in (runs_pb2, sessions_pb2, actors_pb2, memories_pb2)
    for service in module.DESCRIPTOR.services_by_name.values()
]
METHODS = {method.name: method for service in SERVICES for method in service.methods}


def in_thread(function, *args, **kwargs):
    """A daemon, so that a client that waits for ever fails its test and lets pytest exit."""
    future = Future()

    def run():
        try:
            future.set_result(function(*args, **kwargs))
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future


class Wire:
    """Pass it to the client as a channel. It adds a record of deadlines, which the fake drops."""

    def __init__(self):
        self._channel = grpc_testing.channel(SERVICES, grpc_testing.strict_real_time())
        self.timeouts = []
        self.metadata = []

    def unary_unary(self, *args, **kwargs):
        return self._recording(self._channel.unary_unary(*args, **kwargs))

    def unary_stream(self, *args, **kwargs):
        return self._recording(self._channel.unary_stream(*args, **kwargs))

    def _recording(self, rpc):
        def call(request, timeout, metadata):
            self.timeouts.append(timeout)
            return rpc(request, timeout=timeout, metadata=metadata)

        return call

    def answer(self, method, outcome):
        """Ends the next such call with a response, a status or an error. Gives its request."""
        metadata, request, rpc = self._channel.take_unary_unary(METHODS[method])
        self.metadata.append(dict(metadata))
        if isinstance(outcome, grpc.StatusCode | BackstayError):
            rpc.terminate(None, *_ending(outcome))
        else:
            rpc.terminate(outcome, *_ending(grpc.StatusCode.OK))
        return request

    def watch(self):
        metadata, request, rpc = self._channel.take_unary_stream(METHODS["WatchRun"])
        self.metadata.append(dict(metadata))
        return Stream(request, rpc)


class Stream:
    def __init__(self, request, rpc):
        self.after, self.ending_only = request.after, request.ending_only
        self.send = rpc.send_response
        self.wait_until_cancelled = rpc.cancelled
        self._rpc = rpc

    def end(self, outcome=grpc.StatusCode.OK):
        """Any ending but OK drops the responses that the client has not read."""
        self._rpc.terminate(*_ending(outcome))


def _ending(outcome):
    if isinstance(outcome, BackstayError):
        code, details, trailers = to_status(outcome, outcome.request_id)
        return trailers, code, details
    return (), outcome, ""
