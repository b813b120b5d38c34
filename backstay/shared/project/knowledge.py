"""A project's knowledge bases, and how operations refer to them."""

from collections.abc import Mapping
from typing import Any

from backstay.shared.project import fields
from backstay.shared.project.modules import FoundModule
from backstay.shared.project.problems import Place
from backstay.shared.release import SEARCH_KNOWLEDGE, KnowledgeBase, Operation

_CHECKS: dict[str, fields.Check[Any]] = {
    "description": fields.text,
    "permission": fields.word,
    "manage_permission": fields.word,
    **fields.ACCESS,
    "classification": fields.one_of("public", "internal", "sensitive"),
}


def read_knowledge_bases(modules: list[FoundModule]) -> dict[str, KnowledgeBase]:
    bases = {}
    taken: dict[str, Place] = {}
    for module in modules:
        for name, given, place in module.knowledge_bases:
            key = f"{module.name}.{name}"
            fields.plain_name(name, place.beside().called(f"The name `{name}`"))
            place.claim("knowledge base", key, taken)
            defaults: dict[str, Any] = {
                "permission": f"{key}.read",
                "manage_permission": f"{key}.manage",
            }
            found = fields.read_fields(given, place, _CHECKS)
            bases[key] = KnowledgeBase(key=key, **defaults | found)
    return bases


def check_knowledge(
    operation: Operation, bases: Mapping[str, KnowledgeBase], place: Place, *, complete: bool
) -> None:
    """Unless all files ran, a key may just not be known."""
    mend = "Write its key, as in module.name."
    check_key = fields.reference("knowledge base", bases if complete else None, mend)
    for index, key in enumerate(operation.knowledge):
        base = bases.get(check_key(key, place.at("knowledge").at(index)) or "")
        if base and not base.serves(operation):
            place.at("knowledge").at(index).report(
                f"`{key}` is sensitive, and `{operation.key}` is not. "
                "Set the operation's `classification` to sensitive."
            )
    if SEARCH_KNOWLEDGE in operation.tools and not operation.knowledge:
        place.at("tools").report(
            f"`{SEARCH_KNOWLEDGE}` has nothing to search. List some bases in `knowledge`."
        )
    if operation.knowledge and not (operation.retrieve or SEARCH_KNOWLEDGE in operation.tools):
        place.at("retrieve").report(
            f"Without `retrieve`, nothing uses `knowledge`. Add `{SEARCH_KNOWLEDGE}` to `tools`."
        )
