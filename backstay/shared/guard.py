"""The guard: every decision about access, made on one revision of the directory."""

import re
import time
from collections.abc import Iterable
from dataclasses import dataclass

from backstay.agent.v1.work_items_pb2 import (
    WORK_ITEM_KIND_QUESTION,
    WORK_ITEM_KIND_UNKNOWN_OUTCOME,
    WorkItem,
)
from backstay.errors import BackstayError, Code
from backstay.internal.store.v1.directory_pb2 import ReadDirectoryResponse
from backstay.shared.credential import Credential
from backstay.shared.ids import not_found
from backstay.shared.release import ADMIN_ROLE, Guarded, Operation, Release, feature_of
from backstay.shared.roster import ALL_TENANTS, Roster, compile_patterns

DEFAULT_TENANT = "default"
FIRST_ADMIN = "admin"

READ_RUNS = "system.runs.read"
CANCEL_RUNS = "system.runs.cancel"
SIGNAL_RUNS = "system.runs.signal"
READ_USAGE = "system.usage.read"
MANAGE_LIMITS = "system.limits.manage"
READ_ARTIFACTS = "system.artifacts.read"
DELETE_ARTIFACTS = "system.artifacts.delete"
SETTLE_OUTCOMES = "system.outcomes.settle"
MANAGE_ACTORS = "system.actors.manage"
ERASE_ACTORS = "system.actors.erase"
FORGET_SOURCES = "system.sources.forget"
MANAGE_KEYS = "system.keys.manage"
MANAGE_TENANTS = "system.tenants.manage"
MANAGE_ROLES = "system.roles.manage"
MANAGE_FEATURES = "system.features.manage"
MANAGE_ENTITLEMENTS = "system.entitlements.manage"
READ_DEPLOYMENTS = "system.deployments.read"
READ_BACKGROUND = "system.background.read"
MANAGE_SKILLS = "system.skills.manage"
READ_AUDIT = "system.audit.read"
VERIFY_AUDIT = "system.audit.verify"
READ_RELEASES = "system.releases.read"
ACTIVATE_RELEASES = "system.releases.activate"
# All of the above.
PERMISSIONS = sorted(v for v in vars().values() if isinstance(v, str) and v.startswith("system."))


_NO_CREDENTIAL = Credential(b"")


@dataclass(frozen=True, slots=True)
class Actor:
    id: str
    tenant: str
    roles: frozenset[str]
    scopes: frozenset[str]
    disabled: bool
    credential: Credential  # What they presented, if they are the caller.


class Guard:
    def __init__(self) -> None:
        self.revision = 0
        self.release = Release()
        self.release_digest = ""
        self.roster = Roster()
        self._actors: dict[str, Actor] = {}
        self._grants: dict[str, re.Pattern[str]] = {}

    def learn(self, pages: Iterable[ReadDirectoryResponse], release: Release) -> None:
        for page in pages:
            for tenant in page.tenants:
                self.roster.learn_tenant(tenant)
            for record in page.actors:
                self.roster.learn_actor(record)
                actor = record.actor
                roles, scopes = frozenset(actor.roles), frozenset(actor.scopes)
                self._actors[actor.id] = Actor(
                    actor.id, actor.tenant, roles, scopes, actor.disabled, _NO_CREDENTIAL
                )
        self.revision = page.revision
        if page.release_digest != self.release_digest:
            self.release_digest, self.release = page.release_digest, release
            self._grants = {role: compile_patterns(each) for role, each in release.roles.items()}

    def authenticate(self, credential: Credential) -> Actor:
        actor = self._actors.get(self.roster.holder_of(credential) or "")
        if actor is None or self._is_disabled(actor):
            raise BackstayError(Code.UNAUTHENTICATED, "The bearer token is not valid.")
        return Actor(actor.id, actor.tenant, actor.roles, actor.scopes, False, credential)

    def confirm(self, caller: Actor) -> Actor:
        """The caller under this revision. Their call was let in under an earlier one."""
        return self.authenticate(caller.credential)

    def actor(self, actor_id: str) -> Actor:
        actor = self._actors.get(actor_id)
        if actor is None:
            raise not_found("actor")
        return actor

    def allows(self, actor_id: str, permission: str) -> bool:
        actor = self.actor(actor_id)
        if self._is_disabled(actor):
            return False
        if ADMIN_ROLE in actor.roles:
            return True
        own = self.roster.tenant(actor.tenant).grants
        for role in actor.roles:
            # The project's role wins, should it take a name that a tenant has used.
            if (grant := self._grants.get(role) or own.get(role)) and grant.fullmatch(permission):
                return True
        return False

    def require(self, actor_id: str, permission: str) -> None:
        if not self.allows(actor_id, permission):
            raise BackstayError(Code.FORBIDDEN, f"This needs the permission {permission}.")

    def require_release(self) -> None:
        if not self.release_digest:
            raise BackstayError(Code.RUNTIME_UNAVAILABLE, "No tool host has published a project.")

    def operation(self, actor_id: str, key: str) -> Operation:
        """The current release's operation, if the actor may run it."""
        self.require_release()
        operation = self.release.operations.get(key)
        if operation is None:
            raise BackstayError(Code.OPERATION_NOT_FOUND, f"There is no operation {key[:200]!r}.")
        self.require_use(actor_id, operation)
        return operation

    def require_use(self, actor_id: str, declared: Guarded) -> None:
        if obstacle := self._obstacle(actor_id, declared):
            raise BackstayError(*obstacle)

    def allows_use(self, actor_id: str, declared: Guarded) -> bool:
        return self._obstacle(actor_id, declared) is None

    def allows_tool(
        self, actor_id: str, operation: Operation, tool_key: str, pinned: Release | None = None
    ) -> bool:
        """Under the current release, whose operation is given, and under the run's own."""
        if tool_key not in operation.tools:
            return False
        current = self.release.tools[tool_key]
        then = pinned.tools.get(tool_key, current) if pinned else current
        return not (
            self._obstacle(actor_id, current)
            or (then is not current and self._obstacle(actor_id, then))
        )

    def _obstacle(self, actor_id: str, declared: Guarded) -> tuple[Code, str] | None:
        """Only someone who holds the permission learns what else is missing."""
        actor = self.actor(actor_id)
        if declared.permission and not self.allows(actor_id, declared.permission):
            if self._is_disabled(actor):
                return Code.FORBIDDEN, "The actor, or their tenant, is disabled."
            return Code.FORBIDDEN, f"This needs the permission {declared.permission}."
        if not actor.scopes.issuperset(declared.scopes):
            return Code.FORBIDDEN, f"This needs the scopes: {', '.join(declared.scopes)}."
        tenant, licence = self.roster.tenant(actor.tenant), declared.entitlement
        if licence and tenant.entitled_until.get(licence, 0) <= time.time():
            return Code.LICENSE_NOT_ALLOWED, f"The tenant has no current entitlement {licence}."
        feature = feature_of(declared)
        if self.is_off(actor.tenant, feature):
            return Code.OPERATION_DISABLED, f"The feature {feature} is switched off."
        return None

    def is_off(self, tenant: str, feature: str) -> bool:
        return (
            feature in self.roster.tenant(tenant).features_off
            or feature in self.roster.tenant(ALL_TENANTS).features_off
        )

    def _is_disabled(self, actor: Actor) -> bool:
        return actor.disabled or self.roster.tenant(actor.tenant).disabled

    def require_run(self, caller: Actor, tenant: str, owner_id: str, permission: str) -> None:
        """A run is open to its owner, and within its tenant to holders of the permission."""
        self.confirm(caller)
        if caller.id != owner_id:
            self._require_within(caller.id, tenant, permission, READ_RUNS, "run")

    def require_artifact(
        self, actor_id: str, tenant: str, owner_id: str, permission: str = READ_ARTIFACTS
    ) -> None:
        """Like a run, an artifact is open to its owner and to its tenant's permitted actors."""
        if actor_id != owner_id:
            self._require_within(actor_id, tenant, permission, READ_ARTIFACTS, "artifact")

    def _require_within(
        self, actor_id: str, tenant: str, permission: str, to_read: str, noun: str
    ) -> None:
        """Only someone who may read another's object learns that it exists."""
        if self.actor(actor_id).tenant != tenant or not (
            self.allows(actor_id, permission) or self.allows(actor_id, to_read)
        ):
            raise not_found(noun)
        self.require(actor_id, permission)

    def may_decide(self, caller: Actor, item: WorkItem) -> bool:
        """Whoever may approve a call may also settle its outcome."""
        if caller.tenant != item.tenant:
            return False
        if item.kind == WORK_ITEM_KIND_UNKNOWN_OUTCOME and self.allows(caller.id, SETTLE_OUTCOMES):
            return True
        if item.kind == WORK_ITEM_KIND_QUESTION and not item.roles and caller.id == item.actor_id:
            return True
        roles = self.actor(caller.id).roles
        holds_role = ADMIN_ROLE in roles or not roles.isdisjoint(item.roles)
        return holds_role and (item.allow_self or caller.id != item.actor_id)

    def require_decider(self, caller: Actor, item: WorkItem) -> None:
        self.confirm(caller)
        if self.may_decide(caller, item):
            return
        if caller.id != item.actor_id and not (
            caller.tenant == item.tenant and self.allows(caller.id, READ_RUNS)
        ):
            raise not_found("work item")
        if item.kind == WORK_ITEM_KIND_UNKNOWN_OUTCOME:
            self.require(caller.id, SETTLE_OUTCOMES)
        if caller.id == item.actor_id and not item.allow_self:
            raise BackstayError(Code.FORBIDDEN, "Someone else has to approve your own run's calls.")
        roles = ", ".join(item.roles) or ADMIN_ROLE
        raise BackstayError(Code.FORBIDDEN, f"This needs one of the roles: {roles}.")

    def manages(self, caller: Actor, tenant: str, permission: str = MANAGE_ACTORS) -> bool:
        """A `system.` permission covers its holder's tenant, or all if that is the default."""
        self.confirm(caller)
        return caller.tenant in (tenant, DEFAULT_TENANT) and self.allows(caller.id, permission)
