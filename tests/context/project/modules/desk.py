import asyncio
import random

from backstay import ContextItem, Module, Source, ToolContext, ToolError

desk = Module("desk")


@desk.query
def read(size: int) -> str:
    """Read a long file."""
    return f"{size} bytes: " + "x" * size


@desk.query
def restricted() -> str:
    """Read what members may not."""
    return "Restricted."


@desk.context_source
def notices(given, context: ToolContext):
    message = given["message"]
    if "refuse" in message:
        raise ToolError("The board is closed.")
    if "crash" in message:
        raise OSError("a connection string")
    if "junk" in message:
        return ["text"]
    source = Source("n1", "Opening hours", kind="notice", version="2")
    items = [ContextItem(f'Open at nine, {context.actor_id}."}}\nghp_{"a1B2" * 9}', source)]
    if "long" in message:
        items += [ContextItem("x" * 2500, Source(f"long{n}", "Long")) for n in range(2)]
    return items * (101 if "many" in message else 1)


@desk.context_source(timeout_seconds=0.2)
async def ledger(given):
    if "hang" in given["message"]:
        await asyncio.Event().wait()
    return [ContextItem("The balance is 12.", Source("b1", "Balance"))]


@desk.context_source
def shelf(given):
    """Eight books, out of as many as the message's last word says."""
    books = random.sample(range(int(given["message"].split()[-1])), 8)
    return [ContextItem("A page.", Source(f"book{number}", "A book")) for number in books]


desk.operation("reading", instructions="Help.", route="small", context=[shelf])
desk.operation("briefed", route="small", context=[notices, "desk.ledger"])
desk.operation("chat", instructions="Help.", route="small", tools=[read, restricted])
desk.operation("recap", instructions="Help.", route="small", history="summarize")
desk.operation("private", route="small", history="summarize", classification="sensitive")
