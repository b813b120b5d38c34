"""Calls that send and receive at once. What the caller's items raise cancels one, and is raised."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterable, AsyncIterator, Generator, Iterator
from concurrent.futures import Future
from typing import Any, TypeVar

import grpc

from backstay.client.arguments import invalid
from backstay.client.connection import Connection
from backstay.client.speech import Duplex
from backstay.statuses import from_rpc_error

T = TypeVar("T")

_SECONDS = 86_400  # The run's own time limit comes first.
_END = object()


def exchange(connection: Connection, call: Duplex[T]) -> Generator[T, None, None]:
    if isinstance(items := call.items, AsyncIterable):
        raise invalid(call.name, "is asynchronous, and so needs AsyncClient")
    failures: list[Exception] = []
    opened: Future[Any] = Future()

    def requests() -> Iterator[object]:
        yield call.first
        try:
            for item in items:
                yield from call.requests(item)
            yield call.last
        except Exception as error:  # gRPC would swallow it.
            failures.append(error)
            opened.result().cancel()

    opened.set_result(stream := connection.send(call.first, _SECONDS, requests()))
    try:
        for response in stream:
            yield from call.read(response)
            if call.is_last(response):
                return
    except grpc.RpcError as failure:
        raise failures[0] if failures else from_rpc_error(failure) from None
    finally:
        stream.cancel()


async def exchange_async(connection: Connection, call: Duplex[T]) -> AsyncGenerator[T, None]:
    failures: list[Exception] = []

    async def requests() -> AsyncIterator[object]:
        yield call.first
        try:
            async for item in _each(call.items):
                for request in call.requests(item):
                    yield request
            yield call.last
        except Exception as error:
            failures.append(error)
            stream.cancel()

    stream = connection.send(call.first, _SECONDS, requests())
    try:
        async for response in stream:
            for event in call.read(response):
                yield event
            if call.is_last(response):
                return
    except asyncio.CancelledError:
        if failures:
            raise failures[0] from None
        raise
    except grpc.RpcError as failure:
        raise from_rpc_error(failure) from failure
    finally:
        stream.cancel()


async def _each(items: Any) -> AsyncIterator[object]:
    if isinstance(items, AsyncIterable):
        async for item in items:
            yield item
    else:  # It may block, as a microphone does.
        iterator = iter(items)
        while (item := await asyncio.to_thread(next, iterator, _END)) is not _END:
            yield item
