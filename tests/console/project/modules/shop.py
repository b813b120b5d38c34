"""A shop for the console to show."""

import os

from backstay import Approval, Module, OutcomeUnknown, Source, Sourced

shop = Module("shop")


@shop.query
def order_status(order_id: str) -> dict[str, str]:
    """Look up an order."""
    return {"order": order_id, "status": "delivered"}


@shop.query
def return_policy() -> Sourced:
    """Read the return policy."""
    source = Source("returns", "Return policy", url="https://shop.example/returns", locator="§ 4")
    return Sourced({"days": 30}, [source])


@shop.command(approval=Approval(roles=["reviewer"], allow_self=True))
def refund_order(order_id: str, amount: float) -> str:
    """Refund an order."""
    return f"Refunded {amount:.2f} for order {order_id}."


@shop.command(approval=Approval(roles=["reviewer"], allow_self=True))
def close_account(account: int, notes: dict[str, str]) -> str:
    """Close an account."""
    return f"Closed {account}."


@shop.command
def book_courier() -> str:
    """Book a courier."""
    raise OutcomeUnknown("The courier's server did not answer.")


@shop.command
def post_label() -> str:
    """Take the tool host down midway."""
    os._exit(1)


shop.operation(
    "chat",
    instructions="You help a shop's customers.",
    route="agent.fast",
    tools=[order_status, return_policy, refund_order, close_account, book_courier, post_label],
    max_images=2,
    on_rejection="continue",
)

_LOOK_UP = {"type": "tool", "tool": "shop.order_status", "arguments": {"order_id": "input.message"}}
shop.operation(
    "claim",
    workflow={
        "start": "gather",
        "nodes": {
            "gather": {"type": "parallel", "next": ["order", "policy"]},
            "order": _LOOK_UP | {"next": "both"},
            "policy": {"type": "tool", "tool": "shop.return_policy", "next": "both"},
            "both": {"type": "join", "next": "ask"},
            "ask": {
                "type": "input",
                "prompt": "What is wrong with it?",
                "timeout_seconds": 3600,
                "next": "done",
            },
            "done": {"type": "final", "output": {"text": "nodes.ask.text"}},
        },
    },
)

for name, child in (("pass_on", "shop.chat"), ("pass_on_twice", "shop.pass_on")):
    nodes = {
        "child": {"type": "subagent", "operation": child, "next": "done"},
        "done": {"type": "final", "output": {"text": "nodes.child.text"}},
    }
    shop.operation(name, workflow={"start": "child", "nodes": nodes})

shop.operation("sums", route="agent.fast", tools=["system.run_code"])
shop.operation("stocktake", route="agent.fast", tools=[order_status], max_tool_rounds=100)
