"""Inside a sandbox: lays out files, runs one command, and reports what it printed and changed.

Each way there is a line of JSON, and after it the bytes of the files that it lists. The command
could tamper with this process, so the other side checks all that it says. It can import only the
standard library.
"""

import hashlib
import json
import os
import signal
import subprocess
import sys
from collections.abc import Iterator
from contextlib import suppress
from mmap import PAGESIZE
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Any


def main() -> None:
    orders = json.loads(sys.stdin.buffer.readline())
    before = {}
    try:
        for name, size in orders["files"]:
            Path(name).parent.mkdir(parents=True, exist_ok=True)
            Path(name).write_bytes(sys.stdin.buffer.read(size))
            Path(name).chmod(0o755)
            before[name] = _digest(Path(name))
        report = _run(orders["command"], orders["seconds"], orders["output_bytes"])
    except (OSError, ValueError) as error:
        print(json.dumps({"problem": str(error)[:1000]}))
        return

    after: dict[str, bytes] = {}
    room, left_out = orders["workspace_bytes"], 0
    # What was there comes first, so that new files cannot crowd it out.
    for file in sorted(_files_in(Path()), key=lambda file: (str(file) not in before, file)):
        try:
            size = -(-file.stat().st_size // PAGESIZE) * PAGESIZE  # As it will be laid out again.
            if len(after) < orders["most_files"] and size <= room:
                after[str(file)], room = _digest(file), room - size
                continue
        except OSError:
            pass
        left_out += 1
    changed = [Path(name) for name in after if after[name] != before.get(name)]
    report["changed"] = [(str(file), file.stat().st_size) for file in changed]
    report["removed"] = [name for name in before if name[0] != "/" and name not in after]
    print(json.dumps(report | {"left_out": left_out}), flush=True)
    for file in changed:
        sys.stdout.buffer.write(file.read_bytes())


def _run(command: list[str], seconds: float, most: int) -> dict[str, Any]:
    with TemporaryFile() as stdout, TemporaryFile() as stderr:
        process = subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=stdout, stderr=stderr, start_new_session=True
        )
        with suppress(subprocess.TimeoutExpired):
            process.wait(seconds)
        status = process.returncode
        # So that the files hold still. The test keeps this from ever running outside a sandbox.
        if os.getppid() == 1 and os.getpid() == 2:
            with suppress(ProcessLookupError):
                os.kill(-1, signal.SIGKILL)
        process.wait()
        return {"status": status, "stdout": _ends(stdout, most), "stderr": _ends(stderr, most)}


def _ends(output: IO[bytes], most: int) -> str:
    size = output.seek(0, os.SEEK_END)
    output.seek(0)
    if size <= most:
        return output.read().decode(errors="replace")
    start = output.read(most // 2)
    output.seek(size - most // 2)
    gap = f"\n({size - most:,} bytes are left out here.)\n".encode()
    return (start + gap + output.read()).decode(errors="replace")


def _files_in(folder: Path) -> Iterator[Path]:
    for parent, _, names in os.walk(folder):
        files = (Path(parent, name) for name in names)
        yield from (file for file in files if not file.is_symlink() and file.is_file())


def _digest(file: Path) -> bytes:
    with file.open("rb") as content:
        return hashlib.file_digest(content, "sha256").digest()


if __name__ == "__main__":
    main()
