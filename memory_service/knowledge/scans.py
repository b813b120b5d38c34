"""Has the document service read a version's scanned pages, in a run of whoever submitted it."""

from functools import partial

import msgspec

from backstay.agent.v1.sessions_pb2 import DeleteSessionsRequest
from backstay.errors import BackstayError, Code
from backstay.internal.store.v1.artifacts_pb2 import Opening
from backstay.internal.store.v1.changes_pb2 import Change
from backstay.internal.store.v1.sessions_pb2 import ServeOwnerRequest
from backstay.internal.store.v1.sessions_pb2_grpc import SessionStoreServiceStub
from backstay.internal.store.v1.store_pb2 import ReadRunRequest
from backstay.internal.store.v1.store_pb2_grpc import StoreServiceStub
from backstay.shared.admissions import own_admission
from backstay.shared.directory import Directory
from backstay.shared.guard import Guard
from backstay.shared.limits import MAX_DOCUMENT_TEXT_BYTES
from backstay.shared.release import DOCUMENT
from backstay.shared.rpc.channel import Peer
from backstay.shared.runtimes.document_settings import PARSE_LONG
from backstay.shared.store.artifacts import ArtifactReader
from backstay.shared.store.commits import CommitStream
from backstay.shared.tasks import patiently
from memory_service.knowledge.versions import Version

_FULL_QUEUE_SECONDS = 30


class NotYet(Exception):
    """The version has to wait, which it does without holding a place."""

    def __init__(self, seconds: float = 1) -> None:
        self.seconds = seconds


class Scans:
    """The run and its session have the id that the version's `scan_run_id` holds."""

    def __init__(
        self, store: Peer, commits: CommitStream, directory: Directory, *, installed: bool
    ) -> None:
        self._call = partial(store.call, repeatable=True)
        self._read_run = StoreServiceStub(store.channel).ReadRun
        self._serve_owner = SessionStoreServiceStub(store.channel).ServeOwner
        self._artifacts = ArtifactReader(store)
        self._commits = commits
        self._directory = directory
        self._installed = installed

    async def why_not(self, version: Version) -> str | None:
        """What to mend, if its scans cannot be read."""

        def judge(guard: Guard) -> str | None:
            operation = guard.release.operations.get(PARSE_LONG)
            if not (self._installed and operation and operation.runtime == DOCUMENT):
                return "Run the document service, which the extra `documents` installs."
            if not guard.allows_use(version.details.actor_id, operation):
                return f"To have it read, add it as someone who may run {PARSE_LONG}."
            return None

        return await patiently(partial(self._directory.judge, judge))

    async def start(self, version: Version, pages: list[int]) -> None:
        """Without `pages`, all are read."""
        admission = partial(_admission, version, pages)
        try:
            await patiently(
                partial(self._directory.judge_and_commit, admission, self._commits.commit)
            )
        except BackstayError as refusal:
            if refusal.code != Code.RATE_LIMITED or not refusal.retryable:
                raise
            raise NotYet(refusal.retry_after or _FULL_QUEUE_SECONDS) from None

    async def texts(self, version: Version) -> list[str] | None:
        """One for each page that was asked for. None if there is no run, and NotYet during it."""
        if not (run_id := version.details.scan_run_id):
            return None
        request = ReadRunRequest(run_id=run_id, with_result=True)
        try:
            found = await patiently(partial(self._call, self._read_run, request))
        except BackstayError as error:
            if error.code != Code.NOT_FOUND:
                raise
            return None
        if not found.HasField("result"):
            raise NotYet
        if found.result.HasField("error"):
            raise BackstayError(found.result.error.code, found.result.error.message)
        if not (
            text := msgspec.json.decode(found.result.output_json).get("results", {}).get("text")
        ):
            return None  # It has been erased with its source.
        opening = Opening(artifact_id=text["artifactId"], actor_id=version.details.actor_id)
        content = await patiently(partial(self._artifacts.read, opening, MAX_DOCUMENT_TEXT_BYTES))
        return content.decode().split("\f")[:-1]

    async def discard(self, version: Version) -> None:
        """Ends the run if need be, and erases its copy of the text."""
        if run_id := version.details.scan_run_id:
            deletion = DeleteSessionsRequest(session_ids=[run_id])
            request = ServeOwnerRequest(actor_id=version.details.actor_id, delete_sessions=deletion)
            await patiently(partial(self._call, self._serve_owner, request))


def _admission(version: Version, pages: list[int], guard: Guard) -> Change:
    details, base = version.details, guard.release.knowledge_bases.get(version.base)
    operation = guard.operation(details.actor_id, PARSE_LONG)
    given = {
        "source": {"artifactId": details.content.artifact_id},
        "pages": ",".join(map(str, pages)) or "1-",
        "results": ["text"],
        "sensitive": not base or base.classification == "sensitive",
    }
    run_id = details.scan_run_id
    change = own_admission(
        guard, operation, given, tenant=version.tenant, actor_id=details.actor_id, run_id=run_id
    )
    change.admit.idempotency_key = f"\tscan\t{run_id}"  # No caller's key has a tab.
    # With a digest, it waits while the service is down.
    change.admit.request_digest = version.id.encode()
    return change
