"""Two modules that write memories. Only `desk` has an adapter, which reads files as its records."""

import json
import os
import re
from pathlib import Path
from typing import Any

from backstay import Module, ObjectRef, Prepared, Source, Sourced, ToolContext

desk = Module("desk")
annex = Module("annex")


@desk.adapter
def vouch(record, reader):
    file = Path(os.environ["PROBE_DIR"], f"{record.kind}-{record.id}")
    if not file.exists():
        return True
    return json.loads(file.read_text().replace("CASE", reader.case_id))


def call(port, method, arguments):
    if "to" in arguments:
        arguments["to"] = ObjectRef("record", arguments["to"])
    if "objects" in arguments:
        arguments["objects"] = [ObjectRef("record", each) for each in arguments["objects"]]
    if "case" in arguments:
        port = port.for_case(arguments.pop("case"))
    return getattr(port, method)(**arguments)


@annex.query
@desk.query
def write(context: ToolContext, method: str, arguments: dict[str, Any]) -> Any:
    """Call the port from a thread."""
    return call(context.memory, method, arguments)


@desk.query
async def write_async(context: ToolContext, method: str, arguments: dict[str, Any]) -> Any:
    """Call the port from the event loop."""
    return await call(context.memory, method, arguments)


@desk.query
def read(record: str, version: str) -> Sourced:
    """Read a record."""
    return Sourced("It is red.", [Source(record, "A record", kind="record", version=version)])


@desk.command
def edit(context: ToolContext, record: str, version: str) -> str:
    """Replace a record's version."""
    return context.sources.supersede("record", record, version)


def find_case(given):
    found = re.search(r"case=(\w+)", given["message"])
    return Prepared(case_id=found and found[1])


def note(given, context):
    context.memory.for_case("A").save_working_context("Noted by a blocking hook.")
    return Prepared(case_id="A")


async def note_async(given, context):
    await context.memory.save_preference("Noted by an async hook.")


TOOLS = ["system.save_memory", "system.search_memories", "desk.write", write_async, "annex.write"]
TOOLS += [read, edit]
USUAL = {"route": "agent.fast", "tools": TOOLS, "recall": True}

desk.operation("chat", **USUAL, prepare=find_case)
desk.operation("private", **USUAL, prepare=find_case, classification="sensitive")
desk.operation("plain", route="agent.fast")
desk.operation("recap", route="agent.small", tools=TOOLS[:1], recall=True, history="summarize")
desk.operation("hooked", **USUAL, prepare=note)
desk.operation("hooked_async", **USUAL, prepare=note_async)
annex.operation("chat", **USUAL, prepare=find_case)
