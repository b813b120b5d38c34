"""`backstay usage` and `backstay limits`."""

from itertools import islice
from typing import Annotated, Any, cast

import typer

from backstay.cli.remote import AsJson, MeshDir, connected, show

usage = typer.Typer(help="See what models were asked for, and what it cost.", no_args_is_help=True)
limits = typer.Typer(help="Manage rate limits and budgets.", no_args_is_help=True)

ActorId = Annotated[str | None, typer.Option("--actor", help="Default: the whole tenant.")]
Tenant = Annotated[str | None, typer.Option(help="Default: the actor's, or your own.")]

_KEYS = ("period", "operation_key", "actor_id", "deployment")
_SUMS = ("attempts", "unknown_attempts", "unpriced_attempts", "input_tokens", "output_tokens")
_OTHER_SUMS = ("pages", "audio_seconds", "characters")
_ATTEMPT = ("ended_at", "run_id", "actor_id", "deployment", "served", "cost", "estimated_tokens")


@usage.command()
def report(
    by: Annotated[
        str, typer.Option(help="Any of operation, actor, deployment, and day or month: actor,day.")
    ] = "operation",
    since: Annotated[str | None, typer.Option(help="YYYY-MM-DD. Default: the 1st.")] = None,
    until: Annotated[str | None, typer.Option(help="YYYY-MM-DD. Default: today, in UTC.")] = None,
    actor_id: ActorId = None,
    tenant: Tenant = None,
    data_dir: MeshDir = None,
    as_json: AsJson = False,
) -> None:
    """Total tokens and cost. A dash is unknown, which is not zero."""
    with connected(data_dir) as client:
        totals = list(
            client.report_usage(by, since=since, until=until, actor_id=actor_id, tenant=tenant)
        )
    keys = [key for key in _KEYS if any(getattr(total, key) for total in totals)]
    others = [name for name in _OTHER_SUMS if any(getattr(total, name) for total in totals)]
    show(totals, *keys, *_SUMS, *others, "cost", as_json=as_json)


@usage.command()
def attempts(
    run_id: Annotated[str | None, typer.Option("--run", help="Only this run's.")] = None,
    last: Annotated[int, typer.Option(min=1, help="How many to show.")] = 20,
    actor_id: ActorId = None,
    tenant: Tenant = None,
    data_dir: MeshDir = None,
    as_json: AsJson = False,
) -> None:
    """List the newest model attempts. With --json, their token counts and prices too."""
    with connected(data_dir) as client:
        found = client.list_attempts(run_id=run_id, actor_id=actor_id, tenant=tenant)
        show(islice(found, last), *_ATTEMPT, as_json=as_json)


@limits.command("list")
def list_limits(
    actor_id: ActorId = None,
    tenant: Tenant = None,
    data_dir: MeshDir = None,
    as_json: AsJson = False,
) -> None:
    """List limits, with what is used and what is left."""
    with connected(data_dir) as client:
        show(client.list_limits(actor_id=actor_id, tenant=tenant), as_json=as_json)


@limits.command("set")
def set_limit(
    amount: str,
    measure: Annotated[str, typer.Argument(help="runs, tokens or cost.")],
    period: Annotated[str, typer.Argument(help="day or month, or for runs minute or hour.")],
    actor_id: ActorId = None,
    tenant: Tenant = None,
    data_dir: MeshDir = None,
    as_json: AsJson = False,
) -> None:
    """Make or change a limit: `backstay limits set 60 runs minute --actor ID`."""
    words = cast("Any", (measure, period))  # The client checks them.
    with connected(data_dir) as client:
        show(client.set_limit(amount, *words, actor_id=actor_id, tenant=tenant), as_json=as_json)


@limits.command("delete")
def delete_limit(limit_id: str, data_dir: MeshDir = None) -> None:
    """Remove a limit."""
    with connected(data_dir) as client:
        client.delete_limit(limit_id)
