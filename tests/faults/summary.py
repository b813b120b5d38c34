"""What a run of the suite did and found, as Markdown."""

from collections import Counter

from tests.faults.checks import is_as_asked
from tests.faults.faults import KINDS
from tests.faults.moments import MOMENTS


def summary(evidence, found):
    tables = (_totals(evidence), _checks(found), _kinds(evidence.faults), _moments(evidence.faults))
    return "\n\n".join(map(_table, tables))


def _table(rows):
    head, *body = ([f"{c:,}" if isinstance(c, int) else str(c) for c in row] for row in rows)
    return "\n".join(f"| {' | '.join(row)} |" for row in (head, ["---"] * len(head), *body))


def _totals(evidence):
    turns, journal = evidence.load.turns, evidence.journal
    events = Counter(event["type"] for turn in turns for event in turn.events)
    stopped = [turn for turn in turns if turn.ending != "run.completed"]
    asked = Counter(turn.ending for turn in stopped if is_as_asked(turn))
    tools = {order: entries[0].tool for order, entries in journal.entries.items()}
    repeated = Counter(tools[order] for order in tools if journal.count(order, "started") > 1)
    yield "what", "count"
    yield "faults", len(evidence.faults)
    yield "faults that hit both replicas", sum(len(each.replicas) > 1 for each in evidence.faults)
    yield "sessions", len(evidence.load.sessions)
    yield "runs", len(turns)
    yield "runs completed", len(turns) - len(stopped)
    yield "runs that their client cancelled or interrupted", asked["run.cancelled"]
    yield "runs whose approval was rejected", asked["run.failed"]
    yield "runs that ended any other way", len(stopped) - asked.total()
    yield "events compared with the log", events.total()
    for name in ("run.resumed", "output.reset", "approval.required"):
        yield f"`{name}` events", events[name]
    yield "non-idempotent commands", sum(tool in ("ship", "refund") for tool in tools.values())
    yield "idempotent commands that ran again", repeated["charge"]
    for outcome in ("happened", "retry", "fail"):
        yield f"unknown outcomes settled as `{outcome}`", evidence.settled[outcome]
    yield "decisions that came after a late receipt or a cancel", evidence.settled["overtaken"]
    yield "REST calls retried", sum(client.retries for client in evidence.rest_clients)
    yield "SSE streams resumed", sum(client.resumed_streams for client in evidence.rest_clients)


def _checks(found):
    yield "check", "violations"
    yield from ((claim, len(problems)) for claim, problems in found.items())


def _kinds(faults):
    hits = Counter((fault.action, fault.service, fault.moment[0]) for fault in faults)
    yield "fault", *MOMENTS
    for action, service in KINDS:
        yield f"{action} {service}", *(hits[action, service, family] for family in MOMENTS)


def _moments(faults):
    yield "moment", "faults that hit it"
    for family, members in MOMENTS.items():
        for member in members:
            kinds = {f"{f.action} {f.service}" for f in faults if f.moment == (family, member)}
            yield f"{family}: {member}", ", ".join(sorted(kinds)) or "none"
