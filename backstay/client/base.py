"""What the two clients share: how they are made."""

import copy
from os import PathLike
from pathlib import Path
from typing import Any, ClassVar, Generic, Self, TypeVar

import grpc

from backstay.client.connection import Connection, Timing
from backstay.client.targets import read_mesh
from backstay.errors import BackstayError, Code

Channel = TypeVar("Channel")

_DEFAULT = Timing(timeout=10, stream_timeout=30, retry_for=30)


class BaseClient(Generic[Channel]):
    _api: ClassVar[Any]  # The module `grpc` or `grpc.aio`.

    def __init__(
        self,
        target: str | Channel,
        token: str,
        *,
        memory_target: str | Channel | None = None,
        document_target: str | Channel | None = None,
        speech_target: str | Channel | None = None,
        credentials: grpc.ChannelCredentials | None = None,
        insecure: bool = False,
        timeout: float = _DEFAULT.timeout,
        stream_timeout: float = _DEFAULT.stream_timeout,
        retry_for: float = _DEFAULT.retry_for,
    ) -> None:
        """Nothing connects until the first call.

        Args:
            target: The agent server: a gRPC target, or a channel that stays the caller's to close.
            token: The actor's bearer token.
            memory_target: The same for the memory service.
            document_target: The same for the document service.
            speech_target: The same for the speech service.
            credentials: For TLS. Without them, another machine is called over TLS with gRPC's
                default authorities, and this one unencrypted.
            insecure: Without credentials, call other machines unencrypted too.
            timeout: The deadline of each attempt at a unary call, in seconds.
            stream_timeout: The deadline of each event stream, after which another takes over.
                Keep it above the server's heartbeat of 10 s.
            retry_for: For how long to keep trying once a service is found unavailable.
        """
        timing = Timing(timeout, stream_timeout, retry_for)
        self._connection = Connection(
            self._api, target, memory_target, token, credentials, insecure, timing
        )
        self._runtimes = {"document": document_target, "speech": speech_target}

    @property
    def document_service(self) -> Self:
        """A client of that service, for its operations' runs and for artifacts."""
        return self._of_runtime("document")

    @property
    def speech_service(self) -> Self:
        """A client of that service, for its operations' runs and for artifacts."""
        return self._of_runtime("speech")

    def _of_runtime(self, name: str) -> Self:
        if (target := self._runtimes[name]) is None:
            message = f"This client has no {name} service. Give `{name}_target`, or install it."
            raise BackstayError(Code.RUNTIME_UNAVAILABLE, message, retryable=False)
        other = copy.copy(self)
        other._connection = self._connection.to(target)
        return other

    @classmethod
    def local(
        cls,
        data_dir: str | PathLike[str] = ".backstay",
        token: str | None = None,
        *,
        timeout: float = _DEFAULT.timeout,
        stream_timeout: float = _DEFAULT.stream_timeout,
        retry_for: float = _DEFAULT.retry_for,
    ) -> Self:
        """A client of the mesh that `backstay serve` runs there, by default as its admin."""
        mesh = read_mesh(Path(data_dir))
        return cls(
            mesh.target("agent-server"),
            mesh.admin_token if token is None else token,
            memory_target=mesh.target("memory-service"),
            document_target=mesh.optional_target("document-service"),
            speech_target=mesh.optional_target("speech-service"),
            timeout=timeout,
            stream_timeout=stream_timeout,
            retry_for=retry_for,
        )

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._connection.target!r})"


class BaseRun:
    def __init__(self, connection: Connection, run_id: str) -> None:
        self.run_id = run_id
        self._connection = connection

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.run_id!r})"
