"""`backstay knowledge`."""

import sys
from itertools import islice
from pathlib import Path
from typing import Annotated

import typer

from backstay.cli.remote import AsJson, MeshDir, connected, printable, show

app = typer.Typer(help="Fill, list and search knowledge bases.", no_args_is_help=True)

Base = Annotated[str, typer.Argument(metavar="BASE", help="Its key, such as shop.manuals.")]


@app.command()
def add(
    base: Base,
    paths: Annotated[list[Path], typer.Argument(metavar="PATH...", exists=True)],
    encoding: Annotated[
        str | None, typer.Option(help="Of files that are not UTF-8, such as shift_jis.")
    ] = None,
    data_dir: MeshDir = None,
) -> None:
    """Add files, and those in folders. One that has changed replaces its document."""
    from backstay.cli.ingesting import add_files, files_in

    files = files_in(paths)
    with connected(data_dir) as client:
        if not add_files(client, base, files, encoding):
            sys.exit(1)


@app.command("list")
def list_documents(
    base: Annotated[str | None, typer.Argument(metavar="[BASE]")] = None,
    limit: Annotated[int | None, typer.Option(min=1, help="How many to show.")] = None,
    data_dir: MeshDir = None,
    as_json: AsJson = False,
) -> None:
    """List a base's documents, newest first. Without a base, list the bases."""
    with connected(data_dir) as client:
        if base is None:
            show(islice(client.list_knowledge_bases(), limit), as_json=as_json)
            return
        documents = list(islice(client.list_documents(base), limit))
    columns = ("document_id", "status", "version", "passages", "updated_at", "name")
    show(documents, *columns, as_json=as_json)
    for document in documents:
        if document.error and not as_json:
            print(printable(f"{document.name}: {document.error.message}"), file=sys.stderr)


@app.command()
def search(
    base: Base,
    query: str,
    limit: Annotated[int, typer.Option(min=1, max=100, help="How many to show.")] = 5,
    data_dir: MeshDir = None,
    as_json: AsJson = False,
) -> None:
    """Show the passages that best answer a query."""
    with connected(data_dir) as client:
        results = client.search_knowledge(base, query, limit=limit)
    if as_json:
        show(results, as_json=True)
    for result in () if as_json else results:
        place = ", ".join(filter(None, (result.name, result.locator)))
        print(printable(f"[{result.citation_id}] {place}\n{result.text}\n"))


@app.command()
def delete(
    base: Base,
    documents: Annotated[list[str], typer.Argument(metavar="DOCUMENT...", help="Ids or names.")],
    data_dir: MeshDir = None,
) -> None:
    """Forget documents, with the files that `add` uploaded for them."""
    with connected(data_dir) as client:
        listed = list(client.list_documents(base))
        ids = {key: each.document_id for each in listed for key in (each.name, each.document_id)}
        if unknown := [each for each in documents if each not in ids]:
            sys.exit(f"Nothing was deleted, since {base} has no document {unknown[0]}.")
        for document_id in {ids[each] for each in documents}:
            client.delete_document(base, document_id)
