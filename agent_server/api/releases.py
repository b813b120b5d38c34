"""ReleaseService."""

import os
import re

from backstay.admin.v1 import releases_pb2
from backstay.errors import BackstayError, Code
from backstay.internal.store.v1 import releases_pb2 as stored
from backstay.internal.store.v1 import releases_pb2_grpc
from backstay.shared.audit import action
from backstay.shared.directory import Directory
from backstay.shared.guard import ACTIVATE_RELEASES, DEFAULT_TENANT, READ_RELEASES, Actor, Guard
from backstay.shared.ids import not_found
from backstay.shared.paging import bad_cursor, checked_limit
from backstay.shared.project_status import problems_in
from backstay.shared.release import Release
from backstay.shared.rpc.channel import Peer

_DIGEST = re.compile("[0-9a-f]{1,128}")


class ReleaseServicer:
    def __init__(self, store: Peer, directory: Directory) -> None:
        self._store = store
        self._stub = releases_pb2_grpc.ReleaseStoreServiceStub(store.channel)
        self._directory = directory

    async def list_releases(
        self, request: releases_pb2.ListReleasesRequest, caller: Actor
    ) -> releases_pb2.ListReleasesResponse:
        await self._require(caller, READ_RELEASES)
        if request.cursor and not _DIGEST.fullmatch(request.cursor):
            raise bad_cursor()
        finding = stored.FindReleasesRequest(
            before_digest=request.cursor, limit=checked_limit(request, default=20)
        )
        page = await self._store.call(self._stub.FindReleases, finding, timeout=5, repeatable=True)
        return releases_pb2.ListReleasesResponse(
            releases=page.releases, next_cursor=None if page.last else page.releases[-1].digest
        )

    async def activate_release(
        self, request: releases_pb2.ActivateReleaseRequest, caller: Actor
    ) -> releases_pb2.ActivateReleaseResponse:
        await self._require(caller, ACTIVATE_RELEASES)
        if not _DIGEST.fullmatch(request.digest):
            raise not_found("release")
        setting = stored.SetCurrentReleaseRequest(
            digest=request.digest, action=action(caller, "release.activate", request.digest)
        )
        answer = await self._store.call(
            self._stub.SetCurrentRelease, setting, timeout=5, repeatable=True
        )
        return releases_pb2.ActivateReleaseResponse(release=answer.release)

    async def get_project_status(
        self, _: releases_pb2.GetProjectStatusRequest, caller: Actor
    ) -> releases_pb2.GetProjectStatusResponse:
        guard = await self._require(caller, READ_RELEASES)
        reading = stored.ReadToolHostsRequest(with_replicas=True)
        found = await self._store.call(
            self._stub.ReadToolHosts, reading, timeout=5, repeatable=True
        )
        return releases_pb2.GetProjectStatusResponse(
            release_digest=found.current_digest or None,
            tool_hosts=found.tool_hosts,
            replicas=found.replicas,
            problems=[*problems_in(found), *_missing_keys(guard.release)],
        )

    async def _require(self, caller: Actor, permission: str) -> Guard:
        guard = await self._directory.refresh()
        guard.require(caller.id, permission)
        if not guard.manages(caller, DEFAULT_TENANT, permission):
            message = f"Releases are every tenant's, so this needs the tenant {DEFAULT_TENANT!r}."
            raise BackstayError(Code.FORBIDDEN, message)
        return guard


def _missing_keys(release: Release) -> list[str]:
    """An edit can name a variable, but only a restart can give it."""
    needed = {
        f"{kind} {name}": variable
        for kind, servers in (("deployment", release.deployments), ("agent", release.remote_agents))
        for name, each in servers.items()
        if (variable := each.api_key_variable) and each.endpoint and each.api_key_required
    } | {f"webhook {name}": each.secret_variable for name, each in release.webhooks.items()}
    return [
        f"The {user} needs {variable}, which the agent server does not have. "
        "Restart it with that variable."
        for user, variable in needed.items()
        if not os.environ.get(variable, "").strip()
    ]
