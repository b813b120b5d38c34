"""What is known of a value before a run: its type, and how much of it may leave for a provider."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from backstay.shared.project.problems import suggest
from backstay.shared.workflows.expressions import Path

ALL: frozenset[Path] = frozenset([()])
NOTHING: frozenset[Path] = frozenset()

_KINDS = {
    bool: "boolean",
    int: "number",
    float: "number",
    str: "string",
    list: "array",
    dict: "object",
    type(None): "null",
}
_MAX_DEPTH = 8  # A schema may refer to itself.


@dataclass(frozen=True)
class Shape:
    """A JSON Schema, in which a `Shape` may stand for a part. What it leaves unclear is allowed."""

    schema: Any = field(default_factory=dict)
    sendable: frozenset[Path] = ALL  # The paths to the parts that `send` does not hold back.
    definitions: Mapping[str, Any] = field(default_factory=dict)

    @classmethod
    def of_schema(cls, schema: Mapping[str, Any], sendable: frozenset[Path] = ALL) -> "Shape":
        return cls(schema, sendable, schema.get("$defs", {}))

    @classmethod
    def of_literal(cls, value: Any) -> "Shape":
        return cls({} if value is None else {"type": _KINDS[type(value)]})

    @classmethod
    def of_fields(cls, fields: Mapping[str, "Shape"]) -> "Shape":
        paths = frozenset((name, *path) for name in fields for path in fields[name].sendable)
        withheld = any(each.withheld for each in fields.values())
        return cls({"type": "object", "properties": fields}, paths if withheld else ALL)

    @classmethod
    def of_items(cls, item: "Shape") -> "Shape":
        return cls({"type": "array", "items": item}, NOTHING if item.withheld else ALL)

    @classmethod
    def either(cls, shapes: Sequence["Shape"]) -> "Shape":
        if len(shapes) == 1:
            return shapes[0]
        withheld = any(each.withheld for each in shapes)
        return cls({"anyOf": shapes} if shapes else {}, NOTHING if withheld else ALL)

    @property
    def withheld(self) -> bool:
        return () not in self.sendable

    @cached_property
    def kinds(self) -> frozenset[str]:
        """The JSON types that it may have, or none if that is unknown."""
        found = [_kinds_in(each.schema) for each in self._options]
        return frozenset[str]().union(*found) if all(found) else frozenset()

    @cached_property
    def names(self) -> list[str]:
        return [name for each in self._options for name in each.schema.get("properties", ())]

    def at(self, step: str) -> "Shape | None":
        """A field, or an item. None if there is surely no such thing."""
        parts = [each._part(part) for each in self._options for part in _parts(each.schema, step)]
        below = frozenset(path[1:] for path in self.sendable if not path or path[0] == step)
        return replace(Shape.either(parts), sendable=below) if parts else None

    @property
    def item(self) -> "Shape":
        return replace(self.at("0") or Shape(), sendable=NOTHING if self.withheld else ALL)

    def misfits(self, wanted: "Shape", path: Path = ()) -> Iterator[tuple[Path, str]]:
        """Where it surely does not fit, each with the rest of a sentence and a mend."""
        if self.kinds and wanted.kinds and not self.kinds & wanted.kinds:
            needed = _either(wanted.kinds)
            yield path, f"gives {_either(self.kinds)}, where {needed} belongs. Make it {needed}."
        elif len(path) < _MAX_DEPTH and len(wanted._options) == 1:
            schema = wanted._options[0].schema
            if self.kinds == {"array"}:
                yield from self.item.misfits(wanted.item, (*path, "0"))
            strays = []
            for name in self.names:
                part, needed_part = self.at(name), wanted.at(name)
                if part and needed_part:
                    yield from part.misfits(needed_part, (*path, name))
                elif schema.get("additionalProperties") is False:
                    strays.append(name)
            for name in strays:
                mend = suggest(name, wanted.names, f"The fields are {_listed(wanted.names)}.")
                yield (*path, name), f"is not expected. {mend}"
            for name in () if strays else schema.get("required", ()):
                if self.at(name) is None:
                    yield path, f"lacks `{name}`. Add it."

    def no_such(self, step: str) -> str:
        """The mend for a step that `at` refused."""
        if not self.names and "object" not in self.kinds:
            return f"It is {_either(self.kinds)}, so use it whole."
        return suggest(step, self.names, f"Its fields are {_listed(self.names)}.")

    def _part(self, schema: Any) -> "Shape":
        return schema if isinstance(schema, Shape) else Shape(schema, ALL, self.definitions)

    @cached_property
    def _options(self) -> list["Shape"]:
        return list(self._alternatives(_MAX_DEPTH))

    def _alternatives(self, depth: int) -> Iterator["Shape"]:
        schema = self.schema
        if not isinstance(schema, Mapping) or not depth or _UNCLEAR & schema.keys():
            yield Shape()
            return
        branches = [*schema.get("anyOf", ()), *schema.get("oneOf", ())]
        if "$ref" in schema:
            branches.append(self.definitions.get(schema["$ref"].removeprefix("#/$defs/")))
        for branch in branches:
            yield from self._part(branch)._alternatives(depth - 1)
        if not branches or "properties" in schema:
            yield self


_UNCLEAR = {"allOf", "$dynamicRef", "dependentSchemas", "if", "patternProperties", "prefixItems"}


def _kinds_in(schema: Mapping[str, Any]) -> set[str]:
    declared = schema.get("type") or [_KINDS[type(each)] for each in schema.get("enum", ())]
    names = [declared] if isinstance(declared, str) else declared
    return {"number" if name == "integer" else name for name in names}


def _parts(schema: Mapping[str, Any], step: str) -> Iterator[Any]:
    kinds = _kinds_in(schema) or {"object", "array"}
    if step.isdigit() and kinds & {"array", "string"}:
        yield schema.get("items", {})
    if "object" in kinds:
        # A name that is missing from `properties` is taken for a slip, unless others are invited.
        others = schema.get("additionalProperties", "properties" not in schema)
        if (part := schema.get("properties", {}).get(step, others)) is not False:
            yield part
        elif step in schema.get("required", ()):
            yield {}


def _either(kinds: frozenset[str]) -> str:
    articles = {"array": "an ", "object": "an ", "null": ""}
    return " or ".join(articles.get(kind, "a ") + kind for kind in sorted(kinds))


def _listed(names: Sequence[str]) -> str:
    return ", ".join(dict.fromkeys(names)) or "none"
