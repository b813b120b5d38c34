"""One command in a fresh sandbox, with files that go in and come out. No folder is shared."""

import asyncio
import sysconfig
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import msgspec

from backstay.sdk import ToolError
from backstay.shared.file_names import is_plain_path
from backstay.shared.limits import MAX_CODE_OUTPUT_BYTES, MAX_CODE_PROCESSES, MAX_WORKSPACE_FILES
from backstay.shared.sandbox.mounts import PYTHON
from backstay.shared.sandbox.process import Limits, Sandboxed, start
from backstay.shared.settings import CodeSettings

PROGRAM = "/program"

_WORKSPACE = "/workspace"
_PACKAGES = "/opt/packages"
_ERRAND = "/run/backstay/errand.py"
_SPARE_SECONDS = 30  # For moving the files.
_ENVIRONMENT = {
    "PATH": f"{PYTHON.parent}:/usr/local/bin:/usr/bin:/bin",
    "PYTHONPATH": f"{_WORKSPACE}:{_PACKAGES}",
    "PYTHONDONTWRITEBYTECODE": "1",
    "PYTHONUNBUFFERED": "1",  # What was printed before a timeout is not lost.
    "OMP_NUM_THREADS": "1",  # A thread for each core of a large machine would be over the limit.
}

_Output = Annotated[str, msgspec.Meta(max_length=MAX_CODE_OUTPUT_BYTES + 100)]
_Few = msgspec.Meta(max_length=MAX_WORKSPACE_FILES)


class Report(msgspec.Struct):
    problem: _Output = ""
    status: int | None = None  # None if it ran out of time.
    stdout: _Output = ""
    stderr: _Output = ""
    changed: Annotated[list[tuple[str, Annotated[int, msgspec.Meta(ge=0)]]], _Few] = []
    removed: Annotated[list[str], _Few] = []
    left_out: int = 0


@dataclass(frozen=True)
class Outcome:
    report: Report
    changed: dict[str, bytes]


async def run_once(
    command: Sequence[str],
    program: Mapping[str, bytes],
    workspace: Mapping[str, bytes],
    settings: CodeSettings,
) -> Outcome:
    """`program` is laid out under PROGRAM. Raises ToolError if nothing came of it."""
    files = {f"{PROGRAM}/{name}": content for name, content in program.items()} | dict(workspace)
    orders = {
        "command": command,
        "files": [(name, len(content)) for name, content in files.items()],
        "seconds": settings.code_seconds,
        "output_bytes": MAX_CODE_OUTPUT_BYTES,
        "workspace_bytes": settings.code_workspace_bytes,
        "most_files": MAX_WORKSPACE_FILES,
    }
    box = await start(
        [PYTHON, "-I", "-S", _ERRAND],
        readable=[
            (Path(__file__).with_name("errand.py"), _ERRAND),
            (Path(sysconfig.get_path("purelib")), _PACKAGES),
        ],
        scratch=[_WORKSPACE, PROGRAM],
        env=_ENVIRONMENT,
        cwd=_WORKSPACE,
        limits=Limits(
            settings.code_memory_bytes, MAX_CODE_PROCESSES, settings.code_workspace_bytes
        ),
        line_bytes=32 * MAX_CODE_OUTPUT_BYTES,
    )
    with suppress(TimeoutError, EOFError, ValueError, msgspec.DecodeError, RecursionError):
        async with box, asyncio.timeout(settings.code_seconds + _SPARE_SECONDS):
            box.stdin.writelines([msgspec.json.encode(orders), b"\n", *files.values()])
            return await _outcome(box, settings.code_workspace_bytes)
    why = "Its sandbox ended without a report"
    if box.out_of_memory:
        why = f"It took over {settings.code_memory_bytes:,} bytes of memory"
    raise ToolError(f"{why}. Its output is lost, and the files are as they were.")


async def _outcome(box: Sandboxed, most_bytes: int) -> Outcome:
    report = msgspec.json.decode(await box.stdout.readline(), type=Report)
    if report.problem:
        raise ToolError(f"It could not be started: {report.problem}")
    if sum(size for _, size in report.changed) > most_bytes:
        raise ValueError
    contents = {name: await box.stdout.readexactly(size) for name, size in report.changed}
    changed = {name: content for name, content in contents.items() if is_plain_path(name)}
    report.left_out += len(contents) - len(changed)
    return Outcome(report, changed)
