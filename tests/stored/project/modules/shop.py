from backstay import Approval, Module, Source, Sourced

shop = Module("shop")


@shop.query
def order_status(order_id: str) -> Sourced:
    """Look up the status of an order."""
    return Sourced(f"{order_id} has shipped.", [Source("orders", "The order book")])


@shop.command(approval=Approval(roles=["reviewer"], timeout_seconds=120))
def refund(amount: int) -> str:
    """Refund an amount of money."""
    return f"Refunded {amount}."


shop.operation("research", route="fast", description="Finds things out.")
shop.operation(
    "chat",
    route="fast",
    instructions="You help a shop's customers.",
    recall=True,
    knowledge=[shop.knowledge_base("manuals")],
    tools=[order_status, refund, "system.save_memory"],
    subagents=["shop.research"],
)
