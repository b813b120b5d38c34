"""`backstay audit` and `backstay trajectory`."""

import sys
from datetime import datetime
from itertools import islice
from typing import TYPE_CHECKING, Annotated, Any, cast

import typer

from backstay.cli.remote import AsJson, MeshDir, as_rest, connected, show

if TYPE_CHECKING:
    from backstay.client import AuditRecord

audit = typer.Typer(help="Read and check the audit log.", no_args_is_help=True)

_FORMATS = ["%Y-%m-%d", "%Y-%m-%dT%H:%M:%S", "%Y-%m-%dT%H:%M:%S%z"]
Since = Annotated[
    datetime | None,
    typer.Option(
        formats=_FORMATS, metavar="TIME", help="From this day or time, by default in UTC."
    ),
]
Until = Annotated[
    datetime | None, typer.Option(formats=_FORMATS, metavar="TIME", help="Before this one.")
]
Tenant = Annotated[str | None, typer.Option(help="Default: your own.")]
Action = Annotated[str | None, typer.Option(help="Such as model.request.")]

_RECORD = ("at", "actor_id", "action", "target", "decision", "code", "times", "run_id")
_STEP = ("kind", "started_at", "ended_at", "deployment", "tool_key", "outcome", "error_code")


@audit.command("list")
def list_records(
    actor_id: Annotated[str | None, typer.Option("--actor")] = None,
    action: Action = None,
    target: str | None = None,
    run_id: Annotated[str | None, typer.Option("--run")] = None,
    decision: Annotated[str | None, typer.Option(help="allowed, redacted or refused.")] = None,
    since: Since = None,
    until: Until = None,
    last: Annotated[int, typer.Option(min=1, help="How many to show.")] = 20,
    tenant: Tenant = None,
    data_dir: MeshDir = None,
) -> None:
    """List the newest records."""
    with connected(data_dir) as client:
        found = client.list_audit_records(
            tenant=tenant,
            actor_id=actor_id,
            action=action,
            target=target,
            run_id=run_id,
            decision=cast("Any", decision),  # The client checks it.
            since=since,
            until=until,
        )
        show(islice(found, last), *_RECORD)


@audit.command()
def export(
    since: Since = None,
    until: Until = None,
    tenant: Annotated[str | None, typer.Option(help="Default: all that you may read.")] = None,
    data_dir: MeshDir = None,
) -> None:
    """Print records as JSON Lines: a tenant at a time, oldest first."""
    with connected(data_dir) as client:
        records = client.export_audit_records(tenant=tenant, since=since, until=until)
        sys.stdout.buffer.writelines(map(_line, records))


def _line(record: "AuditRecord") -> bytes:
    import msgspec

    return msgspec.json.encode(as_rest(record)) + b"\n"


@audit.command()
def totals(
    period: Annotated[str, typer.Option(help="hour, day or month.")] = "day",
    action: Action = None,
    since: Since = None,
    until: Until = None,
    tenant: Tenant = None,
    data_dir: MeshDir = None,
    as_json: AsJson = False,
) -> None:
    """Count what was allowed, redacted and refused."""
    with connected(data_dir) as client:
        found = client.list_audit_totals(
            cast("Any", period), tenant=tenant, action=action, since=since, until=until
        )
        show(found, as_json=as_json)


@audit.command()
def verify(
    head: Annotated[
        str | None, typer.Option(help="From an earlier check. The log must still hold it.")
    ] = None,
    after: Annotated[
        str | None, typer.Option(metavar="HEAD", help="The same, but check only what is newer.")
    ] = None,
    data_dir: MeshDir = None,
) -> None:
    """Check that no record was edited, removed, inserted or moved. Exit 1 if one was."""
    records, places = 0, set()
    with connected(data_dir) as client:
        for page in client.verify_audit(head=head, after=after):
            records += page.records
            for fault in page.faults:
                if fault.place not in places:
                    places.add(fault.place)
                    print(f"{fault.place}  {fault.problem}", flush=True)
    print(f"Records: {records:,}. Faults: {len(places):,}.\nHead: {page.head}")
    if places:
        raise typer.Exit(1)


def trajectory(
    run_id: str,
    otlp: Annotated[
        str | None,
        typer.Option(metavar="URL", help="Send it as a trace to a collector's gRPC port instead."),
    ] = None,
    data_dir: MeshDir = None,
    as_json: AsJson = False,
) -> None:
    """Show what a run did, without anything that was said."""
    with connected(data_dir) as client:
        steps = list(client.get_trajectory(run_id))
        if otlp is None:
            show(steps, *_STEP, as_json=as_json)
            return
        run = client.run(run_id).info()
    from backstay.cli.spans import send, spans_of

    # The state was read after the steps, so the steps have to say it.
    if not steps or steps[-1].kind not in ("run-completed", "run-failed", "run-cancelled"):
        sys.exit("The run has not ended, and a span cannot be amended once it is sent.")
    spans = spans_of(run, steps)
    if not send(spans, otlp):
        sys.exit("The collector did not take the trace.")
    print(f"Sent {len(spans)} spans as the trace {run_id.replace('-', '')}.")
