"""The run for which the memory service is called: how callers name it, and how it is judged."""

from dataclasses import dataclass

from backstay.internal.memory.v1.askers_pb2 import Asker
from backstay.shared.delegation import as_delegated
from backstay.shared.directory import Directory
from backstay.shared.guard import Actor, Guard
from backstay.shared.release import DataPolicy, Operation
from backstay.shared.runner.engine import ActiveRun


def asker_of(run: ActiveRun, case_id: str = "") -> Asker:
    return Asker(
        actor_id=run.lease.actor_id,
        operation_key=run.operation.key,
        release_digest=run.lease.release_digest,
        run_id=run.lease.run_id,
        session_id=run.lease.session_id,
        case_id=case_id,
        delegation=run.lease.delegation,
    )


@dataclass(frozen=True, slots=True)
class Judged:
    guard: Guard
    actor: Actor
    # The operation in the run's release and in the current one. The stricter of them holds.
    pinned: Operation
    current: Operation

    @property
    def is_guarded(self) -> bool:
        """Whether it asks for more care of its text than an embeddings endpoint's policy takes."""
        return any(
            each.classification == "sensitive" or each.data_policy != DataPolicy()
            for each in (self.pinned, self.current)
        )


async def judge_asker(directory: Directory, asker: Asker) -> Judged:
    """Refuses unless the actor may run the operation right now."""
    pinned = (await directory.release(asker.release_digest)).operations[asker.operation_key]
    pinned = as_delegated(pinned, asker.delegation)

    def judge(guard: Guard) -> Judged:
        current = guard.operation(asker.actor_id, asker.operation_key)
        guard.require_use(asker.actor_id, pinned)
        return Judged(guard, guard.actor(asker.actor_id), pinned, current)

    return await directory.judge(judge, at_least=asker.directory_revision)
