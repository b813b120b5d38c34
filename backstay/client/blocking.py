"""The client for code without an event loop. Threads may share one."""

import time
from collections.abc import Callable, Generator, Iterator, Sequence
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
from backstay.client.connection import Connection
from backstay.client.events import Event
from backstay.client.mirrors import convert
from backstay.client.records import Artifact, Citation, IfBusy, RunInfo, RunStatus, Steering
from backstay.client.recovery import Attempts, Watch
from backstay.errors import BackstayError
from backstay.statuses import from_rpc_error

P = ParamSpec("P")
T = TypeVar("T")
Model = TypeVar("Model", bound=BaseModel)


def _perform(connection: Connection, call: Call[T]) -> T:
    attempts = Attempts(connection, call)
    while True:
        try:
            return call.read(attempts.send())
        except grpc.RpcError as failure:
            if (pause := attempts.pause_after(failure)) is None:
                return call.read(None)
        time.sleep(pause)


def _unary(describe: Callable[P, Call[T]]) -> Callable[Concatenate["Client", P], T]:
    def method(self: "Client", /, *args: P.args, **kwargs: P.kwargs) -> T:
        return _perform(self._connection, describe(*args, **kwargs))

    return named_after(describe, method)


def _paged(describe: Callable[P, Call[Page[T]]]) -> Callable[Concatenate["Client", P], Iterator[T]]:
    def method(self: "Client", /, *args: P.args, **kwargs: P.kwargs) -> Iterator[T]:
        call: Call[Page[T]] | None = describe(*args, **kwargs)
        while call:
            page = _perform(self._connection, call)
            yield from page.items
            call = page.following

    return named_after(describe, method)


def _duplex(
    describe: Callable[P, speech.Duplex[T]],
) -> Callable[Concatenate["Client", P], Generator[T, None, None]]:
    def method(self: "Client", /, *args: P.args, **kwargs: P.kwargs) -> Generator[T, None, None]:
        return duplex.exchange(self._connection, describe(*args, **kwargs))

    return named_after(describe, method)


class Run(BaseRun):
    """A handle on one run. The run goes on without it."""

    def events(self, after: int = 0, *, ending_only: bool = False) -> Generator[Event, None, None]:
        """Each event after a sequence, once and in order, until the run ends.

        A broken or silent stream is resumed. Leaving early ends the stream, not the run.
        """
        watch = Watch(self._connection, self.run_id, after, ending_only)
        while True:
            stream = watch.open()
            try:
                for response in stream:
                    yield from watch.receive(response)
                return
            except grpc.RpcError as failure:
                if (pause := watch.pause_after(failure)) is None:
                    return
            finally:
                stream.cancel()
            time.sleep(pause)

    @overload
    def result(self) -> Any: ...
    @overload
    def result(self, model: type[Model]) -> Model: ...
    def result(self, model: type[BaseModel] | None = None) -> Any:
        """Waits for the end. Gives the output, as `model` if given, or raises the run's error."""
        return self._ending().output(model)

    def citations(self) -> tuple[Citation, ...]:
        """Waits for the end. Gives the sources that the run's hook and tools gave."""
        return self._ending().citations()

    def _ending(self) -> Ending:
        call = calls.get_run_result(self.run_id)
        try:
            return _perform(self._connection, call)
        except BackstayError as error:
            if not calls.is_too_early(error):
                raise
        for _ in self.events(ending_only=True):
            pass
        return _perform(self._connection, call)

    def info(self) -> RunInfo:
        """The run's status, session and times, as they are now."""
        return _perform(self._connection, calls.get_run(self.run_id))

    def status(self) -> RunStatus:
        return self.info().status

    def cancel(self, reason: str | None = None) -> RunInfo:
        """Ends the run, unless it has ended. A command that has started is left to finish."""
        return _perform(self._connection, calls.cancel_run(self.run_id, reason))

    def steer(self, message: str, *, idempotency_key: str | None = None) -> Steering:
        """Adds a message to the run, or else queues it as the session's next run."""
        return _perform(self._connection, calls.steer_run(self.run_id, message, idempotency_key))


class Client(BaseClient[grpc.Channel]):
    """Calls Backstay over gRPC. A failed call raises `BackstayError`."""

    _api: ClassVar[Any] = grpc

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

    def start(
        self,
        operation_key: str,
        input: object,  # noqa: A002 - the API's own word
        *,
        session_id: str | None = None,
        if_busy: IfBusy = "queue",
        idempotency_key: str | None = None,
        history: Sequence[tuple[str, str]] = (),
    ) -> Run:
        """Starts a run, and returns without waiting for it. `input` is JSON or a pydantic model."""
        call = calls.create_run(operation_key, input, session_id, if_busy, idempotency_key, history)
        return self.run(_perform(self._connection, call))

    def run(self, run_id: str) -> Run:
        """A handle on an existing run. This makes no call."""
        return Run(self._connection, run_id)

    transcribe = _duplex(speech.transcribe)
    dictate = _duplex(speech.dictate)
    synthesize = _duplex(speech.synthesize)
    create_live_session = _unary(live.create_live_session)
    converse = _duplex(live.converse)

    def upload_artifact(
        self,
        content: artifacts.Content,
        *,
        media_type: str | None = None,
        file_name: str | None = None,
    ) -> Artifact:
        """Streams bytes, a Path or a binary file. The type is by default guessed from the name."""
        first = artifacts.first_request(content, media_type, file_name)
        failures: list[Exception] = []

        def requests() -> Iterator[object]:
            try:
                yield from artifacts.upload_requests(first, content)
            except Exception as error:  # gRPC would swallow it.
                failures.append(error)

        try:
            answer = self._connection.send(first, artifacts.TRANSFER_SECONDS, requests())
        except grpc.RpcError as failure:
            raise failures[0] if failures else from_rpc_error(failure) from None
        artifact: Artifact = convert(answer.artifact)
        return artifact

    def download_artifact(self, artifact_id: str) -> Generator[bytes, None, None]:
        """An artifact's bytes, up to 1 MiB at a time. It raises if they stop short."""
        request = artifacts.download_request(artifact_id)
        stream = self._connection.send(request, artifacts.TRANSFER_SECONDS)
        try:
            for response in stream:
                yield response.data
        except grpc.RpcError as failure:
            raise from_rpc_error(failure) from failure
        finally:
            stream.cancel()

    def close(self) -> None:
        for channel in self._connection.close():
            channel.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
