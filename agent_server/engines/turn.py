"""One run's turn, as an engine takes it."""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

from agent_server.context.conversations import Conversation
from agent_server.context.holdings import Withheld
from agent_server.context.request import Tightened, require_screen
from agent_server.context.withholding import commit_request
from agent_server.direct.loop import conclude
from agent_server.direct.tool_calls import ToolCaller
from agent_server.engines.adapters.contract import Adapter, NativeCall, Prompt
from agent_server.engines.briefing import Briefing
from agent_server.engines.model_requests import ModelRequests
from agent_server.engines.native import READING_KINDS
from agent_server.engines.steering import Steering
from agent_server.engines.steps import Steps
from agent_server.engines.supervision import Supervision
from agent_server.proxy import ModelProxy
from backstay.errors import BackstayError, Code
from backstay.internal.store.v1.log_pb2 import Event, ModelResponded, ToolResult
from backstay.shared.engines import Registered
from backstay.shared.guard import Guard
from backstay.shared.rpc.channel import Peer
from backstay.shared.runner.engine import ActiveRun
from backstay.shared.screening import Field, Findings
from backstay.shared.store.commits import CommitStream

T = TypeVar("T")

_GO_ON = "Go on, and end with your answer."


@dataclass(frozen=True, slots=True)
class Services:
    tools: ToolCaller
    store: Peer
    commits: CommitStream
    proxy: ModelProxy
    stall_seconds: float


@dataclass(frozen=True, slots=True, eq=False)
class _Call:
    alias: str
    arguments: dict[str, Any]
    result: asyncio.Task[ToolResult]


class EngineTurn:
    """It is the adapter's listener, and what the socket serves for the process's token."""

    def __init__(
        self,
        services: Services,
        engine: Registered,
        run: ActiveRun,
        conversation: Conversation,
        briefing: Briefing,
    ) -> None:
        self.briefing = briefing
        self.is_open = True  # Nothing may be added to the log once its ending may be on the way.
        self.supervision = Supervision(engine.name, services.stall_seconds)
        self.note_life = self.supervision.note_life
        self._steps = Steps(run, conversation, services.tools, services.commits, self.supervision)
        self._steering = Steering(
            services.store,
            run,
            conversation.turn,
            self._steps,
            self.supervision,
            partial(self._shown, "prompt"),
        )
        self.models = ModelRequests(
            services.proxy, engine, run, self.supervision, self._commit, self._steering.note_request
        )
        self._engine = engine
        self._run = run
        self._conversation = conversation
        self._is_heard = False  # Not while it starts, or compacts.
        self._native: dict[str, int] = {}  # How many calls had come to us when each began.
        self._unanswered: list[_Call] = []
        self._abandoned: list[_Call] = []
        self._untold: list[str] = []  # For its next prompt.
        self._refusal = ""

    async def take(self, adapter: Adapter, prompt: Prompt) -> None:
        """To the run's completion."""
        self._is_heard, reminders, turn = True, 0, self._conversation.turn
        while True:
            asked = self._steps.asked
            await self._hear_out(adapter, prompt)
            if not (self._untold or self._steps.has_text):  # A denial ends some engines' turns.
                reminders += 1
                has_acted = self._steps.asked > asked
                if reminders > (self._run.operation.max_tool_rounds if has_acted else 1):
                    message = f"The engine {self._engine.name} ended its turn without an answer."
                    raise BackstayError(Code.OUTPUT_EMPTY, message)
                self._untold.append(self._refusal + _GO_ON)
            if not self._untold:
                answer = self._steps.cut([])
                try:
                    await conclude(self._run, self._conversation, answer)
                except BackstayError as refusal:
                    if refusal.code != Code.STEERED:
                        raise
                    step = ModelResponded(step_id=answer.step_id, text=answer.reply.text)
                    turn.apply(Event(model_responded=step))
                    await self._steering.deliver()
                    self._untold += self._steering.take_owed()
                if self._run.released:
                    return
                if not self._untold:
                    self._untold.append(turn.correction or _GO_ON)
            prompt, self._untold = Prompt("\n\n".join(self._untold)), []

    async def _hear_out(self, adapter: Adapter, prompt: Prompt) -> None:
        self.is_open = True
        if "steer" in self._engine.capabilities:
            self._steering.begin(adapter)
        try:
            await self.supervision.watch(adapter.prompt(prompt))
        except BackstayError as failure:
            if failure.code == Code.ENGINE_FAILED and self.models.failure:  # It says more.
                raise self.models.failure from None
            raise
        await self._steering.end()
        self.is_open = False
        self.models.cancel()
        late = [*self._abandoned, *self._unanswered]
        self._abandoned, self._unanswered = [], []
        await self.supervision.settle()
        if self.models.failure:  # What it said is then an apology, and no answer.
            raise self.models.failure
        for call in late:
            result = self._screened(call.result.result())
            self._untold.append(f"Your call of {call.alias} has now ended: {result.text}")
        self._untold += self._steering.take_owed()

    def say(self, text: str) -> None:
        if self._is_heard:
            self._steps.say(text)

    def native_began(self, call_id: str) -> None:
        if self._is_heard:
            self._native[call_id] = self._steps.asked

    def native_ended(self, call_id: str, call: NativeCall, *, failed: bool) -> None:
        """A call that has come to us meanwhile may be this one, unless this is a read."""
        asked = self._native.pop(call_id, None)
        if asked == self._steps.asked or (asked is not None and call.kind in READING_KINDS):
            self._steps.note(call, failed=failed)

    async def permit(self, call: NativeCall, call_id: str = "") -> bool:
        self._native.pop(call_id, None)
        decided = self._steps.permit(call)
        await asyncio.wait([decided])
        if decided.cancelled() or decided.exception():
            return False
        result = self._screened(decided.result())
        self._refusal = f"{result.text} " if result.error_code else ""
        return not result.error_code

    async def call_tool(self, alias: str, arguments: dict[str, Any]) -> ToolResult:
        """An engine that has tired of waiting and asks again gets the first call's result."""
        same = (c for c in self._abandoned if (c.alias, c.arguments) == (alias, arguments))
        if call := next(same, None):
            self._abandoned.remove(call)
            self._steps.asked += 1
        else:
            call = _Call(alias, arguments, self._steps.call(alias, arguments))
        self._unanswered.append(call)
        try:
            await asyncio.wait([call.result])
        finally:
            if call in self._unanswered:
                self._unanswered.remove(call)
                self._abandoned += [] if call.result.done() else [call]
        if call.result.cancelled() or call.result.exception():
            return ToolResult(error_code=Code.TOOL_INTERRUPTED, text="The run has ended.")
        return self._screened(call.result.result())

    def _screened(self, result: ToolResult) -> ToolResult:
        text = self._shown("tool_results", result.text)
        code = result.error_code or None
        return ToolResult(text=f"{code}: {text}" if code else text, error_code=code)

    def _shown(self, field: Field, text: str) -> str:
        findings = Findings()
        text = self._conversation.screen.text(field, text, findings)
        if findings.refusal:
            self.supervision.fail(BackstayError(Code.EGRESS_REFUSED, findings.refusal))
        return text

    async def _commit(self, prepare: Callable[[Guard], tuple[Sequence[Event], T]]) -> T:
        """For the record of a model request."""

        def prepare_if_screened(guard: Guard) -> tuple[Sequence[Event], T]:
            if not self._engine.is_governed:  # It was screened on its way in, and only then.
                require_screen(self._run, self._conversation.screen, guard)
            return prepare(guard)

        while True:
            try:
                return await commit_request(self._run, self._conversation, prepare_if_screened)
            except Tightened:
                message = "The data policy has become stricter since the engine was given its turn."
                raise BackstayError(Code.EGRESS_REFUSED, message) from None
            except Withheld:  # The process has seen it, and cannot be made to forget.
                message = "A source has been withdrawn since the engine was shown it."
                raise BackstayError(Code.SOURCE_WITHDRAWN, message) from None
            except BackstayError as refusal:
                if refusal.code != Code.STEERED:
                    raise
            await self._steering.deliver()
