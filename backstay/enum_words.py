"""How a proto enum's values are spelt outside gRPC, by the gateway and the client alike."""

import re
from functools import cache
from typing import Any


@cache
def enum_words(enum: Any) -> dict[int, str]:
    """`RUN_STATUS_AWAITING_APPROVAL` is `awaiting-approval`. The zero value has no word."""
    prefix = re.sub("(?<!^)(?=[A-Z])", "_", enum.name).upper() + "_"
    return {
        value.number: value.name.removeprefix(prefix).lower().replace("_", "-")
        for value in enum.values
        if value.number
    }
