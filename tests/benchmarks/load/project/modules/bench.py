"""The agents that are put under load."""

from backstay import Approval, Module

bench = Module("bench")


@bench.query
async def lookup(key: str) -> str:
    """Look up the value stored under a key."""
    return f"value of {key}"


@bench.command(idempotent=True)
async def charge(key: str) -> str:
    """Charge an order."""
    return f"done with {key}"


@bench.command(idempotent=True, approval=Approval(roles=["reviewer"], timeout_seconds=3600))
async def refund(key: str) -> str:
    """Refund an order."""
    return f"done with {key}"


bench.operation("chat", instructions="Answer briefly.", route="agent.fast", tools=[lookup])
bench.operation("order", instructions="Handle it.", route="agent.fast", tools=[charge, refund])
