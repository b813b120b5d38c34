"""A run's working directory.

Its files are artifacts, which the run's log names. So any tool host can lay it out, and nothing
of it stays on one.
"""

import asyncio
import mimetypes
from collections.abc import Mapping, Sequence
from functools import cache, partial
from io import BytesIO
from typing import Any

import msgspec

from backstay.agent.v1.artifacts_pb2 import Artifact
from backstay.agent.v1.runs_pb2 import Citation
from backstay.errors import BackstayError, Code
from backstay.internal.store.v1.artifacts_pb2 import Opening
from backstay.internal.store.v1.log_pb2 import Carried, SourceRef, SourceUse, ToolResult
from backstay.sdk import ToolContext, ToolError
from backstay.shared.built_in.link import link_of
from backstay.shared.file_names import PATH_RULE, is_plain_path
from backstay.shared.ids import new_id
from backstay.shared.limits import MAX_CODE_SECONDS, MAX_WORKSPACE_FILES
from backstay.shared.logs import log
from backstay.shared.sandbox.once import PROGRAM, Outcome, run_once
from backstay.shared.settings import CodeSettings, read_settings
from backstay.shared.sources import ARTIFACT
from backstay.shared.store.artifacts import CONTENT_PATH, ArtifactReader, write_once
from backstay.shared.store.forgetting import Forgetting
from backstay.shared.tasks import patiently

__all__ = ["CALL_SECONDS", "PROGRAM", "run_in_workspace"]

CALL_SECONDS = MAX_CODE_SECONDS + 300  # With the wait for a free sandbox, and the files' transfer.


@cache
def _room() -> tuple[CodeSettings, asyncio.Semaphore]:
    settings = read_settings(CodeSettings)
    return settings, asyncio.Semaphore(settings.max_running_code)


async def run_in_workspace(
    context: ToolContext,
    command: Sequence[str],
    program: Mapping[str, bytes],
    given: Mapping[str, str],
) -> ToolResult:
    """`given` has artifacts' ids by file name."""
    settings, turns = _room()
    workspace = _Workspace(context, given)
    async with turns:
        try:
            files = await workspace.fetch(settings.code_workspace_bytes)
            outcome = await run_once(command, program, files, settings)
            return await workspace.keep(outcome, settings.code_seconds)
        except BackstayError as refusal:
            if refusal.code != Code.SANDBOX_UNAVAILABLE:
                raise ToolError(refusal.message) from None
            log.warning("code was not run", extra={"problem": refusal.message})
            return ToolResult(error_code=refusal.code, text=refusal.message)


class _Workspace:
    def __init__(self, context: ToolContext, given: Mapping[str, str]) -> None:
        link = link_of(context)
        self._context, self._store, self._given = context, link.store, given
        self._ids = {name: id_ for name, id_ in link.carried.files.items() if id_} | dict(given)
        self._changes = dict(given)
        self._notes: list[str] = []
        if not all(map(is_plain_path, given)):
            raise ToolError(f"Each name in `files` must be {PATH_RULE}.")
        if len(self._ids) > MAX_WORKSPACE_FILES:
            raise ToolError(f"The working directory holds at most {MAX_WORKSPACE_FILES} files.")

    async def fetch(self, room: int) -> dict[str, bytes]:
        files, reader = {}, ArtifactReader(self._store)
        for name, artifact_id in sorted(self._ids.items()):
            opening = Opening(artifact_id=artifact_id, actor_id=self._context.actor_id)
            try:
                files[name] = await patiently(partial(reader.read, opening, room))
                room -= len(files[name])
            except BackstayError as refusal:
                if refusal.code != Code.NOT_FOUND:
                    raise
                if name in self._given:
                    raise ToolError(f"There is no artifact with the id given for {name}.") from None
                self._changes[name] = ""
                self._notes.append(f"{name} is gone, since its artifact has been deleted.")
        return files

    async def keep(self, outcome: Outcome, seconds: float) -> ToolResult:
        report = outcome.report
        self._changes |= {name: "" for name in report.removed if name in self._ids}
        written = await self._write(outcome.changed) if outcome.changed else {}
        self._changes |= {name: each.artifact_id for name, each in written.items()}
        if report.status is None:
            self._notes.append(f"It was stopped after {seconds:g} seconds.")
        if report.left_out:
            self._notes.append(
                f"{report.left_out} files were not kept. Up to {MAX_WORKSPACE_FILES} are, "
                f"each named with {PATH_RULE}."
            )
        told: dict[str, Any] = {
            "exitCode": report.status,
            "stdout": report.stdout,
            "stderr": report.stderr,
            "files": {name: each.artifact_id for name, each in written.items()},
        }
        if self._notes:
            told["notes"] = self._notes
        return ToolResult(
            text=msgspec.json.encode(told).decode(),
            is_json=True,
            error_code=Code.TOOL_TIMEOUT if report.status is None else None,
            sources=[_citation(name, each.artifact_id) for name, each in written.items()],
            uses=self._inputs(),
            carried=Carried(files=self._changes),
        )

    async def _write(self, files: Mapping[str, bytes]) -> dict[str, Artifact]:
        """They are forgotten with anything that the model was shown, which they may repeat."""
        context, written = self._context, {}
        live = await patiently(partial(Forgetting(self._store).live_sources, context.session_id))
        origin = context.session_id, [*self._inputs(), *(each.use for each in live)]
        for name, content in files.items():
            described = Artifact(
                artifact_id=new_id(),
                media_type=_media_type(name),
                file_name=name.rpartition("/")[2],
                actor_id=context.actor_id,
                tenant=context.tenant,
            )
            write = partial(write_once, self._store, described, BytesIO(content), *origin)
            try:
                written[name] = await patiently(write)
            except BackstayError as refusal:
                self._notes.append(f"What was written to {name} was not kept. {refusal.message}")
        return written

    def _inputs(self) -> list[SourceUse]:
        given = dict.fromkeys(self._given.values())
        return [
            SourceUse(source=SourceRef(kind=ARTIFACT, id=each), reason="code") for each in given
        ]


def _media_type(name: str) -> str:
    media_type, compression = mimetypes.guess_type(name)
    return media_type if media_type and not compression else "application/octet-stream"


def _citation(name: str, artifact_id: str) -> Citation:
    return Citation(id=artifact_id, title=name, url=CONTENT_PATH.format(artifact_id=artifact_id))
