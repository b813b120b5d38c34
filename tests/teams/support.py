"""The short ways in which tests script a team, and read what it did."""

import json
from pathlib import Path

from tests.support.api import Run, answer
from tests.support.scripted_model import calls
from tests.support.waiting import eventually

PROJECT = Path(__file__).with_name("project")


def use(name, after=None, /, **arguments):
    """A model's reply that calls one of the team's tools."""
    return calls((f"system__{name}", arguments), after=after)


def line(name, /, **arguments):
    """The same, for the engine `mock`."""
    return f"/call system.{name} {json.dumps(arguments)}"


def task(member, instructions, title="A task"):
    return {"member": member, "title": title, "instructions": instructions}


def assign(*tasks):
    return calls(*(("system__assign_task", each) for each in tasks))


def told(script):
    """The results of all its calls, as its last request showed them."""
    texts = [each["content"] for each in script.requests[-1]["messages"] if each["role"] == "tool"]
    return [json.loads(text) if text.startswith("{") else text for text in texts]


def listed(run, what, **query):
    return answer(run.api.get(f"{run.path}/team/{what}", params=query))[what]


def worker(run, number):
    eventually(lambda: len(listed(run, "tasks")) >= number)
    run_id = listed(run, "tasks")[number - 1]["runId"]
    return Run(run.api, {"runId": run_id, "sessionId": run_id})


def text_of(run):
    result = run.result()
    assert result["status"] == "completed", result
    return result["output"]["text"]
