"""The project in force: published, reported, and replaced when its files change for a sound one.

A call keeps the code that it began with, so a reload interrupts nothing.
"""

import asyncio
import os
import socket
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from datetime import UTC, datetime

import msgspec

from backstay.admin.v1.releases_pb2 import ToolHost
from backstay.internal.store.v1 import releases_pb2 as messages
from backstay.internal.store.v1 import releases_pb2_grpc
from backstay.shared.logs import log
from backstay.shared.project import Project, ProjectError, compose
from backstay.shared.project.imports import undone_on_failure
from backstay.shared.project.loading import withhold_secrets
from backstay.shared.release import RUN_CODE, RUN_SKILL_SCRIPT
from backstay.shared.rpc.channel import Peer
from backstay.shared.settings import CannotStart, ToolHostSettings
from backstay.shared.tasks import patiently, repeating
from tool_host.trial import try_out
from tool_host.watching import fingerprint

# An edit of several files is taken once they have all been still for this long.
_SETTLE_SECONDS = 0.2
# However large the directory is, looking at it takes at most this share of a core.
_MOST_CPU_SHARE = 0.005
_MOST_PROBLEMS = 100
_MOST_SPOILED_IMPORTS = 3


class _StillChanging(Exception):
    """What was imported may be half of one version and half of another."""


class ProjectFiles:
    """The project as it is on disk, and the last sound one that was."""

    def __init__(self, settings: ToolHostSettings) -> None:
        """Modules first load before the event loop starts, as they do under `backstay check`."""
        self.project: Project | None = None
        self.problems = ""
        self._settings = settings
        # What modules set must not reach backstay.yaml, or a restart would give another release.
        self._environ = dict(os.environ)
        self._look_seconds = 0.0
        self._taken = self._look()
        try:
            self._withhold_secrets()
            self.project = compose(settings.project, self._environ, require_keys=False)
        except ProjectError as problems:
            self.problems = str(problems)

    async def take_next_edit(self) -> None:
        """Returns once `project` or `problems` speaks of newer files."""
        spoiled = 0
        while spoiled < _MOST_SPOILED_IMPORTS:
            pause = max(self._settings.reload_seconds, self._look_seconds / _MOST_CPU_SHARE)
            await asyncio.sleep(pause)
            if (seen := await asyncio.to_thread(self._look)) == self._taken:
                continue
            await asyncio.sleep(_SETTLE_SECONDS)
            if await asyncio.to_thread(self._look) != seen:
                continue
            self._taken = seen
            try:
                self._withhold_secrets()
                await try_out(self._settings.project, self._environ)
                self.project, self.problems = await asyncio.to_thread(self._compose), ""
            except _StillChanging:
                self._taken, spoiled = frozenset(), spoiled + 1
                continue
            except ProjectError as problems:
                self.problems = str(problems)
            return
        self._taken = await asyncio.to_thread(self._look)
        self.problems = (
            f"{self._settings.project}: Its files changed during each of {spoiled} imports. "
            "If a module writes one as it is imported, have it write elsewhere."
        )

    def _compose(self) -> Project:
        self._require_still()  # Only what passed the trial may run here.
        with undone_on_failure():
            project = compose(self._settings.project, self._environ, require_keys=False)
            self._require_still()
        return project

    def _withhold_secrets(self) -> None:
        withhold_secrets(self._settings.project, os.environ, self._environ)

    def _require_still(self) -> None:
        if self._look() != self._taken:
            raise _StillChanging

    def _look(self) -> frozenset[object]:
        began = time.thread_time()
        seen = fingerprint(self._settings.project, self._settings.unwatched)
        self._look_seconds = time.thread_time() - began
        return seen


class LiveProject:
    def __init__(
        self, settings: ToolHostSettings, files: ProjectFiles, store: Peer, worker_id: str
    ) -> None:
        self._settings = settings
        self._files = files
        self._store = store
        self._stub = releases_pb2_grpc.ReleaseStoreServiceStub(store.channel)
        self._worker_id = worker_id
        self._digest = ""
        self._read_at = datetime.now(UTC)
        self._other_problems: Sequence[str] = ()
        self._reporting = asyncio.Lock()
        self.changed = asyncio.Event()

    def current(self) -> Project:
        assert self._files.project
        return self._files.project

    @asynccontextmanager
    async def following(self) -> AsyncIterator["LiveProject"]:
        """Enter once there is code to serve. Until then calls go to other tool hosts, or wait."""
        watching = self._settings.reload_seconds > 0
        # In a mesh that has served before, stay to say what is broken and to see it mended.
        if self._files.project is None and not (watching and await self._current_digest()):
            raise CannotStart(self._files.problems)
        await self._announce()
        while self._files.project is None:
            await self._reload()
        if not watching:
            yield self
            return
        async with repeating(self._reload):
            yield self

    async def _reload(self) -> None:
        await self._files.take_next_edit()
        await self._announce()

    async def _announce(self) -> None:
        if problems := self._files.problems:
            facts = {"problem": problems, "release": self._digest or None}
            log.error("the project is broken, and was not taken", extra=facts)
        else:
            await self._publish()
            self.changed.set()
            if self.current().release.tools.keys() & {RUN_CODE, RUN_SKILL_SCRIPT}:
                from backstay.shared.sandbox.process import fetch_ahead

                fetch_ahead()
        self._read_at = datetime.now(UTC)
        await self.report(self._other_problems)

    async def report(self, other_problems: Sequence[str]) -> None:
        """With what is wrong beyond its files, until the next call."""
        self._other_problems = other_problems
        own = self._files.problems.encode(errors="replace").decode().splitlines()
        report = ToolHost(
            name=socket.gethostname(),
            release_digest=self._digest or None,
            problems=[*own, *other_problems][:_MOST_PROBLEMS],
        )
        report.read_at.FromDatetime(self._read_at)
        request = messages.ReportToolHostRequest(worker_id=self._worker_id, tool_host=report)
        async with self._reporting:  # An older one must not arrive last.
            await patiently(lambda: self._store.call(self._stub.ReportToolHost, request))

    async def _publish(self) -> None:
        request = messages.PublishReleaseRequest(
            release_json=msgspec.json.encode(self.current().release),
            rollout=self._settings.rollout,
            edited_from=self._digest,
            shared_project=self._settings.shared_project,
        )
        published = await patiently(lambda: self._store.call(self._stub.PublishRelease, request))
        self._digest = published.digest
        if (current := await self._current_digest()) == self._digest:
            log.info("took the project", extra={"release": self._digest})
        else:
            facts = {"release": self._digest, "current": current}
            log.warning("took the project, but another release stays current", extra=facts)

    async def _current_digest(self) -> str:
        request = messages.ReadToolHostsRequest()
        found = await patiently(lambda: self._store.call(self._stub.ReadToolHosts, request))
        return str(found.current_digest)
