"""Whether a call needs approval, and on what terms."""

from collections.abc import Iterable

from backstay.internal.store.v1.log_pb2 import ApprovalTerms
from backstay.shared.approvals import strictest_terms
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
    return strictest_terms(rules, continues)
