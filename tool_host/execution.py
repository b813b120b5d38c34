"""Runs a tool's own code. Whatever that does, the outcome is a result for the model."""

import json
from collections.abc import Callable
from typing import Any

from pydantic_core import to_jsonable_python

from backstay.errors import Code
from backstay.internal.store.v1.log_pb2 import ToolResult
from backstay.sdk import OutcomeUnknown, Sourced, ToolError
from backstay.shared import metrics, tracing
from backstay.shared.limits import MAX_TOOL_RESULT_BYTES
from backstay.shared.logs import log
from backstay.shared.release import Tool
from backstay.shared.surrogates import well_formed
from tool_host.containment import contained
from tool_host.sources import as_citations, as_uses, listing


def failed(code: Code, text: str) -> ToolResult:
    return ToolResult(error_code=code, text=as_utf8(text[:10_000]).decode())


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
    result = await contained(
        call,
        is_async=is_async,
        seconds=tool.timeout_seconds,
        on_value=lambda value: _as_result(tool, value),
        on_error=lambda error: as_failure(tool, error, run_id),
    )
    if result is None:
        return failed(Code.TOOL_TIMEOUT, f"No result within {tool.timeout_seconds:g} seconds.")
    return result


def as_failure(
    tool: Tool, error: BaseException, run_id: str, *, started: bool = True
) -> ToolResult:
    if isinstance(error, OutcomeUnknown) and started and not tool.idempotent:
        return failed(Code.TOOL_OUTCOME_UNKNOWN, str(error))
    if isinstance(error, ToolError):
        return failed(Code.TOOL_FAILED, str(error))
    log.error("a tool raised", extra={"tool": tool.key, "run_id": run_id}, exc_info=error)
    # The exception's text may hold anything, such as a connection string.
    risky = started and tool.kind == "command"
    caution = " It may have taken effect, so do not repeat it." if risky else ""
    return failed(Code.TOOL_FAILED, f"The tool raised {type(error).__name__}.{caution}")


def _as_result(tool: Tool, value: Any) -> ToolResult:
    if isinstance(value, ToolResult):  # From a built-in tool.
        return value
    value, sources = (value.value, value.sources) if isinstance(value, Sourced) else (value, ())
    is_json, listed = not isinstance(value, str), listing(sources)
    try:
        if is_json:
            value = json.dumps(to_jsonable_python(value), ensure_ascii=False, separators=(",", ":"))
    except Exception as error:
        log.error("a tool's result is not JSON", extra={"tool": tool.key}, exc_info=error)
        return failed(Code.TOOL_FAILED, "The tool ran, but its result cannot be written as JSON.")
    text = as_utf8(value + listed)
    if len(text) > MAX_TOOL_RESULT_BYTES:
        problem = f"The tool ran, but its result is over {MAX_TOOL_RESULT_BYTES:,} bytes."
        return failed(Code.TOOL_FAILED, problem)
    return ToolResult(
        text=text.decode(),
        is_json=is_json,
        listing_characters=len(as_utf8(listed).decode()) if listed else 0,
        sources=as_citations(sources),
        uses=as_uses(sources, tool, "tool", text),
    )


def as_utf8(text: str) -> bytes:
    """A lone surrogate, which UTF-8 cannot hold, becomes U+FFFD."""
    return well_formed(text, "replace").encode()
