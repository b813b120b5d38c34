"""ReleaseStoreService: the releases, which is current, and who has the code of each."""

from collections import Counter

from backstay.admin.v1.releases_pb2 import Release, ToolHost
from backstay.internal.store.v1 import releases_pb2 as messages
from backstay.internal.store.v1.audit_pb2 import Action
from backstay.shared.guard import DEFAULT_TENANT
from backstay.shared.ids import not_found
from backstay.shared.paging import bad_cursor
from backstay.shared.storage.database import Database
from backstay.shared.storage.keyring import Keyring
from session_store.audit.log import AuditLog
from session_store.replicas import read_replicas

_MAKE_CURRENT = """
UPDATE session_store.directory
SET revision = revision + 1, release_revision = revision + 1, release_digest = $1
"""

# A release becomes current when its rollout has never published it. One that it has comes from a
# replica that restarted or lags, unless the project that was last made current has become this.
# That is compared with `published_digest`, so that no repeat undoes an admin's choice.
_PUBLISH = f"""
WITH stored AS (
    INSERT INTO session_store.releases VALUES ($1, $2) ON CONFLICT (digest) DO NOTHING
), first_time AS (
    INSERT INTO session_store.rollouts VALUES ($3, $1) ON CONFLICT DO NOTHING RETURNING 1
), done AS (
    {_MAKE_CURRENT}, published_digest = $1
    WHERE only_row AND (
        EXISTS (SELECT FROM first_time) OR published_digest <> $1 AND ($5 OR published_digest = $4)
    )
    RETURNING 1
)
"""
_SET_CURRENT = f"WITH done AS ({_MAKE_CURRENT} WHERE only_row AND release_digest <> $1 RETURNING 1)"
_READ_AGE = "SELECT published_at FROM session_store.releases WHERE digest = $1"
_FIND = """
SELECT digest, published_at FROM session_store.releases
WHERE (published_at, digest) < (coalesce($1::timestamptz, 'infinity'), $2)
ORDER BY published_at DESC, digest DESC LIMIT $3
"""

_EVERY_HOST = "worker_id > '00000000-0000-0000-0000-000000000000'"  # So that the index is used.
_ITS_WORKER = "SELECT FROM session_store.workers WHERE id = worker_id"
_REPORT = f"""
WITH gone AS (
    DELETE FROM session_store.tool_hosts
    WHERE {_EVERY_HOST} AND worker_id <> $1 AND NOT EXISTS ({_ITS_WORKER} OFFSET 0)
)
INSERT INTO session_store.tool_hosts VALUES ($1, $2)
ON CONFLICT (worker_id) DO UPDATE SET sealed = excluded.sealed
"""
_READ_HOSTS = f"""
SELECT release_digest, ARRAY(
    SELECT (worker_id::text, sealed) FROM session_store.tool_hosts
    WHERE {_EVERY_HOST} AND EXISTS ({_ITS_WORKER} AND expires_at > now() OFFSET 0)
    ORDER BY worker_id
)
FROM session_store.directory WHERE only_row
"""
_READ_PIN = "SELECT release_digest FROM session_store.sessions WHERE id = $1 AND actor_id = $2"


class ReleaseStoreServicer:
    def __init__(self, database: Database, keyring: Keyring, audit_log: AuditLog) -> None:
        self._audit_log = audit_log
        self._database = database
        self._keyring = keyring

    async def publish_release(
        self, request: messages.PublishReleaseRequest
    ) -> messages.PublishReleaseResponse:
        digest = self._keyring.digest(request.release_json).hex()
        sealed = self._keyring.seal(request.release_json, digest, "release")
        origin = (request.rollout, request.edited_from, request.shared_project)
        action = Action(tenant=DEFAULT_TENANT, name="release.publish", target=digest)
        await self._audit_log.fetch(action, _PUBLISH, digest, sealed, *origin)
        return messages.PublishReleaseResponse(digest=digest)

    async def report_tool_host(
        self, request: messages.ReportToolHostRequest
    ) -> messages.ReportToolHostResponse:
        report = request.tool_host.SerializeToString()
        sealed = self._keyring.seal(report, request.worker_id, "tool host")
        await self._database.fetch(_REPORT, request.worker_id, sealed)
        return messages.ReportToolHostResponse()

    async def read_tool_hosts(
        self, request: messages.ReadToolHostsRequest
    ) -> messages.ReadToolHostsResponse:
        ((current, reports),) = await self._database.fetch(_READ_HOSTS)
        hosts = [
            ToolHost.FromString(self._keyring.open(sealed, worker_id, "tool host"))
            for worker_id, sealed in reports
        ]
        replicas = await read_replicas(self._database) if request.with_replicas else []
        return messages.ReadToolHostsResponse(
            current_digest=current, tool_hosts=hosts, replicas=replicas
        )

    async def find_releases(
        self, request: messages.FindReleasesRequest
    ) -> messages.FindReleasesResponse:
        cursor = request.before_digest
        before = await self._database.fetch_row(_READ_AGE, cursor) if cursor else [None]
        if before is None:
            raise bad_cursor()
        rows = await self._database.fetch(_FIND, before[0], cursor, request.limit + 1)
        releases = [Release(digest=digest, published_at=at) for digest, at in rows]
        page = await self._described(releases[: request.limit])
        return messages.FindReleasesResponse(releases=page, last=len(rows) <= request.limit)

    async def set_current_release(
        self, request: messages.SetCurrentReleaseRequest
    ) -> messages.SetCurrentReleaseResponse:
        row = await self._database.fetch_row(_READ_AGE, request.digest)
        if row is None:
            raise not_found("release")
        await self._audit_log.fetch(request.action, _SET_CURRENT, request.digest)
        (release,) = await self._described([Release(digest=request.digest, published_at=row[0])])
        return messages.SetCurrentReleaseResponse(release=release)

    async def read_pin(self, request: messages.ReadPinRequest) -> messages.ReadPinResponse:
        row = await self._database.fetch_row(_READ_PIN, request.session_id, request.actor_id)
        return messages.ReadPinResponse(release_digest=row[0] if row else "")

    async def _described(self, releases: list[Release]) -> list[Release]:
        found = await self.read_tool_hosts(messages.ReadToolHostsRequest())
        hosts = Counter(host.release_digest for host in found.tool_hosts)
        for release in releases:
            release.current = release.digest == found.current_digest
            release.tool_hosts = hosts[release.digest]
        return releases
