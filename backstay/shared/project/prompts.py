"""Checks on an operation's templates and its `prepare` hook."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from backstay.sdk import Reader, ToolContext
from backstay.shared.pointers import overlap
from backstay.shared.project.handlers import callable_form
from backstay.shared.project.problems import Place
from backstay.shared.project.schemas import pointer_into
from backstay.shared.release import Operation, is_template


@dataclass(frozen=True, slots=True)
class Hook:
    _function: Callable[..., Any]
    is_async: bool
    _takes_context: bool

    @classmethod
    def of(cls, function: Callable[..., Any]) -> "Hook":
        return cls(*callable_form(function), takes(function, 2))

    def bind(self, value: Any, context: ToolContext | Reader) -> Callable[[], Any]:
        return partial(self._function, value, *([context] if self._takes_context else []))


def hook_name(value: Any, place: Place) -> str | None:
    if callable(value) and (takes(value, 1) or takes(value, 2)):
        return str(getattr(value, "__name__", type(value).__name__))
    place.report(
        "`prepare` is not a function of the input. "
        "In a Python module, give one that takes `(input)` or `(input, context)`."
    )
    return None


def check_templates(operation: Operation, place: Place) -> None:
    for field in ("instructions", "prompt"):
        if is_template(source := getattr(operation, field) or ""):
            _check(source, operation, place.at(field))


def _check(source: str, operation: Operation, place: Place) -> None:
    from backstay.shared import templates  # Jinja2 is imported only if a project uses it.

    try:
        names, paths = templates.names_in(source)
    except templates.BadTemplate as mistake:
        place.report(f"{place.label} {mistake}.")
        return
    # What a hook will give cannot be told before it runs.
    for name in () if operation.prepare else sorted(names - {"input"}):
        place.beside().report(
            f"{place.label} uses `{name}`, which is undefined. "
            f"Write `input.{name}`, or have a `prepare` hook give it."
        )
    for path in sorted(paths):
        pointer = "".join(f"/{step.replace('~', '~0').replace('/', '~1')}" for step in path)
        if not overlap([pointer], operation.sent):
            place.report(
                f"{place.label} uses `input.{'.'.join(path)}`, which may not leave. "
                f"Use only what `send` allows: {', '.join(operation.sent)}."
            )
        elif operation.input is not None and not path[-1].lstrip("-").isdigit():
            pointer_into(operation.input)(pointer, place)


def takes(function: Any, count: int) -> bool:
    try:
        inspect.signature(function).bind(*[None] * count)
    except (TypeError, ValueError):
        return False
    return True
