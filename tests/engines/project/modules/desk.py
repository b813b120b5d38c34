"""An operation for each engine, named after it, and some variations."""

import asyncio

from backstay import Approval, Module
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


TOOLS = [shout, dawdle, leak, refund]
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
