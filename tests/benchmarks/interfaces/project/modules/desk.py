from typing import Literal

from backstay import Approval, Module

from ._samples import prose, records

desk = Module("desk")


@desk.query
async def orders(size: int, remark: str) -> dict:
    """List orders."""
    return {"remark": remark, "orders": records(size)}


@desk.command(approval=Approval(roles=["reviewer"]))
async def refund(order_id: str) -> str:
    """Refund an order."""
    return "refunded"


def _search(number):
    async def search(
        words: str, state: Literal["open", "paid", "sent"] = "open", limit: int = number
    ) -> str:
        return words

    search.__name__, search.__doc__ = f"search_{number}", prose(200 + number)
    return desk.query(search)


searches = [_search(number) for number in range(100)]

desk.operation("chat", route="agent.fast", instructions=prose(500))
desk.operation("orders", route="agent.fast", tools=[orders, refund])
desk.operation(
    "private", route="agent.fast", tools=[orders], data_policy={"personal_data": "redact"}
)
for count in (1, 10, 100):
    desk.operation(f"tools{count}", route="agent.fast", tools=searches[:count], max_tool_rounds=100)
