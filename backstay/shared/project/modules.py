"""Finds the project's modules, and gives those in Python and those in YAML one form."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from backstay.sdk.declarations import Declared, DeclaredModule, DeclaredTool
from backstay.shared.project import fields
from backstay.shared.project.documents import read_document
from backstay.shared.project.imports import PACKAGE, import_modules
from backstay.shared.project.problems import Place, Problems
from backstay.shared.release import SYSTEM_MODULE

# A tool's name on the wire is `<module>__<tool>`, which must split in only one way.
module_name = fields.matching(
    rf"(?!{SYSTEM_MODULE}\Z|.*__|.*_\Z)[a-z][a-z0-9_-]*",
    "A module's name has a-z, digits, - and _, starts with a letter, has no __, "
    f"does not end in _, and is not `{SYSTEM_MODULE}`.",
)


@dataclass(frozen=True)
class FoundModule:
    name: str
    place: Place
    tools: list[tuple[DeclaredTool, Place]]
    operations: list[tuple[Any, Any, Place]]  # The name, and the fields.
    context_sources: list[tuple[DeclaredTool, Place]] = field(default_factory=list, kw_only=True)
    adapters: list[tuple[Any, Place]] = field(default_factory=list, kw_only=True)
    knowledge_bases: Sequence[tuple[Any, Any, Place]] = field(default=(), kw_only=True)
    node_types: Sequence[tuple[Any, Any, Place]] = field(default=(), kw_only=True)
    imported_sessions: Sequence[tuple[Any, Any, Place]] = field(default=(), kw_only=True)


def find_modules(directory: Path, problems: Problems) -> tuple[list[FoundModule], bool]:
    """The modules, and whether those are all: a Python file that failed may declare more."""
    files = _scan(directory / PACKAGE, problems)
    scripts = [file for file in files if file.suffix.lower() == ".py"]
    declared, complete = import_modules(directory, scripts, problems)
    found = [_from_python(module, problems) for module in declared]
    documents = [file for file in files if file.suffix.lower() in (".yaml", ".yml")]
    found += [module for file in documents if (module := _from_yaml(file, problems))]

    taken: dict[str, Place] = {}
    for module in found:
        if module_name(module.name, module.place.called(f"The name `{module.name}`")):
            module.place.claim("module", module.name, taken)
    return found, complete


def _scan(folder: Path, problems: Problems) -> list[Path]:
    try:
        return sorted(file for file in folder.iterdir() if not file.name.startswith(("_", ".")))
    except FileNotFoundError:
        return []
    except OSError as error:
        problems.place(folder).report(
            f"This cannot be listed: {error.strerror}. Make it a readable directory."
        )
        return []


def _from_python(module: DeclaredModule, problems: Problems) -> FoundModule:
    return FoundModule(
        module.name,
        problems.place(*module.origin),
        [(tool, problems.place(*tool.origin)) for tool in module.tools],
        _placed(module.operations, problems),
        context_sources=[(each, problems.place(*each.origin)) for each in module.context_sources],
        adapters=[(function, problems.place(*origin)) for function, origin in module.adapters],
        knowledge_bases=_placed(module.knowledge_bases, problems),
        node_types=_placed(module.node_types, problems),
        imported_sessions=_placed(module.imported_sessions, problems),
    )


def _placed(declared: list[Declared], problems: Problems) -> list[tuple[Any, Any, Place]]:
    return [
        (each.name, each.fields, problems.place(*each.origin).called(f"`{each.name}`"))
        for each in declared
    ]


def _from_yaml(file: Path, problems: Problems) -> FoundModule | None:
    document, root = read_document(file, problems)
    if document is None:  # Empty, or all commented out.
        return None
    checks: dict[str, fields.Check[Any]] = {"module": fields.text, "operations": fields.mapping}
    checks["knowledge_bases"] = fields.mapping
    found = fields.read_fields(document, root, checks, required=["module"])
    if "module" not in found:
        return None
    operations = fields.entries(found.get("operations"), root.at("operations"))
    bases = list(fields.entries(found.get("knowledge_bases"), root.at("knowledge_bases")))
    return FoundModule(
        found["module"], root.at("module"), [], list(operations), knowledge_bases=bases
    )
