"""What must be true afterwards. Each check yields what is not."""

import json
from collections import Counter
from dataclasses import dataclass

from tests.support.api import TERMINAL, text_of

_UNREPEATABLE = ("ship", "refund")
CHECKS = {}


@dataclass
class Evidence:
    load: object
    model: object
    journal: object
    cluster: object
    faults: list
    rest_clients: list
    settled: Counter
    # By run id: how many terminal events the database holds, and whether the last event is one.
    stored_endings: dict
    work_items_left: list
    lost_memories: list


def check(claim):
    return lambda function: CHECKS.setdefault(claim, function)


def violations(evidence):
    return {claim: list(function(evidence)) for claim, function in CHECKS.items()}


def is_as_asked(turn):
    """Whether a run that did not complete was cancelled, interrupted or rejected by its client."""
    if turn.ending == "run.cancelled":
        return turn.interrupted or turn.cancel_after_events is not None
    rejected = turn.decision == "rejected" and "refund" in turn.directive.all_orders.values()
    failed = turn.ending == "run.failed"
    return failed and rejected and turn.events[-1]["error"]["code"] == "APPROVAL_REJECTED"


@check("Every accepted run ends exactly once")
def one_ending(evidence):
    for turn in evidence.load.turns:
        endings = [event["type"] for event in turn.events if event["type"] in TERMINAL]
        if turn.run_ids and endings != [turn.ending]:
            yield f"{turn.name} was seen to end with {endings}"
    for run_id, endings in evidence.stored_endings.items():
        if endings != (1, True):
            yield f"run {run_id} has (terminal events, one of them last) = {endings}"


@check("A run that nobody stopped completes, with the right output")
def right_output(evidence):
    for turn in evidence.load.turns:
        if turn.ending == "run.completed":
            if turn.output != {"text": turn.directive.right_answer}:
                yield f"{turn.name} gave {turn.output}"
        elif not is_as_asked(turn):
            yield f"{turn.name} got as far as {turn.events[-1:]}"


@check("One key gives one run")
def one_run_for_a_key(evidence):
    turns = evidence.load.turns
    yield from (f"{each.name} got {each.run_ids}" for each in turns if len(set(each.run_ids)) > 1)
    given = {run_id for turn in turns for run_id in turn.run_ids}
    for run_id in given ^ evidence.stored_endings.keys():
        yield f"run {run_id} is known only to {'a client' if run_id in given else 'the database'}"


@check("Every client's stream equals the log")
def streams_equal_the_log(evidence):
    for turn in evidence.load.turns:
        sequences = [event["sequence"] for event in turn.events]
        if turn.events != turn.replayed or sequences != sorted(set(sequences)):
            yield f"{turn.name} saw {turn.events}, and the log has {turn.replayed}"


@check("The text after resets is the answer")
def text_is_the_answer(evidence):
    for turn in evidence.load.turns:
        shown, right = text_of(turn.events), turn.directive.right_text
        if shown != (right if turn.ending == "run.completed" else right[: len(shown)]):
            yield f"{turn.name} showed {shown!r}"


@check("An SSE stream on a living gateway never breaks")
def streams_hold(evidence):
    for client in evidence.rest_clients:
        yield from client.broken_streams


@check("No non-idempotent command runs twice")
def commands_run_once(evidence):
    journal = evidence.journal
    for order, entries in journal.entries.items():
        too_often = (
            journal.count(order, "took effect") > 1
            or journal.count(order, "started") > 1 + journal.retries[order]
        )
        if entries[0].tool in _UNREPEATABLE and too_often:
            yield f"{entries}, with {journal.retries[order]} retries decided"


@check("No command runs unapproved")
def commands_wait_for_approval(evidence):
    for entries in evidence.journal.entries.values():
        yield from (str(each) for each in entries if each.tool == "refund" and not each.approved)


@check("Every attempt at a call carries its key, and the log tells the truth of it")
def calls_match_the_log(evidence):
    journal = evidence.journal
    for turn in evidence.load.turns:
        requested = [each["toolCallId"] for each in turn.events if each["type"] == "tool.requested"]
        closed = [each for each in turn.events if each["type"] == "tool.completed"]
        if sorted(each["toolCallId"] for each in closed) != sorted(requested):
            yield f"{turn.name} requested {requested} and closed {closed}"
        errors = {each["toolCallId"]: each.get("errorCode") for each in closed}
        call_ids = dict(zip(turn.directive.all_orders, requested, strict=False))
        for order, tool in turn.directive.all_orders.items():
            call_id, entries = call_ids.get(order), journal.entries.get(order, [])
            error = errors.get(call_id, "never closed")
            if any(entry.key != call_id for entry in entries):
                yield f"{entries} belong to the call {call_id}"
            if error is None and not journal.count(order, "took effect"):
                yield f"{order} is said to have succeeded, and had no effect"
            if error == "TOOL_INTERRUPTED" and tool != "look" and entries:
                yield f"{order} is said to have changed nothing: {entries}"


@check("Every session takes another turn, with its whole history, that a strict server accepts")
def sessions_carry_on(evidence):
    yield from evidence.model.refusals
    for session in evidence.load.sessions:
        if session.turns[-1].ending != "run.completed":
            yield f"{session.turns[-1].name} did not complete"
        earlier = {}
        for turn in session.turns:
            for history in evidence.model.histories.get(turn.name, ()):
                answers = (earlier.get(name) in (None, said) for name, said in history)
                if [name for name, _ in history] != [*earlier] or not all(answers):
                    yield f"{turn.name} was sent after {history}"
            if turn.events and turn.events[0]["type"] == "run.started":
                earlier[turn.name] = turn.output and turn.output["text"]


@check("Nothing is left waiting or lost, and no call fails for good")
def nothing_is_left(evidence):
    yield from evidence.load.failures
    yield from (f"{item} is undecided" for item in evidence.work_items_left)
    yield from (f"the memory {text!r} is not there once" for text in evidence.lost_memories)


@check("No service logs an error, or ends unprovoked")
def services_stay_calm(evidence):
    for replica in evidence.cluster.everything:
        if replica.unprovoked_exits:
            yield f"{replica.service} ended {replica.unprovoked_exits} times"
    for line in evidence.cluster.log.read_text().splitlines():
        record = json.loads(line) if line.startswith("{") and line.endswith("}") else {}
        # One that starts while PostgreSQL is away says so and exits, to be started again.
        if record.get("level") == "error" and "problem" not in record:
            yield line
