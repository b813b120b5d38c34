"""The client for asyncio. `blocking.py` documents the methods, which are the same."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Coroutine, Iterator, Sequence
from contextlib import aclosing, contextmanager
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar, Concatenate, ParamSpec, Self, TypeVar, overload

import grpc

from backstay.client import (
    artifacts,
    duplex,
    runs,
    speech,
)
from backstay.client.base import BaseClient, BaseRun
from backstay.client.calls import Call, Page
from backstay.client.connection import Connection, client_closed
from backstay.client.declaring import performing
from backstay.client.events import Event
from backstay.client.methods import Methods
from backstay.client.mirrors import convert
from backstay.client.records import Artifact, Citation, IfBusy, RunInfo, RunStatus, Steering
from backstay.client.recovery import Attempts, Watch
from backstay.client.runs import Ending
from backstay.errors import BackstayError
from backstay.statuses import from_rpc_error
from backstay.uploads import send_stream

if TYPE_CHECKING:
    from pydantic import BaseModel

P = ParamSpec("P")
T = TypeVar("T")
Model = TypeVar("Model", bound="BaseModel")


@contextmanager
def _reporting_close(connection: Connection) -> Iterator[None]:
    """A closing channel raises CancelledError in its callers, though nobody cancelled them."""
    try:
        yield
    except asyncio.CancelledError:
        task = asyncio.current_task()
        if connection.closed and task and not task.cancelling():
            raise client_closed() from None
        raise


async def _perform(connection: Connection, call: Call[T]) -> T:
    attempts = Attempts(connection, call)
    while True:
        try:
            with _reporting_close(connection):
                return call.read(await attempts.send())
        except grpc.RpcError as failure:
            if (pause := attempts.pause_after(failure)) is None:
                return call.read(None)
        await asyncio.sleep(pause)


def _unary(
    describe: Callable[P, Call[T]],
) -> Callable[Concatenate["AsyncClient", P], Coroutine[Any, Any, T]]:
    async def method(self: "AsyncClient", /, *args: P.args, **kwargs: P.kwargs) -> T:
        return await _perform(self._connection, describe(*args, **kwargs))

    return method


def _paged(
    describe: Callable[P, Call[Page[T]]],
) -> Callable[Concatenate["AsyncClient", P], AsyncIterator[T]]:
    async def method(self: "AsyncClient", /, *args: P.args, **kwargs: P.kwargs) -> AsyncIterator[T]:
        call: Call[Page[T]] | None = describe(*args, **kwargs)
        while call:
            page = await _perform(self._connection, call)
            for item in page.items:
                yield item
            call = page.following

    return method


def _exchange(
    describe: Callable[P, speech.Duplex[T]],
) -> Callable[Concatenate["AsyncClient", P], AsyncGenerator[T, None]]:
    async def method(
        self: "AsyncClient", /, *args: P.args, **kwargs: P.kwargs
    ) -> AsyncGenerator[T, None]:
        events = duplex.exchange_async(self._connection, describe(*args, **kwargs))
        async with aclosing(events):
            with _reporting_close(self._connection):
                async for event in events:
                    yield event

    return method


class AsyncRun(BaseRun):
    """`Run` for asyncio."""

    async def events(
        self, after: int = 0, *, ending_only: bool = False
    ) -> AsyncGenerator[Event, None]:
        watch = Watch(self._connection, self.run_id, after, ending_only)
        while True:
            stream = watch.open()
            try:
                with _reporting_close(self._connection):
                    async for response in stream:
                        for event in watch.receive(response):
                            yield event
                return
            except grpc.RpcError as failure:
                if (pause := watch.pause_after(failure)) is None:
                    return
            finally:
                stream.cancel()
            await asyncio.sleep(pause)

    @overload
    async def result(self) -> Any: ...
    @overload
    async def result(self, model: type[Model]) -> Model: ...
    async def result(self, model: type["BaseModel"] | None = None) -> Any:
        return (await self._ending()).output(model)

    async def citations(self) -> tuple[Citation, ...]:
        return (await self._ending()).citations()

    async def _ending(self) -> Ending:
        call = runs.get_run_result(self.run_id)
        try:
            return await _perform(self._connection, call)
        except BackstayError as error:
            if not runs.is_too_early(error):
                raise
        async for _ in self.events(ending_only=True):
            pass
        return await _perform(self._connection, call)

    async def info(self) -> RunInfo:
        return await _perform(self._connection, runs.get_run(self.run_id))

    async def status(self) -> RunStatus:
        return (await self.info()).status

    async def cancel(self, reason: str | None = None) -> RunInfo:
        return await _perform(self._connection, runs.cancel_run(self.run_id, reason))

    async def steer(self, message: str, *, idempotency_key: str | None = None) -> Steering:
        steering = runs.steer_run(self.run_id, message, idempotency_key)
        return await _perform(self._connection, steering)


@performing(unary=_unary, paged=_paged, exchange=_exchange)
class AsyncClient(BaseClient[grpc.aio.Channel], Methods):
    """`Client` for asyncio. It belongs to the event loop that makes its first call."""

    _api: ClassVar[Any] = grpc.aio

    async def start(
        self,
        operation_key: str,
        input: object,  # noqa: A002 - the API's own word
        *,
        session_id: str | None = None,
        if_busy: IfBusy = "queue",
        idempotency_key: str | None = None,
        history: Sequence[tuple[str, str]] = (),
    ) -> AsyncRun:
        call = runs.create_run(operation_key, input, session_id, if_busy, idempotency_key, history)
        return self.run(await _perform(self._connection, call))

    def run(self, run_id: str) -> AsyncRun:
        return AsyncRun(self._connection, run_id)

    async def upload_artifact(
        self,
        content: artifacts.Content,
        *,
        media_type: str | None = None,
        file_name: str | None = None,
    ) -> Artifact:
        first = artifacts.first_request(content, media_type, file_name)

        async def requests() -> AsyncIterator[object]:
            blocking = artifacts.upload_requests(first, content)
            while request := await asyncio.to_thread(lambda: next(blocking, None)):
                yield request

        start = partial(self._connection.send, first, artifacts.TRANSFER_SECONDS)
        try:
            with _reporting_close(self._connection):
                artifact: Artifact = convert((await send_stream(start, requests())).artifact)
        except grpc.RpcError as failure:
            raise from_rpc_error(failure) from failure
        return artifact

    async def download_artifact(self, artifact_id: str) -> AsyncGenerator[bytes, None]:
        request = artifacts.download_request(artifact_id)
        stream = self._connection.send(request, artifacts.TRANSFER_SECONDS)
        try:
            with _reporting_close(self._connection):
                async for response in stream:
                    yield response.data
        except grpc.RpcError as failure:
            raise from_rpc_error(failure) from failure
        finally:
            stream.cancel()

    async def close(self) -> None:
        for channel in self._connection.close():
            await channel.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()
