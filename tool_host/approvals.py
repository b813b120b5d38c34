"""Whether a call needs approval, and on what terms."""

from collections.abc import Iterable

from backstay.internal.store.v1.log_pb2 import ApprovalTerms
from backstay.shared.conditions import is_surely_false
from backstay.shared.release import Release


def approval_terms(
    releases: Iterable[Release], operation_key: str, tool_key: str, arguments_json: bytes
) -> ApprovalTerms | None:
    """The strictest that any of the releases asks for, so that no deploy can loosen a run's."""
    rules, continues = [], True
    for release in releases:
        if operation := release.operations.get(operation_key):
            continues &= operation.on_rejection == "continue"
        tool = release.tools.get(tool_key)
        if tool and (rule := tool.approval):
            waived = rule.when and is_surely_false(rule.when, tool.parameters, arguments_json)
            if not waived:
                rules.append(rule)
    if not rules:
        return None
    return ApprovalTerms(
        # When the releases agree on no role, only an admin can approve.
        roles=[role for role in rules[0].roles if all(role in rule.roles for rule in rules)],
        timeout_seconds=min(rule.timeout_seconds for rule in rules),
        allow_self=all(rule.allow_self for rule in rules),
        continue_if_rejected=continues,
    )
