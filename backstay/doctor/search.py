"""Checks what search needs: pgvector, and the models that the settings name."""

from collections.abc import Iterator

from backstay.doctor.findings import Finding, fault, ok
from backstay.shared.encoder_files import read_manifest
from backstay.shared.models.embeddings import embedding_deployment
from backstay.shared.settings import CannotStart, SearchSettings, read_settings
from backstay.shared.storage.connections import Connection

_OLDEST_VERSION = [0, 8]

_PGVECTOR = """
SELECT installed_version, default_version, current_setting('is_superuser') = 'on'
FROM pg_available_extensions WHERE name = 'vector'
"""


async def check_pgvector(connection: Connection) -> Finding:
    found = await connection.fetchrow(_PGVECTOR)
    if found is None:
        return fault("database", "It lacks pgvector. Install version 0.8 or later on its server.")
    installed, offered, is_superuser = found
    version = installed or offered
    if [*map(int, version.split(".")[:2])] < _OLDEST_VERSION:
        mend = "Install 0.8 or later, and run ALTER EXTENSION vector UPDATE."
        return fault("database", f"Its pgvector is {version}. {mend}")
    if not (installed or is_superuser):
        mend = "As a superuser, run CREATE EXTENSION vector in this database."
        return fault("database", f"pgvector has not been added to it. {mend}")
    return ok("database", f"It has pgvector {version}.")


def check_models() -> Iterator[Finding]:
    """Nothing is sent to an endpoint, since every request to one belongs in the audit log."""
    try:
        settings = read_settings(SearchSettings)
    except CannotStart:
        return  # The check of the settings says why.
    try:
        if settings.embeddings and settings.embedding_url:
            model = embedding_deployment(settings).model
            yield ok("search", f"The endpoint policy allows the server of {model}.")
        elif settings.embeddings and settings.embedding_dir:
            model = read_manifest(settings.embedding_dir, "embedding").source
            yield ok("search", f"It embeds with {model}.")
        if settings.rerank_dir:
            model = read_manifest(settings.rerank_dir, "rerank").source
            yield ok("search", f"It reranks with {model}.")
    except CannotStart as problem:
        yield fault("search", str(problem))
