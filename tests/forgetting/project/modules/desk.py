"""Notes, which tests keep as files so that no argument holds their text."""

import os
import time
from datetime import UTC, datetime
from pathlib import Path

from backstay import Approval, Module, Prepared, Source, Sourced, ToolContext

desk = Module("desk")


def sourced(note, version=None, expires_at=None):
    text = Path(os.environ["PROBE_DIR"], f"{note}.{version}").read_text()
    expiry = expires_at and datetime.fromtimestamp(expires_at, UTC)
    return Sourced(text, [Source(note, text, kind="note", version=version, expires_at=expiry)])


@desk.query
def read(note: str, version: str | None = None, expires_at: float | None = None) -> Sourced:
    """Read a note."""
    return sourced(note, version, expires_at)


@desk.command(idempotent=False)
def publish(note: str, key: str | None = None) -> Sourced:
    """Publish a note, once the probe with that key is let go."""
    while key and not Path(os.environ["PROBE_DIR"], f"{key}.go").exists():
        time.sleep(0.01)
    return sourced(note)


@desk.command(approval=Approval(roles=["keeper"]))
def spend(text: str) -> str:
    """Wait for an approval."""
    return text


@desk.command
async def shred(note: str, context: ToolContext, kind: str = "note") -> str:
    """Delete a note."""
    return await context.sources.forget(kind, note)


@desk.command
def edit(note: str, version: str, context: ToolContext) -> str:
    """Replace a note's version."""
    return context.sources.supersede("note", note, version)


@desk.command
def share(note: str, allowed: bool, context: ToolContext) -> str:
    """Give or take the caller's own access."""
    change = context.sources.restore if allowed else context.sources.revoke
    change("note", note, context.actor_id)
    return "done"


def look_up(given):
    found = sourced(given["message"].split()[-1])
    return Prepared(prompt=f"{given['message']}\n{found.value}", sources=found.sources)


def mask(given):
    """The first word says which script answers, and the last which note to look up."""
    words = given["message"].split()
    return look_up({"message": f"{words[0]} {words[-1]}"})


TOOLS = [read, publish, spend, shred, edit, share]

desk.operation("chat", route="agent.fast", tools=TOOLS, max_images=1)
desk.operation("briefed", route="agent.fast", tools=TOOLS, prepare=look_up)
desk.operation("masked", route="agent.fast", prepare=mask)
desk.operation("recap", route="small", tools=[read], history="summarize")
desk.operation("recalling", route="agent.fast", tools=[read, "system.save_memory"], recall=True)
desk.operation("informed", route="agent.fast", knowledge=[desk.knowledge_base("manuals")])
