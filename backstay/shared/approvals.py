"""The terms on which a call is approved."""

from collections.abc import Sequence

from backstay.internal.store.v1.log_pb2 import ApprovalTerms
from backstay.shared.release import ApprovalRule


def strictest_terms(rules: Sequence[ApprovalRule], continues: bool) -> ApprovalTerms | None:
    if not rules:
        return None
    return ApprovalTerms(
        # When the rules agree on no role, only an admin can approve.
        roles=[role for role in rules[0].roles if all(role in rule.roles for rule in rules)],
        timeout_seconds=min(rule.timeout_seconds for rule in rules),
        allow_self=all(rule.allow_self for rule in rules),
        continue_if_rejected=continues,
    )
