"""The client for asyncio. `blocking.py` documents the methods, which are the same."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Coroutine, Iterator, Sequence
from contextlib import aclosing, contextmanager
from functools import partial
from typing import Any, ClassVar, Concatenate, ParamSpec, Self, TypeVar, overload

import grpc
from pydantic import BaseModel

from backstay.client import (
    artifacts,
    audit,
    background,
    calls,
    client_sessions,
    contexts,
    delegation,
    duplex,
    engines,
    identities,
    imported_sessions,
    knowledge,
    live,
    memories,
    operations,
    sessions,
    sign_ins,
    skills,
    sources,
    speech,
    teams,
    usage,
    workflows,
)
from backstay.client.base import BaseClient, BaseRun, named_after
from backstay.client.calls import Call, Ending, Page
from backstay.client.connection import Connection, client_closed
from backstay.client.events import Event
from backstay.client.mirrors import convert
from backstay.client.records import Artifact, Citation, IfBusy, RunInfo, RunStatus, Steering
from backstay.client.recovery import Attempts, Watch
from backstay.errors import BackstayError
from backstay.statuses import from_rpc_error
from backstay.uploads import send_stream

P = ParamSpec("P")
T = TypeVar("T")
Model = TypeVar("Model", bound=BaseModel)


@contextmanager
def _reporting_close(connection: Connection) -> Iterator[None]:
    """A closing channel raises CancelledError in its callers, though nobody cancelled them."""
    try:
        yield
    except asyncio.CancelledError:
        task = asyncio.current_task()
        if connection.closed and task and not task.cancelling():
            raise client_closed() from None
        raise


async def _perform(connection: Connection, call: Call[T]) -> T:
    attempts = Attempts(connection, call)
    while True:
        try:
            with _reporting_close(connection):
                return call.read(await attempts.send())
        except grpc.RpcError as failure:
            if (pause := attempts.pause_after(failure)) is None:
                return call.read(None)
        await asyncio.sleep(pause)


def _unary(
    describe: Callable[P, Call[T]],
) -> Callable[Concatenate["AsyncClient", P], Coroutine[Any, Any, T]]:
    async def method(self: "AsyncClient", /, *args: P.args, **kwargs: P.kwargs) -> T:
        return await _perform(self._connection, describe(*args, **kwargs))

    return named_after(describe, method)


def _paged(
    describe: Callable[P, Call[Page[T]]],
) -> Callable[Concatenate["AsyncClient", P], AsyncIterator[T]]:
    async def method(self: "AsyncClient", /, *args: P.args, **kwargs: P.kwargs) -> AsyncIterator[T]:
        call: Call[Page[T]] | None = describe(*args, **kwargs)
        while call:
            page = await _perform(self._connection, call)
            for item in page.items:
                yield item
            call = page.following

    return named_after(describe, method)


def _duplex(
    describe: Callable[P, speech.Duplex[T]],
) -> Callable[Concatenate["AsyncClient", P], AsyncGenerator[T, None]]:
    async def method(
        self: "AsyncClient", /, *args: P.args, **kwargs: P.kwargs
    ) -> AsyncGenerator[T, None]:
        events = duplex.exchange_async(self._connection, describe(*args, **kwargs))
        async with aclosing(events):
            with _reporting_close(self._connection):
                async for event in events:
                    yield event

    return named_after(describe, method)


class AsyncRun(BaseRun):
    """`Run` for asyncio."""

    async def events(
        self, after: int = 0, *, ending_only: bool = False
    ) -> AsyncGenerator[Event, None]:
        watch = Watch(self._connection, self.run_id, after, ending_only)
        while True:
            stream = watch.open()
            try:
                with _reporting_close(self._connection):
                    async for response in stream:
                        for event in watch.receive(response):
                            yield event
                return
            except grpc.RpcError as failure:
                if (pause := watch.pause_after(failure)) is None:
                    return
            finally:
                stream.cancel()
            await asyncio.sleep(pause)

    @overload
    async def result(self) -> Any: ...
    @overload
    async def result(self, model: type[Model]) -> Model: ...
    async def result(self, model: type[BaseModel] | None = None) -> Any:
        return (await self._ending()).output(model)

    async def citations(self) -> tuple[Citation, ...]:
        return (await self._ending()).citations()

    async def _ending(self) -> Ending:
        call = calls.get_run_result(self.run_id)
        try:
            return await _perform(self._connection, call)
        except BackstayError as error:
            if not calls.is_too_early(error):
                raise
        async for _ in self.events(ending_only=True):
            pass
        return await _perform(self._connection, call)

    async def info(self) -> RunInfo:
        return await _perform(self._connection, calls.get_run(self.run_id))

    async def status(self) -> RunStatus:
        return (await self.info()).status

    async def cancel(self, reason: str | None = None) -> RunInfo:
        return await _perform(self._connection, calls.cancel_run(self.run_id, reason))

    async def steer(self, message: str, *, idempotency_key: str | None = None) -> Steering:
        steering = calls.steer_run(self.run_id, message, idempotency_key)
        return await _perform(self._connection, steering)


class AsyncClient(BaseClient[grpc.aio.Channel]):
    """`Client` for asyncio. It belongs to the event loop that makes its first call."""

    _api: ClassVar[Any] = grpc.aio

    list_operations = _paged(operations.list_operations)
    get_operation = _unary(operations.get_operation)
    get_trajectory = _paged(audit.get_trajectory)
    create_client_session = _unary(client_sessions.create_client_session)
    get_client_session = _unary(client_sessions.get_client_session)
    close_client_session = _unary(client_sessions.close_client_session)
    create_client_completion = _unary(client_sessions.create_client_completion)
    create_client_receipt = _unary(client_sessions.create_client_receipt)
    list_client_receipts = _paged(client_sessions.list_client_receipts)
    list_contexts = _paged(contexts.list_contexts)
    get_context_messages = _unary(contexts.get_context_messages)
    list_audit_records = _paged(audit.list_audit_records)
    export_audit_records = _paged(audit.export_audit_records)
    list_audit_totals = _paged(audit.list_audit_totals)
    verify_audit = _paged(audit.verify_audit)
    create_session = _unary(calls.create_session)
    list_sessions = _paged(sessions.list_sessions)
    get_session = _unary(sessions.get_session)
    list_session_messages = _paged(sessions.list_session_messages)
    replay_session = _paged(sessions.replay_session)
    fork_session = _unary(sessions.fork_session)
    archive_session = _unary(sessions.archive_session)
    delete_session = _unary(sessions.delete_session)
    delete_sessions = _unary(sessions.delete_sessions)
    create_checkpoint = _unary(sessions.create_checkpoint)
    list_checkpoints = _paged(sessions.list_checkpoints)
    delete_checkpoint = _unary(sessions.delete_checkpoint)
    report_usage = _paged(usage.report_usage)
    list_attempts = _paged(usage.list_attempts)
    list_limits = _paged(usage.list_limits)
    set_limit = _unary(usage.set_limit)
    delete_limit = _unary(usage.delete_limit)
    list_releases = _paged(calls.list_releases)
    activate_release = _unary(calls.activate_release)
    get_project_status = _unary(calls.get_project_status)
    get_artifact = _unary(artifacts.get_artifact)
    list_artifacts = _paged(artifacts.list_artifacts)
    create_artifact_link = _unary(artifacts.create_artifact_link)
    delete_artifact = _unary(artifacts.delete_artifact)
    get_run_graph = _paged(workflows.get_run_graph)
    signal_run = _unary(workflows.signal_run)
    list_run_children = _paged(delegation.list_run_children)
    get_run_usage = _unary(delegation.get_run_usage)
    list_teams = _paged(teams.list_teams)
    get_run_team = _unary(teams.get_run_team)
    list_team_tasks = _paged(teams.list_team_tasks)
    list_team_messages = _paged(teams.list_team_messages)
    list_team_notes = _paged(teams.list_team_notes)
    list_runs = _paged(calls.list_runs)
    list_work_items = _paged(calls.list_work_items)
    get_work_item = _unary(calls.get_work_item)
    decide_work_item = _unary(calls.decide_work_item)
    create_actor = _unary(calls.create_actor)
    update_actor = _unary(calls.update_actor)
    get_actor = _unary(identities.get_actor)
    get_authority = _unary(identities.get_authority)
    create_sign_in = _unary(sign_ins.create_sign_in)
    create_sign_in_link = _unary(sign_ins.create_sign_in_link)
    delete_sign_in = _unary(sign_ins.delete_sign_in)
    list_actors = _paged(identities.list_actors)
    erase_actor = _unary(sources.erase_actor)
    forget_source = _unary(sources.forget_source)
    revoke_source = _unary(sources.revoke_source)
    restore_source = _unary(sources.restore_source)
    get_invalidation = _unary(sources.get_invalidation)
    get_outbox = _unary(sources.get_outbox)
    list_source_uses = _paged(sources.list_source_uses)
    create_api_key = _unary(identities.create_api_key)
    list_api_keys = _paged(identities.list_api_keys)
    revoke_api_key = _unary(identities.revoke_api_key)
    create_tenant = _unary(identities.create_tenant)
    get_tenant = _unary(identities.get_tenant)
    list_tenants = _paged(identities.list_tenants)
    update_tenant = _unary(identities.update_tenant)
    set_role = _unary(identities.set_role)
    list_roles = _paged(identities.list_roles)
    delete_role = _unary(identities.delete_role)
    set_feature = _unary(identities.set_feature)
    list_features = _paged(identities.list_features)
    set_entitlement = _unary(identities.set_entitlement)
    list_entitlements = _paged(identities.list_entitlements)
    delete_entitlement = _unary(identities.delete_entitlement)
    list_engines = _paged(engines.list_engines)
    list_deployments = _paged(calls.list_deployments)
    list_schedules = _paged(background.list_schedules)
    list_webhooks = _paged(background.list_webhooks)
    create_memory = _unary(memories.create_memory)
    get_memory = _unary(memories.get_memory)
    list_memories = _paged(memories.list_memories)
    search_memories = _unary(memories.search_memories)
    delete_memory = _unary(memories.delete_memory)
    prepare_skill_import = _unary(skills.prepare_skill_import)
    confirm_skill_import = _unary(skills.confirm_skill_import)
    list_skills = _paged(skills.list_skills)
    delete_skill = _unary(skills.delete_skill)
    list_knowledge_bases = _paged(knowledge.list_knowledge_bases)
    add_document = _unary(knowledge.add_document)
    replace_document = _unary(knowledge.replace_document)
    get_document = _unary(knowledge.get_document)
    list_documents = _paged(knowledge.list_documents)
    delete_document = _unary(knowledge.delete_document)
    search_knowledge = _unary(knowledge.search_knowledge)
    list_imported_sessions = _paged(imported_sessions.list_imported_sessions)
    get_imported_session = _unary(imported_sessions.get_imported_session)

    async def start(
        self,
        operation_key: str,
        input: object,  # noqa: A002 - the API's own word
        *,
        session_id: str | None = None,
        if_busy: IfBusy = "queue",
        idempotency_key: str | None = None,
        history: Sequence[tuple[str, str]] = (),
    ) -> AsyncRun:
        call = calls.create_run(operation_key, input, session_id, if_busy, idempotency_key, history)
        return self.run(await _perform(self._connection, call))

    def run(self, run_id: str) -> AsyncRun:
        return AsyncRun(self._connection, run_id)

    transcribe = _duplex(speech.transcribe)
    dictate = _duplex(speech.dictate)
    synthesize = _duplex(speech.synthesize)
    create_live_session = _unary(live.create_live_session)
    converse = _duplex(live.converse)

    async def upload_artifact(
        self,
        content: artifacts.Content,
        *,
        media_type: str | None = None,
        file_name: str | None = None,
    ) -> Artifact:
        first = artifacts.first_request(content, media_type, file_name)

        async def requests() -> AsyncIterator[object]:
            blocking = artifacts.upload_requests(first, content)
            while request := await asyncio.to_thread(lambda: next(blocking, None)):
                yield request

        start = partial(self._connection.send, first, artifacts.TRANSFER_SECONDS)
        try:
            with _reporting_close(self._connection):
                artifact: Artifact = convert((await send_stream(start, requests())).artifact)
        except grpc.RpcError as failure:
            raise from_rpc_error(failure) from failure
        return artifact

    async def download_artifact(self, artifact_id: str) -> AsyncGenerator[bytes, None]:
        request = artifacts.download_request(artifact_id)
        stream = self._connection.send(request, artifacts.TRANSFER_SECONDS)
        try:
            with _reporting_close(self._connection):
                async for response in stream:
                    yield response.data
        except grpc.RpcError as failure:
            raise from_rpc_error(failure) from failure
        finally:
            stream.cancel()

    async def close(self) -> None:
        for channel in self._connection.close():
            await channel.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()
