"""What the services that manage the directory share: their writes, their checks, their pages."""

import re
import time
from collections.abc import Callable, Collection
from typing import Any, TypeVar

from google.protobuf.timestamp_pb2 import Timestamp

from backstay.errors import BackstayError, Code
from backstay.internal.store.v1 import directory_pb2, directory_pb2_grpc
from backstay.internal.store.v1.audit_pb2 import Action
from backstay.internal.store.v1.directory_pb2 import ActorRecord, TenantRecord
from backstay.shared.directory import Directory
from backstay.shared.failures import invalid
from backstay.shared.guard import DEFAULT_TENANT, Actor, Guard
from backstay.shared.ids import not_found
from backstay.shared.limits import MAX_NAMES_PER_LIST
from backstay.shared.release import LABEL
from backstay.shared.roster import ALL_TENANTS
from backstay.shared.rpc.channel import Peer

RecordT = TypeVar("RecordT", ActorRecord, TenantRecord)
Form = tuple[str, str]  # A pattern, and the same in words.

NAME_FORM = (
    r"[A-Za-z0-9][A-Za-z0-9_.@+-]{0,127}",
    "1 to 128 letters, digits or _.@+-, starting with a letter or digit",
)
LABEL_FORM = LABEL, "1 to 128 letters, digits or _.:@+-, starting with a letter or digit"

_YEAR_9999 = 253_370_764_800


class Administration:
    """It judges on a fresh directory, so a revocation binds it at once."""

    def __init__(self, store: Peer, directory: Directory) -> None:
        self._store = store
        self._stub = directory_pb2_grpc.DirectoryServiceStub(store.channel)
        self._directory = directory
        self.confirm = directory.confirm

    async def read(self, caller: Actor, permission: str) -> Guard:
        guard = await self.confirm(caller)
        guard.require(caller.id, permission)
        return guard

    async def write(
        self,
        caller: Actor,
        permission: str | None,
        change: Callable[[Guard], tuple[RecordT, Action]],
    ) -> RecordT:
        """Store and audit what `change` makes. It is asked again if another write came first."""
        sent: list[RecordT] = []
        while True:
            guard = await self._directory.refresh()
            if sent and _is_stored(guard, sent[0]):  # The answer was lost, and the repeat refused.
                return sent[0]
            guard.confirm(caller)
            if permission:
                guard.require(caller.id, permission)
            record, action = change(guard)
            if _is_stored(guard, record):
                return record
            sent = [record]
            try:
                judgement = directory_pb2.Judgement(action=action, revision=guard.revision)
                await self._send(record, judgement)
                return record
            except BackstayError as refusal:
                if refusal.code != Code.DIRECTORY_STALE:
                    raise

    async def _send(
        self, record: ActorRecord | TenantRecord, judgement: directory_pb2.Judgement
    ) -> None:
        method: Any
        kind: Any
        if isinstance(record, ActorRecord):
            method, kind = self._stub.WriteActor, directory_pb2.WriteActorRequest
        else:
            method, kind = self._stub.WriteTenant, directory_pb2.WriteTenantRequest
        request = kind(record=record, judgement=judgement)
        await self._store.call(method, request, timeout=5, repeatable=True)


def _is_stored(guard: Guard, record: ActorRecord | TenantRecord) -> bool:
    if isinstance(record, TenantRecord):
        return guard.roster.tenants.get(record.id) == record
    stored = guard.roster.actors.get(record.actor.id, ActorRecord())
    hashes, wanted = (
        {key.token_hash for key in each.keys} | {made.token_hash for made in each.sign_ins}
        for each in (stored, record)
    )
    return (stored.actor, stored.erased) == (record.actor, record.erased) and hashes == wanted


def copy_of(record: RecordT) -> RecordT:
    return type(record).FromString(record.SerializeToString())


def managed_tenant(guard: Guard, caller: Actor, tenant_id: str, permission: str) -> TenantRecord:
    record = guard.roster.tenants.get(tenant_id)
    if not record or tenant_id == ALL_TENANTS or not guard.manages(caller, tenant_id, permission):
        raise not_found("tenant")
    return copy_of(record)


def require_operator(caller: Actor, deed: str) -> None:
    if caller.tenant != DEFAULT_TENANT:
        raise BackstayError(Code.FORBIDDEN, f"Only the tenant {DEFAULT_TENANT!r} may {deed}.")


def checked(text: str, noun: str, form: Form) -> str:
    if not re.fullmatch(form[0], text):
        raise invalid(f"The {noun} must be {form[1]}.")
    return text


def checked_set(texts: Collection[str], noun: str, form: Form) -> list[str]:
    if len(texts) > MAX_NAMES_PER_LIST:
        raise invalid(f"There are over {MAX_NAMES_PER_LIST} {noun}s.")
    return sorted({checked(text, noun, form) for text in texts})


def checked_expiry(request: Any) -> Timestamp | None:
    if not request.HasField("expires_at"):
        return None
    expiry: Timestamp = request.expires_at
    seconds = expiry.seconds + expiry.nanos / 1e9
    if not (0 <= expiry.nanos < 1e9 and time.time() < seconds < _YEAR_9999):
        raise invalid("The expiry must be in the future, and before the year 9999.")
    return expiry


def expiry_fact(request: Any) -> str | None:
    return request.expires_at.ToJsonString() if request.HasField("expires_at") else None
