"""The JSON in an A2A data part."""

from typing import Any

from google.protobuf.struct_pb2 import Value

_DEEPEST = 24  # Protobuf takes 100 levels, and needs three for each of an object's.


def fits(value: Any, levels: int = _DEEPEST) -> bool:
    """Whether a data part can hold it exactly."""
    if isinstance(value, dict | list):
        within = value.values() if isinstance(value, dict) else value
        return levels > 0 and all(fits(each, levels - 1) for each in within)
    return not isinstance(value, int) or abs(value) <= 2**53


def plain(data: Value) -> Any:
    """Protobuf holds every number as a double, and whole ones are given back as integers.

    Keys are sorted, since it keeps no order, and equal data has to give equal text.
    """
    match kind := data.WhichOneof("kind"):
        case "struct_value":
            fields = data.struct_value.fields
            return {name: plain(fields[name]) for name in sorted(fields)}
        case "list_value":
            return [plain(each) for each in data.list_value.values]
        case "number_value" if data.number_value.is_integer() and abs(data.number_value) <= 2**53:
            return int(data.number_value)
    return None if kind is None or kind == "null_value" else getattr(data, kind)
