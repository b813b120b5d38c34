"""What a child is bound by beyond its own operation."""

from msgspec.structs import replace

from backstay.internal.store.v1.log_pb2 import Delegation
from backstay.shared.guard import Guard
from backstay.shared.release import Operation
from backstay.shared.screening.screen import with_pinned


def leaves_tool(delegation: Delegation, tool_key: str) -> bool:
    """An empty delegation, which a run without a parent has, leaves all."""
    return not delegation.limits_tools or tool_key in delegation.tools


def require_ancestors(guard: Guard, actor_id: str, delegation: Delegation) -> None:
    for key in delegation.ancestors:
        guard.operation(actor_id, key)


def as_delegated(operation: Operation, delegation: Delegation) -> Operation:
    if not delegation.ancestors:
        return operation
    return replace(
        operation,
        classification="sensitive" if delegation.sensitive else operation.classification,
        data_policy=with_pinned(operation.data_policy, delegation.data_policy_json),
        is_worker=delegation.HasField("seat"),
    )
