"""Reads a mapping as a struct, with checks that follow from the struct's annotations."""

from collections.abc import Mapping
from functools import cache
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, TypeVar, Union, get_args, get_origin

import msgspec

from backstay.shared.project import fields
from backstay.shared.project.problems import Place
from backstay.shared.workflows.kinds import kind_of

S = TypeVar("S", bound=msgspec.Struct)
Checks = Mapping[object, fields.Check[Any]]  # By a field's kind, or by its type.

name = fields.matching(
    r"(?!(?:true|false|null|in)\Z)[A-Za-z][A-Za-z0-9_]{0,63}",
    "Write up to 64 ASCII letters, digits and _, starting with a letter, "
    "and not true, false, null or in.",
)
_PLAIN: Checks = {str: fields.text, bool: fields.flag}
_fields_of = cache(msgspec.structs.fields)


def read_struct(kind: type[S], value: Any, place: Place, checks: Checks) -> S | None:
    """None if any field is wrong."""
    if (given := fields.mapping(value, place)) is None:
        return None
    declared = _fields_of(kind)
    by_name = {each.encode_name: _check_for(each.type, checks) for each in declared}
    required = {each.encode_name: None for each in declared if each.required}
    found = fields.read_fields(given, place, by_name, required)
    if found.keys() != {*required, *(key for key, item in given.items() if item is not None)}:
        return None
    return kind(
        **{each.name: found[each.encode_name] for each in declared if each.encode_name in found}
    )


def _check_for(annotation: Any, checks: Checks) -> fields.Check[Any]:
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is tuple:
        return fields.list_of(_check_for(arguments[0], checks))
    if origin is Literal:
        return fields.one_of(*arguments)
    if origin in (Union, UnionType) and NoneType in arguments:
        return _check_for(arguments[0], checks)
    if origin is Annotated:
        base, meta = arguments[:2]
        if kind := kind_of(annotation):
            return checks[kind]
        if base is int:
            return fields.count_up_to(meta.le)
        return _named(_check_for(get_args(base)[1], checks), meta.min_length)
    if known := checks.get(annotation) or _PLAIN.get(annotation):
        return known
    return lambda value, place: read_struct(annotation, value, place, checks)


def _named(check_item: fields.Check[Any], least: int) -> fields.Check[dict[str, Any]]:
    def check(value: Any, place: Place) -> dict[str, Any] | None:
        found = {
            key: name(key, here.beside().called(f"The name `{key}`")) and check_item(item, here)
            for key, item, here in fields.entries(value, place)
        }
        if len(found) < least:
            place.report(f"{place.label} has too few entries. Name at least {least}.")
            return None
        return found if all(found.values()) else None

    return check
