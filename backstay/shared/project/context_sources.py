"""The project's context sources, and how operations refer to them."""

from typing import Any

from backstay.sdk.declarations import DeclaredTool
from backstay.shared.project import egress, fields
from backstay.shared.project.problems import Place
from backstay.shared.project.prompts import Hook, takes
from backstay.shared.release import Tool

_source_name = fields.matching(
    "[A-Za-z][A-Za-z0-9_]{0,63}",
    "A context source is a function named with up to 64 ASCII letters, digits and _, "
    "starting with a letter.",
)
_CHECKS: dict[str, fields.Check[Any]] = {
    "permission": fields.word,
    **fields.ACCESS,
    "network": egress.allowlist,
    "timeout_seconds": fields.seconds,
}


class ContextSources:
    def __init__(self) -> None:
        self.declared: dict[str, Tool] = {}
        self.hooks: dict[str, Hook] = {}
        # These hold broken ones too, so that the operations that list them are not blamed.
        self._places: dict[str, Place] = {}
        self._functions: dict[str, Any] = {}

    def add(self, module: str, source: DeclaredTool, place: Place) -> None:
        function = source.function
        name = getattr(function, "__name__", type(function).__name__)
        key = f"{module}.{name}"
        self._functions[key] = function
        place.claim("context source", key, self._places)
        _source_name(name, place.at("name").called(f"The name `{name}`"))
        options: dict[str, Any] = {"permission": key}
        options |= fields.read_fields(
            source.fields, place.called(f"`{key}`"), _CHECKS, ["timeout_seconds"]
        )
        if not (takes(function, 1) or takes(function, 2)):
            place.report(
                f"`{key}` is not a function of the input. Have it take `(input)` or "
                "`(input, context)`."
            )
            return
        self.hooks[key] = Hook.of(function)
        self.declared[key] = Tool(key=key, kind="query", description="", parameters={}, **options)

    def reference(self, *, complete: bool) -> fields.Check[str]:
        by_key = fields.reference(
            "context source",
            self._places if complete else None,
            "Write its key, as in module.name.",
        )

        def check(value: Any, place: Place) -> str | None:
            if not callable(value):
                return by_key(value, place)
            keys = [key for key, function in self._functions.items() if function == value]
            name = getattr(value, "__name__", type(value).__name__)
            if len(keys) == 1:
                return keys[0]
            if keys:
                place.report(f"`{name}` belongs to several modules. Write {' or '.join(keys)}.")
            elif complete:
                place.report(f"`{name}` is not a context source. Put @module.context_source on it.")
            return None

        return check
