"""The client for code without an event loop. Threads may share one."""

import time
from collections.abc import Callable, Generator, Iterator, Sequence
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
from backstay.client.connection import Connection
from backstay.client.declaring import performing
from backstay.client.events import Event
from backstay.client.methods import Methods
from backstay.client.mirrors import convert
from backstay.client.records import Artifact, Citation, IfBusy, RunInfo, RunStatus, Steering
from backstay.client.recovery import Attempts, Watch
from backstay.client.runs import Ending
from backstay.errors import BackstayError
from backstay.statuses import from_rpc_error

if TYPE_CHECKING:
    from pydantic import BaseModel

P = ParamSpec("P")
T = TypeVar("T")
Model = TypeVar("Model", bound="BaseModel")


def _perform(connection: Connection, call: Call[T]) -> T:
    attempts = Attempts(connection, call)
    while True:
        try:
            return call.read(attempts.send())
        except grpc.RpcError as failure:
            if (pause := attempts.pause_after(failure)) is None:
                return call.read(None)
        time.sleep(pause)


def _unary(describe: Callable[P, Call[T]]) -> Callable[Concatenate["Client", P], T]:
    def method(self: "Client", /, *args: P.args, **kwargs: P.kwargs) -> T:
        return _perform(self._connection, describe(*args, **kwargs))

    return method


def _paged(describe: Callable[P, Call[Page[T]]]) -> Callable[Concatenate["Client", P], Iterator[T]]:
    def method(self: "Client", /, *args: P.args, **kwargs: P.kwargs) -> Iterator[T]:
        call: Call[Page[T]] | None = describe(*args, **kwargs)
        while call:
            page = _perform(self._connection, call)
            yield from page.items
            call = page.following

    return method


def _exchange(
    describe: Callable[P, speech.Duplex[T]],
) -> Callable[Concatenate["Client", P], Generator[T, None, None]]:
    def method(self: "Client", /, *args: P.args, **kwargs: P.kwargs) -> Generator[T, None, None]:
        return duplex.exchange(self._connection, describe(*args, **kwargs))

    return method


class Run(BaseRun):
    """A handle on one run. The run goes on without it."""

    def events(self, after: int = 0, *, ending_only: bool = False) -> Generator[Event, None, None]:
        """Each event after a sequence, once and in order, until the run ends.

        A broken or silent stream is resumed. Leaving early ends the stream, not the run.
        """
        watch = Watch(self._connection, self.run_id, after, ending_only)
        while True:
            stream = watch.open()
            try:
                for response in stream:
                    yield from watch.receive(response)
                return
            except grpc.RpcError as failure:
                if (pause := watch.pause_after(failure)) is None:
                    return
            finally:
                stream.cancel()
            time.sleep(pause)

    @overload
    def result(self) -> Any: ...
    @overload
    def result(self, model: type[Model]) -> Model: ...
    def result(self, model: type["BaseModel"] | None = None) -> Any:
        """Waits for the end. Gives the output, as `model` if given, or raises the run's error."""
        return self._ending().output(model)

    def citations(self) -> tuple[Citation, ...]:
        """Waits for the end. Gives the sources that the run's hook and tools gave."""
        return self._ending().citations()

    def _ending(self) -> Ending:
        call = runs.get_run_result(self.run_id)
        try:
            return _perform(self._connection, call)
        except BackstayError as error:
            if not runs.is_too_early(error):
                raise
        for _ in self.events(ending_only=True):
            pass
        return _perform(self._connection, call)

    def info(self) -> RunInfo:
        """The run's status, session and times, as they are now."""
        return _perform(self._connection, runs.get_run(self.run_id))

    def status(self) -> RunStatus:
        return self.info().status

    def cancel(self, reason: str | None = None) -> RunInfo:
        """Ends the run, unless it has ended. A command that has started is left to finish."""
        return _perform(self._connection, runs.cancel_run(self.run_id, reason))

    def steer(self, message: str, *, idempotency_key: str | None = None) -> Steering:
        """Adds a message to the run, or else queues it as the session's next run."""
        return _perform(self._connection, runs.steer_run(self.run_id, message, idempotency_key))


@performing(unary=_unary, paged=_paged, exchange=_exchange)
class Client(BaseClient[grpc.Channel], Methods):
    """Calls Backstay over gRPC. A failed call raises `BackstayError`."""

    _api: ClassVar[Any] = grpc

    def start(
        self,
        operation_key: str,
        input: object,  # noqa: A002 - the API's own word
        *,
        session_id: str | None = None,
        if_busy: IfBusy = "queue",
        idempotency_key: str | None = None,
        history: Sequence[tuple[str, str]] = (),
    ) -> Run:
        """Starts a run, and returns without waiting for it. `input` is JSON or a pydantic model."""
        call = runs.create_run(operation_key, input, session_id, if_busy, idempotency_key, history)
        return self.run(_perform(self._connection, call))

    def run(self, run_id: str) -> Run:
        """A handle on an existing run. This makes no call."""
        return Run(self._connection, run_id)

    def upload_artifact(
        self,
        content: artifacts.Content,
        *,
        media_type: str | None = None,
        file_name: str | None = None,
    ) -> Artifact:
        """Streams bytes, a Path or a binary file. The type is by default guessed from the name."""
        first = artifacts.first_request(content, media_type, file_name)
        failures: list[Exception] = []

        def requests() -> Iterator[object]:
            try:
                yield from artifacts.upload_requests(first, content)
            except Exception as error:  # gRPC would swallow it.
                failures.append(error)

        try:
            answer = self._connection.send(first, artifacts.TRANSFER_SECONDS, requests())
        except grpc.RpcError as failure:
            raise failures[0] if failures else from_rpc_error(failure) from None
        artifact: Artifact = convert(answer.artifact)
        return artifact

    def download_artifact(self, artifact_id: str) -> Generator[bytes, None, None]:
        """An artifact's bytes, up to 1 MiB at a time. It raises if they stop short."""
        request = artifacts.download_request(artifact_id)
        stream = self._connection.send(request, artifacts.TRANSFER_SECONDS)
        try:
            for response in stream:
                yield response.data
        except grpc.RpcError as failure:
            raise from_rpc_error(failure) from failure
        finally:
            stream.cancel()

    def close(self) -> None:
        for channel in self._connection.close():
            channel.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
