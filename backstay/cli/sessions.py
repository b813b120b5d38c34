"""`backstay sessions`."""

from itertools import islice
from typing import Annotated

import typer

from backstay.cli.remote import AsJson, Limit, MeshDir, connected, printable, show

app = typer.Typer(help="Read, fork, archive and delete your sessions.", no_args_is_help=True)


@app.command("list")
def list_sessions(
    archived: Annotated[bool, typer.Option("--archived", help="Those, and not the rest.")] = False,
    limit: Limit = 20,
    data_dir: MeshDir = None,
    as_json: AsJson = False,
) -> None:
    """List your sessions, newest first."""
    with connected(data_dir) as client:
        sessions = islice(client.list_sessions(archived=archived), limit)
        show(sessions, "session_id", "updated_at", "title", as_json=as_json)


@app.command("show")
def show_chat(session_id: str, data_dir: MeshDir = None, as_json: AsJson = False) -> None:
    """Print a session as a chat, with the point of each message."""
    with connected(data_dir) as client:
        if as_json:
            show(client.list_session_messages(session_id), as_json=True)
            return
        for message in client.list_session_messages(session_id):
            status = "" if message.status in (None, "completed") else f" ({message.status})"
            print(f"[{message.sequence}] {message.role}{status}: {printable(message.text)}")


@app.command()
def fork(
    session_id: str,
    at: Annotated[int | None, typer.Option(min=0, help="A point. Default: the end.")] = None,
    data_dir: MeshDir = None,
) -> None:
    """Make a session with this one's history up to a point, and print its id."""
    with connected(data_dir) as client:
        print(client.fork_session(session_id, at_sequence=at))


@app.command()
def archive(session_id: str, data_dir: MeshDir = None) -> None:
    """Make a session read-only for good."""
    with connected(data_dir) as client:
        client.archive_session(session_id)


@app.command()
def delete(session_ids: list[str], data_dir: MeshDir = None) -> None:
    """Cancel the sessions' runs, and erase them. It stops at one that is not found."""
    with connected(data_dir) as client:
        for session_id in session_ids:
            client.delete_session(session_id)
