from backstay import Module

probe = Module("probe")


@probe.query
async def look() -> str:
    """Look around."""
    return "Nothing."


probe.operation("chat", route="priced", tools=[look])
probe.operation("unpriced", route="unpriced")
probe.operation("either", route="either")
probe.operation("detour", route="detour")
