"""Follows a run from its first event, for a protocol to tell of it in its own words."""

import asyncio
import time
from collections.abc import AsyncGenerator, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, cast

import msgspec

from backstay.agent.v1 import runs_pb2
from backstay.agent.v1.events_pb2 import OutputDelta, OutputReset, RunEvent, Usage
from backstay.agent.v1.operations_pb2 import Operation
from backstay.errors import BackstayError, Code
from backstay.shared.tasks import backoff, patiently
from backstay.statuses import from_message
from gateway.fronts.caller import Caller
from gateway.fronts.pauses import OpenWork, Pause
from gateway.shapes import to_json

_LONGEST_POLL_SECONDS = 0.5
_REST_PER_SECOND_POLLED = 10


@dataclass(frozen=True, slots=True)
class Text:
    text: str
    opens: bool  # It begins a step, or begins it again.


@dataclass(frozen=True, slots=True)
class Retracted:
    """The text of the newest step, which has been given, is no part of the answer."""


@dataclass(frozen=True, slots=True)
class Waiting:
    """It needs people. Without pauses, it has stopped needing them."""

    pauses: Sequence[Pause]
    cursor: int


@dataclass(frozen=True, slots=True)
class Ended:
    result: runs_pb2.GetRunResultResponse
    gives_text: bool
    usage: Usage

    @property
    def error(self) -> BackstayError | None:
        return from_message(self.result.error) if self.result.HasField("error") else None

    @property
    def cancelled(self) -> bool:
        return self.result.status == runs_pb2.RUN_STATUS_CANCELLED

    @property
    def output(self) -> Any:
        return msgspec.json.decode(self.result.output_json)

    @property
    def text(self) -> str:
        """The answer, or the JSON of an operation's own output."""
        match self.output if self.gives_text else None:
            case {"text": str(text)}:
                return text
        return self.result.output_json.decode()

    @property
    def citations(self) -> list[dict[str, Any]]:
        return [to_json(each) for each in self.result.citations]


Update = Text | Retracted | Waiting | Ended | RunEvent


class Follower:
    """When a run completes, the text of the newest step that was given is exactly its answer."""

    def __init__(
        self,
        caller: Caller,
        operation: Operation,
        run: runs_pb2.Run,
        *,
        with_text: bool = True,
        told_through: int = 0,
        decided: Iterable[str] = (),
    ) -> None:
        self._caller = caller
        self._operation = operation
        self._run = run
        self._with_text = with_text
        self._streams = with_text and operation.streams_answer and not run.HasField("ended_at")
        self._told_through = told_through
        self._work = OpenWork(caller, run.run_id, decided)
        self._usage = Usage()
        self._step_id = ""
        self._said: list[str] = []
        self._pauses: Sequence[Pause] = []
        self._at_head = False

    async def so_far(self) -> list[Update]:
        """All that has happened by now."""
        if self._run.HasField("ended_at"):
            return self._end(await self._result())
        updates: list[Update] = []
        while not (self._at_head or has_ended(updates)):
            updates += await self._next(wait=False)
        return updates

    async def updates(self) -> AsyncGenerator[list[Update]]:
        """From there on, through any outage. An empty list means that it has been quiet."""
        polls = backoff(0.02, _LONGEST_POLL_SECONDS)
        wait = False
        while True:
            began = time.monotonic()
            updates = await patiently(partial(self._next, wait=wait))
            took = time.monotonic() - began
            # What a child waits for is in no event of this run, so it has to be asked for.
            polling = self._at_head and bool(self._work.children)
            if updates or (self._at_head and (wait or polling)):
                yield updates
            if has_ended(updates):
                return
            if polling:
                await asyncio.sleep(max(next(polls), min(took * _REST_PER_SECOND_POLLED, 5)))
            must_judge = self._work.may_wait or bool(self._pauses)
            wait = not polling and (self._at_head or not must_judge)

    async def _next(self, *, wait: bool) -> list[Update]:
        try:
            events, last = await self._caller.page(self._run.run_id, self._work.cursor, wait=wait)
        except BackstayError as error:
            if error.code != Code.CURSOR_EXPIRED:  # It ended long ago.
                raise
            events, last = (), True
        if last:  # Read first, so that an outage here loses no event.
            result = await self._result()
            return [*self._take(events), *self._end(result)]
        self._at_head = not events
        if events:
            return self._take(events)
        # Only at the head of the log: what an earlier page opened, a later one may close.
        if (pauses := await self._work.pauses()) == self._pauses:
            return []
        self._pauses = pauses
        return [Waiting(pauses, self._work.cursor)]

    def _take(self, events: Sequence[RunEvent]) -> list[Update]:
        updates: list[Update] = []
        resets = {e.output_reset.step_id: e.sequence for e in events if e.HasField("output_reset")}
        for event in events:
            self._work.take(event)
            if event.sequence <= self._told_through:
                continue
            match event.WhichOneof("kind"):
                case "output_delta":
                    if event.sequence > resets.get(event.output_delta.step_id, 0):
                        updates += self._delta(event.output_delta)
                case "output_reset":
                    updates += self._reset(event.output_reset)
                case "usage_reported":
                    self._count(event.usage_reported.usage)
                case _:
                    updates.append(event)
        return updates

    def _delta(self, delta: OutputDelta) -> list[Text]:
        return [self._say(delta.step_id, delta.text)] if self._streams else []

    def _reset(self, reset: OutputReset) -> list[Retracted]:
        if reset.step_id != self._step_id:
            return []
        self._step_id, self._said = "", []
        return [Retracted()]

    def _say(self, step_id: str, text: str) -> Text:
        if opens := step_id != self._step_id:
            self._step_id, self._said = step_id, []
        self._said.append(text)
        return Text(text, opens)

    def _count(self, usage: Usage) -> None:
        for field, count in usage.ListFields():
            if (name := field.name).endswith("_tokens"):
                setattr(self._usage, name, min(getattr(self._usage, name) + count, 2**32 - 1))

    async def _result(self) -> runs_pb2.GetRunResultResponse:
        result = await self._caller.call("GetRunResult", run_id=self._run.run_id)
        return cast("runs_pb2.GetRunResultResponse", result)

    def _end(self, result: runs_pb2.GetRunResultResponse) -> list[Update]:
        ended = Ended(result, self._operation.gives_text, self._usage)
        if ended.error or not self._with_text or (text := ended.text) == "".join(self._said):
            return [ended]
        return [self._say("answer", text), ended]


def has_ended(updates: Sequence[Update]) -> bool:
    return bool(updates) and isinstance(updates[-1], Ended)
