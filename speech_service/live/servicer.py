"""LiveService."""

from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing
from datetime import UTC, datetime
from functools import partial

from msgspec.structs import replace

from backstay.agent.v1 import runs_pb2
from backstay.agent.v1.sessions_pb2 import GetSessionRequest
from backstay.errors import BackstayError, Code
from backstay.internal.store.v1.changes_pb2 import Change, OpenSession
from backstay.internal.store.v1.sessions_pb2 import ServeOwnerRequest
from backstay.internal.store.v1.sessions_pb2_grpc import SessionStoreServiceStub
from backstay.shared.audit import Auditor, action
from backstay.shared.bound_tokens import BoundTokens
from backstay.shared.guard import Actor, Guard
from backstay.shared.ids import new_id
from backstay.shared.limits import MAX_LIVE_SECONDS
from backstay.shared.release import AGENT, Operation
from backstay.shared.rpc.channel import Peer
from backstay.shared.run_api.runs import require_runtime
from backstay.shared.runtimes.speech_settings import LIVE
from backstay.shared.runtimes.task import Task
from backstay.shared.screening import Screen
from backstay.speech.v1 import live_pb2 as messages
from speech_service.listener import Listener
from speech_service.live.agent import Agent
from speech_service.live.conversation import Conversation
from speech_service.live.speaker import Speaker
from speech_service.means import Means
from speech_service.pcm import SPEAKING_RATE
from speech_service.requests import Requests, Send
from speech_service.synthesizer import Synthesizer

_TOKEN_SECONDS = 900


class LiveServicer:
    def __init__(self, means: Means, agents: Peer | None, service_token: str) -> None:
        self._means = means
        self._runtime = means.runtime
        self._agents = agents
        self._tokens = BoundTokens(service_token)
        self._sessions = SessionStoreServiceStub(means.runtime.store.channel)
        self._auditor = Auditor(means.runtime.store)

    async def create_live_session(
        self, request: messages.CreateLiveSessionRequest, caller: Actor
    ) -> messages.CreateLiveSessionResponse:
        given, key = request.HasField("expires_in_seconds"), request.operation_key
        seconds = request.expires_in_seconds if given else _TOKEN_SECONDS
        if not 1 <= seconds <= MAX_LIVE_SECONDS:
            message = f"expiresInSeconds must be from 1 to {MAX_LIVE_SECONDS:,}."
            raise BackstayError(Code.INVALID_INPUT, message)
        _spoken_with(caller, key, await self._runtime.directory.refresh())
        if request.HasField("session_id"):
            await self._require_own(session_id := request.session_id, caller)
        else:
            opening = OpenSession(tenant=caller.tenant, actor_id=caller.id)
            session_id = new_id()
            await self._runtime.commits.commit(Change(session_id=session_id, open_session=opening))
        bounds = {"start.session_id": session_id, "start.operation_key": key}
        token, expires_at = self._tokens.make(caller.credential, ["Converse"], seconds, **bounds)
        made = action(caller, "live-session.open", session_id, operationKey=key, seconds=seconds)
        await self._auditor.record(made)
        return messages.CreateLiveSessionResponse(
            session_id=session_id,
            operation_key=key,
            token=token,
            expires_at=datetime.fromtimestamp(expires_at, UTC),  # type: ignore[arg-type]
        )

    async def converse(
        self, stream: AsyncIterator[messages.ConverseRequest], caller: Actor
    ) -> AsyncGenerator[messages.ConverseResponse]:
        requests = Requests(stream)
        given = await requests.start()
        judge = partial(_spoken_with, caller, given.get("operationKey", ""))
        operation = await self._runtime.directory.judge(judge)
        await self._require_own(given.get("sessionId", ""), caller)
        if self._agents is None:
            message = (
                "A live conversation needs the speech service to have the agent server's address."
            )
            raise BackstayError(Code.RUNTIME_UNAVAILABLE, message, retryable=False)
        work = partial(self._hold, self._agents, caller, operation, requests)
        async with aclosing(self._runtime.attend(caller, LIVE, given, work, judge)) as responses:
            async for response in responses:
                yield response

    async def _hold(
        self,
        agents: Peer,
        caller: Actor,
        operation: Operation,
        requests: Requests,
        task: Task,
        send: Send[messages.ConverseResponse],
    ) -> None:
        run, barge_in = task.run, task.input.get("bargeIn", True)
        # What is said to the agent, and by it, may go only where the agent's own requests may.
        screen = Screen.of(run.release, run.operation).stricter(Screen.of(run.release, operation))
        classification = "sensitive" if screen.sensitive else run.operation.classification
        run.operation = replace(
            run.operation, classification=classification, data_policy=screen.policy
        )
        run.carries = (operation.key,)  # A deploy may tighten that meanwhile.
        turn = runs_pb2.CreateRunRequest(
            operation_key=operation.key,
            session_id=task.input["sessionId"],
            if_busy=runs_pb2.IF_BUSY_INTERRUPT if barge_in else runs_pb2.IF_BUSY_QUEUE,
        )
        agent = Agent(agents, self._runtime.feed, self._tokens, caller, turn, run.seconds_left)
        speaker = Speaker(Synthesizer(self._means, task).speak, send)
        # The words are kept in the agent's session alone, so that deleting it erases them.
        listener = await Listener.open(self._means, task, logs_text=False)
        started = messages.ConversationStarted(
            run_id=run.lease.run_id,
            input_sample_rate=listener.sample_rate,
            output_sample_rate=SPEAKING_RATE,
        )
        await send(messages.ConverseResponse(conversation_started=started))
        conversation = Conversation(
            listener, agent, speaker, send, barge_in=barge_in, streams_answer=not operation.workflow
        )
        await conversation.hold(requests.until_finished())
        await task.complete({"turns": conversation.turns, "seconds": listener.seconds})
        completed = messages.ConversationCompleted(turns=conversation.turns)
        await send(messages.ConverseResponse(conversation_completed=completed))

    async def _require_own(self, session_id: str, caller: Actor) -> None:
        reading = GetSessionRequest(session_id=session_id)
        asked = ServeOwnerRequest(actor_id=caller.id, get_session=reading)
        await self._runtime.store.call(self._sessions.ServeOwner, asked, repeatable=True)


def _spoken_with(caller: Actor, key: str, guard: Guard) -> Operation:
    guard.operation(guard.confirm(caller).id, LIVE)
    operation = guard.operation(caller.id, key)
    require_runtime(operation, AGENT)
    if operation.input is not None or operation.output is not None:
        message = f"{key} has an input or an output of its own, so nobody can talk with it."
        raise BackstayError(Code.INVALID_INPUT, message)
    return operation
