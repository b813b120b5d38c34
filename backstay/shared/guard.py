"""The guard: every decision about access, made on one revision of the directory."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from backstay.agent.v1.work_items_pb2 import WORK_ITEM_KIND_UNKNOWN_OUTCOME, WorkItem
from backstay.errors import BackstayError, Code
from backstay.shared.credential import Credential
from backstay.shared.ids import not_found
from backstay.shared.release import ADMIN_ROLE, SYSTEM_MODULE, Operation, Release

DEFAULT_TENANT = "default"
FIRST_ADMIN = "admin"

READ_RUNS = "system.runs.read"
CANCEL_RUNS = "system.runs.cancel"
READ_USAGE = "system.usage.read"
MANAGE_LIMITS = "system.limits.manage"
SETTLE_OUTCOMES = "system.outcomes.settle"
MANAGE_ACTORS = "system.actors.manage"


@dataclass(frozen=True, slots=True)
class Actor:
    id: str
    tenant: str
    roles: frozenset[str]
    credential: Credential


class Guard:
    def __init__(self) -> None:
        self.revision = 0
        self.release = Release()
        self.release_digest = ""
        self._actors: dict[str, Actor] = {}
        self._actors_by_token: dict[bytes, Actor] = {}
        self._grants: dict[str, re.Pattern[str]] = {}

    def learn(self, revision: int, actors: Iterable[Actor], digest: str, release: Release) -> None:
        self.revision = revision
        for actor in actors:
            if earlier := self._actors.get(actor.id):
                del self._actors_by_token[earlier.credential.token_hash]
            self._actors[actor.id] = self._actors_by_token[actor.credential.token_hash] = actor
        if digest != self.release_digest:
            self.release_digest, self.release = digest, release
            self._grants = {role: _compile(patterns) for role, patterns in release.roles.items()}

    def authenticate(self, credential: Credential) -> Actor:
        actor = self._actors_by_token.get(credential.token_hash)
        if actor is None:
            raise BackstayError(Code.UNAUTHENTICATED, "The bearer token is not valid.")
        return actor

    def confirm(self, caller: Actor) -> Actor:
        """The caller under this revision. Their call was let in under an earlier one."""
        return self.authenticate(caller.credential)

    def actor(self, actor_id: str) -> Actor:
        actor = self._actors.get(actor_id)
        if actor is None:
            raise not_found("actor")
        return actor

    def allows(self, actor_id: str, permission: str) -> bool:
        roles = self.actor(actor_id).roles
        return ADMIN_ROLE in roles or any(
            self._grants[role].fullmatch(permission) for role in roles if role in self._grants
        )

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
        self.require(actor_id, operation.permission)
        return operation

    def allows_tool(self, actor_id: str, operation: Operation, tool_key: str) -> bool:
        return tool_key in operation.tools and self.allows(
            actor_id, self.release.tools[tool_key].permission
        )

    def require_run(self, caller: Actor, tenant: str, owner_id: str, permission: str) -> None:
        """A run is open to its owner, and within its tenant to holders of the permission."""
        if caller.id == owner_id:
            return
        if caller.tenant != tenant or not (
            self.allows(caller.id, permission) or self.allows(caller.id, READ_RUNS)
        ):
            raise not_found("run")
        self.require(caller.id, permission)

    def may_decide(self, caller: Actor, item: WorkItem) -> bool:
        """Whoever may approve a call may also settle its outcome."""
        if caller.tenant != item.tenant:
            return False
        if item.kind == WORK_ITEM_KIND_UNKNOWN_OUTCOME and self.allows(caller.id, SETTLE_OUTCOMES):
            return True
        roles = self.actor(caller.id).roles
        holds_role = ADMIN_ROLE in roles or not roles.isdisjoint(item.roles)
        return holds_role and (item.allow_self or caller.id != item.actor_id)

    def require_decider(self, caller: Actor, item: WorkItem) -> None:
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


def _compile(patterns: Iterable[str]) -> re.Pattern[str]:
    """`*` matches anything, except that a `system.` permission has to be asked for by name."""
    system = f"{SYSTEM_MODULE}."
    choices = [
        ("" if pattern.startswith(system) else f"(?!{re.escape(system)})")
        + re.escape(pattern).replace(r"\*", ".*")
        for pattern in patterns
    ]
    return re.compile("|".join(choices) or "(?!)")
