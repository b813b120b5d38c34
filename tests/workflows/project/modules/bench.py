"""Tools for workflows, beside those of `probe`."""

import asyncio
import os
from pathlib import Path

from backstay import Module, Source, Sourced, ToolContext, ToolError

bench = Module("bench")


def fail_at_first(key, failures, note):
    path = Path(os.environ["PROBE_DIR"], f"{key}.notes")
    with path.open("a") as notes:
        notes.write(f"{note}\n")
    if len(path.read_text().split()) <= failures:
        raise ToolError("Not now.")
    return "at last"


@bench.query
async def lookup(key: str) -> dict:
    """Look a key up."""
    return {"key": key}


@bench.query
async def read(note: str) -> Sourced:
    """Read a note that can be forgotten."""
    return Sourced({"says": "a secret"}, [Source(note, "A note", kind="note")])


def submit_and_fail(given, context: ToolContext):
    context.jobs.submit("later", given, delay_seconds=600)
    raise ToolError("Not now.")


async def submit_and_linger(given, context: ToolContext):
    await context.jobs.submit("later", given, delay_seconds=600)
    await asyncio.Event().wait()


bench.operation("later", route="agent.fast")
bench.operation("submitter", route="agent.fast", prepare=submit_and_fail)
bench.operation("lingerer", route="agent.fast", prepare=submit_and_linger)


@bench.query
def flaky(key: str, failures: int) -> str:
    """Fail, and then succeed."""
    return fail_at_first(key, failures, "started")


@bench.command(idempotent=True)
def flaky_charge(key: str, failures: int, context: ToolContext) -> str:
    """Fail, and then succeed."""
    return fail_at_first(key, failures, context.idempotency_key)


@bench.command(idempotent=False)
def flaky_letter(key: str, failures: int) -> str:
    """Fail, and then succeed."""
    return fail_at_first(key, failures, "started")
