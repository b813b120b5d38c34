"""Prompt templates: a strict subset of Jinja2, in which no value can make rendering run away.

A template sees JSON and nothing else. It calls nothing, and a filter's arguments are literals, so
only a loop can multiply work, and each turn of one is counted.
"""

import time
from collections.abc import Iterable, Iterator, Mapping
from contextvars import ContextVar
from functools import lru_cache
from typing import Any

import jinja2
import msgspec
from jinja2 import meta, nodes
from jinja2.runtime import LoopContext
from jinja2.sandbox import ImmutableSandboxedEnvironment

from backstay.shared.limits import MAX_PROMPT_BYTES, MAX_RENDER_SECONDS

FILTERS = (
    *("abs", "capitalize", "default", "dictsort", "first", "float", "indent", "int", "items"),
    *("join", "last", "length", "list", "lower", "map", "max", "min", "reject", "rejectattr"),
    *("replace", "reverse", "round", "select", "selectattr", "sort", "sum", "title", "tojson"),
    *("trim", "truncate", "unique", "upper"),
)
_FORBIDDEN: dict[type[nodes.Node], str] = {
    nodes.Call: "calls a function. Use a filter, such as `| items`, or a `prepare` hook",
    **dict.fromkeys(
        (nodes.Macro, nodes.Block, nodes.Extends, nodes.Include, nodes.Import, nodes.FromImport),
        "uses a macro, a block or another file. Write it out",
    ),
    **dict.fromkeys(
        (nodes.AssignBlock, nodes.FilterBlock), "captures its own output. Filter a value instead"
    ),
}
_TIMED = "_timed"

_deadline: ContextVar[float] = ContextVar("deadline")


class BadTemplate(Exception):
    """Finishes the sentence "The template ...". It quotes no value."""


class _Environment(ImmutableSandboxedEnvironment):
    intercepted_binops = frozenset(("*", "**", "%"))

    def getattr(self, obj: Any, attribute: str) -> Any:
        return self.getitem(obj, attribute)

    def getitem(self, obj: Any, argument: Any) -> Any:
        """Never a Python attribute, so that `order.items` is the field and not a method."""
        if isinstance(obj, LoopContext):
            return super().getattr(obj, argument)
        try:
            return obj[argument]
        except (TypeError, LookupError):
            return self.undefined(name=argument)

    def call_binop(self, context: Any, operator: str, left: Any, right: Any) -> Any:
        if not (isinstance(left, int | float) and isinstance(right, int | float)):
            raise BadTemplate(f"uses `{operator}` on something that is not a number")
        if operator == "**":
            left = float(left)  # Which overflows, where an integer would grow without end.
        return super().call_binop(context, operator, left, right)


class _Undefined(jinja2.StrictUndefined):
    __slots__ = ()

    @property
    def _undefined_message(self) -> str:
        return str(self._undefined_name)


def _as_json(value: Any) -> str:
    return msgspec.json.encode(value, enc_hook=list).decode()


def _as_text(value: Any) -> str:
    return value if isinstance(value, str) else _as_json(value)


def _timed(items: Iterable[Any]) -> Iterator[Any]:
    for item in items:
        if time.monotonic() > _deadline.get():
            raise BadTemplate(f"took over {MAX_RENDER_SECONDS} seconds to render")
        yield item


_environment = _Environment(
    undefined=_Undefined, finalize=_as_text, trim_blocks=True, lstrip_blocks=True, optimized=False
)
_environment.globals.clear()
_environment.filters = {name: _environment.filters[name] for name in FILTERS} | {
    "tojson": _as_json,  # Jinja's own escapes for HTML.
    "items": lambda mapping: mapping.items(),  # Jinja's own takes an undefined name for empty.
    _TIMED: _timed,
}


def names_in(source: str) -> tuple[set[str], set[tuple[str, ...]]]:
    """The variables that a template needs, and the paths that it reads under `input`."""
    _compile(source)
    tree = _environment.parse(source)
    paths = (_path(node) for node in tree.find_all((nodes.Getattr, nodes.Getitem)))
    return meta.find_undeclared_variables(tree), {
        each[1:] for each in paths if each[:1] == ("input",)
    }


def paths_in(source: str) -> list[tuple[str, ...]]:
    """Each variable that a template needs, with the fields that it goes on to read."""
    _compile(source)
    tree = _environment.parse(source)
    needed = meta.find_undeclared_variables(tree)
    return [path for path in _longest_paths(tree) if path[0] in needed]


def render(source: str, variables: Mapping[str, Any]) -> str:
    template, parts, size = _compile(source), [], 0
    _deadline.set(time.monotonic() + MAX_RENDER_SECONDS)
    try:
        for part in template.generate(variables):
            parts.append(part)
            if (size := size + len(part)) > MAX_PROMPT_BYTES:
                raise BadTemplate(f"gives more than {MAX_PROMPT_BYTES:,} bytes")
    except BadTemplate:
        raise
    except jinja2.UndefinedError as error:
        # In `table[input.key]`, the name is the caller's text.
        name = f"`{error}`" if str(error) in source else "a value"
        raise BadTemplate(f"uses {name}, which is undefined") from None
    except Exception as error:
        raise BadTemplate(f"raised {type(error).__name__} on these values") from None
    return "".join(parts)


@lru_cache(maxsize=1024)
def _compile(source: str) -> jinja2.Template:
    try:
        tree = _environment.parse(source)
        for node in tree.find_all(nodes.Node):
            if mistake := _mistake_in(node):
                raise BadTemplate(f"on its line {node.lineno} {mistake}")
        for loop in list(tree.find_all(nodes.For)):
            loop.iter = nodes.Filter(loop.iter, _TIMED, [], [], None, None, lineno=loop.lineno)
        tree.set_environment(_environment)
        return _environment.from_string(tree)
    except jinja2.TemplateSyntaxError as error:
        raise BadTemplate(
            f"has a mistake on its line {error.lineno}: {str(error.message).rstrip('.')}. "
            "Correct it, or put literal braces between {% raw %} and {% endraw %}"
        ) from None


def _mistake_in(node: nodes.Node) -> str | None:
    if isinstance(node, nodes.Name) and node.name == "input" and node.ctx != "load":
        return "assigns to `input`. Choose another name"
    if isinstance(node, nodes.Filter) and node.name != "default":
        if node.name not in FILTERS:
            return f"uses the filter `{node.name}`. The filters are {', '.join(FILTERS)}"
        arguments = (*node.args, *node.kwargs, node.dyn_args, node.dyn_kwargs)
        if any(_is_variable(each) for each in arguments if each):
            return f"gives `{node.name}` a variable as an argument. Write a literal"
    return _FORBIDDEN.get(type(node))


def _is_variable(node: nodes.Node) -> bool:
    return isinstance(node, nodes.Name) or node.find(nodes.Name) is not None


def _longest_paths(node: nodes.Node) -> Iterator[tuple[str, ...]]:
    if path := _path(node):
        yield path
    else:
        for child in node.iter_child_nodes():
            yield from _longest_paths(child)


def _path(node: nodes.Node) -> tuple[str, ...]:
    match node:
        case nodes.Name(name=name, ctx="load"):
            return (name,)
        case nodes.Getattr(attr=step) | nodes.Getitem(arg=nodes.Const(value=step)):
            path = _path(node.node)
            return path and (*path, str(step))
    return ()
