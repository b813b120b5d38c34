"""The business objects that case memory rests on, and whom an adapter is asked about."""

import re
from dataclasses import dataclass

_LONGEST = 200


@dataclass(frozen=True, slots=True)
class ObjectRef:
    """One of the module's own objects. As a source, its kind is `<module>.<kind>`."""

    kind: str
    id: str
    version: str | None = None

    def __post_init__(self) -> None:
        if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_-]{0,63}", self.kind):
            raise ValueError("An object's kind has ASCII letters, digits, - and _, a letter first.")
        _checked(self.id, "An object's id")
        if self.version is not None:
            _checked(self.version, "An object's version")


@dataclass(frozen=True, slots=True)
class Reader:
    """Who would read a memory, and the case that it belongs to."""

    actor_id: str
    tenant: str
    case_id: str
    scopes: frozenset[str] = frozenset()


def checked_case_id(case_id: str) -> str:
    return _checked(case_id, "A case id")


def _checked(value: str, subject: str) -> str:
    if not (isinstance(value, str) and 0 < len(value) <= _LONGEST and value.isprintable()):
        raise ValueError(f"{subject} is one line of text, of 1 to {_LONGEST} characters.")
    return value
