"""Shorter forms of encoded messages. They were screened whole, so no cut hides half a secret."""

from typing import Any

from msgspec.json import decode, encode

_TURN_CHARACTERS = 1000
_SHED_CHARACTERS = 100
# A shorter message would save next to nothing.
_WORTH_SHEDDING_BYTES = 400


def abridged_turn(turn: bytes, most_bytes: int) -> bytes:
    """Each text cut short. If that is too much, its question and answer with a note between."""
    messages = [_cut(each, _TURN_CHARACTERS) for each in decode(b"[%b]" % turn)]
    if len(encode(messages)) > most_bytes and len(messages) > 2:
        calls = (call for each in messages for call in each.get("tool_calls", ()))
        names = ", ".join(dict.fromkeys(call["function"]["name"] for call in calls))
        note = f"(I called {names[:_TURN_CHARACTERS]}. The calls are left out.)\n" if names else ""
        messages = [messages[0], {"role": "assistant", "content": note + messages[-1]["content"]}]
    return encode(messages)[1:-1]


def shed_message(message: bytes) -> bytes:
    """It still says what was called, and how that went. What a user said stays whole."""
    if len(message) <= _WORTH_SHEDDING_BYTES or (decoded := decode(message))["role"] == "user":
        return message
    return encode(_cut(decoded, _SHED_CHARACTERS))


def _cut(message: dict[str, Any], longest: int) -> dict[str, Any]:
    if len(message["content"] or "") > longest:
        message["content"] = message["content"][:longest] + " (cut short)"
    for call in message.get("tool_calls", ()):
        if len(arguments := call["function"]["arguments"]) > longest:
            call["function"]["arguments"] = encode({"cut short": arguments[:longest]}).decode()
    return message
