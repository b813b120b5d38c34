"""A support agent for a small shop: two tools, and one operation that may call them."""

from backstay import Approval, Module, ToolError

shop = Module("shop")

# In a real project this is your database or API.
ORDERS = {
    "A-1001": {"item": "desk lamp", "status": "shipped", "arrives": "Friday"},
    "A-1002": {"item": "office chair", "status": "being packed", "arrives": "next Tuesday"},
    "A-1003": {"item": "bookshelf", "status": "delivered"},
}


# A query only reads. The model learns what a tool does from its signature and docstring.
@shop.query
def order_status(order_id: str) -> dict[str, str]:
    """Look up the status of an order.

    Args:
        order_id: The order's number, such as A-1001.
    """
    if order_id not in ORDERS:
        raise ToolError(f"There is no order {order_id}.")  # The model reads this.
    return ORDERS[order_id]


# A command changes something, so Backstay never repeats one blindly. Each call of this one waits
# for a reviewer. With allow_self you can be your own; without it, nobody approves their own run.
@shop.command(approval=Approval(roles=["reviewer"], allow_self=True))
def refund_order(order_id: str, amount: float) -> str:
    """Refund an amount of money for an order."""
    if order_id not in ORDERS:
        raise ToolError(f"There is no order {order_id}.")
    ORDERS[order_id]["refunded"] = f"{amount:.2f}"
    return f"Refunded {amount:.2f} for order {order_id}."


# Callers run this as `shop.chat`, with {"message": "Where is order A-1001?"}.
shop.operation(
    "chat",
    instructions="You help a shop's customers. Look an order up before you answer. Be brief.",
    route="agent.fast",
    tools=[order_status, refund_order],
)
