"""`backstay memories`."""

from itertools import islice

import typer

from backstay.cli.remote import AsJson, Limit, MeshDir, connected, printable, show

app = typer.Typer(help="Read, add and forget your memories.", no_args_is_help=True)


@app.command("list")
def list_memories(limit: Limit = 20, data_dir: MeshDir = None, as_json: AsJson = False) -> None:
    """List your memories, newest first."""
    with connected(data_dir) as client:
        memories = islice(client.list_memories(), limit)
        show(memories, "memory_id", "kind", "created_at", "text", as_json=as_json)


@app.command()
def search(
    query: str, limit: Limit = 10, data_dir: MeshDir = None, as_json: AsJson = False
) -> None:
    """Find those that fit a query, best first."""
    with connected(data_dir) as client:
        show(client.search_memories(query, limit=limit), "memory_id", "text", as_json=as_json)


@app.command("show")
def show_memory(memory_id: str, data_dir: MeshDir = None, as_json: AsJson = False) -> None:
    """Show a memory, and where it came from."""
    with connected(data_dir) as client:
        memory = client.get_memory(memory_id)
    show(memory, "kind", "scope", "created_at", "expires_at", "run_id", as_json=as_json)
    if not as_json:
        print(printable(memory.text))
        show(memory.sources)


@app.command()
def add(text: str, data_dir: MeshDir = None) -> None:
    """Store a preference, and print its id."""
    with connected(data_dir) as client:
        print(client.create_memory(text))


@app.command()
def delete(memory_ids: list[str], data_dir: MeshDir = None) -> None:
    """Forget memories, and all that was derived from them. It stops at one that is not found."""
    with connected(data_dir) as client:
        for memory_id in memory_ids:
            client.delete_memory(memory_id)
