"""`backstay approvals`."""

import json
from enum import StrEnum
from itertools import islice
from typing import TYPE_CHECKING, Annotated, Any

import typer

from backstay.cli.remote import (
    AsJson,
    Limit,
    MeshDir,
    connected,
    exactly,
    json_of,
    print_json,
    show,
)

if TYPE_CHECKING:
    from backstay.client import WorkItem

app = typer.Typer(help="Decide approvals, questions and unknown outcomes.", no_args_is_help=True)

ItemId = Annotated[str, typer.Argument(metavar="WORK_ITEM_ID")]


class Settlement(StrEnum):
    HAPPENED = "happened"
    RETRY = "retry"
    FAIL = "fail"


@app.command("list")
def list_items(limit: Limit = 20, data_dir: MeshDir = None, as_json: AsJson = False) -> None:
    """List what you may decide, newest first."""
    columns = ("work_item_id", "kind", "actor_id", "operation_key", "tool_key", "expires_at")
    with connected(data_dir) as client:
        show(islice(client.list_work_items(), limit), *columns, as_json=as_json)


@app.command("show")
def show_item(item_id: ItemId, data_dir: MeshDir = None, as_json: AsJson = False) -> None:
    """Show what is to be decided, with a call's whole arguments."""
    with connected(data_dir) as client:
        item = client.get_work_item(item_id)
    columns = ("kind", "run_id", "actor_id", "operation_key", "expires_at", "outcome")
    show(item, *columns, as_json=as_json)
    if not as_json:
        describe(item)


@app.command()
def approve(item_id: ItemId, data_dir: MeshDir = None) -> None:
    """Let a command or a step go ahead."""
    with connected(data_dir) as client:
        client.decide_work_item(item_id, "approved")


@app.command()
def reject(
    item_id: ItemId,
    reason: Annotated[str | None, typer.Option(help="The run's model may be told it.")] = None,
    data_dir: MeshDir = None,
) -> None:
    """Refuse an approval or a question."""
    with connected(data_dir) as client:
        client.decide_work_item(item_id, "rejected", reason=reason)


@app.command()
def answer(
    item_id: ItemId,
    value: Annotated[str, typer.Argument(help="JSON, or plain text if it asks for a string.")],
    data_dir: MeshDir = None,
) -> None:
    """Answer a workflow's question."""
    with connected(data_dir) as client:
        given = value_for(client.get_work_item(item_id), value)
        client.decide_work_item(item_id, "answered", value=given)


@app.command()
def settle(
    item_id: ItemId,
    outcome: Settlement,
    result: Annotated[str | None, typer.Option(help="With `happened`: its result as JSON.")] = None,
    data_dir: MeshDir = None,
) -> None:
    """Say what became of a command whose outcome is unknown."""
    with connected(data_dir) as client:
        given = None if result is None else json_of(result, "--result")
        client.decide_work_item(item_id, outcome.value, result=given)


def describe(item: "WorkItem") -> None:
    print(exactly(item.prompt or item.tool_key or item.node_id or ""))
    if item.tool_key:
        print(exactly(json.dumps(item.arguments, ensure_ascii=False, indent=2)))
    elif item.schema_json:
        print_json(json.loads(item.schema_json))
    if item.kind == "unknown-outcome":
        print(exactly(item.why_unknown or "Its tool host was lost."))
        print(f"Its idempotency key was {item.tool_call_id}.")


def value_for(item: "WorkItem", typed: str) -> Any:
    is_text = json.loads(item.schema_json or b"{}").get("type") == "string"
    return typed if is_text else json_of(typed, "The answer")
