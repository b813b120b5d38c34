"""From a run's input to what the model is shown: the operation's hook, then its templates."""

import asyncio
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, TypeVar

import msgspec
from pydantic_core import to_jsonable_python

from backstay.errors import BackstayError, Code
from backstay.internal.store.v1.log_pb2 import RunPrepared, SourceUse
from backstay.sdk import Prepared, ToolContext, ToolError
from backstay.shared import tracing
from backstay.shared.limits import MAX_PROMPT_BYTES
from backstay.shared.logs import log
from backstay.shared.project.prompts import Hook
from backstay.shared.release import Operation, is_template
from backstay.shared.sources import CASE, case_ref
from tool_host.containment import contained
from tool_host.execution import as_utf8
from tool_host.sources import as_citations, as_uses, listing

T = TypeVar("T")


async def prepare(
    operation: Operation, hook: Hook | None, message: str, context: ToolContext
) -> RunPrepared:
    """`message` holds only what `send` allows, so neither hook nor template can see more."""
    value = read_input(operation, message)
    made = await _run_hook(operation, hook, value, context) if hook else Prepared()
    instructions, prompt = made.instructions, made.prompt
    variables = {**made.variables, "input": read_input(operation, message)}
    if instructions is None and is_template(operation.instructions):
        instructions = await _render(operation, "instructions", variables)
    if prompt is None and operation.prompt is not None:
        prompt = await _render(operation, "prompt", variables)
    if prompt is not None and not prompt.strip():
        raise not_prepared(f"The prompt of {operation.key} came out empty.")
    if made.sources:
        prompt = (prompt or message) + listing(made.sources)
    return RunPrepared(
        instructions=_within_limit(instructions),
        prompt=_within_limit(prompt),
        # Of a declared input, `send` says what may leave.
        keeps_message_back=operation.input is None and message not in (prompt or message),
        sources=as_citations(made.sources),
        uses=[
            *_case_uses(operation, made.case_id),
            *as_uses(made.sources, operation, "prepare", as_utf8(prompt or "")),
        ],
    )


def read_input(operation: Operation, message: str) -> Any:
    """A copy for each reader, since module code may change it."""
    return {"message": message} if operation.input is None else msgspec.json.decode(message)


def _case_uses(operation: Operation, case_id: str | None) -> list[SourceUse]:
    return [SourceUse(source=case_ref(operation.key, case_id), reason=CASE)] if case_id else []


async def _run_hook(operation: Operation, hook: Hook, value: Any, context: ToolContext) -> Prepared:
    subject, seconds = f"The prepare hook of {operation.key}", operation.prepare_timeout_seconds

    def read(made: Any) -> Prepared | BackstayError:
        if made is None:
            return Prepared()
        if not isinstance(made, Prepared):
            return not_prepared(
                f"{subject} returned a {type(made).__name__}, and not Prepared or None."
            )
        return replace(made, variables=to_jsonable_python(dict(made.variables)))

    with tracing.span(f"prepare {operation.key}"):
        facts = {"operation": operation.key}
        return await call_hook(hook, value, context, read, subject, seconds, facts)


async def call_hook(
    hook: Hook,
    value: Any,
    context: ToolContext,
    read: Callable[[Any], T | BackstayError],
    subject: str,
    seconds: float,
    facts: Mapping[str, str],
) -> T:
    """Whatever goes wrong in it is PREPARE_FAILED."""

    def explain(error: BaseException) -> T | BackstayError:
        if isinstance(error, ToolError):
            return not_prepared(as_utf8(str(error)[:500]).decode())
        log.error("a hook raised", extra={**facts, "run_id": context.run_id}, exc_info=error)
        # The exception's text may hold anything, such as a connection string.
        return not_prepared(f"{subject} raised {type(error).__name__}.")

    call = hook.bind(value, context)
    outcome = await contained(
        call, is_async=hook.is_async, seconds=seconds, on_value=read, on_error=explain
    )
    if outcome is None:
        raise not_prepared(f"{subject} took over {seconds:g} seconds.", retryable=True)
    if isinstance(outcome, BackstayError):
        raise outcome
    return outcome


async def _render(operation: Operation, field: str, variables: Mapping[str, Any]) -> str:
    source: str = getattr(operation, field)
    if not is_template(source):
        return source
    from backstay.shared import templates  # Jinja2 is imported only if a project uses it.

    try:
        return await asyncio.to_thread(templates.render, source, variables)
    except templates.BadTemplate as mistake:
        raise not_prepared(f"The template `{field}` of {operation.key} {mistake}.") from None


def _within_limit(text: str | None) -> str | None:
    if text is None:
        return None
    if len(encoded := as_utf8(text)) > MAX_PROMPT_BYTES:
        raise not_prepared(
            f"The instructions or the prompt came to over {MAX_PROMPT_BYTES:,} bytes."
        )
    return encoded.decode()


def not_prepared(message: str, *, retryable: bool = False) -> BackstayError:
    return BackstayError(Code.PREPARE_FAILED, message, retryable=retryable)
