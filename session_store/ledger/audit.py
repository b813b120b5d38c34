"""What the audit log says of a run."""

from functools import lru_cache
from typing import Any
from urllib.parse import urlsplit

from backstay.errors import Code
from backstay.internal.store.v1.audit_pb2 import Action
from backstay.internal.store.v1.log_pb2 import Event
from backstay.shared.audit import REFUSALS, facts_json
from session_store.ledger.records import Run, WorkItem
from session_store.ledger.state import Ledger


def run_action(
    run: Run, name: str, target: str, *, by: str | None = None, code: str = "", **facts: Any
) -> Action:
    """Done by the run's owner, unless `by` names someone else, or is empty for Backstay itself."""
    return Action(
        tenant=run.tenant,
        actor_id=run.actor_id if by is None else by,
        name=name,
        target=target,
        run_id=run.id,
        code=code,
        facts_json=facts_json(facts),
    )


def audit_event(ledger: Ledger, run: Run, event: Event, kind: str | None) -> None:
    match kind:
        case "model_requested":
            request = event.model_requested
            egress = request.egress
            sent = run_action(run, "model.request", egress.deployment, host=_host(egress.endpoint))
            sent.digest = ledger.digest(request.context.request_digest)
            sent.redactions = egress.redactions
            ledger.audit.append(sent)
            run.open_work.refused = ""
        case "model_failed" if (code := event.model_failed.code) in REFUSALS:
            # An address is judged as it is connected to, which is after the request's record.
            run.open_work.refused, deployment = code, event.model_failed.deployment
            ledger.audit.append(run_action(run, "model.request", deployment, code=code))
        case "remote_requested":
            egress = event.remote_requested.egress
            sent = run_action(run, "agent.request", egress.deployment, host=_host(egress.endpoint))
            sent.digest = ledger.digest(event.remote_requested.digest)
            sent.redactions = egress.redactions
            ledger.audit.append(sent)
        case "tool_requested":
            key, call_id = event.tool_requested.tool_key, event.tool_requested.tool_call_id
            ledger.audit.append(run_action(run, "tool.request", key, toolCallId=call_id))
        case "tool_completed" if (code := event.tool_completed.result.error_code) in REFUSALS:
            key, call_id = event.tool_completed.tool_key, event.tool_completed.tool_call_id
            ledger.audit.append(run_action(run, "tool.deny", key, code=code, toolCallId=call_id))
        case "run_failed" if (code := event.run_failed.error.code) in REFUSALS:
            # A run is judged before each thing that it sends, and ends at the first refusal.
            name = "tool.deny" if run.open_work.calls else "model.request"
            if code != run.open_work.refused:
                ledger.audit.append(run_action(run, name, run.operation_key, code=code))


def audit_decision(ledger: Ledger, run: Run, item: WorkItem) -> None:
    ledger.audit.append(
        run_action(
            run,
            "work-item.decide",
            item.id,
            by=item.decided_by or "",
            code=Code.APPROVAL_REJECTED if item.outcome == "rejected" else "",
            outcome=(item.outcome or "").replace("_", "-"),
            toolKey=item.call.tool_key,
            **({"nodeId": item.call.node.node_id} if item.call.HasField("node") else {}),
            toolCallId=item.tool_call_id,
        )
    )


@lru_cache(256)
def _host(endpoint: str) -> str:
    return urlsplit(endpoint).hostname or ""
