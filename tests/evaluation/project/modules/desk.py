from backstay import Approval, Module, Source, Sourced, ToolError

desk = Module("desk")


@desk.query
def policy() -> Sourced:
    """Read the return policy."""
    return Sourced({"days": 30}, [Source("returns", "Returns"), Source("faq", "Questions")])


@desk.query
def broken() -> str:
    """Fail."""
    raise ToolError("Not now.")


@desk.command(approval=Approval(roles=["reviewer"]))
def refund() -> str:
    """Refund an order."""
    return "refunded"


desk.operation("chat", route="agent.fast", tools=[policy, broken, refund])
desk.operation("unpriced", route="unpriced")
desk.operation("stranded", route="nowhere")
