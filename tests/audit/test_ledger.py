"""What the ledger records of endings that a mesh on loopback cannot be brought to."""

from datetime import UTC, datetime

import pytest

from backstay.internal.store.v1.changes_pb2 import Change
from session_store.ledger import apply
from session_store.ledger.state import Ledger

SENT = {"model_requested": {"step_id": "s", "egress": {"deployment": "far", "redactions": 2}}}
BARRED = {"model_failed": {"step_id": "s", "deployment": "far", "code": "EGRESS_REFUSED"}}
ASKED = {"tool_requested": {"tool_call_id": "c", "tool_key": "m.tool"}}


def failed(code):
    return {"run_failed": {"error": {"code": code}}}


@pytest.mark.parametrize(
    ("events", "refusals"),
    [
        ([SENT, BARRED, SENT, {"run_completed": {}}], ["model.request far EGRESS_REFUSED"]),
        ([SENT, BARRED, failed("EGRESS_REFUSED")], ["model.request far EGRESS_REFUSED"]),
        (
            [SENT, BARRED, SENT, failed("EGRESS_REFUSED")],
            ["model.request far EGRESS_REFUSED", "model.request m.op EGRESS_REFUSED"],
        ),
        ([SENT, ASKED, failed("FORBIDDEN")], ["tool.deny m.op FORBIDDEN"]),
        ([SENT, failed("PROVIDER_REJECTED")], []),
    ],
)
def test_each_refusal_is_recorded_once_though_every_change_comes_twice(events, refusals):
    ledger = Ledger(now=datetime.now(UTC), digest=bytes)
    admit = {"operation_key": "m.op", "new_session": True, "worker_id": "w", "started": {}}
    appends = [
        {"append": {"lease_epoch": 1, "expected_version": version, "events": [event]}}
        for version, event in enumerate(events)
    ]

    for change in [{"admit": admit}, *appends]:
        for _ in range(2):
            outcome = apply(ledger, Change(session_id="s", run_id="r", **change))
            assert not outcome.HasField("error")

    assert [f"{a.name} {a.target} {a.code}" for a in ledger.audit if a.code] == refusals
    assert [a.redactions for a in ledger.audit if a.redactions] == [2] * events.count(SENT)
