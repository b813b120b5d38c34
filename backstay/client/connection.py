"""Sends a request to the service that takes it, on a blocking or an asyncio channel."""

import copy
import math
import re
import threading
from dataclasses import dataclass
from typing import Any

import grpc
from google.protobuf.message import Message
from google.protobuf.message_factory import GetMessageClass

from backstay.client.arguments import invalid
from backstay.client.targets import channel_options, is_loopback
from backstay.errors import BackstayError, Code

_MEMORY_PACKAGE = "backstay.memory.v1"


@dataclass(frozen=True)
class Timing:
    """In seconds. `BaseClient` says what each means."""

    timeout: float
    stream_timeout: float
    retry_for: float

    def __post_init__(self) -> None:
        for name in ("timeout", "stream_timeout"):
            if not 0 < getattr(self, name) < math.inf:
                raise invalid(name, "must be a finite number of seconds above 0")
        if not self.retry_for >= 0:
            raise invalid("retry_for", "must be 0 or more seconds")


class Connection:
    """`api` is the module `grpc` or `grpc.aio`. A target is an address, or a channel on loan."""

    def __init__(
        self,
        api: Any,
        target: object,
        memory_target: object,
        token: str,
        credentials: grpc.ChannelCredentials | None,
        insecure: bool,
        timing: Timing,
    ) -> None:
        # gRPC's own refusal of a bad header would quote it.
        if not (isinstance(token, str) and re.fullmatch("[!-~]+", token)):
            raise invalid("token", "must be printable ASCII, with no space or line break")
        self.target = target
        self.timing = timing
        self._closed = threading.Event()  # Shared with the connections that `to` makes.
        self._api = api
        self._memory_target = memory_target
        self._metadata = (("authorization", f"Bearer {token}"),)
        self._credentials = credentials
        self._insecure = insecure
        self._channels: dict[str, Any] = {}
        self._rpcs: dict[type[Message], Any] = {}
        self._lock = threading.Lock()

    @property
    def closed(self) -> bool:
        return self._closed.is_set()

    def to(self, target: object) -> "Connection":
        """The same but for its main target. To close either is to close both."""
        other = copy.copy(self)
        other.target, other._rpcs = target, {}
        return other

    def send(self, request: Message, timeout: float, stream: object = None) -> Any:
        """Whatever a stub would return. A `stream` of requests begins with `request`."""
        with self._lock:
            if self.closed:
                raise client_closed()
            if (rpc := self._rpcs.get(type(request))) is None:
                rpc = self._rpcs[type(request)] = self._bind(request)
        return rpc(stream or request, timeout=timeout, metadata=self._metadata)

    def target_of(self, request: Message) -> object:
        if request.DESCRIPTOR.file.package != _MEMORY_PACKAGE:
            return self.target
        if self._memory_target is None:
            raise invalid("memory_target", "must be given for calls about memories or knowledge")
        return self._memory_target

    def assumes_tls(self, target: str) -> bool:
        """A token leaves this machine unencrypted only if the caller has said so."""
        return not (self._credentials or self._insecure or is_loopback(target))

    def close(self) -> list[Any]:
        """Refuses further calls, and gives the channels that were opened here to be closed."""
        with self._lock:
            self._closed.set()
            return list(self._channels.values())

    def _bind(self, request: Message) -> Any:
        # Each RPC has a request type of its own, in the same file as its service.
        descriptor: Any = request.DESCRIPTOR
        [method] = [
            method
            for service in descriptor.file.services_by_name.values()
            for method in service.methods
            if method.input_type is descriptor
        ]
        channel = self._channel(self.target_of(request))
        bind = channel.unary_stream if method.server_streaming else channel.unary_unary
        if method.client_streaming:
            bind = channel.stream_stream if method.server_streaming else channel.stream_unary
        return bind(
            f"/{method.containing_service.full_name}/{method.name}",
            request_serializer=type(request).SerializeToString,
            response_deserializer=GetMessageClass(method.output_type).FromString,
        )

    def _channel(self, target: object) -> Any:
        # Opened on first use, because an asyncio channel belongs to the loop that makes it.
        if not isinstance(target, str):
            return target
        if target not in self._channels:
            options, credentials = channel_options(target), self._credentials
            if self.assumes_tls(target):
                credentials = grpc.ssl_channel_credentials()
            self._channels[target] = (
                self._api.insecure_channel(target, options)
                if credentials is None
                else self._api.secure_channel(target, credentials, options)
            )
        return self._channels[target]


def client_closed() -> BackstayError:
    return BackstayError(Code.RUNTIME_UNAVAILABLE, "The client is closed.", retryable=False)
