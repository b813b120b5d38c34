"""A module of the project that these tests serve."""

import asyncio
import os
import sys
import uuid
from pathlib import Path

from pydantic import BaseModel

from backstay import Module, Prepared, Source, Sourced, ToolError

desk = Module("desk")


class Ticket(BaseModel):
    question: str
    email: str
    tone: str | None = None


@desk.query
def search(topic: str) -> Sourced:
    """Search the handbook."""
    return Sourced(
        {"days": 30},
        [
            Source("returns", "Returns", "https://shop.example/returns?signed=1", "page 4"),
            Source("delivery", "Delivery"),
        ],
    )


def look_up(ticket, context):
    return Prepared(
        variables={"seen": ticket, "actor": context.actor_id, "nonce": uuid.uuid4()},
        sources=[Source("faq", "Common questions")],
    )


async def misbehave(given):
    match given["message"].split():
        case ["refuse", *_]:
            raise ToolError("There is no such order.")
        case ["raise"]:
            raise ValueError("postgresql://secret")
        case ["exit"]:
            sys.exit(1)
        case ["hang"]:
            await asyncio.Event().wait()
        case ["text"]:
            return "Hello."
        case ["note", name]:
            await asyncio.to_thread(Path(os.environ["PROBE_DIR"], name).touch)
    return Prepared(instructions="{{ 6 * 7 }}")


desk.operation(
    "ask",
    route="agent.fast",
    input=Ticket,
    send=["/question", "/tone"],
    prepare=look_up,
    instructions="Help {{ actor }}. The hook saw {{ seen }}.",
    prompt="Question {{ nonce }}: {{ input.question }}",
    tools=[search, "probe.echo"],
)
desk.operation(
    "toned",
    route="agent.fast",
    input=Ticket,
    send=["/question", "/tone"],
    instructions="Be {{ input.tone }}.",
)
desk.operation("hooked", route="agent.fast", prepare=misbehave, prepare_timeout_seconds=1)
desk.operation("small", route="agent.fast", max_input_bytes=60, max_output_bytes=10)
