"""One version of a document, as it is stored, and the sources that it stands for."""

from dataclasses import dataclass
from typing import Any, Self

import msgspec
from msgspec import Struct

from backstay.internal.store.v1.log_pb2 import SourceRef
from backstay.shared.extraction.pages import Format
from backstay.shared.sources import ARTIFACT, DOCUMENT, KNOWLEDGE_BASE
from backstay.shared.storage.keyring import Keyring

# What `Version.of` reads, of a table that is called `version`.
COLUMNS = """
version.id::text, version.document_id::text, version.number, version.tenant, version.base,
version.sealed, version.passages_indexed, version.stalls, version.superseded
"""


class Content(Struct, frozen=True, kw_only=True):
    """What was submitted. An equal submission is a repeat."""

    format: Format
    encoding: str | None
    size_bytes: int
    sha256: str
    inline: bool
    artifact_id: str | None
    owns_artifact: bool
    url: str | None


class Details(Struct, kw_only=True):
    """This is a stored format. A new field needs a default."""

    name: str
    content: Content
    actor_id: str
    submitted_at: float
    status: str = "queued"
    pages: int | None = None
    pages_without_text: int | None = None
    passages: int | None = None
    passages_digest: str = ""
    scan_run_id: str = ""  # Of the run that reads its scanned pages.
    error: tuple[str, str] | None = None  # A code and a message.


class Placing(Struct, frozen=True):
    """Of a passage, whose entry in the index begins with what it stands under."""

    locator: str
    text_start: int


@dataclass
class Version:
    id: str
    document_id: str
    number: int
    tenant: str
    base: str
    details: Details
    passages_indexed: int = 0
    stalls: int = 0
    superseded: bool = False

    @classmethod
    def of(cls, row: Any, keyring: Keyring) -> Self:
        columns = list(row)[:9]
        columns[5] = msgspec.json.decode(keyring.open(row[5], row[0], "details"), type=Details)
        return cls(*columns)

    def sealed(self, keyring: Keyring) -> bytes:
        return keyring.seal(msgspec.json.encode(self.details), self.id, "details")

    @property
    def ref(self) -> SourceRef:
        return SourceRef(kind=DOCUMENT, id=self.document_id, version=str(self.number))

    @property
    def refs(self) -> list[SourceRef]:
        """Itself, and then what it goes with."""
        refs = [self.ref, SourceRef(kind=KNOWLEDGE_BASE, id=self.base)]
        artifact_id = self.details.content.artifact_id
        return [*refs, SourceRef(kind=ARTIFACT, id=artifact_id)] if artifact_id else refs


def scope_of(tenant: str, base: str) -> str:
    return f"knowledge\n{tenant}\n{base}"
