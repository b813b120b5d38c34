"""Uploads files to a knowledge base, and follows their ingestion."""

import hashlib
import sys
import time
import unicodedata
from collections import Counter, deque
from pathlib import Path

from rich.console import Console
from rich.progress import Progress

from backstay.client import Client, Document
from backstay.errors import BackstayError, Code
from backstay.shared.extraction.pages import format_of
from backstay.shared.limits import MAX_DOCUMENT_BYTES

_AHEAD = 8  # Documents on their way at once.
_POLL_SECONDS = 0.1
_ABOUT_ONE_FILE = (Code.INVALID_INPUT, Code.PAYLOAD_TOO_LARGE, Code.ALREADY_EXISTS)


def files_in(paths: list[Path]) -> dict[str, Path]:
    """By the names of their documents: a file's own, or its path within a folder."""
    files: dict[str, Path] = {}
    skipped = 0
    for path in paths:
        root = path if path.is_dir() else path.parent
        for file in sorted(path.rglob("*")) if path.is_dir() else [path]:
            name = file.relative_to(root)
            if file != path and (not file.is_file() or any(p[0] == "." for p in name.parts)):
                continue
            if file != path and format_of(file.name) in (None, "image"):  # Few are scans.
                skipped += 1
                continue
            other = files.setdefault(unicodedata.normalize("NFC", name.as_posix()), file)
            if not other.samefile(file):
                sys.exit(f"{other} and {file} would share a name. Add a folder that holds both.")
    if skipped:
        print(f"Files that are not .txt, .md, .html or .pdf, left out: {skipped}", file=sys.stderr)
    if not files:
        sys.exit("There are no files to add.")
    return files


def add_files(client: Client, base: str, files: dict[str, Path], encoding: str | None) -> bool:
    """Whether all of them are now served."""
    known = {document.name: document for document in client.list_documents(base)}
    waiting, counts = deque(files), Counter[str]()
    pending: list[Document] = []
    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as progress:
        bar = progress.add_task(base, total=len(files))
        while waiting or pending:
            if waiting and len(pending) < _AHEAD:
                name = waiting.popleft()
                try:
                    document = _submit(client, base, name, files[name], known.get(name), encoding)
                except (OSError, BackstayError) as error:
                    if isinstance(error, BackstayError) and error.code not in _ABOUT_ONE_FILE:
                        raise
                    why = error.strerror if isinstance(error, OSError) else error.message
                    print(f"{name!r}: {why}", file=sys.stderr)
                    counts["failed"] += 1
                    continue
                if document is known.get(name) and document.status == "ready":
                    counts["unchanged"] += 1
                else:
                    pending.append(document)
                continue
            time.sleep(_POLL_SECONDS)
            now = [client.get_document(base, each.document_id) for each in pending]
            pending = [each for each in now if each.status not in ("ready", "failed")]
            counts.update(_report(each) for each in now if each not in pending)
            begun = sum(each.passages_indexed / (each.passages or 1) for each in pending)
            progress.update(bar, completed=counts.total() + begun)
    print(", ".join(f"{counts[how]} {how}" for how in ("added", "replaced", "unchanged", "failed")))
    return not counts["failed"]


def _submit(
    client: Client, base: str, name: str, file: Path, old: Document | None, encoding: str | None
) -> Document:
    if file.stat().st_size > MAX_DOCUMENT_BYTES:
        message = f"The file is over {MAX_DOCUMENT_BYTES:,} bytes."
        raise BackstayError(Code.PAYLOAD_TOO_LARGE, message)
    content = file.read_bytes()
    same = old and old.sha256 == hashlib.sha256(content).hexdigest()
    if old and same and old.status != "failed" and not encoding:
        return old
    artifact_id = client.upload_artifact(content, file_name=file.name).artifact_id
    submit = client.replace_document if old else client.add_document
    try:
        which = old.document_id if old else name
        return submit(base, which, artifact_id=artifact_id, encoding=encoding, owns_artifact=True)
    except BackstayError as refusal:
        if not refusal.retryable:  # Otherwise the document may exist, and need it.
            client.delete_artifact(artifact_id)
        raise


def _report(document: Document) -> str:
    if document.error:
        print(f"{document.name!r}: {document.error.message}", file=sys.stderr)
        return "failed"
    if blank := document.pages_without_text:
        pages = f"{blank} of {document.pages} pages"
        print(f"{document.name!r}: No text was found on {pages}.", file=sys.stderr)
    return "added" if document.version == 1 else "replaced"
