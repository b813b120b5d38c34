"""What the fields of a node are, as its annotations in `graph` say."""

from functools import cache
from typing import Any, get_args

import msgspec

from backstay.shared.workflows.graph import AnyNode, Node

NODE_TYPES: dict[str, type[Node]] = {
    str(each.__struct_config__.tag): each for each in get_args(AnyNode)
}


def kind_of(annotation: Any) -> str | None:
    """Such as `template` or `route`: of the field, or else of its items."""
    if isinstance(annotation, msgspec.Meta):
        return (annotation.extra or {}).get("kind")
    return next(filter(None, map(kind_of, get_args(annotation))), None)


@cache
def fields_of_kind(node_type: type[Node], *kinds: str) -> tuple[str, ...]:
    fields = msgspec.structs.fields(node_type)
    return tuple(each.name for each in fields if kind_of(each.type) in kinds)


def written_name(node_type: type[Node], field: str) -> str:
    return node_type.__struct_encode_fields__[node_type.__struct_fields__.index(field)]
