"""Tools that a test can watch and hold, through `tests/support/probes.py`."""

import asyncio
import os
import time
from decimal import Decimal
from pathlib import Path

from backstay import Approval, Module, ToolContext

probe = Module("probe")


def note(key, what):
    with Path(os.environ["PROBE_DIR"], f"{key}.notes").open("a") as notes:
        notes.write(f"{what}\n")


def is_held(key):
    return not Path(os.environ["PROBE_DIR"], f"{key}.go").exists()


async def work(key):
    note(key, "started")
    try:
        while is_held(key):  # noqa: ASYNC110
            await asyncio.sleep(0.01)
    except asyncio.CancelledError:
        note(key, "stopped")
        raise
    note(key, "finished")


@probe.query
async def echo(text: str) -> str:
    """Give the text back."""
    return text


@probe.query
async def look(key: str) -> str:
    """Look something up."""
    await work(key)
    return f"saw {key}"


@probe.query
def block(key: str) -> str:
    """Look something up, without giving way."""
    note(key, "started")
    while is_held(key):
        time.sleep(0.01)
    note(key, "finished")
    return f"saw {key}"


@probe.command(idempotent=True)
async def charge(key: str, context: ToolContext) -> str:
    """Charge an order."""
    await work(key)
    return f"charged under {context.idempotency_key}"


@probe.command(idempotent=False)
async def notify(key: str) -> str:
    """Send a letter."""
    await work(key)
    return f"sent {key}"


@probe.command(idempotent=True, approval=Approval(roles=["reviewer"]))
async def refund(key: str) -> str:
    """Refund an order."""
    await work(key)
    return f"refunded {key}"


@probe.command(approval=Approval(roles=["reviewer"], when="amount > 100", allow_self=True))
async def pay(key: str, amount: Decimal = Decimal(500)) -> str:
    """Pay someone."""
    await work(key)
    return f"paid {amount}"


@probe.command(approval=Approval(roles=["reviewer"], timeout_seconds=1))
async def rush(key: str) -> str:
    """Something that nobody gets round to."""
    await work(key)
    return f"rushed {key}"


@probe.query
def crash() -> str:
    """Take the tool host down."""
    os._exit(1)


TOOLS = [echo, look, block, charge, notify, refund, pay, rush, crash]

probe.operation("chat", instructions="Answer briefly.", route="agent.fast", tools=TOOLS)
probe.operation("persistent", route="agent.fast", tools=TOOLS, on_rejection="continue")
probe.operation("hasty", route="agent.fast", tools=TOOLS, timeout_seconds=2)
