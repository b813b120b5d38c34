"""The life of a service's process: settings, logs, the event loop and the signal to stop."""

import asyncio
import gc
import resource
import signal
from collections.abc import Callable, Coroutine
from contextlib import AbstractAsyncContextManager, suppress
from typing import TypeVar

import uvloop

from backstay.errors import BackstayError
from backstay.shared import tracing
from backstay.shared.logs import log, set_level, start_logging
from backstay.shared.settings import CannotStart, ServiceSettings, read_settings

SettingsT = TypeVar("SettingsT", bound=ServiceSettings)

# sysexits' EX_CONFIG: restarting will not help until the operator has mended something.
EXIT_CANNOT_START = 78
# A hard limit may be a billion, and some programs that a tool starts close every possible file.
_OPEN_FILES = 65_536


def run_service(
    name: str,
    kind: type[SettingsT],
    serving: Callable[[SettingsT], AbstractAsyncContextManager[None]],
) -> int:
    """Stay inside `serving` until SIGTERM or SIGINT, and return the exit status."""
    start_logging(name)
    _allow_open_files()
    try:
        settings = read_settings(kind)
        set_level(settings.log_level)
        with tracing.exporting(name):
            _run(_serve(serving(settings), settings.listen))
    except CannotStart as problem:
        log.error("cannot start", extra={"problem": str(problem)})
        return EXIT_CANNOT_START
    except BackstayError as problem:
        log.error("cannot start", extra={"problem": problem.message})
        return 1
    except Exception:
        log.exception("crashed")
        return 1
    log.info("stopped")
    return 0


def _allow_open_files() -> None:
    """Each stream and model request takes one, and a shell or systemd allows only 1,024."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = _OPEN_FILES if hard == resource.RLIM_INFINITY else min(hard, _OPEN_FILES)
    if soft != resource.RLIM_INFINITY and soft < wanted:
        with suppress(ValueError):  # macOS has a ceiling of its own below the hard limit.
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))


def _run(main: Coroutine[None, None, None]) -> None:
    with asyncio.Runner(loop_factory=uvloop.new_event_loop) as runner:
        task = runner.get_loop().create_task(main)
        while not task.done():
            # `sys.exit` in any task, such as one that a tool started, stops the whole loop.
            with suppress(SystemExit):
                runner.get_loop().run_until_complete(task)
        task.result()


async def _serve(serving: AbstractAsyncContextManager[None], listen: str) -> None:
    async with serving:
        stop = asyncio.Event()
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, stop.set)
        # What start-up made lives for good, and would be rescanned by every full collection.
        gc.freeze()
        gc.set_threshold(5000, 5, 10)
        log.info("serving", extra={"listen": listen})
        await stop.wait()
        log.info("stopping")
