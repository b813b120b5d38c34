"""What a run hands down to another that it starts, be that a child or a job."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import reduce

from backstay.errors import BackstayError, Code
from backstay.internal.store.v1.log_pb2 import ChildRequest, Delegation, SourceUse
from backstay.shared.budgets import Budget, narrow
from backstay.shared.delegation import leaves_tool
from backstay.shared.guard import Guard
from backstay.shared.inputs import first_event, read_input
from backstay.shared.release import Operation, Release
from backstay.shared.screening import Field, Screen


@dataclass(frozen=True, slots=True)
class Parent:
    """A run, as it pinned its release and as its own parent bound it."""

    run_id: str
    session_id: str
    actor_id: str
    release_digest: str
    release: Release
    operation: Operation
    delegation: Delegation

    def may_start(self, key: str, guard: Guard) -> bool:
        """Under the current release and under the run's own."""
        both = guard.release.operations.get(key), self.release.operations.get(key)
        return all(each and guard.allows_use(self.actor_id, each) for each in both)


@dataclass(frozen=True, slots=True)
class Order:
    """What a parent asks of one run."""

    operation_key: str
    input_json: bytes
    uses: Iterable[SourceUse]
    tools: Sequence[str] | None = None  # None asks for all that it may have.
    budget: Budget | None = None
    quoted: Collection[Field] = ()  # What the input may hold, for the data policy.


def child_request(parent: Parent, order: Order, guard: Guard) -> ChildRequest:
    key, inherited = order.operation_key, parent.delegation
    if not parent.may_start(key, guard):
        raise BackstayError(Code.TOOL_DENIED, f"The actor {parent.actor_id} may not run {key}.")
    pinned = parent.release.operations[key]
    parents = parent.operation, guard.release.operations[parent.operation.key]
    started = first_event(pinned, read_input(order.input_json), order.input_json)
    started.uses.extend(order.uses)
    if order.budget:
        narrow(started.budget, order.budget)
    bound = (*parents, pinned, guard.release.operations[key])
    screen = reduce(Screen.stricter, (Screen.of(guard.release, each) for each in bound))
    screen.quoting("prompt", order.quoted).pin(started)

    delegation = Delegation(
        ancestors=[*inherited.ancestors, parent.operation.key],
        sensitive=started.sensitive,
        data_policy_json=started.data_policy_json,
    )
    lists = [order.tools, *(each.delegated_tools for each in parents)]
    limits = [set(each) for each in lists if each is not None]
    if limits or inherited.limits_tools:
        allowed = set(parent.release.tools).intersection(*limits)
        delegation.limits_tools = True
        delegation.tools.extend(sorted(each for each in allowed if leaves_tool(inherited, each)))
    return ChildRequest(
        operation_key=key,
        timeout_seconds=pinned.timeout_seconds,
        started=started,
        delegation=delegation,
        runtime=pinned.runtime,
    )
