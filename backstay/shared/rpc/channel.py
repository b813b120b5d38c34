"""Calls from one service to another."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass
from typing import Any, TypeVar

import grpc

from backstay.errors import BackstayError, Code
from backstay.shared import tracing
from backstay.shared.limits import MIB
from backstay.shared.rpc.tls import Tls, load_tls, naming_options
from backstay.shared.settings import ServiceSettings
from backstay.statuses import from_rpc_error

RequestT = TypeVar("RequestT")
ResponseT = TypeVar("ResponseT")

Metadata = tuple[tuple[str, str], ...]

# Parallel tool calls' results may commit together, and there may be 32 of 2 MiB.
MAX_INTERNAL_MESSAGE_BYTES = 128 * MIB
KEEPALIVE_MS = 10_000
CALL_SECONDS = 10.0

_LOST = (grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.CANCELLED)
_OPTIONS = [
    ("grpc.lb_policy_name", "round_robin"),
    ("grpc.enable_http_proxy", 0),
    ("grpc.enable_retries", 0),
    ("grpc.enable_channelz", 0),
    ("grpc.service_config_disable_resolution", 1),
    ("grpc.dns_min_time_between_resolutions_ms", 1000),
    ("grpc.max_receive_message_length", MAX_INTERNAL_MESSAGE_BYTES),
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 500),
    ("grpc.keepalive_time_ms", KEEPALIVE_MS),
    ("grpc.keepalive_timeout_ms", 5000),
    ("grpc.http2.ping_timeout_ms", 5000),
    ("grpc.http2.max_pings_without_data", 0),
]


class ReplicaLost(BackstayError):
    """It went away without an answer, and may have served the call."""

    def __init__(self) -> None:
        super().__init__(Code.RUNTIME_UNAVAILABLE, "A Backstay service did not answer.")


def bearer(token: str) -> Metadata:
    return (("authorization", f"Bearer {token}"),)


@contextmanager
def converted_errors() -> Iterator[None]:
    try:
        yield
    except grpc.RpcError as failure:
        raise from_rpc_error(failure) from None


async def resending(
    attempt: Callable[[float], Awaitable[ResponseT]],
    *,
    seconds: float = CALL_SECONDS,
    repeatable: bool = True,
) -> ResponseT:
    """Try again when the replica goes away. Each attempt is told how many seconds are left."""
    deadline = time.monotonic() + seconds
    while True:
        try:
            return await attempt(deadline - time.monotonic())
        except grpc.RpcError as failure:
            error = from_rpc_error(failure)
            # An error with an id is a service's own answer that it cannot serve.
            if error.request_id or failure.code() not in _LOST:
                raise error from None
        except ReplicaLost:
            pass
        if not repeatable or time.monotonic() >= deadline:
            raise ReplicaLost
        await asyncio.sleep(0.02)


@dataclass(frozen=True)
class Peer:
    """All replicas of another service."""

    address: str
    settings: ServiceSettings
    channel: grpc.aio.Channel
    credential: Metadata

    async def call(
        self,
        method: "grpc.aio.UnaryUnaryMultiCallable[RequestT, ResponseT]",
        request: RequestT,
        *,
        metadata: Metadata | None = None,
        timeout: float = CALL_SECONDS,
        repeatable: bool = False,
    ) -> ResponseT:
        """Call within a deadline, waiting out a restart. `metadata` replaces our own credential."""
        credential = metadata or self.credential
        return await resending(
            lambda left: method(request, metadata=credential, timeout=left, wait_for_ready=True),
            seconds=timeout,
            repeatable=repeatable,
        )

    def blocking_channel(self) -> grpc.Channel:
        """For a thread, with connections that no flood of commits can hold up."""
        own = ("grpc.use_local_subchannel_pool", 1)
        channel: grpc.Channel = open_channel(grpc, self.address, load_tls(self.settings), own)
        return channel


def open_channel(
    api: Any, address: str, tls: Tls | None, *options: tuple[str, int | str], **more: Any
) -> Any:
    """`api` is the module `grpc` or `grpc.aio`."""
    if tls is None:
        return api.insecure_channel(address, [*_OPTIONS, *options], **more)
    named = [*_OPTIONS, *options, *naming_options(address)]
    return api.secure_channel(address, tls.for_channel(), named, **more)


@asynccontextmanager
async def connect(address: str, settings: ServiceSettings) -> AsyncIterator[Peer]:
    interceptors = tracing.client_interceptors()
    async with open_channel(
        grpc.aio, address, load_tls(settings), interceptors=interceptors
    ) as channel:
        yield Peer(address, settings, channel, bearer(settings.service_token.get_secret_value()))
