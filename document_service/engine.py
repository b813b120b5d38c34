"""One run: from its source, through whichever pages are still missing, to its results."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from typing import Any, TypeVar

from msgspec.structs import replace

from backstay.errors import BackstayError, Code
from backstay.shared.models import ModelClient
from backstay.shared.runtimes.document_settings import PURPOSES, RESULTS, Reader
from backstay.shared.runtimes.pool import Pool
from backstay.shared.runtimes.service import Runtime
from backstay.shared.runtimes.task import Task, progress, used
from document_service.adapters import Recogniser
from document_service.formats import HEAD_BYTES, format_of
from document_service.orders import ACCURATE, FAST, Order, Summary
from document_service.pages import Page
from document_service.spool import Spool, encode

T = TypeVar("T")

_LAYERS_AT_ONCE = 16
_WRITING = "document_service.results.writing"


async def read_document(runtime: Runtime, models: ModelClient, task: Task) -> None:
    run, given, pool = task.run, task.input, runtime.pool
    if given.get("sensitive") or task.started.sensitive:
        run.operation = replace(run.operation, classification="sensitive")
    purpose = PURPOSES[run.operation.key]
    reader = run.release.documents.readers.get(run.operation.key, Reader())

    artifact, path = await task.source()
    with path.open("rb") as file:
        kind = format_of(file.read(HEAD_BYTES), artifact.file_name, artifact.media_type)
    order = Order(str(path), kind, ACCURATE if purpose.accurate else FAST, reader.model)
    count: int = await pool.run("document_service.reading.files:count_pages", path, kind)

    reading = _Reading(task, pool, order, chosen_pages(given.get("pages", "1-"), count))
    await reading.resume()
    if kind == "PDF" and given.get("textLayer", purpose.text_layer):
        await reading.read_layers()
    await reading.recognise(Recogniser(runtime, models, run, order, reader.prompt))

    results = {name: await reading.write(name) for name in given.get("results", purpose.results)}
    summary: Summary = await pool.run(f"{_WRITING}:summarise", reading.spool, purpose.markdown)
    await task.complete(
        {
            "source": {"artifactId": artifact.artifact_id},
            "text": summary.text,
            **({"nextPage": summary.next_page} if summary.next_page else {}),
            "pages": count,
            "pagesRead": reading.total,
            "pagesRecognised": summary.recognised,
            "tables": summary.tables,
            "results": results,
        }
    )


def chosen_pages(ranges: str, count: int) -> set[int]:
    """A range may reach past the last page, but not begin there."""
    numbers = set[int]()
    for part in ranges.split(","):
        first, dash, last = part.strip().partition("-")
        start, end = int(first), min(count, int(last or (count if dash else first)))
        if start > end:
            message = f"`pages` has {part.strip()}, but the file's pages are 1-{count}."
            raise BackstayError(Code.INVALID_INPUT, message)
        numbers.update(range(start, end + 1))
    return numbers


class _Reading:
    def __init__(self, task: Task, pool: Pool, order: Order, numbers: set[int]) -> None:
        self.spool = Spool(task.folder)
        self.total = len(numbers)
        self._task = task
        self._pool = pool
        self._order = order
        self._missing = numbers

    async def resume(self) -> None:
        async for name, encoded in self._task.saved():
            self._keep(int(name), encoded)

    async def read_layers(self) -> None:
        async def read(numbers: list[int]) -> None:
            function = "document_service.reading.pipeline:read_layers"
            pages: list[Page | None] = await self._pool.run(function, self._order, numbers)
            await _each(filter(None, pages), self._finish, len(pages))  # They share a commit.

        numbers, size = sorted(self._missing), _LAYERS_AT_ONCE
        batches = (numbers[start : start + size] for start in range(0, len(numbers), size))
        await _each(batches, read, self._pool.size)

    async def recognise(self, recogniser: Recogniser) -> None:
        async def read(number: int) -> None:
            await self._task.open_source()  # No page is read, or sent, after a deletion.
            await self._finish(await recogniser.page(number, self._step_id(number)))

        await _each(sorted(self._missing), read, recogniser.at_once)

    async def write(self, result: str) -> dict[str, Any]:
        file_name, media_type = RESULTS[result]
        path, seconds = self._task.folder / file_name, 300 + 2 * self.total
        await self._pool.run(
            f"{_WRITING}:write", self._order, self.spool, result, path, seconds=seconds
        )
        return await self._task.write(file_name, media_type, path)

    async def _finish(self, page: Page) -> None:
        self._keep(page.number, encoded := encode(page))
        events = [progress("pages", self.total - len(self._missing), self.total)]
        if page.reader != "paddleocr":  # Its request has counted the page.
            events.append(used(f"page-{page.number}", f"document.{page.reader}", pages=1))
        await self._task.save(str(page.number), encoded, *events)

    def _keep(self, number: int, encoded: bytes) -> None:
        self.spool.put(number, encoded)
        self._missing.discard(number)

    def _step_id(self, number: int) -> str:
        return f"request-{self._task.run.lease.epoch}-{number}"


async def _each(items: Iterable[T], work: Callable[[T], Awaitable[None]], at_once: int) -> None:
    """The first failure stops the rest."""
    remaining = iter(items)

    async def lane() -> None:
        for item in remaining:
            await work(item)

    try:
        async with asyncio.TaskGroup() as lanes:
            for _ in range(at_once):
                lanes.create_task(lane())
    except ExceptionGroup as failures:
        raise failures.exceptions[0] from None
