"""An engine's model requests in one run."""

import asyncio
import itertools
from collections.abc import Awaitable, Callable, Sequence
from contextlib import aclosing
from dataclasses import dataclass
from typing import Any, TypeVar

import httpx
import msgspec
from starlette.requests import Request
from starlette.types import Send

from agent_server.engines.passing_on import PassedOn
from agent_server.engines.supervision import Supervision
from agent_server.proxy import ModelProxy
from backstay.errors import BackstayError, Code
from backstay.internal.store.v1.log_pb2 import Event
from backstay.shared.chat_completions import Completion, decode_request, error_frame, error_response
from backstay.shared.engines import Registered
from backstay.shared.guard import Guard
from backstay.shared.models import AttemptFailed
from backstay.shared.runner.engine import ActiveRun

T = TypeVar("T")
Commit = Callable[[Callable[[Guard], tuple[Sequence[Event], Any]]], Awaitable[Any]]

_BYTES_PER_TOKEN = 4
_EVENTS = "text/event-stream"
# An engine may mend these, as by compacting. It could only retry any other, which was done for it.
_ITS_TO_MEND = {
    *(Code.CONTEXT_OVERFLOW, Code.OUTPUT_EMPTY, Code.OUTPUT_TRUNCATED),
    *(Code.INVALID_INPUT, Code.NOT_FOUND),
}


@dataclass(slots=True, kw_only=True)
class _AskingRun(ActiveRun):
    """To the proxy it is the run. Each request may repeat anything that the engine was shown."""

    commit: Commit

    @property
    def seconds_left(self) -> float:
        return self.lease.seconds_left  # Only the store knows how long people have taken.

    async def commit_authorized(self, prepare: Callable[[Guard], tuple[Sequence[Event], T]]) -> T:
        prepared: T = await self.commit(prepare)
        return prepared


class _Response:
    def __init__(self, request: Request, send: Send) -> None:
        self._request = request
        self._send = send
        self._has_begun = False

    async def write(self, data: bytes, content_type: str) -> None:
        if not self._has_begun:
            self._has_begun, headers = True, [(b"content-type", content_type.encode("latin-1"))]
            await self._send({"type": "http.response.start", "status": 200, "headers": headers})
        await self._send({"type": "http.response.body", "body": data, "more_body": True})

    async def end(self, error: BackstayError | None) -> None:
        if error and not self._has_begun:
            await error_response(error)(self._request.scope, self._request.receive, self._send)
            return
        await self.write(error_frame(error) if error else b"", _EVENTS)
        await self._send({"type": "http.response.body"})


class ModelRequests:
    def __init__(
        self,
        proxy: ModelProxy,
        engine: Registered,
        run: ActiveRun,
        supervision: Supervision,
        commit: Commit,
        note_request: Callable[[bytes], None],
    ) -> None:
        self.context_tokens = 0  # An estimate, from its newest request.
        self._run = _AskingRun(
            *(run.lease, run.log, run.directory, run.release),
            # The limit is for what callers get, and not for all that a model tells the engine.
            msgspec.structs.replace(run.operation, max_output_bytes=None),
            *(None, run.forgetting),
            commit=commit,
        )
        self._proxy = proxy
        self._chat = proxy.of(self._run)
        self._engine = engine
        self._supervision = supervision
        self._numbers = itertools.count(1)
        self._open: set[asyncio.Task[BackstayError | None]] = set()
        self._note_request = note_request
        # By whether they offered tools. Those that do not are mostly asides, as for a title.
        self._newest_failures: dict[bool, BackstayError | None] = {}

    @property
    def failure(self) -> BackstayError | None:
        """That of its newest request."""
        return self._newest_failures.get(True, self._newest_failures.get(False))

    def cancel(self) -> None:
        for task in self._open:
            task.cancel()

    async def serve(self, request: Request, body: bytes, send: Send) -> None:
        response = _Response(request, send)
        asking = self._supervision.start(self._ask(request, body, response))
        self._open.add(asking)
        hung_up = asyncio.ensure_future(request.receive())
        hung_up.add_done_callback(lambda _: asking.cancel())
        await asyncio.wait([asking])
        hung_up.cancel()
        self._open.discard(asking)
        if asking.cancelled() or asking.exception():
            await response.end(BackstayError(Code.FORBIDDEN, "The turn has ended."))
        else:
            await response.end(asking.result())

    async def _ask(self, request: Request, body: bytes, to: _Response) -> BackstayError | None:
        is_main, failure = b'"tools"' in body, None
        if is_main:
            self.context_tokens = len(body) // _BYTES_PER_TOKEN
            self._note_request(body)
        try:
            if self._engine.is_governed:
                await self._complete(request.url.path, body, to)
            else:
                step_id = f"request-{self._run.lease.epoch}-{next(self._numbers)}"
                asked = httpx.URL(str(request.url)), request.headers, body
                await PassedOn(self._proxy, self._engine, self._run, step_id, *asked).answer(
                    to.write
                )
        except BackstayError as error:
            if error.code not in _ITS_TO_MEND and (is_main or not isinstance(error, AttemptFailed)):
                raise
            if error.code == Code.NOT_FOUND:
                return error
            failure = error
        self._newest_failures[is_main] = failure
        return failure

    async def _complete(self, path: str, body: bytes, to: _Response) -> None:
        if path != "/v1/chat/completions":
            raise BackstayError(Code.NOT_FOUND, "There is no such path.")
        request = decode_request(body)
        run_id = self._run.lease.run_id
        completion = Completion(run_id, request.model, streams_usage=request.streams_usage)
        if not request.stream:
            reply = (await self._chat.answer(request)).reply
            whole = completion.whole(reply.text, reply.calls, reply.usage)
            await to.write(msgspec.json.encode(whole), "application/json")
            return
        opening = completion.opening()
        async with aclosing(self._chat.stream(request)) as parts:
            async for part in parts:
                if isinstance(part, str):
                    await to.write(opening + completion.text(part), _EVENTS)
                else:
                    await to.write(opening + completion.closing(part.calls, part.usage), _EVENTS)
                opening = b""
