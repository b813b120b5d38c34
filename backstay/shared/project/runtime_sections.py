"""What the `documents` and `speech` sections of `backstay.yaml` have in common."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from backstay.shared.project import egress, fields
from backstay.shared.project.config import Config
from backstay.shared.project.problems import Place
from backstay.shared.release import JsonSchema, Operation
from backstay.shared.runtimes.model_names import LocalModel

_SOURCE = {
    "type": "object",
    "properties": {"artifactId": {"type": "string", "maxLength": 100}},
    "required": ["artifactId"],
    "additionalProperties": False,
}
_ADJUSTABLE: dict[str, fields.Check[Any]] = {
    "description": fields.text,
    "permission": fields.word,
    **fields.ACCESS,
    "timeout_seconds": fields.seconds,
    "classification": fields.one_of("public", "internal", "sensitive"),
    "data_policy": egress.data_policy,
}
_model_name = fields.matching(
    r"(\.\.?)?/.+|\w[\w.-]*/\w[\w./-]*",
    "Write a name on huggingface.co, such as owner/model, or a folder that starts with / or ./",
)


def source_input(**more: JsonSchema) -> JsonSchema:
    """`{"source": {"artifactId": ...}}`, with some optional properties."""
    return {
        "type": "object",
        "properties": {"source": _SOURCE, **more},
        "required": ["source"],
        "additionalProperties": False,
    }


def built_in(key: str, **declared: Any) -> Operation:
    """The first part of the key names the runtime, and its engine unless `engine` does."""
    runtime = key.partition(".")[0]
    defaults: dict[str, Any] = {"permission": key, "instructions": "", "route": ""}
    defaults |= {"engine": runtime, "timeout_seconds": 3600, "output": {"type": "object"}}
    return Operation(key=key, runtime=runtime, **defaults | declared)


@dataclass(frozen=True)
class Section:
    given: dict[str, Any]  # With its variables filled in.
    place: Place
    config: Config
    directory: Path

    @classmethod
    def named(cls, name: str, config: Config, directory: Path) -> "Section":
        value, place = config.runtime_sections[name]
        return cls(config.variables.substitute(value, place), place, config, directory)

    def read(self, checks: Mapping[str, fields.Check[Any]]) -> dict[str, Any]:
        """The fields that are present and right, but for `operations`."""
        found = fields.read_fields(
            self.given, self.place, {**checks, "operations": fields.anything}
        )
        found.pop("operations", None)
        return found

    def model(self, fetcher: str) -> fields.Check[LocalModel]:
        """A folder is not looked at, since only the service that loads it need have it."""

        def check(value: Any, place: Place) -> LocalModel | None:
            if (name := _model_name(value, place)) and name.startswith("."):
                name = str((self.directory / name).resolve())
            return LocalModel(name, fetcher) if name else None

        return check

    def adjusted(self, operations: Iterable[Operation]) -> dict[str, Operation]:
        """By key, with what the section's `operations` says of each."""
        found = {operation.key: operation for operation in operations}
        check_key = fields.reference("operation", found, f"They are {', '.join(found)}.")
        named = fields.entries(self.given.get("operations"), self.place.at("operations"))
        for key, given, place in named:
            if check_key(key, place.beside()):
                found[key] = replace(found[key], **fields.read_fields(given, place, _ADJUSTABLE))
        return found
