"""RunService."""

import hashlib
import re
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import aclosing
from functools import partial

import msgspec

from backstay.agent.v1 import runs_pb2
from backstay.errors import BackstayError, Code
from backstay.internal.store.v1 import store_pb2_grpc
from backstay.internal.store.v1.changes_pb2 import Admit, Cancel, Change
from backstay.internal.store.v1.store_pb2 import FindRunsRequest, ReadRunRequest, ReadRunResponse
from backstay.shared import metrics
from backstay.shared.caller_history import checked_history
from backstay.shared.directory import Directory
from backstay.shared.engines import ENGINES, can_steer
from backstay.shared.guard import CANCEL_RUNS, READ_RUNS, Actor, Guard
from backstay.shared.ids import checked_id, new_id
from backstay.shared.inputs import first_event, read_input
from backstay.shared.limits import MAX_REASON_CHARACTERS
from backstay.shared.paging import checked_cursor, checked_limit
from backstay.shared.release import AGENT, Operation, Release
from backstay.shared.rpc.channel import Peer
from backstay.shared.run_api.pins import Pin, Pins
from backstay.shared.runner.runner import Runner
from backstay.shared.screening import Screen
from backstay.shared.store.commits import CommitStream
from backstay.shared.store.feed import EventFeed

_IDEMPOTENCY_KEY = re.compile(r"[ -~]{1,255}")


def require_idempotency_key(key: str) -> None:
    if not _IDEMPOTENCY_KEY.fullmatch(key):
        message = "An idempotency key of 1 to 255 printable ASCII characters is required."
        raise BackstayError(Code.INVALID_INPUT, message)


def require_runtime(operation: Operation, runtime: str) -> None:
    if (own := operation.runtime) != runtime:
        message = f"{operation.key} is the {own} service's. Start it there, or at /api/{own}/runs."
        raise BackstayError(Code.OPERATION_NOT_FOUND, message)


class RunServicer:
    def __init__(
        self,
        store: Peer,
        commits: CommitStream,
        feed: EventFeed,
        directory: Directory,
        runner: Runner,
        check_artifacts: Callable[[Change], Awaitable[None]],
        no_room: Callable[[Release, Operation, Mapping[str, int]], str] = lambda *_: "",
        require_engine: Callable[[str], Awaitable[None]] | None = None,
    ) -> None:
        """`check_artifacts` may set the admission's `refusal`."""
        self._store = store
        self._stub = store_pb2_grpc.StoreServiceStub(store.channel)
        self._commits = commits
        self._feed = feed
        self._directory = directory
        self._runner = runner
        self._check_artifacts = check_artifacts
        self._no_room = no_room
        self._require_engine = require_engine
        self._pins = Pins(store, directory)

    async def create_run(
        self, request: runs_pb2.CreateRunRequest, caller: Actor
    ) -> runs_pb2.CreateRunResponse:
        return runs_pb2.CreateRunResponse(run=await self._create(request, caller))

    async def steer_run(
        self, request: runs_pb2.SteerRunRequest, caller: Actor
    ) -> runs_pb2.SteerRunResponse:
        found = await self.read(request.run_id, caller, READ_RUNS)
        if found.actor_id != caller.id:
            raise BackstayError(Code.FORBIDDEN, "Only a run's owner may steer it.")
        otherwise = runs_pb2.CreateRunRequest(
            operation_key=found.run.operation_key,
            input_json=msgspec.json.encode({"message": request.message}),
            idempotency_key=request.idempotency_key,
            session_id=found.run.session_id,
        )
        run_id = (await self._create(otherwise, caller, found.run.run_id)).run_id
        if run_id == found.run.run_id:
            return runs_pb2.SteerRunResponse(outcome=runs_pb2.STEER_OUTCOME_INJECTED, run_id=run_id)
        return runs_pb2.SteerRunResponse(outcome=runs_pb2.STEER_OUTCOME_DEFERRED, run_id=run_id)

    async def _create(
        self, request: runs_pb2.CreateRunRequest, caller: Actor, steered_run_id: str = ""
    ) -> runs_pb2.Run:
        require_idempotency_key(request.idempotency_key)
        if request.if_busy not in runs_pb2.IfBusy.values():
            raise BackstayError(Code.INVALID_INPUT, "ifBusy must be queue, reject or interrupt.")
        if_busy = request.if_busy or runs_pb2.IF_BUSY_QUEUE
        new_session = not request.HasField("session_id")
        session_id = new_id() if new_session else checked_id(request.session_id, "session")
        value = read_input(request.input_json)
        # Neither spacing nor the order of keys makes another request.
        identity = (request.operation_key, request.session_id, if_busy, steered_run_id, value)
        digest = hashlib.sha256(msgspec.json.encode(identity, order="sorted"))
        if history := request.history:
            digest.update(msgspec.json.encode([(each.role, each.text) for each in history]))
        request_digest = digest.digest()

        def admission(pin: Pin | None, guard: Guard) -> tuple[Change, str]:
            guard.confirm(caller)
            operation = guard.operation(caller.id, request.operation_key)
            if operation.runtime != AGENT or self._runner.runtime != AGENT:
                self._require_own(operation, new_session)
            if pin:
                operation = pin.operation(guard, caller.id, operation)
            if steered_run_id and operation.input is not None:
                message = f"{operation.key} has an input of its own, so it takes no message."
                raise BackstayError(Code.INVALID_INPUT, message)
            admit = Admit(
                steered_run_id=steered_run_id,
                # A message must not get round the hook or the template that it is meant to pass.
                injectable=can_steer(operation.engine) and not operation.needs_preparing,
                tenant=caller.tenant,
                actor_id=caller.id,
                operation_key=operation.key,
                release_digest=pin.digest if pin else guard.release_digest,
                idempotency_key=request.idempotency_key,
                request_digest=request_digest,
                runtime=operation.runtime,
                new_session=new_session,
                if_busy=if_busy,
                timeout_seconds=operation.timeout_seconds,
                started=first_event(operation, value, request.input_json),
                no_room=self._no_room(guard.release, operation, self._runner.active_by_operation),
            )
            if history:
                if pin:
                    checked_history(guard.release.operations[operation.key], history)
                admit.started.history.extend(checked_history(operation, history))
            screen = Screen.of(guard.release, operation)
            if pin:
                current = guard.release.operations[operation.key]
                screen = screen.stricter(Screen.of(guard.release, current))
            screen.pin(admit.started)
            change = Change(
                session_id=session_id,
                run_id=new_id(),
                directory_revision=guard.revision,
                admit=admit,
            )
            return change, operation.engine

        def attempt(pin: Pin | None) -> Awaitable[runs_pb2.Run]:
            return self._directory.judge_and_commit(partial(admission, pin), self._admit)

        return await (
            attempt(None) if new_session else self._pins.admit(session_id, caller.id, attempt)
        )

    def _require_own(self, operation: Operation, new_session: bool) -> None:
        require_runtime(operation, self._runner.runtime)
        key = operation.key
        if operation.attended:
            raise BackstayError(Code.INVALID_INPUT, f"{key} is started by opening its stream.")
        if not new_session:
            message = f"{key} is no turn of a conversation, so it takes no session and no message."
            raise BackstayError(Code.INVALID_INPUT, message)

    async def _admit(self, judged: tuple[Change, str]) -> runs_pb2.Run:
        change, engine = judged
        if engine in ENGINES and self._require_engine:
            await self._require_engine(engine)
        if change.admit.started.image_ids or change.admit.runtime != AGENT:
            await self._check_artifacts(change)
        return await self._runner.admit(change)

    async def get_run(
        self, request: runs_pb2.GetRunRequest, caller: Actor
    ) -> runs_pb2.GetRunResponse:
        found = await self.read(request.run_id, caller, READ_RUNS)
        return runs_pb2.GetRunResponse(run=found.run)

    async def list_runs(
        self, request: runs_pb2.ListRunsRequest, caller: Actor
    ) -> runs_pb2.ListRunsResponse:
        request.limit, request.cursor = checked_limit(request, default=50), checked_cursor(request)
        # A short list is no refusal, so nothing else would make a new role count at once.
        reads_all = (await self._directory.refresh()).allows(caller.id, READ_RUNS)
        names = request.actor_id + request.operation_key
        if not names.isprintable() or not (reads_all or request.actor_id in ("", caller.id)):
            return runs_pb2.ListRunsResponse()
        if not reads_all:
            request.actor_id = caller.id
        wanted = FindRunsRequest(tenant=caller.tenant, wanted=request)
        found = await self._store.call(self._stub.FindRuns, wanted, timeout=5, repeatable=True)
        return found.page

    async def watch_run(
        self, request: runs_pb2.WatchRunRequest, caller: Actor
    ) -> AsyncIterator[runs_pb2.WatchRunResponse]:
        pages = self._feed.pages(
            caller.credential, request.run_id, request.after, ending_only=request.ending_only
        )
        async with aclosing(pages):
            with metrics.OPEN_STREAMS.labels("grpc").track_inprogress():
                async for events, _ in pages:
                    yield runs_pb2.WatchRunResponse(events=events)

    async def get_run_result(
        self, request: runs_pb2.GetRunResultRequest, caller: Actor
    ) -> runs_pb2.GetRunResultResponse:
        found = await self.read(request.run_id, caller, READ_RUNS, with_result=True)
        if not found.HasField("result"):
            raise BackstayError(Code.RUN_CONFLICT, "The run has not ended yet.", retryable=True)
        return found.result

    async def cancel_run(
        self, request: runs_pb2.CancelRunRequest, caller: Actor
    ) -> runs_pb2.CancelRunResponse:
        if len(request.reason) > MAX_REASON_CHARACTERS:
            message = f"The reason is over {MAX_REASON_CHARACTERS:,} characters."
            raise BackstayError(Code.INVALID_INPUT, message)
        await self._directory.refresh()  # It is a write, so a revocation binds it at once.
        run = (await self.read(request.run_id, caller, CANCEL_RUNS)).run
        cancel = Cancel(reason=request.reason, actor_id=caller.id)
        outcome = await self._commits.commit(
            Change(session_id=run.session_id, run_id=run.run_id, cancel=cancel)
        )
        return runs_pb2.CancelRunResponse(run=outcome.run)

    async def read(
        self, run_id: str, caller: Actor, permission: str, *, with_result: bool = False
    ) -> ReadRunResponse:
        request = ReadRunRequest(run_id=checked_id(run_id, "run"), with_result=with_result)
        found = await self._store.call(self._stub.ReadRun, request, timeout=5, repeatable=True)
        await self._directory.judge(
            lambda guard: guard.require_run(caller, found.tenant, found.actor_id, permission)
        )
        return found
