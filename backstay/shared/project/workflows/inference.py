"""Types one expression or template, given the shapes of what it may name."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from backstay.shared.project.problems import Place, suggest
from backstay.shared.project.workflows.shapes import ALL, NOTHING, Shape
from backstay.shared.release import is_template
from backstay.shared.workflows import expressions
from backstay.shared.workflows.expressions import BadExpression, Mention, Path

_QUOTE = "Text in CEL takes quotes of its own, as in \"'some text'\"."
_RESULTS = {
    "BOOL": "boolean",
    **dict.fromkeys(("INT", "UINT", "DOUBLE"), "number"),
    **dict.fromkeys(("STRING", "TIMESTAMP"), "string"),
    "LIST": "array",
    "MAP": "object",
}


class Mistake(Exception):
    """The rest of a sentence about an expression or a template, and the mend."""


@dataclass(frozen=True)
class Names:
    """What one node can see."""

    variables: Mapping[str, Shape]
    node: Callable[[str], Shape]  # Raises `Mistake`.
    # Whether `input` is the run's own, from which a model node gets only what `send` allows.
    input_is_filtered: bool = True

    def shape_of(self, path: Path, mend: str = "") -> Shape:
        if path == ("nodes",):
            raise Mistake("uses all of `nodes`. Name one, as in `nodes.NAME`.")
        if path[0] == "nodes":
            shape, known = self.node(path[1]), 2
        elif path[0] in self.variables:
            shape, known = self.variables[path[0]], 1
        else:
            names = [*self.variables, "nodes"]
            mend = suggest(path[0], names, f"The names here are {', '.join(names)}. {mend}")
            raise Mistake(f"uses `{path[0]}`, which is undefined. {mend}")
        for depth, step in enumerate(path[known:], known):
            if (part := shape.at(step)) is None:
                whole = ".".join(path[:depth])
                raise Mistake(f"uses `{step}`, which `{whole}` lacks. {shape.no_such(step)}")
            shape = part
        return shape


def check_template(source: str, names: Names, place: Place, *, sent: bool) -> None:
    if not is_template(source):
        return
    from backstay.shared import templates  # Jinja2 is imported only if a project uses it.

    try:
        for path in templates.paths_in(source):
            shape = names.shape_of(path)
            filtered = path[0] == "input" and names.input_is_filtered and shape.sendable
            if sent and shape.withheld and not filtered:
                raise Mistake(
                    f"uses `{'.'.join(path)}`, which holds input that may not leave. "
                    "Add a pointer to that input to the operation's `send`."
                )
    except templates.BadTemplate as mistake:
        place.report(f"{place.label} {mistake}.")
    except Mistake as mistake:
        place.report(f"{place.label} {mistake}")


def infer(value: Any, names: Names, place: Place) -> Shape:
    if isinstance(value, dict):
        return Shape.of_fields(
            {
                name: infer(part, names, place.at(name).called(f"`{name}` in {place.label}"))
                for name, part in value.items()
            }
        )
    if isinstance(value, list):
        items = [infer(part, names, place.at(index)) for index, part in enumerate(value)]
        return Shape.of_items(Shape.either(items))
    if not isinstance(value, str):
        return Shape.of_literal(value)
    try:
        return _infer_cel(value, names)
    except Mistake as mistake:
        place.report(f"{place.label} {mistake}")
        return Shape()


def _infer_cel(source: str, names: Names) -> Shape:
    mentions, bound, plain = expressions.scan(source)
    if plain:
        return names.shape_of(plain, _QUOTE)
    if hidden := sorted(bound & {*names.variables, "nodes"}):
        raise Mistake(f"hides `{hidden[0]}` in a macro. Give the macro's variable another name.")
    try:
        expressions.program(source)
    except BadExpression as mistake:
        mend = "Write it without {{ }}." if "{{" in source else f"Correct it. {_QUOTE}"
        raise Mistake(f"{mistake}. {mend}") from None
    shapes = {mention: names.shape_of(mention.path, _QUOTE) for mention in mentions}
    try:
        result = _typed(source, shapes).partition("<")[0]
    except BadExpression as mistake:
        raise Mistake(f"{mistake}. Convert a value, with string(), int() or double().") from None
    if result in ("BYTES", "DURATION", "TYPE"):
        raise Mistake("gives a value that JSON cannot carry. Convert it with string().")
    withheld = any(shape.withheld for shape in shapes.values())
    schema = {"type": _RESULTS[result]} if result in _RESULTS else {}
    return Shape(schema, NOTHING if withheld else ALL)


def _typed(source: str, shapes: Mapping[Mention, Shape]) -> str:
    """The name of the result's type.

    CEL has no records outside protobuf, so each path is replaced by a variable of the path's type.
    """
    from cel_expr_python import cel

    types, numbers = {}, []
    for place, mention in enumerate(reversed(list(shapes))):
        variable = f"_at{place}"
        source = source[: mention.start] + variable + source[mention.end :]
        types[variable] = cel.Type.BOOL if mention.tested else _cel_type(shapes[mention])
        if not mention.tested and shapes[mention].kinds == {"number"}:
            numbers.append(variable)
    result = expressions.compile_with(source, types).return_type().name()
    for variable in numbers:  # JSON does not say which of the two a number is, so either will do.
        try:
            expressions.compile_with(source, types | {variable: cel.Type.INT})
        except BadExpression:
            expressions.compile_with(source, types | {variable: cel.Type.DOUBLE})
    return str(result)


def _cel_type(shape: Shape) -> Any:
    from cel_expr_python import cel

    types = {
        "string": cel.Type.STRING,
        "boolean": cel.Type.BOOL,
        "array": cel.Type.List(cel.Type.STRING if shape.item.kinds == {"string"} else cel.Type.DYN),
        "object": cel.Type.Map(cel.Type.STRING, cel.Type.DYN),
    }
    return types.get(min(shape.kinds), cel.Type.DYN) if len(shape.kinds) == 1 else cel.Type.DYN
