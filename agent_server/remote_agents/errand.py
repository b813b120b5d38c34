"""One message to another agent, from its record to its answer."""

import asyncio
import hashlib
from contextlib import suppress
from functools import partial
from itertools import islice

from a2a.types import a2a_pb2 as a2a
from a2a.utils.constants import TERMINAL_TASK_STATES

from agent_server.context.conversations import Conversation, Conversations
from agent_server.context.holdings import Withheld
from agent_server.context.withholding import commit_request
from agent_server.remote_agents.client import RemoteAgent, Unanswered
from backstay.errors import BackstayError, Code
from backstay.internal.store.v1.log_pb2 import (
    Egress,
    Event,
    ModelResponded,
    RemoteAccepted,
    RemoteRequested,
)
from backstay.shared.guard import Guard
from backstay.shared.limits import MAX_ANSWER_BYTES
from backstay.shared.logs import log
from backstay.shared.network.connections import Connections
from backstay.shared.routing import why_unfit
from backstay.shared.runner.engine import ActiveRun
from backstay.shared.screening import Findings, Screen
from backstay.shared.sources import require_input
from backstay.shared.tasks import backoff, patiently, spawn

KINDS = ("remote_requested", "remote_accepted")

_TRIES_TO_CONNECT = 3
_TRIES_TO_CANCEL = 8
_LATE_ID_SECONDS = 30
_LONGEST_TASK_ID = 1000


class Errand:
    def __init__(self, run: ActiveRun, connections: Connections) -> None:
        self._run = run
        self._connections = connections
        self._agent: RemoteAgent | None = None
        self._requested: RemoteRequested | None = None
        self._sending: asyncio.Task[a2a.Task | a2a.Message] | None = None
        self._task_id = ""
        self._is_over = False

    def recall(self, event: Event) -> None:
        if event.HasField("remote_requested"):
            self._requested = event.remote_requested
        else:
            self._task_id = event.remote_accepted.task_id

    async def carry_on(self, conversations: Conversations) -> None:
        said: a2a.Task | a2a.Message | None = None
        if self._requested is None:
            agent, text = await self._record(conversations)
            # It outlives a cancel, or nobody would learn which task to cancel. Its failure
            # may so have nobody left to be told.
            self._agent, self._sending = agent, spawn(self._send(agent, text))
            self._sending.add_done_callback(lambda sent: sent.cancelled() or sent.exception())
            await asyncio.wait([self._sending])
            said = self._sending.result()
        else:
            find = partial(self._agent_of_record, self._requested.egress)
            agent = self._agent = await patiently(partial(self._run.directory.judge, find))

        pauses = backoff(0.05, 2)
        while said is None or (answer := self._answer_in(agent, said)) is None:
            await asyncio.sleep(next(pauses))
            with suppress(Unanswered):  # Until the run's own deadline.
                said = await agent.get(self._task_id)
        step_id = self._run.step_id(1)
        self._run.log.add_text(step_id, answer)
        await self._run.complete(
            Event(model_responded=ModelResponded(step_id=step_id, text=answer))
        )

    async def has_open_task(self) -> bool:
        if self._sending:
            await asyncio.wait([self._sending], timeout=_LATE_ID_SECONDS)
            self._sending.cancel()
        return bool(self._task_id) and not self._is_over

    async def cancel(self) -> None:
        if self._agent is None:  # The release no longer says how to reach it.
            return None
        for pause in islice(backoff(0.25, 15), _TRIES_TO_CANCEL):
            try:
                return await self._agent.cancel(self._task_id)
            except Unanswered:
                await asyncio.sleep(pause)
            except BackstayError:
                break
        log.warning("a remote task was not cancelled", extra={"run_id": self._run.lease.run_id})
        return None

    async def _record(self, conversations: Conversations) -> tuple[RemoteAgent, str]:
        run = self._run
        while True:
            conversation = await conversations.of(run, Screen.of(run.release, run.operation))
            require_input(conversation.turn.started)
            try:
                return await commit_request(run, conversation, partial(self._prepare, conversation))
            except Withheld:  # It concerns an earlier turn, which is not sent anyway.
                run.started = None

    def _prepare(
        self, conversation: Conversation, guard: Guard
    ) -> tuple[list[Event], tuple[RemoteAgent, str]]:
        started, key = conversation.turn.started, self._run.operation.key
        screen = self._run.screen_under(guard).for_turn(started)
        agent = self._agent_now(guard, sensitive=screen.sensitive)
        text = screen.text("prompt", started.message, findings := Findings())
        findings.raise_if_refused()
        egress = Egress(
            deployment=key,
            endpoint=agent.server.endpoint,
            request_bytes=len(text.encode()),
            redactions=findings.redactions,
            sensitive=screen.sensitive,
        )
        record = RemoteRequested(egress=egress, digest=hashlib.sha256(text.encode()).digest())
        return [Event(remote_requested=record)], (agent, text)

    def _agent_now(self, guard: Guard, *, sensitive: bool) -> RemoteAgent:
        """As with a route, a run goes only where the current release says."""
        server = guard.release.remote_agents.get(key := self._run.operation.key)
        if server is None:
            raise BackstayError(Code.OPERATION_NOT_FOUND, f"{key} is no remote agent any more.")
        agent = RemoteAgent(self._connections, server, sensitive=sensitive)
        if why := why_unfit(server, set(), sensitive=sensitive):
            raise agent.failure(why, Code.EGRESS_REFUSED)
        return agent

    def _agent_of_record(self, egress: Egress, guard: Guard) -> RemoteAgent:
        agent = self._agent_now(guard, sensitive=egress.sensitive)
        if not self._task_id:
            raise _unknown(agent, "had not answered when the run's worker was lost")
        if agent.server.endpoint != egress.endpoint:
            raise _unknown(agent, "has another url than when it was sent the task")
        return agent

    async def _send(self, agent: RemoteAgent, text: str) -> a2a.Task | a2a.Message:
        pauses = islice(backoff(0.25, 4), _TRIES_TO_CONNECT - 1)
        while True:
            try:
                response = await agent.send(self._run.lease.run_id, text)
                break
            except Unanswered as silence:
                if not silence.untaken:
                    raise _unknown(agent, str(silence)) from None
                if (pause := next(pauses, None)) is None:
                    raise agent.failure(str(silence)) from None
            await asyncio.sleep(pause)
            await self._run.confirm_authority()  # It may have been cancelled meanwhile.
        if response.HasField("message"):
            return response.message
        if not 0 < len(response.task.id) <= _LONGEST_TASK_ID:
            raise _unknown(agent, "answered with neither a message nor a task")
        self._task_id = response.task.id
        await self._run.log.commit(Event(remote_accepted=RemoteAccepted(task_id=self._task_id)))
        return response.task

    def _answer_in(self, agent: RemoteAgent, said: a2a.Task | a2a.Message) -> str | None:
        self._is_over = isinstance(said, a2a.Message) or said.status.state in TERMINAL_TASK_STATES
        answer = agent.answer_in(said)
        if answer == "":
            raise agent.failure("answered with nothing", Code.OUTPUT_EMPTY)
        if answer and len(answer.encode()) > MAX_ANSWER_BYTES:
            raise agent.failure(f"answered over {MAX_ANSWER_BYTES:,} bytes", Code.OUTPUT_TOO_LARGE)
        return answer


def _unknown(agent: RemoteAgent, what: str) -> BackstayError:
    predicate = f"{what}. It may have acted on the message, which so is not sent again"
    return agent.failure(predicate, Code.TOOL_OUTCOME_UNKNOWN)
