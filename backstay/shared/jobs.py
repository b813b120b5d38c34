"""Submits jobs. A job is an ordinary run, bound as a child is, that outlives its submitter."""

from dataclasses import dataclass

from backstay.agent.v1.runs_pb2 import Run
from backstay.errors import BackstayError, Code
from backstay.internal.store.v1.changes_pb2 import Admit, Change, JobTerms
from backstay.shared.children import Order, Parent, child_request
from backstay.shared.delegation import require_ancestors
from backstay.shared.directory import Directory
from backstay.shared.guard import Guard
from backstay.shared.limits import MAX_DELEGATION_DEPTH, MAX_DESCENDANTS, MAX_WAIT_SECONDS
from backstay.shared.store.commits import CommitStream
from backstay.shared.tasks import patiently


@dataclass(frozen=True, slots=True)
class Jobs:
    _commits: CommitStream
    _directory: Directory

    async def submit(
        self,
        submitter: Parent,
        order: Order,
        *,
        run_id: str,
        key: str,
        delay_seconds: float,
        request_digest: bytes = b"",
    ) -> Run:
        """A key that the actor has used gives the first job, whatever `run_id` is."""
        if not 0 <= delay_seconds <= MAX_WAIT_SECONDS:
            message = f"A job's delay is from 0 to {MAX_WAIT_SECONDS:,} seconds."
            raise BackstayError(Code.INVALID_INPUT, message)

        def admission(guard: Guard) -> Change:
            guard.operation(submitter.actor_id, submitter.operation.key)
            require_ancestors(guard, submitter.actor_id, submitter.delegation)
            request = child_request(submitter, order, guard)
            delegates = submitter.release.operations[order.operation_key].delegates
            terms = JobTerms(
                submitter_session_id=submitter.session_id,
                submitter_run_id=submitter.run_id,
                delay_seconds=delay_seconds,
                delegation=request.delegation,
                # Enough for a job that submits itself again, as often as it may.
                usual_children=MAX_DESCENDANTS if delegates else MAX_DELEGATION_DEPTH,
            )
            admit = Admit(
                tenant=guard.actor(submitter.actor_id).tenant,
                actor_id=submitter.actor_id,
                operation_key=order.operation_key,
                release_digest=submitter.release_digest,
                idempotency_key=f"\tjob\t{key}",  # No caller's key has a tab.
                request_digest=request_digest,
                new_session=True,
                timeout_seconds=request.timeout_seconds,
                started=request.started,
                job=terms,
                runtime=request.runtime,
            )
            return Change(
                session_id=run_id, run_id=run_id, directory_revision=guard.revision, admit=admit
            )

        commit = self._commits.commit
        return (await patiently(lambda: self._directory.judge_and_commit(admission, commit))).run
