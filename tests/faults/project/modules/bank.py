"""Tools whose effects are entries in a journal outside the mesh: `tests/faults/journal.py`."""

import asyncio
import os
from functools import cache

import aiohttp

from backstay import Approval, Module, ToolContext

bank = Module("bank")


@cache
def world():
    return aiohttp.ClientSession(os.environ["WORLD_URL"])


async def work(tool, order, context):
    entry = {"tool": tool, "order": order, "key": context.idempotency_key, "pid": os.getpid()}
    for phase, seconds in (("started", 0), ("took effect", 0.05)):
        await asyncio.sleep(seconds)
        async with world().post("/journal", json=entry | {"phase": phase}, raise_for_status=True):
            pass
    return f"<{order}>"


@bank.query
async def look(order: str, context: ToolContext) -> str:
    """Look an order up."""
    return await work("look", order, context)


@bank.command(idempotent=True)
async def charge(order: str, context: ToolContext) -> str:
    """Charge for an order."""
    return await work("charge", order, context)


@bank.command
async def ship(order: str, context: ToolContext) -> str:
    """Ship an order."""
    return await work("ship", order, context)


@bank.command(approval=Approval(roles=["admin"]))
async def refund(order: str, context: ToolContext) -> str:
    """Refund an order."""
    return await work("refund", order, context)


bank.operation("chat", route="agent.fast", tools=[look, charge, ship, refund])
