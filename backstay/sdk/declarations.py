"""What a `Module` writes down for the composer.

Nothing is checked here: the composer sees the whole project, and reports every mistake at once.
"""

import sys
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, Self


class Origin(NamedTuple):
    file: str
    line: int

    @classmethod
    def of_caller(cls) -> Self:
        """The line that called the function that calls this."""
        frame = sys._getframe(2)
        return cls(frame.f_code.co_filename, frame.f_lineno)


@dataclass(frozen=True)
class DeclaredTool:
    origin: Origin
    kind: Literal["query", "command"]
    function: Any
    fields: dict[str, Any]


@dataclass(frozen=True)
class Declared:
    """Anything else that has a name in its module."""

    origin: Origin
    name: str
    fields: dict[str, Any]


@dataclass(eq=False)
class DeclaredModule:
    origin: Origin
    name: str
    tools: list[DeclaredTool] = field(default_factory=list)
    context_sources: list[DeclaredTool] = field(default_factory=list)
    adapters: list[tuple[Any, Origin]] = field(default_factory=list)
    operations: list[Declared] = field(default_factory=list)
    knowledge_bases: list[Declared] = field(default_factory=list)
    node_types: list[Declared] = field(default_factory=list)
    imported_sessions: list[Declared] = field(default_factory=list)


# Set while a project is imported, so that a module counts even if no variable keeps it.
collected: ContextVar[list[DeclaredModule] | None] = ContextVar("collected", default=None)
