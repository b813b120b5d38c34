"""The moments at which a fault can be aimed, and the trigger that fires it there and then."""

from collections import defaultdict

# These follow only from another fault, so a fault that waits for one may wait in vain.
_RARE_EVENTS = ["run.resumed", "output.reset", "tool.outcome-unknown"]
_EVENTS = [
    *("run.started", "output.delta", "usage.reported", "tool.requested", "tool.completed"),
    *("approval.required", "approval.resolved", "run.completed", "run.failed", "run.cancelled"),
]
_RARE_COMMITS = ["run_resumed", "tool_outcome_unknown"]
_COMMITS = [
    *("run_started", "model_requested", "output_delta", "tool_requested", "command_start"),
    *("command_receipt", "tool_completed", "approval_required", "approval_resolved"),
    *("run_completed", "run_failed", "run_cancelled"),
]

# A moment is a family and one of its members.
MOMENTS = {
    "model": ["request", "mid-stream", "last chunk"],
    "handler": [
        f"{tool} {phase}"
        for tool in ("ship", "refund", "charge", "look")
        for phase in ("started", "took effect")
    ],
    "client sees": _EVENTS + _RARE_EVENTS,
    "before commit": _COMMITS + _RARE_COMMITS,
    "after commit": _COMMITS + _RARE_COMMITS,
}
RARE = {*_RARE_EVENTS, *_RARE_COMMITS}


class Triggers:
    """The model, the journal, the clients and the proxy each say here what they have reached."""

    def __init__(self):
        self.armed = []
        self.turn_names = {}  # By run id.
        self._serving = defaultdict(dict)

    def note(self, turn_name, service, replica):
        """This replica was the last of its service to be seen working on the turn."""
        self._serving[turn_name][service] = replica

    def reach(self, family, member, turn_name):
        """Fires the faults that wait for this moment, before the caller goes on, and gives them."""
        due = [fault for fault in self.armed if fault.moment == (family, member)]
        for fault in due:
            self.armed.remove(fault)
            fault.fire(self._serving[turn_name].get(fault.service))
        return due
