from backstay import Approval, Module

desk = Module("desk")


@desk.command(approval=Approval(roles=["clerk"], allow_self=True))
async def refund(order: str) -> str:
    """Refund an order."""
    return f"Refunded {order}."


desk.operation("chat", route="fast", tools=[refund])
desk.operation("other", route="fast")
desk.operation("grade", route="fast", output={"type": "object"})
