"""The short form: every kind of fault at least once. `python -m tests.faults` is the long one."""

import uvloop

from tests.faults.checks import violations
from tests.faults.faults import KINDS
from tests.faults.moments import MOMENTS
from tests.faults.suite import run_suite
from tests.faults.summary import summary


def test_the_promises_hold_under_every_kind_of_fault(tmp_path):
    evidence = uvloop.run(run_suite(tmp_path, seed=1, least_faults=len(KINDS), least_runs=300))
    found = violations(evidence)
    print(summary(evidence, found))

    assert {claim: problems[:5] for claim, problems in found.items() if problems} == {}
    assert {(fault.action, fault.service) for fault in evidence.faults} == set(KINDS)
    assert {fault.moment[0] for fault in evidence.faults} == set(MOMENTS)
    # The faults did harm for the mesh to mend.
    assert any(e["type"] == "run.resumed" for turn in evidence.load.turns for e in turn.events)
