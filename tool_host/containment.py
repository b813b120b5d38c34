"""Calls module code so that nothing it does, be it exiting or cancelling, reaches other runs."""

import asyncio
import contextvars
from collections.abc import Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from backstay.shared.tasks import spawn

T = TypeVar("T")

# Threads are made as they are needed. A small pool would let slow tools hold up the others.
_threads = ThreadPoolExecutor(max_workers=1024, thread_name_prefix="tool")


async def contained(
    call: Callable[[], Any],
    *,
    is_async: bool,
    seconds: float | None,
    on_value: Callable[[Any], T],
    on_error: Callable[[BaseException], T],
) -> T | None:
    """None if it took too long."""

    async def run_async() -> T:
        try:
            return on_value(await call())
        except asyncio.CancelledError:
            raise
        except BaseException as error:
            return on_error(error)

    def run_blocking() -> T:
        """The value is read in the thread too, since a generator does its work only then."""
        try:
            return on_value(call())
        except BaseException as error:
            return on_error(error)

    work: asyncio.Future[T]
    if is_async:
        # In a task of its own, nothing that it does with cancellation can be taken for ours.
        work = spawn(run_async())
    else:
        loop, context = asyncio.get_running_loop(), contextvars.copy_context()
        work = loop.run_in_executor(_threads, context.run, run_blocking)
    try:
        await asyncio.wait([work], timeout=seconds)
        if not work.done():
            return None
    finally:
        work.cancel()
    try:
        return work.result()
    except asyncio.CancelledError as error:  # Its own: we had not asked it to stop.
        return on_error(error)


def on_loop(loop: asyncio.AbstractEventLoop | None, work: Coroutine[Any, Any, Any]) -> Any:
    """For a port. Blocking code gives the loop and gets the result, and async code an awaitable."""
    return asyncio.run_coroutine_threadsafe(work, loop).result() if loop else work
