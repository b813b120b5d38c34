"""What an engine says and does in one run, recorded as the direct loop's steps are.

A step is its text up to some calls, and those calls. Steps are recorded one after another, in the
order in which they were cut.
"""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import msgspec

from agent_server.context.conversations import Conversation
from agent_server.direct.tool_calls import ToolCaller, request_events
from agent_server.engines.adapters.contract import NativeCall
from agent_server.engines.native import ask_leave, native_key
from agent_server.engines.supervision import Supervision
from backstay.agent.v1.events_pb2 import Usage
from backstay.errors import BackstayError, Code
from backstay.internal.store.v1.log_pb2 import Event, ToolCall, ToolCompleted, ToolResult
from backstay.shared.asking.attempts import Answer
from backstay.shared.limits import MAX_ANSWER_BYTES, MAX_REQUEST_BYTES, MAX_TOOL_CALLS_PER_STEP
from backstay.shared.models import Reply, RequestedCall, tool_alias
from backstay.shared.models.arguments import is_json_object
from backstay.shared.runner.engine import ActiveRun
from backstay.shared.store.commits import CommitStream

# An engine sends the calls of one reply one by one, and they should run side by side.
_GATHER_SECONDS = 0.02
_DONE = ToolResult(text="The engine did this itself.")
_FAILED = ToolResult(error_code=Code.TOOL_FAILED, text="The engine tried this itself, and failed.")


@dataclass(slots=True)
class _Round:
    calls: list[RequestedCall] = field(default_factory=list)
    results: asyncio.Task[list[ToolResult]] = field(init=False)


class News:
    """The store's word that something which the run waits for may have happened."""

    def __init__(self, run: ActiveRun) -> None:
        self._log = run.log
        self._next = asyncio.Event()
        run.log.on_news = self._ring

    async def after(self, heard: int) -> None:
        if self._log.news <= heard:
            await self._next.wait()

    def _ring(self) -> None:
        self._next.set()
        self._next = asyncio.Event()


class Steps:
    def __init__(
        self,
        run: ActiveRun,
        conversation: Conversation,
        tools: ToolCaller,
        commits: CommitStream,
        supervision: Supervision,
    ) -> None:
        self.news = News(run)
        self.between = asyncio.Lock()  # While it is held, no call is open.
        self.asked = 0  # How many calls have come to us.
        self._run = run
        self._conversation = conversation
        self._tools = tools
        self._commits = commits
        self._supervision = supervision
        self._number = conversation.turn.steps + 1
        self._text: list[str] = []
        self._text_bytes = 0
        self._rounds = 0
        self._gathering: _Round | None = None

    @property
    def has_text(self) -> bool:
        return bool(self._text)

    def say(self, text: str) -> None:
        text = text if self._text else text.lstrip()
        most = self._run.operation.max_output_bytes or MAX_ANSWER_BYTES
        self._text_bytes += len(text.encode())
        if self._text_bytes > most:
            message = f"The answer is over the {most:,} bytes that it may take."
            self._supervision.fail(BackstayError(Code.OUTPUT_TOO_LARGE, message))
        elif text:
            self._text.append(text)
            self._run.log.add_text(self._run.step_id(self._number), text)

    def cut(self, calls: list[RequestedCall]) -> Answer:
        """The caller has to record it."""
        reply = Reply("".join(self._text), calls, None, Usage())
        answer = Answer(self._run.step_id(self._number), "", reply)
        self._number, self._text, self._text_bytes = self._number + 1, [], 0
        return answer

    def call(self, alias: str, arguments: dict[str, Any]) -> asyncio.Task[ToolResult]:
        """It goes on to its result, even if the engine stops waiting."""
        self.asked += 1
        round_ = self._gathering
        if round_ is None or len(round_.calls) >= MAX_TOOL_CALLS_PER_STEP:
            round_ = self._gathering = _Round()
            round_.results = self._supervision.start(self._call(round_, self.cut(round_.calls)))
        round_.calls.append(RequestedCall(alias, "", _as_arguments(arguments)))
        place = len(round_.calls) - 1

        async def result() -> ToolResult:
            return (await round_.results)[place]

        return self._supervision.start(result())

    def permit(self, call: NativeCall) -> asyncio.Task[ToolResult]:
        self.asked += 1
        return self._native(call, None)

    def note(self, call: NativeCall, *, failed: bool) -> None:
        """For what it did without asking."""
        self._native(call, _FAILED if failed else _DONE)

    def _native(self, call: NativeCall, result: ToolResult | None) -> asyncio.Task[ToolResult]:
        key = native_key(call.kind)
        arguments = _as_arguments({"title": call.title, "details": call.details, **call.more})
        if arguments is None and result is None:  # Nobody could be shown what they approve.
            result = ToolResult(error_code=Code.TOOL_ARGUMENTS_INVALID, text="It is too large.")
        answer = self.cut([RequestedCall(tool_alias(key), "", arguments)])
        return self._supervision.start(self._record_native(answer, key, result))

    async def _call(self, round_: _Round, answer: Answer) -> list[ToolResult]:
        run, turn = self._run, self._conversation.turn
        async with self.between:
            await asyncio.sleep(_GATHER_SECONDS)
            if self._gathering is round_:
                self._gathering = None
            self._rounds += 1
            if self._rounds > (most := run.operation.max_tool_rounds):
                message = f"The engine still asked for tools after {most} rounds."
                raise BackstayError(Code.TOOL_ROUNDS_EXCEEDED, message)
            await self._request(answer)
            while True:
                heard = run.log.news
                await self._tools.finish_open_calls(run, turn)
                if not turn.open_calls:
                    return turn.results
                await self.news.after(heard)
                await run.confirm_authority()

    async def _record_native(
        self, answer: Answer, key: str, result: ToolResult | None
    ) -> ToolResult:
        async with self.between:
            (call,) = await self._request(answer, [key])
            while result is None:
                heard = self._run.log.news
                if (result := await ask_leave(self._commits, self._run, call)) is None:
                    await self.news.after(heard)
            completed = ToolCompleted(tool_call_id=call.tool_call_id, tool_key=key, result=result)
            self._run.log.add(event := Event(tool_completed=completed))
            self._conversation.turn.apply(event)
            return result

    async def _request(self, answer: Answer, native_keys: Sequence[str] = ()) -> list[ToolCall]:
        events = request_events(self._run, self._conversation, answer, native_keys)
        await self._run.commit_authorized(lambda _: (events, None))
        self._conversation.turn.apply(*events)
        return self._conversation.turn.open_calls


def _as_arguments(value: dict[str, Any]) -> bytes | None:
    data = msgspec.json.encode(value)
    return data if len(data) <= MAX_REQUEST_BYTES and is_json_object(data) else None
