"""A module of the tests' project: what the conformance suite expects to find."""

from backstay import Module, ToolError

suite = Module("suite")


@suite.query
def test_simple_text() -> str:
    """Say something."""
    return "Something."


@suite.query
def test_error_handling() -> str:
    """Fail."""
    raise ToolError("It failed.")


@suite.query
def test_tool_with_progress() -> str:
    """Take some steps."""
    return "Taken."


_TEXT = {"type": "string"}
suite.operation(
    "json_schema_2020_12_tool",
    route="agent.fast",
    send=[""],
    input={
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "type": "object",
        "$defs": {"address": {"type": "object", "properties": {"street": _TEXT, "city": _TEXT}}},
        "properties": {"name": _TEXT, "address": {"$ref": "#/$defs/address"}},
        "additionalProperties": False,
    },
)
