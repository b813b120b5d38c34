"""CEL conditions over a tool's arguments."""

import re
from functools import lru_cache
from typing import Any

import msgspec

from backstay.shared.release import JsonSchema


class BadCondition(Exception):
    pass


def compile_condition(expression: str, parameters: JsonSchema) -> Any:
    properties = parameters.get("properties", {})
    kinds = tuple((name, str(schema.get("type"))) for name, schema in properties.items())
    return _compile(expression, kinds)


def is_surely_false(expression: str, parameters: JsonSchema, arguments_json: bytes) -> bool:
    """A condition that cannot be worked out, as when it reads a missing field, is not false."""
    if b"\\u0000" in arguments_json:  # The evaluator would read a string only up to its NUL.
        return False
    arguments = msgspec.json.decode(arguments_json)
    return compile_condition(expression, parameters).eval(data=arguments).value() is False


def reason_of(error: RuntimeError) -> str:
    """What the compiler objects to, without its position and its excerpt."""
    return re.sub(r"^.*?<input>:\S+ | \(in container.*", "", str(error).partition("\n")[0])


@lru_cache(maxsize=1024)
def _compile(expression: str, kinds: tuple[tuple[str, str], ...]) -> Any:
    from cel_expr_python import cel  # Large, and most projects have no condition.

    # Numbers stay dynamic, or `amount > 100` would have to be written `amount > 100.0`.
    types = {"string": cel.Type.STRING, "boolean": cel.Type.BOOL}
    variables = {name: types.get(kind, cel.Type.DYN) for name, kind in kinds}
    try:
        compiled = cel.NewEnv(variables=variables).compile(expression)
    except RuntimeError as error:
        raise BadCondition(reason_of(error)) from None
    if compiled.return_type() not in (cel.Type.BOOL, cel.Type.DYN):
        raise BadCondition("it gives neither true nor false")
    return compiled
