"""Leave for an engine to use a tool of its own. To the store, that is a command like any other."""

import hashlib
from functools import partial

from backstay.errors import Code
from backstay.internal.store.v1 import changes_pb2
from backstay.internal.store.v1.changes_pb2 import Change, FinishCommand, StartCommand
from backstay.internal.store.v1.log_pb2 import CommandCall, ToolCall, ToolResult
from backstay.shared.approvals import strictest_terms
from backstay.shared.guard import Guard
from backstay.shared.ids import new_id
from backstay.shared.release import SYSTEM_MODULE, ApprovalRule
from backstay.shared.runner.engine import ActiveRun
from backstay.shared.store.commits import CommitStream
from backstay.shared.tasks import patiently

READING_KINDS = ("read", "search", "fetch")
_KINDS = (*READING_KINDS, "edit", "delete", "move", "execute")
_ANY_ADMIN = ApprovalRule(roles=(), timeout_seconds=3600, allow_self=True)
_ALLOWED = ToolResult(text="This was allowed, and the engine went on to do it itself.")
_DENIED = ToolResult(error_code=Code.TOOL_DENIED, text="The engine's own tools may only read.")


def native_key(kind: str) -> str:
    return f"{SYSTEM_MODULE}.native_{kind if kind in _KINDS else 'other'}"


async def ask_leave(commits: CommitStream, run: ActiveRun, call: ToolCall) -> ToolResult | None:
    """None while it waits for a person. Ask again when there is news."""
    lease = run.lease
    about = partial(Change, session_id=lease.session_id, run_id=lease.run_id)

    def judge(guard: Guard) -> Change | None:
        both = run.operation, run.require_authority(guard)
        if any(each.native_tools == "deny" for each in both):
            return None
        rules = [each.native_approval or _ANY_ADMIN for each in both if each.native_tools == "ask"]
        terms = strictest_terms(rules, all(each.on_rejection == "continue" for each in both))
        if terms:
            terms.expiry_rejects = True
        command = CommandCall(
            tool_key=call.tool_key,
            arguments_json=call.arguments_json,
            binding=hashlib.sha256(call.arguments_json).digest(),
            approval=terms,
        )
        start = StartCommand(
            tool_call_id=call.tool_call_id,
            lease_epoch=lease.epoch,
            worker_id=new_id(),  # Nobody carries it on if this replica is lost.
            call=command,
            start_id=new_id(),
        )
        return about(directory_revision=guard.revision, start_command=start)

    async def commit(change: Change | None) -> ToolResult | None:
        if change is None:
            return _DENIED
        outcome = await commits.commit(change, patient=True)
        if outcome.verdict != changes_pb2.COMMAND_VERDICT_START:
            return outcome.receipt if outcome.HasField("receipt") else None
        finish = FinishCommand(tool_call_id=call.tool_call_id, receipt=_ALLOWED)
        await commits.commit(about(finish_command=finish), patient=True)
        return _ALLOWED

    return await patiently(lambda: run.directory.judge_and_commit(judge, commit))
