"""A step's tool calls: recorded, then run side by side on the tool host."""

import asyncio
import time
from collections.abc import Sequence
from typing import Any

from google.protobuf.descriptor import MethodDescriptor
from google.protobuf.message import Message
from google.protobuf.message_factory import GetMessageClass

from agent_server.context.conversations import Conversation
from agent_server.context.history import own_call_id
from agent_server.context.turn import Turn
from agent_server.delegation import Children
from agent_server.teams.calls import Teams
from agent_server.teams.tools import team_tool_keys
from backstay.agent.v1.events_pb2 import ToolRequested
from backstay.errors import BackstayError, Code
from backstay.internal.store.v1 import log_pb2
from backstay.internal.store.v1.log_pb2 import (
    Carried,
    Event,
    Passage,
    PrepareRequested,
    ToolCall,
    ToolResult,
)
from backstay.internal.tools.v1 import tools_pb2
from backstay.internal.tools.v1.tools_pb2 import Call, CallToolRequest
from backstay.shared.asking.attempts import Answer
from backstay.shared.grants import PREPARE, prepare_call_id
from backstay.shared.limits import MAX_PARALLEL_TOOL_CALLS
from backstay.shared.models import tool_alias
from backstay.shared.release import RUN_CODE, RUN_SKILL_SCRIPT, Operation
from backstay.shared.rpc.channel import Peer, ReplicaLost
from backstay.shared.rpc.relay import Relay
from backstay.shared.runner.engine import ActiveRun
from backstay.shared.tasks import backoff

# A tool that takes its host down each time must not do so for ever.
_MOST_LOST_HOSTS = 5
# To a tool host whose clock is far ahead, every grant has expired.
_MOST_RENEWALS = 5
# A channel finds new replicas when a connection ends, which each does within about a minute.
_ROLLOUT_SECONDS = 90

_METHODS = tools_pb2.DESCRIPTOR.services_by_name["ToolService"].methods_by_name
_NOT_AN_OBJECT = ToolResult(
    error_code=Code.TOOL_ARGUMENTS_INVALID,
    text="The arguments were not one whole JSON object, so the tool did not run. Call it again.",
)


def request_events(
    run: ActiveRun, conversation: Conversation, answer: Answer, other_keys: Sequence[str] = ()
) -> list[Event]:
    operation = run.operation
    keys = (*operation.tools, *operation.subagents, *team_tool_keys(operation), *other_keys)
    keys_by_alias = {tool_alias(key): key for key in keys}
    earlier = (conversation.history.provider_ids, conversation.turn.provider_ids, ids := set[str]())
    calls = []
    for number, asked in enumerate(answer.reply.calls, 1):
        call_id = run.call_id(conversation.turn.steps + 1, number)
        provider_id = asked.provider_id
        if not provider_id or any(provider_id in used for used in earlier):
            provider_id = own_call_id(call_id)
        ids.add(provider_id)
        calls.append(
            ToolCall(
                tool_call_id=call_id,
                tool_key=keys_by_alias.get(asked.name, ""),
                provider_name=asked.name,
                provider_id=provider_id,
                arguments_json=asked.arguments_json,
            )
        )

    events = []
    if reasoning := answer.reply.reasoning_json:
        kept = log_pb2.ReasoningKept(
            step_id=answer.step_id, deployment=answer.deployment, reasoning_json=reasoning
        )
        events.append(Event(reasoning_kept=kept))
    step = log_pb2.ModelResponded(step_id=answer.step_id, text=answer.reply.text, tool_calls=calls)
    events.append(Event(model_responded=step))
    for call in calls:
        requested = ToolRequested(tool_call_id=call.tool_call_id, tool_key=call.tool_key)
        events.append(Event(tool_requested=requested))
    return events


class ToolCaller:
    def __init__(self, tool_host: Peer, children: Children, teams: Teams) -> None:
        self.children = children
        self._teams = teams
        self._relay = Relay(tool_host)

    async def prepare(self, run: ActiveRun, turn: Turn) -> None:
        """The result commits with the first request's record, or before it."""
        response = await self._ask_to_prepare(run, turn, "Prepare", "the prepare hook")
        event = Event(run_prepared=response.prepared)
        run.log.add(event)
        turn.apply(event)

    def serves(self, operation: Operation) -> bool:
        """It is the gatherer for modules' context sources."""
        return bool(operation.context)

    async def gather(self, run: ActiveRun, turn: Turn) -> Sequence[Passage]:
        response = await self._ask_to_prepare(run, turn, "GatherContext", "a context source")
        return list(response.passages)

    async def _ask_to_prepare(self, run: ActiveRun, turn: Turn, name: str, subject: str) -> Any:
        request_type: Any = GetMessageClass(_METHODS[name].input_type)
        call_id, renewals = prepare_call_id(run.lease.run_id), 0
        while True:
            await run.commit_authorized(
                lambda _: ([Event(prepare_requested=PrepareRequested())], None)
            )
            call = Call(
                grant=run.log.grant, tool_call_id=call_id, tool_key=PREPARE, case_id=turn.case_id
            )
            request = request_type(call=call, message=turn.message)
            try:
                return await self._ask(_METHODS[name], request, subject)
            except BackstayError as refusal:
                if (
                    refusal.code != Code.GRANT_EXPIRED
                    or (renewals := renewals + 1) > _MOST_RENEWALS
                ):
                    raise

    async def finish_open_calls(self, run: ActiveRun, turn: Turn) -> None:
        calls, renewing = turn.open_calls, asyncio.Lock()
        # Each child, and the mail, is about to be looked at.
        if run.operation.subagents or run.operation.is_in_team:
            run.log.heard_through = run.log.news
        if len(calls) == 1:  # Without a task, its result shares a commit with the next request.
            await self._finish(run, turn, calls[0], renewing)
            return
        for start in range(0, len(calls), MAX_PARALLEL_TOOL_CALLS):
            if start:  # The results so far commit, and the actor's authority is confirmed.
                await run.confirm_authority()
            wave = calls[start : start + MAX_PARALLEL_TOOL_CALLS]
            # When one call ends the run, its siblings still finish and go on the record.
            endings = await asyncio.gather(
                *(self._finish(run, turn, call, renewing) for call in wave), return_exceptions=True
            )
            if failure := next(filter(None, endings), None):
                raise failure

    async def _finish(
        self, run: ActiveRun, turn: Turn, call: ToolCall, renewing: asyncio.Lock
    ) -> None:
        whole = call.HasField("arguments_json")
        result: ToolResult | None = _NOT_AN_OBJECT
        if whole and call.tool_key in run.operation.subagents:
            result = await self.children.call(run, call, run.step_id(turn.steps))
        elif whole and call.tool_key in team_tool_keys(run.operation):
            result = await self._teams.call(run, turn, call)
        elif whole and call.tool_key in (RUN_CODE, RUN_SKILL_SCRIPT):
            async with turn.workspace_lock:
                if turn.carried:  # The store must know the sources of what this call finds there.
                    await run.log.commit()
                result = await self.call(run, call, renewing, turn.case_id, turn.carried)
        elif whole:
            result = await self.call(run, call, renewing, turn.case_id, turn.carried)
        if result is None:  # It waits for a person or a child, and stays open.
            return
        completed = log_pb2.ToolCompleted(
            tool_call_id=call.tool_call_id, tool_key=call.tool_key, result=result
        )
        event = Event(tool_completed=completed)
        run.log.add(event)
        turn.apply(event)

    async def call(
        self,
        run: ActiveRun,
        call: ToolCall,
        renewing: asyncio.Lock,
        case_id: str = "",
        carried: Carried | None = None,
    ) -> ToolResult | None:
        """A grant runs out during a long wait for a tool host. Sibling calls share the next."""
        for _ in range(_MOST_RENEWALS):
            grant = run.log.grant
            try:
                return await self._call(call, grant, case_id, carried)
            except BackstayError as refusal:
                if refusal.code != Code.GRANT_EXPIRED:
                    raise
            async with renewing:
                if run.log.grant == grant:
                    await run.confirm_authority()
        return await self._call(call, run.log.grant, case_id, carried)

    async def _call(
        self, call: ToolCall, grant: bytes, case_id: str, carried: Carried | None
    ) -> ToolResult | None:
        """Asking again is safe: the store gives a command leave to start only once."""
        request = Call(
            grant=grant,
            tool_call_id=call.tool_call_id,
            tool_key=call.tool_key,
            arguments_json=call.arguments_json,
            case_id=case_id,
            carried=carried,
        )
        response = await self._ask(
            _METHODS["CallTool"], CallToolRequest(call=request), call.tool_key
        )
        return response.result if response.HasField("result") else None

    async def _ask(self, method: MethodDescriptor, request: Message, subject: str) -> Any:
        """Each attempt goes to the next tool host, which in a rollout may have other code."""
        lost, pauses, give_up_at = 0, backoff(0.01, 0.5), time.monotonic() + _ROLLOUT_SECONDS
        while lost < _MOST_LOST_HOSTS:
            try:
                return await self._relay.call(method, request)
            except ReplicaLost:
                lost, pause = lost + 1, 0.05
            except BackstayError as error:
                fits_elsewhere = error.code == Code.RELEASE_INCOMPATIBLE and error.retryable
                if not fits_elsewhere or time.monotonic() >= give_up_at:
                    raise
                pause = next(pauses)
            await asyncio.sleep(pause)
        message = f"The tool host was lost {_MOST_LOST_HOSTS} times during a call of {subject}."
        raise BackstayError(Code.RUNTIME_UNAVAILABLE, message)
