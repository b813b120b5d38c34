"""CEL over JSON. An expression is handed only the parts that it names, however much a run holds."""

import math
import re
from collections.abc import Iterable, Mapping
from datetime import datetime
from functools import lru_cache
from typing import Any, NamedTuple

import msgspec
from cachetools import LRUCache, cached

from backstay.shared.conditions import reason_of

Path = tuple[str, ...]

_STRING = r"""[bB]?[rR](?:'''.*?'''|\"\"\".*?\"\"\"|'[^']*'|"[^"]*")|[bB]?(?:%s)""" % "|".join(  # noqa: UP031
    rf"{quote}(?:\\.|[^\\])*?{quote}" for quote in ("'''", '"""', "'", '"')
)
_NAME = r"[A-Za-z_]\w*+(?!\s*\()"  # Not of a function.
_PATH = rf"{_NAME}(?:\s*\.\s*{_NAME})*"
_TOKEN = re.compile(
    rf"{_STRING}|//[^\n]*|\.\s*(?:all|exists|exists_one|filter|map|sortBy)\s*\(\s*(?P<bound>\w+)"
    rf"|has\s*\(\s*(?P<tested>{_PATH})\s*\)|(?P<path>{_PATH})|\.\s*\w+|\w+",
    re.DOTALL | re.ASCII,
)
_WORDS = {"true", "false", "null", "in"}
_TYPE_NAMES = {"bool", "bytes", "double", "int", "list", "map", "null_type", "string", "uint"}
RESERVED = frozenset(_WORDS | _TYPE_NAMES | {"lists", "math", "strings"})  # And namespaces.


class BadExpression(Exception):
    """Finishes the sentence "The expression ...". It quotes no value."""


class Mention(NamedTuple):
    """A variable and the fields after it, as in `nodes.draft.text`."""

    path: Path
    start: int
    end: int
    tested: bool  # It is all of a `has(...)`.


class Scan(NamedTuple):
    mentions: tuple[Mention, ...]
    bound: frozenset[str]  # The variables of its own macros.
    plain: Path | None  # If it is one path and nothing else.


@lru_cache(maxsize=16_384)
def scan(source: str) -> Scan:
    """The library shows no syntax tree, so the names are read from the tokens."""
    tokens = list(_TOKEN.finditer(source))
    bound = frozenset(token["bound"] for token in tokens if token["bound"])
    found = (
        Mention(tuple(re.findall(r"\w+", text)), *token.span(), bool(token["tested"]))
        for token in tokens
        if (text := token["path"] or token["tested"])
    )
    mentions = tuple(each for each in found if each.path[0] not in bound | RESERVED)
    is_plain = mentions and not mentions[0].tested and tokens[0][0] == source.strip()
    return Scan(mentions, bound, mentions[0].path if is_plain else None)


def evaluate(expression: Any, variables: Mapping[str, Any]) -> Any:
    """Text is CEL, also within a mapping or a list. Any other value is itself."""
    if isinstance(expression, dict):
        return {name: evaluate(part, variables) for name, part in expression.items()}
    if isinstance(expression, list):
        return [evaluate(part, variables) for part in expression]
    if not isinstance(expression, str):
        return expression
    mentions, _, plain = scan(expression)
    if plain:
        return _follow(plain, variables)
    data = select(variables, (mention.path for mention in mentions))
    if _has_nul(data):
        raise BadExpression("reads text with a NUL character, at which CEL would cut it short")
    result = program(expression).eval(data=data)
    if result.type().name() == "ERROR":
        for mention in mentions:
            if not mention.tested and "not found" in str(result.value()).lower():
                _follow(mention.path, variables)
        raise BadExpression("cannot be worked out on these values")
    return _as_json(result.plain_value())


def select(value: Any, paths: Iterable[Path]) -> Any:
    """As much of a value as the paths lead to."""
    below: dict[str, list[Path]] = {}
    for path in paths:
        if not path or not isinstance(value, Mapping):
            return value
        below.setdefault(path[0], []).append(path[1:])
    return {name: select(value[name], rest) for name, rest in below.items() if name in value}


def compile_with(source: str, variables: Mapping[str, Any]) -> Any:
    """`variables` gives the CEL type of each."""
    try:
        return _environment(variables).compile(source)
    except RuntimeError as error:
        raise BadExpression(f"is not valid CEL: {reason_of(error)}") from None


@cached(LRUCache(64), lambda types: frozenset((name, types[name].name()) for name in types))
def _environment(variables: Mapping[str, Any]) -> Any:
    """Making one costs fifty times what compiling in it does."""
    from cel_expr_python import cel  # Large, and many workflows only name values.
    from cel_expr_python.ext import ext_lists, ext_math, ext_strings

    extensions = [ext_lists.ExtLists(), ext_math.ExtMath(), ext_strings.ExtStrings()]
    return cel.NewEnv(variables=variables, extensions=extensions)


@lru_cache(maxsize=4096)
def program(source: str) -> Any:
    from cel_expr_python import cel

    return compile_with(source, {each.path[0]: cel.Type.DYN for each in scan(source).mentions})


def _follow(path: Path, value: Any) -> Any:
    for depth, step in enumerate(path, 1):
        if not isinstance(value, Mapping) or step not in value:
            raise BadExpression(f"reads `{'.'.join(path[:depth])}`, which is absent")
        value = value[step]
    return value


def _has_nul(data: Any) -> bool:
    return b"\\u0000" in msgspec.json.encode(data).replace(b"\\\\", b"")


def _as_json(value: Any) -> Any:
    match value:
        case dict() if all(isinstance(name, str) for name in value):
            return {name: _as_json(value[name]) for name in sorted(value)}  # CEL keeps no order.
        case list():
            return [_as_json(item) for item in value]
        case datetime():
            return value.isoformat()
        case float() if math.isfinite(value):
            return value
        case None | str() | int():
            return value
    raise BadExpression("gives a value that JSON cannot carry")
