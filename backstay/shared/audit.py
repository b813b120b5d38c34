"""How to put an action in the audit log. It holds names, ids and counts, and never a payload.

In the ledger, once a rule has made its checks. It commits with the batch:

    ledger.audit.append(run_action(run, "command.start", call.tool_key, toolCallId=call_id))

With a statement of the store's. The service that knows the caller describes the action, and sends
it in a field of its request:

    Judgement(..., action=action(caller, "actor.update", id, tenant=tenant, roles=roles))

The statement is a `WITH` list without a main query. The action is recorded if the step named
`done` returns a row, and those rows are the answer:

    _SET_ROLES = "WITH done AS (UPDATE ... RETURNING id)"
    rows = await audit_log.fetch(request.action, _SET_ROLES, actor_id, roles)

From any service, for what writes nothing, such as a sensitive read. Answer only afterwards:

    await Auditor(store).record(action(caller, "trajectory.read", run_id=run_id))

Inside the store that is `await audit_log.record(action)`.
"""

import os
from typing import Any

import msgspec

from backstay.errors import Code
from backstay.internal.store.v1 import audit_pb2_grpc
from backstay.internal.store.v1.audit_pb2 import Action, RecordActionsRequest
from backstay.shared.guard import Actor
from backstay.shared.rpc.channel import Peer
from backstay.shared.tasks import Batcher

# A call, a tool call or a run that ends with one of these was refused by a policy, and is recorded
# without further ado. Add the code of any new policy.
REFUSALS = frozenset(
    {
        Code.FORBIDDEN,
        Code.OPERATION_DISABLED,
        Code.LICENSE_NOT_ALLOWED,
        Code.RATE_LIMITED,
        Code.BUDGET_EXCEEDED,
        Code.BUDGET_UNMEASURABLE,
        Code.TOOL_DENIED,
        Code.EGRESS_REFUSED,
    }
)


def action(
    caller: Actor, name: str, target: str = "", *, tenant: str = "", run_id: str = "", **facts: Any
) -> Action:
    """`tenant` is that of the target, if it is not the caller's. Facts are named in camelCase."""
    return Action(
        tenant=tenant or caller.tenant,
        actor_id=caller.id,
        name=name,
        target=target,
        run_id=run_id,
        facts_json=facts_json(facts),
    )


def facts_json(facts: dict[str, Any]) -> str:
    return msgspec.json.encode(facts).decode() if facts else ""


class Auditor:
    def __init__(self, store: Peer) -> None:
        self._store = store
        self._stub = audit_pb2_grpc.AuditStoreServiceStub(store.channel)
        # One write at a time, so that many readers never queue ahead of a revocation.
        self._batcher = Batcher(self._write)

    async def record(self, *actions: Action) -> None:
        """Raises RUNTIME_UNAVAILABLE when the log cannot be written."""
        await self._batcher.submit(actions)

    async def _write(self, groups: list[tuple[Action, ...]]) -> list[None]:
        actions = [each for group in groups for each in group]
        request = RecordActionsRequest(actions=actions, write_id=os.urandom(16))
        await self._store.call(self._stub.RecordActions, request, timeout=5, repeatable=True)
        return [None] * len(groups)
