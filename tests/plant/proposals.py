"""What the scripted model asks of the plant, and what it is told."""

from tests.support.scripted_model import calls

SAMPLE = calls(("plant__sample", {}))
HISTORY = calls(("plant__history", {}))


def change(device, old, new, **fields):
    unit = {"heater": "°C", "drive": "m/min"}.get(device, "µm")
    fields = {"unit": unit, "reason": "The operator asked."} | fields
    return {"change": {"device": device, "old": old, "new": new, **fields}}


def write(*values, **fields):
    return calls(("plant__write_setpoint", change(*values, **fields)))


def roll_back(*values):
    return calls(("plant__roll_back", change(*values)))


def told(script):
    messages = script.requests[-1]["messages"]
    return [message["content"] for message in messages if message["role"] == "tool"]
