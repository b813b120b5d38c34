"""Makes the `ToolContext` that module code is given. Each port is built when first used."""

from functools import partial

from backstay.internal.memory.v1.askers_pb2 import Asker
from backstay.internal.tools.v1.tools_pb2 import (
    Call,
    Grant,
)
from backstay.sdk import ToolContext
from backstay.sdk.tools import without_retries
from backstay.shared.built_in.link import Link
from backstay.shared.children import Parent
from backstay.shared.delegation import as_delegated
from backstay.shared.grants import PREPARE
from backstay.shared.guard import Guard
from backstay.shared.jobs import Jobs
from backstay.shared.release import Release
from backstay.shared.rpc.channel import Peer
from backstay.shared.store.forgetting import Forgetting
from tool_host.granting import shelf_of
from tool_host.http import CallClient
from tool_host.job_port import JobPort
from tool_host.memory_port import MemoryPort
from tool_host.source_port import SourcePort


class Contexts:
    def __init__(self, memory: Peer, store: Peer, jobs: Jobs) -> None:
        self._memory = memory
        self._store = store
        self._jobs = jobs

    def make(
        self,
        request: Call,
        grant: Grant,
        pinned: Release,
        guard: Guard,
        http: CallClient,
        module: str = "",
    ) -> ToolContext:
        def link() -> Link:
            asker = Asker(
                actor_id=grant.actor_id,
                operation_key=grant.operation_key,
                release_digest=grant.release_digest,
                directory_revision=grant.directory_revision,
                run_id=grant.run_id,
                session_id=grant.session_id,
                case_id=request.case_id,
                delegation=grant.delegation,
            )
            shelf = partial(shelf_of, guard, grant, pinned, request.carried)
            return Link(self._memory, asker, self._store, request.carried, shelf)

        by_hook = request.tool_key == PREPARE
        module = module or (grant.operation_key if by_hook else request.tool_key).partition(".")[0]

        def port() -> MemoryPort:
            return MemoryPort(link(), module, by_hook, http.blocking_loop)

        def sources() -> SourcePort:
            actor = guard.actor(grant.actor_id)
            return SourcePort(
                Forgetting(self._store), actor, grant.run_id, module, http.blocking_loop
            )

        def jobs() -> JobPort:
            operation = as_delegated(pinned.operations[grant.operation_key], grant.delegation)
            ids = grant.run_id, grant.session_id, grant.actor_id, grant.release_digest
            run, key = (
                Parent(*ids, pinned, operation, grant.delegation),
                without_retries(request.tool_call_id),
            )
            return JobPort(self._jobs, self._store, run, module, key, http.blocking_loop)

        return ToolContext(
            actor_id=grant.actor_id,
            tenant=guard.actor(grant.actor_id).tenant,
            run_id=grant.run_id,
            session_id=grant.session_id,
            tool_call_id=request.tool_call_id,
            scopes=guard.actor(grant.actor_id).scopes,
            case_id=request.case_id or None,
            get_sources=sources,
            get_jobs=jobs,
            get_http=http,
            get_memory=port,
            get_link=link,
        )
