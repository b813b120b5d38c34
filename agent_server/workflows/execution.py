"""What an executor is handed, and what it gives back."""

import re
from collections.abc import Awaitable, Callable, Collection, Iterable
from dataclasses import dataclass, field
from typing import Any

from backstay.errors import BackstayError, Code
from backstay.internal.store.v1.log_pb2 import Event, RunStarted, SourceUse, ToolResult, WaitEnded
from backstay.shared.json_input import parse_json
from backstay.shared.runner.engine import ActiveRun
from backstay.shared.screening import Field
from backstay.shared.sources import ERASED_RESULT

# What a model node's calls add to its id: the round, and the place in it.
_OF_A_MODEL = re.compile(r"\.\d+\.\d+$")


@dataclass(slots=True)
class Execution:
    """One attempt at one node, and what the log holds of it so far."""

    id: str
    # Its calls and its wait, and what its model said and was told.
    events: list[Event] = field(default_factory=list)
    wait_ended: WaitEnded | None = None
    signal_json: bytes = b""
    news: int = 0  # The sequence of its newest WaitEnded.

    def has(self, kind: str) -> bool:
        return any(event.WhichOneof("kind") == kind for event in self.events)

    def failure(self, code: Code | str, what: str) -> BackstayError:
        return BackstayError(code, f"The node `{self.id}` {what}.")


@dataclass(frozen=True, slots=True)
class Task:
    run: ActiveRun
    started: RunStarted
    execution: Execution
    # The node's templates and expressions, worked out.
    given: dict[str, Any]
    # What has entered the run and can be forgotten.
    uses: Iterable[SourceUse]
    # To be called before a tool is requested, so that no retry forgets it.
    will_call: Callable[[str], None]
    # Besides the input, what `given` may hold, in the data policy's terms.
    quoted: Collection[Field] = ()

    @property
    def id(self) -> str:
        """That of its tool call or its wait."""
        return f"{self.run.lease.run_id}.{self.execution.id}"

    async def commit(self, event: Event) -> None:
        """Only if the actor may still run the operation."""
        await self.run.commit_authorized(lambda _: ([event], None))
        self.execution.events.append(event)


@dataclass(frozen=True, slots=True)
class Result:
    value: Any
    # The ToolCompleted that holds the value, if one does. It commits with the node's end.
    held_in: Event | None = None


# It raises BackstayError to fail the node. It gives None when the node has to wait, and is then
# called again once there is news, as it is after a crash: so it repeats nothing that `events` has.
Executor = Callable[[Any, Task], Awaitable[Result | None]]


def value_of(result: ToolResult) -> Any:
    if result.uses and result.text == ERASED_RESULT:
        message = "A source that a tool gave the workflow has been withdrawn, and its text erased."
        raise BackstayError(Code.SOURCE_WITHDRAWN, message)
    text = result.text[: len(result.text) - result.listing_characters]
    return parse_json(text.encode(), "A tool's result") if result.is_json else text


def execution_of(call_id: str) -> str:
    """For the id of a tool call or of a wait."""
    return _OF_A_MODEL.sub("", call_id.partition(".")[2])
