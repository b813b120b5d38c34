"""A run of a built-in operation, as its engine sees it: a source, saved parts and results."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager
from functools import partial
from io import BytesIO
from pathlib import Path
from typing import Any

import msgspec

from backstay.agent.v1.artifacts_pb2 import Artifact
from backstay.agent.v1.events_pb2 import (
    USAGE_SOURCE_PROVIDER_REPORTED,
    RunProgress,
    Usage,
    UsageReported,
)
from backstay.errors import BackstayError, Code
from backstay.internal.store.v1.artifacts_pb2 import Opening
from backstay.internal.store.v1.log_pb2 import (
    AttemptFacts,
    Event,
    PartSaved,
    RunCompleted,
    RunStarted,
    SourceRef,
    SourceUse,
)
from backstay.shared.ids import id_within
from backstay.shared.limits import MIB
from backstay.shared.rpc.channel import Peer
from backstay.shared.run_events import RunEvents
from backstay.shared.runner.engine import ActiveRun
from backstay.shared.scratch import scratch_folder
from backstay.shared.sources import ARTIFACT, require_input
from backstay.shared.store.artifacts import ArtifactReader, write_once
from backstay.shared.tasks import patiently

MAX_EVENT_BYTES = 2 * MIB  # Of a saved part, and of an output.


def source_id_in(given: Any) -> str | None:
    return given.get("source", {}).get("artifactId") if isinstance(given, dict) else None


def used(step_id: str, model: str, **counts: Any) -> Event:
    """The usage record of work on a local model: `pages`, `audio_seconds` or `characters`."""
    usage = Usage(source=USAGE_SOURCE_PROVIDER_REPORTED, **counts)
    reported = UsageReported(step_id=step_id, usage=usage)
    return Event(usage_reported=reported, attempt=AttemptFacts(local_model=model))


def progress(unit: str, done: int, total: int | None) -> Event:
    return Event(run_progress=RunProgress(unit=unit, done=done, total=total))


@asynccontextmanager
async def open_task(store: Peer, run: ActiveRun, max_artifact_bytes: int) -> AsyncIterator["Task"]:
    started = run.started or await RunEvents(store, patient=True).started(run.lease.run_id)
    require_input(started)
    await run.confirm_authority()
    with scratch_folder() as folder:
        yield Task(store, run, started, folder, max_artifact_bytes)


class Task:
    def __init__(
        self, store: Peer, run: ActiveRun, started: RunStarted, folder: Path, max_bytes: int
    ) -> None:
        self.run = run
        self.started = started
        self.input: Any = msgspec.json.decode(started.input_json)
        self.folder = folder  # Removed when the engine returns.
        self._store = store
        self._reader = ArtifactReader(store)
        self._max_bytes = max_bytes
        source_id = source_id_in(self.input)
        self._opening = Opening(artifact_id=source_id or "", actor_id=run.lease.actor_id)
        self._sources = [SourceRef(kind=ARTIFACT, id=source_id)] if source_id else []

    async def source(self, most_bytes: int | None = None) -> tuple[Artifact, Path]:
        """Copies the input's `source` into the folder, on the actor's authority."""
        artifact, path = await self.open_source(), self.folder / "source"
        if most_bytes is not None and artifact.size_bytes > most_bytes:
            message = f"The file is over the {most_bytes:,} bytes that this operation takes."
            raise BackstayError(Code.PAYLOAD_TOO_LARGE, message)

        async def download() -> None:
            with path.open("wb") as file:
                async with aclosing(self._reader.download(self._opening)) as parts:
                    async for part in parts:
                        await asyncio.to_thread(file.write, part.data)

        await patiently(download)
        return artifact, path

    async def saved(self) -> AsyncIterator[tuple[str, bytes]]:
        """The parts that have been saved so far, by any holder, in the order of their saving."""
        events = RunEvents(self._store, patient=True)
        async for event in events.each(self.run.lease.run_id, "part_saved"):
            yield event.part_saved.name, event.part_saved.content

    async def save(self, name: str, content: bytes, *events: Event) -> None:
        """Commits a finished part together with its `progress` and what it `used`.

        It fails if the actor may no longer run the operation.
        """
        _require_small("A part of the result", content)
        saved = Event(part_saved=PartSaved(name=name, content=content))
        await self.run.commit_authorized(lambda _: ((saved, *events), None))

    async def write(self, file_name: str, media_type: str, content: bytes | Path) -> dict[str, Any]:
        """Makes an artifact, once for each name, and gives it as an output shows it."""
        size = len(content) if isinstance(content, bytes) else content.stat().st_size  # noqa: ASYNC240
        if size > self._max_bytes:
            message = (
                f"{file_name} is over the {self._max_bytes:,} bytes that an artifact may have."
            )
            raise BackstayError(Code.OUTPUT_TOO_LARGE, message)
        lease = self.run.lease
        described = Artifact(
            artifact_id=id_within(lease.run_id, f"artifact {file_name}"),
            media_type=media_type,
            file_name=file_name,
            actor_id=lease.actor_id,
            tenant=await self.run.commit_authorized(
                lambda guard: ((), guard.actor(lease.actor_id).tenant)
            ),
        )
        uses = [*(SourceUse(source=each) for each in self._sources), *self.started.uses]
        with BytesIO(content) if isinstance(content, bytes) else content.open("rb") as file:
            made = await patiently(
                partial(write_once, self._store, described, file, lease.session_id, uses)
            )
        return {
            "artifactId": made.artifact_id,
            "mediaType": made.media_type,
            "sizeBytes": made.size_bytes,
        }

    async def complete(self, output: Any, *events: Event) -> None:
        """Ends the run. Its output is erased when its source is."""
        output_json = msgspec.json.encode(output)
        _require_small("The output", output_json)
        if self._sources:
            await self.open_source()
        uses = [SourceUse(source=source, reason="source") for source in self._sources]
        completed = Event(run_completed=RunCompleted(output_json=output_json, uses=uses))
        await self.run.commit_authorized(lambda _: ((*events, completed), None))
        self.run.released = True

    async def open_source(self) -> Artifact:
        """Raises NOT_FOUND once it is deleted, or the actor may no longer read it."""
        return await patiently(partial(self._reader.open, self._opening))


def _require_small(what: str, content: bytes) -> None:
    if len(content) > MAX_EVENT_BYTES:
        raise BackstayError(Code.OUTPUT_TOO_LARGE, f"{what} is over {MAX_EVENT_BYTES:,} bytes.")
