"""What the index takes and gives, and the digests under which it keeps them."""

from dataclasses import dataclass

from backstay.shared.storage.keyring import Keyring

SEALED_PLACE = "entry"
# Kept among the terms of an entry that ends in a question. No text has it as a term.
QUESTION = "?"


@dataclass(frozen=True)
class Entry:
    id: str  # A UUID that no other entry has.
    scope: str  # Opaque. Entries that are always searched together belong in one scope.
    tenant: str  # Whose audit log records that the text was sent to an endpoint.
    text: str
    # Entries of one scope and group are a sequence, in which a match counts for its neighbours.
    group: str | None = None
    position: int | None = None  # In the group. The default is after all that came before.
    sensitive: bool = False  # It may go to no endpoint outside the operator's network.


@dataclass(frozen=True)
class Hit:
    id: str
    score: float  # Higher is better. Comparable only within one search.
    text: str
    is_relevant: bool  # Rather than merely the nearest.


class Digests:
    def __init__(self, keyring: Keyring) -> None:
        self._keyring = keyring

    def scope(self, scope: str) -> bytes:
        return self._keyring.digest(scope.encode(), b"scope")

    def key(self, entry_id: str) -> int:
        return self._number(entry_id.encode(), b"entry")

    def group(self, scope: bytes, group: str) -> int:
        return self._number(scope + group.encode(), b"group")

    def term(self, scope: bytes, term: str) -> int:
        return self._number(scope + term.encode(), b"term")

    def _number(self, content: bytes, purpose: bytes) -> int:
        return int.from_bytes(self._keyring.digest(content, purpose)[:8], signed=True)
