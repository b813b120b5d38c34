"""What an execution grant stands for: its release, its operation and its skills."""

from backstay.internal.store.v1.log_pb2 import Carried
from backstay.internal.tools.v1.tools_pb2 import (
    Call,
    Grant,
)
from backstay.shared.delegation import require_ancestors
from backstay.shared.directory import Directory
from backstay.shared.grants import verified_grant
from backstay.shared.guard import Guard
from backstay.shared.release import Operation, Release
from backstay.shared.skills.shelf import Shelf
from backstay.shared.tasks import patiently


async def granted(directory: Directory, request: Call) -> tuple[Grant, Release]:
    if not directory.grant_key:
        await patiently(directory.refresh)
    grant = verified_grant(directory.grant_key, request)
    return grant, await patiently(lambda: directory.release(grant.release_digest))


def allowed_operation(guard: Guard, grant: Grant, pinned: Release) -> Operation:
    """The current release's, if the actor may run both it and the pinned one."""
    operation = guard.operation(grant.actor_id, grant.operation_key)
    guard.require_use(grant.actor_id, pinned.operations[grant.operation_key])
    require_ancestors(guard, grant.actor_id, grant.delegation)
    return operation


def shelf_of(guard: Guard, grant: Grant, pinned: Release, carried: Carried) -> Shelf:
    return Shelf(guard, pinned, grant.operation_key, grant.actor_id, grant.delegation, carried)
