"""A memory, as it is sealed, and the scopes in which it is found."""

import time
from collections.abc import Iterable
from itertools import product
from typing import NamedTuple

from msgspec import Struct

from backstay.enum_words import enum_words
from backstay.errors import BackstayError, Code
from backstay.internal.store.v1.log_pb2 import SourceRef, SourceUse
from backstay.memory.v1 import memories_pb2 as messages
from backstay.shared.limits import MAX_MEMORY_BYTES, MAX_MEMORY_SECONDS
from backstay.shared.sources import MEMORY, SESSION

WORKING_CONTEXT = messages.MEMORY_KIND_WORKING_CONTEXT
SESSION_SUMMARY = messages.MEMORY_KIND_SESSION_SUMMARY
USER_PREFERENCE = messages.MEMORY_KIND_USER_PREFERENCE
CASE_CANDIDATE = messages.MEMORY_KIND_CASE_CANDIDATE
VERIFIED_FACT = messages.MEMORY_KIND_VERIFIED_FACT

KIND_WORDS = enum_words(messages.MemoryKind.DESCRIPTOR)

# The version under which a candidate is used, so that rejecting it can supersede it.
PENDING = "pending"

_LABELS: dict[int, str] = {
    WORKING_CONTEXT: "Working note",
    SESSION_SUMMARY: "Summary",
    USER_PREFERENCE: "Preference",
    CASE_CANDIDATE: "Unverified claim",
    VERIFIED_FACT: "Verified fact",
}


class Ref(NamedTuple):
    kind: str
    id: str
    version: str = ""

    @classmethod
    def of(cls, source: SourceRef) -> "Ref":
        return cls(source.kind, source.id, source.version)

    @property
    def message(self) -> SourceRef:
        return SourceRef(kind=self.kind, id=self.id, version=self.version)


class Scope(NamedTuple):
    """Within one actor's memories. Only a run that has all that it names reaches it."""

    session_id: str = ""
    case: str = ""  # The id of its source.
    sensitive: bool = False

    def reach(self) -> list["Scope"]:
        """The scopes that a run in this one reads."""
        places = dict.fromkeys([("", ""), ("", self.case), (self.session_id, self.case)])
        levels = [False, True] if self.sensitive else [False]
        return [Scope(session, case, level) for (session, case), level in product(places, levels)]


class Memory(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """This is a stored format. A new field needs a default."""

    id: str
    tenant: str
    actor_id: str
    kind: int
    text: str
    created_at: float
    scope: Scope = Scope()
    expires_at: float = 0  # Never.
    sources_expire_at: float = 0
    module: str = ""
    run_id: str = ""
    rejected: bool = False
    # All that it was made from, however indirectly.
    sources: frozenset[Ref] = frozenset()
    # Those of its sources for which a module has to vouch.
    objects: frozenset[Ref] = frozenset()
    # What its actor has to keep holding, since a source asked for it.
    permissions: frozenset[str] = frozenset()
    data_scopes: frozenset[str] = frozenset()

    @property
    def ref(self) -> Ref:
        pending = self.kind == CASE_CANDIDATE and not self.rejected
        return Ref(MEMORY, self.id, PENDING if pending else "")

    @property
    def expired(self) -> bool:
        return 0 < self.expires_at <= time.time()

    @property
    def restates_its_session(self) -> bool:
        """A summary, or a model's note. Unless it is deleted, its end withdraws nothing.

        It is in no other conversation but a fork's, and those follow its sources themselves.
        """
        return self.kind == SESSION_SUMMARY or (self.kind == WORKING_CONTEXT and not self.module)

    @property
    def labelled(self) -> str:
        """As a model is shown it."""
        return f"{_LABELS[self.kind]}: {self.text}"

    def refs(self) -> list[SourceRef]:
        return [each.message for each in (self.ref, *self.sources)]

    def use(self, reason: str, digest: bytes = b"") -> SourceUse:
        """A summary's names no sources: whatever context shows it holds them all already."""
        if self.kind == SESSION_SUMMARY:
            return SourceUse(source=self.ref.message, digest=digest, reason=reason)
        expires_at, sources = self.expires_at, self.sources
        if self.restates_its_session:
            expires_at = self.sources_expire_at
            sources -= {Ref(SESSION, self.scope.session_id)}
        return SourceUse(
            source=self.ref.message,
            digest=digest,
            reason=reason,
            expires_at=expires_at,
            permissions=sorted(self.permissions),
            scopes=sorted(self.data_scopes),
            derived_from=[each.message for each in sorted(sources)],
        )


def earliest(times: Iterable[float]) -> float:
    return min(filter(None, times), default=0)


def checked_text(text: str, field: str = "text") -> str:
    if len(text.encode()) > MAX_MEMORY_BYTES:
        message = f"The {field} is over {MAX_MEMORY_BYTES:,} bytes."
        raise BackstayError(Code.PAYLOAD_TOO_LARGE, message)
    if not text.strip():
        raise BackstayError(Code.INVALID_INPUT, f"The {field} is blank.")
    return text


def cut(text: str) -> str:
    """To the length of a memory or a query."""
    return text[:MAX_MEMORY_BYTES].encode()[:MAX_MEMORY_BYTES].decode(errors="ignore")


def expiry(ttl_seconds: float | None) -> float:
    if ttl_seconds is None:
        return 0
    if not 0 < ttl_seconds <= MAX_MEMORY_SECONDS:
        message = f"The time to live must be above 0 and at most {MAX_MEMORY_SECONDS:,} seconds."
        raise BackstayError(Code.INVALID_INPUT, message)
    return time.time() + ttl_seconds
