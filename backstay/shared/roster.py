"""The directory's actors and tenants, indexed for the questions that the guard asks."""

import math
import re
import time
from collections.abc import Iterable
from dataclasses import dataclass, field

from backstay.admin.v1.actors_pb2 import ApiKey
from backstay.admin.v1.tenants_pb2 import Entitlement
from backstay.internal.store.v1.directory_pb2 import ActorRecord, TenantRecord
from backstay.shared.credential import Credential
from backstay.shared.release import SYSTEM_MODULE

# Not a name that a tenant can have. Its record holds the features that are off for all.
ALL_TENANTS = "*"
# The key of the first admin's that BACKSTAY_ADMIN_TOKEN sets.
ADMIN_TOKEN_KEY_ID = "00000000-0000-0000-0000-000000000000"

_SYSTEM_PREFIX = f"{SYSTEM_MODULE}."


@dataclass(frozen=True, slots=True)
class Tenant:
    disabled: bool = False
    grants: dict[str, re.Pattern[str]] = field(default_factory=dict)
    features_off: frozenset[str] = frozenset()
    entitled_until: dict[str, float] = field(default_factory=dict)
    invalidated_at: int = 0


_UNTOUCHED = Tenant()


class Roster:
    def __init__(self) -> None:
        self.actors: dict[str, ActorRecord] = {}
        self.tenants: dict[str, TenantRecord] = {}
        self._terms: dict[str, Tenant] = {}
        self._keys: dict[bytes, tuple[str, float]] = {}
        self._subjects: dict[str, str] = {}
        self._members: dict[str, list[str]] = {}

    def learn_actor(self, record: ActorRecord) -> None:
        actor = record.actor
        if earlier := self.actors.get(actor.id):
            # The next holder of a token or a subject may have been learnt first.
            for key in earlier.keys:
                if self._keys[key.token_hash][0] == actor.id:
                    del self._keys[key.token_hash]
            for made in earlier.sign_ins:
                self._keys.pop(made.token_hash, None)
            if self._subjects.get(earlier.actor.oidc_subject) == actor.id:
                del self._subjects[earlier.actor.oidc_subject]
        else:
            self.tenants.setdefault(actor.tenant, TenantRecord(id=actor.tenant))
            for group in (actor.tenant, ALL_TENANTS):
                self._members.setdefault(group, []).append(actor.id)
        if record.erased and not (earlier and earlier.erased):
            for group in (actor.tenant, ALL_TENANTS):
                self._members[group].remove(actor.id)
        self.actors[actor.id] = record
        for key in record.keys:
            self._keys[key.token_hash] = actor.id, _expiry(key.key)
        for made in record.sign_ins:
            has_key = any(key.token_hash == made.key_hash for key in record.keys)
            if has_key or (made.subject and made.subject == actor.oidc_subject):
                self._keys[made.token_hash] = actor.id, made.expires_at
        if actor.oidc_subject:
            self._subjects[actor.oidc_subject] = actor.id

    def learn_tenant(self, record: TenantRecord) -> None:
        self.tenants[record.id] = record
        self._terms[record.id] = Tenant(
            record.disabled,
            {name: compile_patterns(role.permissions) for name, role in record.roles.items()},
            frozenset(record.features_off),
            {key: _expiry(each) for key, each in record.entitlements.items()},
            record.invalidated_at,
        )

    def tenant(self, tenant_id: str) -> Tenant:
        return self._terms.get(tenant_id, _UNTOUCHED)

    def members(self, tenant_id: str) -> list[str]:
        """Their ids, in order."""
        members = self._members.get(tenant_id, [])
        members.sort()  # One pass, when it is in order already.
        return members

    def holder_of(self, credential: Credential) -> str | None:
        """The id of the actor whom a credential stands for, unless it has expired."""
        actor_id, expires_at = self._keys.get(credential.token_hash) or (
            self._subjects.get(credential.subject),
            credential.expires_at,
        )
        expires_at = min(expires_at, credential.expires_at or expires_at)
        return actor_id if time.time() < expires_at else None

    def expiry_of(self, credential: Credential) -> float:
        """That of a key or an OIDC token."""
        return credential.expires_at or self._keys[credential.token_hash][1]


def _expiry(item: ApiKey | Entitlement) -> float:
    return item.expires_at.ToNanoseconds() / 1e9 if item.HasField("expires_at") else math.inf


def compile_patterns(patterns: Iterable[str]) -> re.Pattern[str]:
    """`*` matches anything, except that a `system.` permission has to be asked for by name."""
    choices = [
        ("" if pattern.startswith(_SYSTEM_PREFIX) else f"(?!{re.escape(_SYSTEM_PREFIX)})")
        + _wildcards(pattern)
        for pattern in patterns
    ]
    return re.compile("|".join(choices) or "(?!)")


def _wildcards(pattern: str) -> str:
    """Tenants write patterns too, so no number of `*` may make matching backtrack."""
    first, *rest = map(re.escape, pattern.split("*"))
    return first + "".join(
        [*(f"(?>.*?{part})" for part in rest[:-1]), *(f".*{p}" for p in rest[-1:])]
    )
