"""Tools that behave as awkwardly as real ones, and operations with shapes of their own."""

import asyncio
import dataclasses
import datetime
import decimal
import enum
import os
import subprocess
import sys
import time
from typing import Annotated, Literal

from pydantic import AfterValidator, BaseModel, Field

from backstay import Module, ToolContext, ToolError

from .probe import is_held, note, work

kit = Module("kit")

# The role `member` holds it, and `talker` does not.
PERMISSION = "probe.kit"
query = kit.query(permission=PERMISSION)
command = kit.command(permission=PERMISSION)


class Colour(enum.Enum):
    BLUE = "blue"


@dataclasses.dataclass
class Point:
    x: int


class Order(BaseModel):
    placed: datetime.date
    total: decimal.Decimal
    colour: Colour


class Ticket(BaseModel):
    class Customer(BaseModel):
        name: str
        email: str

    body: str
    customer: Customer | None = None
    card_number: str


class Verdict(BaseModel):
    team: Literal["billing", "delivery"]
    confidence: float
    note: str = ""


VALUES = {
    "model": lambda: Order(placed="2030-01-02", total="1.10", colour="blue"),
    "mixture": lambda: {"at": datetime.datetime(2030, 1, 2, 3, 4), "points": (Point(1),), 7: {1.0}},
    "none": lambda: None,
    "empty": lambda: "",
    "surrogate": lambda: "a\ud800b",
    "nested surrogate": lambda: ["a\ud800b"],
    "largest": lambda: "é" * 2**20,
    "too large": lambda: "é" * 2**20 + "!",
    "object": object,
    "binary": lambda: b"\xff",
    "cycle": lambda: (cycle := []).append(cycle) or cycle,
    "exit while read": lambda: (sys.exit(3) for _ in "x"),
}
ERRORS = {
    "tool error": lambda: ToolError("There is no such order."),
    "bug": lambda: ValueError("postgresql://user:hunter2@db"),
    "timeout": TimeoutError,
    "exit": lambda: SystemExit(3),
    "interrupt": KeyboardInterrupt,
    "cancelled": asyncio.CancelledError,
    "stop": StopIteration,
}


@query
def give(name: str):
    """Return one of VALUES."""
    return VALUES[name]()


@query
def throw(name: str):
    """Raise one of ERRORS in a thread."""
    raise ERRORS[name]()


@query
async def throw_async(name: str):
    """Raise one of ERRORS in the event loop."""
    raise ERRORS[name]()


@query
async def throw_in_group(name: str):
    """Raise one of ERRORS in a task group."""
    async with asyncio.TaskGroup() as group:
        group.create_task(throw_async(name))


def raising(name):
    raise ERRORS[name]()


@query
def picky(name: Annotated[str, AfterValidator(raising)]):
    """Raise one of ERRORS while the arguments are validated."""


@command
async def spoil(name: str):
    """Fail halfway through a change."""
    await throw_in_group(name)


@query
def add(a: int, b: Annotated[int, Field(gt=0)] = 1) -> int:
    """Add two numbers."""
    return a + b


@query
async def whoami(context: ToolContext) -> dict[str, str]:
    """Give the context."""
    names = ("actor_id", "tenant", "run_id", "session_id", "tool_call_id")
    return {name: getattr(context, name) for name in names}


@query
def rows(key: str):
    """Give rows that are fetched only as they are read."""

    def fetch():
        note(key, "started")
        while is_held(key):
            time.sleep(0.01)
        yield 1

    return fetch()


@kit.query(permission=PERMISSION, timeout_seconds=0.5)
async def slow(key: str):
    """Take too long."""
    await work(key)


@kit.query(permission=PERMISSION, timeout_seconds=0.5)
def slow_blocking(key: str):
    """Take too long, without giving way."""
    return list(rows(key))


@kit.query(permission=PERMISSION, timeout_seconds=0.5)
async def slow_stubborn(key: str):
    """Take too long, and try again when stopped."""
    try:
        await work(key)
    except asyncio.CancelledError:
        await work(key)


@query
def shell(text: str) -> str:
    """Echo through a subprocess."""
    return subprocess.run(["echo", text], capture_output=True, text=True, check=True).stdout


@query
async def shell_async(text: str) -> str:
    """Echo through asyncio's subprocess."""
    child = await asyncio.create_subprocess_exec("echo", text, stdout=subprocess.PIPE)
    return (await child.communicate())[0].decode()


@query
def environment() -> dict[str, str]:
    """The variables that a subprocess inherits, and those that Python sees."""
    listing = subprocess.run(["env"], capture_output=True, text=True, check=True).stdout
    return {"inherited": listing, "own": str(dict(os.environ))}


def operation(name, **fields):
    kit.operation(name, route="agent.fast", permission=PERMISSION, **fields)


operation(
    "chat",
    tools=[
        *(give, throw, throw_async, throw_in_group, picky, spoil, add, whoami, rows),
        *(slow, slow_blocking, slow_stubborn, shell, shell_async, environment),
    ],
)
operation("brief", tools=[add], max_tool_rounds=2)
operation("classify", tools=[add], output=Verdict)
operation("triage", input=Ticket, send=["/body", "/customer/name"])
