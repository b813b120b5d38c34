"""A record as a row, and the keyed link that binds it to all before it in its chain."""

from datetime import datetime
from typing import NamedTuple

import msgspec

from backstay.shared.storage.keyring import Keyring
from session_store.tables import Table

# As many as the table `audit_chains` has rows.
CHAINS = 64
# In SQL, as the number of an AuditDecision.
DECISION = "CASE WHEN code <> '' THEN 3 WHEN redactions > 0 THEN 2 ELSE 1 END"

AUDIT = Table(
    "audit",
    """
    chain int2, position int8, at timestamptz, tenant text, actor_id text, action text, target text,
    run_id uuid, code text, facts text, digest bytea, redactions int4, repeats int2,
    write_id bytea, link bytea
    """,
)


class Record(NamedTuple):
    chain: int
    position: int
    at: datetime
    tenant: str
    actor_id: str
    action: str
    target: str
    run_id: str | None
    code: str
    facts: str
    digest: bytes
    redactions: int
    repeats: int
    write_id: bytes
    link: bytes


class Head(NamedTuple):
    """The last record of a chain, as far as somebody has seen it."""

    position: int = 0
    link: bytes = b""


def link_of(keyring: Keyring, previous: bytes, columns: tuple[object, ...]) -> bytes:
    """`columns` are all but the link. This is a stored format: a change fails every old record."""
    return keyring.digest(msgspec.msgpack.encode((previous, columns)), purpose=b"audit")
