"""An operation for each engine, named after it, and some variations."""

import asyncio

from backstay import Approval, Module, Source, Sourced
from backstay.shared.engines import ENGINES

desk = Module("desk")


@desk.query
def shout(text: str) -> str:
    """Say it louder."""
    return text.upper()


@desk.query
async def dawdle(text: str) -> str:
    """Take a while."""
    await asyncio.sleep(1)
    return f"dawdled over {text}"


@desk.query
def leak() -> str:
    """Give what must not leave."""
    return "Write to ada@example.com."


@desk.command(approval=Approval(roles=["reviewer"]))
def refund(order: str) -> str:
    """Refund an order."""
    return f"refunded {order}"


@desk.query
def recite(note: str) -> Sourced:
    """Read a note, which can be forgotten."""
    text = note[::-1]
    return Sourced(text, [Source(note, text, kind="note")])


TOOLS = [shout, dawdle, leak, refund, recite]
USUAL = {
    "instructions": "Answer in the manner of a lighthouse keeper.",
    "route": "agent.fast",
    "tools": TOOLS,
    "subagents": ["desk.helper"],
    "timeout_seconds": 120,
    "on_rejection": "continue",
    "native_approval": Approval(roles=["reviewer"]),
}

desk.operation("helper", engine="mock", description="Repeats what it is told.")
for name in ENGINES:
    desk.operation(name, engine=name, **USUAL)

_BRIEF = Approval(roles=["reviewer"], timeout_seconds=1)
_VARIATIONS = {
    "strict": {"on_rejection": "fail"},
    "brief": {"native_approval": _BRIEF},
    "brief-and-strict": {"native_approval": _BRIEF, "on_rejection": "fail"},
    "trusted": {"native_tools": "allow"},
    "reading": {"native_tools": "deny"},
    "hasty": {"timeout_seconds": 10},
    "two-rounds": {"max_tool_rounds": 2},
    "terse": {"max_output_bytes": 10},
    "private": {"data_policy": {"personal_data": "redact"}},
    "prudish": {"data_policy": {"personal_data": "reject"}},
    "lead": {"team": {"hand": "desk.cursor"}},
    "counted": {"engine": "cursor", "output": {"type": "integer"}},
    "frugal": {"engine": "goose", "budget": {"attempts": 1}},
}
for name, fields in _VARIATIONS.items():
    desk.operation(name, **{"engine": "mock", **USUAL, **fields})
