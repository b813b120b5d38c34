"""The function with which a module vouches for its objects."""

from collections.abc import Sequence
from typing import Any

from backstay.shared.project.problems import Place
from backstay.shared.project.prompts import Hook, takes


def read_adapter(declared: Sequence[tuple[Any, Place]]) -> Hook | None:
    for _, place in declared[1:]:
        place.report("A module has one adapter. Tell its objects apart by their `kind`.")
    for function, place in declared[:1]:
        if callable(function) and takes(function, 2):
            return Hook.of(function)
        place.report("An adapter is a function of `(object, reader)`. Give it those parameters.")
    return None
