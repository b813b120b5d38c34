"""Structured output: the model's last answer, checked against the operation's schema."""

import re

import msgspec

from backstay.errors import BackstayError
from backstay.shared.json_input import parse_json
from backstay.shared.release import JsonSchema
from backstay.shared.schemas import compiled

_OPENING_FENCE = re.compile(r"```(json)?", re.IGNORECASE)


class Unfit(Exception):
    """Says why, without quoting the answer."""


def checked_output(text: str, schema: JsonSchema) -> bytes:
    text = text.strip()
    if (fence := _OPENING_FENCE.match(text)) and text.endswith("```"):
        text = text[fence.end() : -3]
    try:
        value = parse_json(text.encode(), "The answer")
    except BackstayError as error:
        raise Unfit(error.message) from None
    if mismatch := compiled(schema).mismatch(value):
        raise Unfit(f"The answer does not fit the output schema: {mismatch}.")
    return msgspec.json.encode(value)
