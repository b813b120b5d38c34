"""An agent for a film line. The model proposes, an engineer approves, and this code decides."""

import asyncio
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import AfterValidator, BaseModel, FiniteFloat, model_validator

from backstay import Approval, Module, OutcomeUnknown, ToolContext, ToolError

from . import _journal as journal
from ._devices import FAILURES, Drive, Gauge, Heater, Reading, read


class Control(NamedTuple):
    device: Heater | Drive
    low: float
    high: float
    max_step: float


CONTROLS = {
    "heater": Control(Heater(), low=160, high=200, max_step=10),
    "drive": Control(Drive(), low=20, high=60, max_step=5),
}

# The line may be in quite another state after a quarter of an hour.
ENGINEER = Approval(roles=["engineer"], timeout_seconds=900)

Tenths = Annotated[FiniteFloat, AfterValidator(lambda value: round(value, 1))]


# This is what the engineer sees. Backstay validates it before asking, and again before the write.
class Change(BaseModel, extra="forbid"):
    """A move of a setpoint from `old`, which is where it is now, to `new`."""

    device: Literal["heater", "drive"]
    old: Tenths
    new: Tenths
    unit: str
    reason: str

    @model_validator(mode="after")
    def within_limits(self) -> Self:
        device, low, high, max_step = CONTROLS[self.device]
        if self.unit != device.unit:
            raise ValueError(f"The {self.device} is set in {device.unit}.")
        if not low <= self.new <= high:
            raise ValueError(f"The {self.device} must stay within {low} to {high} {self.unit}.")
        if not 0 < round(abs(self.new - self.old), 1) <= max_step:
            raise ValueError(f"One change moves the {self.device} 0.1 to {max_step} {self.unit}.")
        return self


plant = Module("plant")
one_at_a_time = asyncio.Lock()


@plant.query
async def sample() -> dict[str, Reading]:
    """Read the line now: the heater's temperature, the drive's speed and the film's thickness."""
    heater, drive, gauge = await asyncio.gather(read(Heater()), read(Drive()), read(Gauge()))
    return {"heater": heater, "drive": drive, "gauge": gauge}


@plant.query
def history() -> list[dict[str, Any]]:
    """List the last ten writes, newest first."""
    return journal.latest()


@plant.command(approval=ENGINEER)
async def write_setpoint(change: Change, context: ToolContext) -> str:
    """Propose a new setpoint. Once an engineer approves, it is written and read back."""
    return await write(change, context)


@plant.command(approval=ENGINEER)
async def roll_back(change: Change, context: ToolContext) -> str:
    """Undo a write from the history: `old` is what it left, and `new` is what it had found."""
    entry = journal.find(change.device, before=change.new, after=change.old)
    if entry is None:
        raise ToolError("Nothing was written: the history has no write that this would undo.")
    return await write(change, context, undoes=entry)


async def write(change: Change, context: ToolContext, undoes: int | None = None) -> str:
    """Compare, record, write once, and read back."""
    name, old, new, unit = change.device, change.old, change.new, change.unit
    device = CONTROLS[name].device
    async with one_at_a_time:
        now = await read(device)
        if now.quality != "good":
            raise ToolError(f"Nothing was written: the {name}'s reading is {now.quality}.")
        if now.setpoint != old:
            raise ToolError(f"Nothing was written: the {name} is set to {now.setpoint}, not {old}.")

        entry = journal.begin(context.actor_id, context.run_id, name, old, new, undoes)
        try:
            await device.write(new)
            acknowledged = True
        except FAILURES:
            acknowledged = False

        read_back = (await read(device)).setpoint
        # A write that was not acknowledged may still be on its way.
        if read_back is None or (read_back != new and not acknowledged):
            raise OutcomeUnknown(f"The {name} did not confirm {new} {unit}.")
        journal.finish(entry, read_back)

    if read_back != new:
        raise ToolError(f"Wrote {new} {unit}, but the {name} reads back {read_back} {unit}.")
    return f"The {name}'s setpoint went from {old} to {new} {unit}, and was read back."


plant.operation(
    "chat",
    route="agent.plant",
    tools=[sample, history, write_setpoint, roll_back],
    instructions=(
        "You help to run a film line. A faster drive or a hotter heater makes the film thinner. "
        "Sample the line before you answer or propose a change. "
        "Say so when a reading is not good, and do not rely on it. "
        "When a write fails or is rejected, report it, and do not try again."
    ),
    on_rejection="continue",
    max_tool_rounds=6,
)
