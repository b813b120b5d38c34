"""Runs a tool's own code. Whatever that does, the outcome is a result for the model."""

import asyncio
import contextvars
import json
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from pydantic_core import to_jsonable_python

from backstay.errors import Code
from backstay.internal.store.v1.log_pb2 import ToolResult
from backstay.sdk import ToolError
from backstay.shared import metrics, tracing
from backstay.shared.limits import MAX_TOOL_RESULT_BYTES
from backstay.shared.logs import log
from backstay.shared.release import Tool
from backstay.shared.tasks import spawn

# Threads are made as they are needed. A small pool would let slow tools hold up the others.
_threads = ThreadPoolExecutor(max_workers=1024, thread_name_prefix="tool")


def failed(code: Code, text: str) -> ToolResult:
    return ToolResult(error_code=code, text=_as_utf8(text[:10_000]).decode())


async def execute(
    tool: Tool, call: Callable[[], Any], *, is_async: bool, run_id: str
) -> ToolResult:
    with tracing.span(f"tool {tool.key}"), metrics.TOOL_SECONDS.labels(tool.key).time():
        result = await _execute(tool, call, is_async, run_id)
        if result.error_code:
            tracing.note(code=result.error_code)
            metrics.TOOL_ERRORS.labels(tool.key, result.error_code).inc()
    return result


async def _execute(tool: Tool, call: Callable[[], Any], is_async: bool, run_id: str) -> ToolResult:
    work: asyncio.Future[ToolResult]
    if is_async:
        # In a task of its own, nothing that it does with cancellation can be taken for ours.
        work = spawn(_run_async(tool, call, run_id))
    else:
        loop, context = asyncio.get_running_loop(), contextvars.copy_context()
        work = loop.run_in_executor(_threads, context.run, _run_blocking, tool, call, run_id)
    try:
        await asyncio.wait([work], timeout=tool.timeout_seconds)
        if not work.done():
            return failed(Code.TOOL_TIMEOUT, f"No result within {tool.timeout_seconds:g} seconds.")
    finally:
        work.cancel()
    try:
        return work.result()
    except asyncio.CancelledError as error:  # The tool's own: we had not asked it to stop.
        return as_failure(tool, error, run_id)


async def _run_async(tool: Tool, call: Callable[[], Any], run_id: str) -> ToolResult:
    try:
        return _as_result(tool, await call())
    except asyncio.CancelledError:
        raise
    except BaseException as error:  # Even `sys.exit` in a tool must not end the other runs.
        return as_failure(tool, error, run_id)


def _run_blocking(tool: Tool, call: Callable[[], Any], run_id: str) -> ToolResult:
    """The result is read in the thread too, since a generator does its work only then."""
    try:
        return _as_result(tool, call())
    except BaseException as error:
        return as_failure(tool, error, run_id)


def as_failure(
    tool: Tool, error: BaseException, run_id: str, *, started: bool = True
) -> ToolResult:
    if isinstance(error, ToolError):
        return failed(Code.TOOL_FAILED, str(error))
    log.error("a tool raised", extra={"tool": tool.key, "run_id": run_id}, exc_info=error)
    # The exception's text may hold anything, such as a connection string.
    risky = started and tool.kind == "command"
    caution = " It may have taken effect, so do not repeat it." if risky else ""
    return failed(Code.TOOL_FAILED, f"The tool raised {type(error).__name__}.{caution}")


def _as_result(tool: Tool, value: Any) -> ToolResult:
    try:
        if not isinstance(value, str):
            value = json.dumps(to_jsonable_python(value), ensure_ascii=False, separators=(",", ":"))
    except Exception as error:
        log.error("a tool's result is not JSON", extra={"tool": tool.key}, exc_info=error)
        return failed(Code.TOOL_FAILED, "The tool ran, but its result cannot be written as JSON.")
    text = _as_utf8(value)
    if len(text) > MAX_TOOL_RESULT_BYTES:
        problem = f"The tool ran, but its result is over {MAX_TOOL_RESULT_BYTES:,} bytes."
        return failed(Code.TOOL_FAILED, problem)
    return ToolResult(text=text.decode())


def _as_utf8(text: str) -> bytes:
    """A lone surrogate, which UTF-8 cannot hold, becomes U+FFFD."""
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace").encode()
