"""A workflow's run, as its caller sees it."""

from collections import Counter

from tests.support.api import TERMINAL, Run, answer
from tests.support.waiting import eventually

_PAIRS = [
    ("node.started", "node.ended", "stepId"),
    ("tool.requested", "tool.completed", "toolCallId"),
    ("approval.required", "approval.resolved", "workItemId"),
    ("child.started", "child.ended", "childRunId"),
]


def start(api, name, **given):
    return api.start(given, f"flows.{name}")


def team(api, name, **given):
    return api.start(given, f"teams.{name}")


def children(run):
    return [Run(run.api, each) for each in answer(run.api.get(f"{run.path}/children"))["runs"]]


def descend(run):
    """All its descendants, each before its own."""
    return [each for child in children(run) for each in (child, *descend(child))]


def steps(run):
    """How each step of an ended run came out. All that the run opened, it must have closed once."""
    events = run.events()
    assert [event for event in events if event["type"] in TERMINAL] == events[-1:]
    for opening, closing, name in _PAIRS:
        opened, closed = (
            Counter(event[name] for event in events if event["type"] == kind)
            for kind in (opening, closing)
        )
        assert opened == closed == Counter(set(opened)), opening
    ends = (event for event in events if event["type"] == "node.ended")
    return {event["stepId"]: event.get("errorCode", event["state"]) for event in ends}


def value(run):
    steps(run)
    result = run.result()
    assert result["status"] == "completed", result
    return result["output"]["value"]


def failure(run):
    steps(run)
    return run.result()["error"]["code"]


def seen(run, event_type, count=1):
    """The first events of a type, once there are so many."""
    found = []
    with run.stream() as events:
        for event in events:
            found += [event] if event["type"] == event_type else []
            if len(found) == count:
                return found
    raise AssertionError(run.result())


def states(run):
    nodes = answer(run.api.get(f"{run.path}/graph"))["nodes"]
    return {node["nodeId"]: node["state"] for node in nodes}


def send(run, name, sent=None, *, key=None, by=None):
    headers = {"Idempotency-Key": key} if key else {}
    return (by or run.api).post(f"{run.path}/signals/{name}", json={"value": sent}, headers=headers)


def wait_until_idle(run):
    eventually(lambda: run.state()["status"] == "waiting")
