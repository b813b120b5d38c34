"""A document service whose pages are lines of text, so that only the shared code is at work.

At a line that names a file, it waits until that file exists.
"""

import asyncio
import sys
from contextlib import asynccontextmanager
from pathlib import Path

import backstay.shared.forking  # noqa: F401
from backstay.shared.process import run_service
from backstay.shared.release import DOCUMENT
from backstay.shared.runtimes.service import open_runtime
from backstay.shared.runtimes.task import progress, used
from backstay.shared.settings import DocumentServiceSettings


async def shout(task):
    _, source = await task.source()
    lines = source.read_text().splitlines()
    first = await task.write("epoch.txt", "text/plain", b"%d" % task.run.lease.epoch)
    pages = [content async for _, content in task.saved()]
    for number, line in enumerate(lines[len(pages) :], len(pages) + 1):
        while line.startswith("/") and not Path(line).exists():  # noqa: ASYNC110, ASYNC240
            await asyncio.sleep(0.02)
        pages.append(b"-" if line.startswith("/") else line.upper().encode())
        usage = used(f"page-{number}", "shouter", pages=1)
        await task.save(str(number), pages[-1], usage, progress("pages", number, len(lines)))
    await task.complete({"text": b" ".join(pages).decode(), "first": first})


@asynccontextmanager
async def serving(settings):
    async with open_runtime(DOCUMENT, settings) as runtime, runtime.serving({DOCUMENT: shout}):
        yield


sys.exit(run_service("document-service", DocumentServiceSettings, serving))
