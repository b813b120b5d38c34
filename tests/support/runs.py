"""Runs in short: what callers saw of them, and what the model was shown."""

import json
import shutil
import threading

import yaml

from tests.support.api import TERMINAL
from tests.support.mesh import PROJECT
from tests.support.scripted_model import calls, says


def outline(events):
    """A whole run, one line to an event, with adjacent deltas joined."""
    sequences = [event["sequence"] for event in events]
    assert sequences == sorted(set(sequences))
    assert [event for event in events if event["type"] in TERMINAL] == events[-1:]
    asked, closed = (
        sorted(event["toolCallId"] for event in events if event["type"] == kind)
        for kind in ("tool.requested", "tool.completed")
    )
    assert asked == closed == sorted(set(asked))

    lines = []
    for event in events:
        facts = [event.get(name) for name in ("type", "stepId", "toolKey", "errorCode", "reason")]
        facts.append(event.get("error", {}).get("code"))
        facts.append(event.get("usage", {}).get("source") == "unknown" and "unknown")
        line = " ".join(filter(None, facts))
        if event["type"] != "output.delta":
            lines.append(line)
        elif lines[-1].startswith(f"{line} "):
            lines[-1] += event["text"]
        else:
            lines.append(f"{line} {event['text']}")
    return lines


def answered(text, step=1):
    """How the outline of a completed run ends."""
    return [f"output.delta step-{step} {text}", f"usage.reported step-{step}", "run.completed"]


def conversation(request):
    """A request's messages after the instructions, as pairs of role and text or tool names."""
    return [
        (each["role"], [call["function"]["name"] for call in each["tool_calls"]])
        if "tool_calls" in each
        else (each["role"], each["content"])
        for each in request["messages"]
        if each["role"] != "system"
    ]


def tool_results(request):
    return [text for role, text in conversation(request) if role == "tool"]


def call_tools(api, model, *wanted, operation="kit.chat"):
    """What the model is told when it asks for these calls in one step."""
    script = model.script(calls(*wanted), says("Done."))
    assert outline(api.start(script.tag, operation).events())[-3:] == answered("Done.", step=2)
    return tool_results(script.requests[1])


def held_run(api, model, *arguments, **options):
    """A run that has said "One, " and says "two." once `run.gate` is set."""
    gate = threading.Event()
    script = model.script(says("One, ", gate, "two."))
    run = api.start(script.tag, *arguments, **options)
    run.gate, run.script = gate, script
    run.wait_for("output.delta")
    return run


def next_turn(run, model, *arguments):
    """What the model is shown before the message of another run in the same session."""
    script = model.script(says("Next."))
    following = run.api.start(script.tag, *arguments, sessionId=run.session_id)
    assert outline(following.events()) == ["run.started", *answered("Next.")], script.refusals
    *earlier, message = conversation(script.requests[0])
    assert message == ("user", script.tag)
    return earlier


def project_with(directory, config, routes):
    """The usual modules and roles with other models, and an operation `own.ROUTE` on each route."""
    shutil.copytree(PROJECT / "modules", directory / "modules")
    roles = yaml.safe_load((PROJECT / "backstay.yaml").read_text())["roles"]
    (directory / "backstay.yaml").write_text(f"{config}\nroles: {json.dumps(roles)}\n")
    tools = ["probe.echo", "probe.look", "probe.notify"]
    declared = {name: {"route": name, "tools": tools} for name in routes}
    module = {"module": "own", "operations": declared}
    (directory / "modules" / "own.yaml").write_text(json.dumps(module))
    return directory
