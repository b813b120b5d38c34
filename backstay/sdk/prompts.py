"""What a `prepare` hook gives, and how hooks and tools name their sources."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from datetime import datetime
from typing import Any

from backstay.sdk.memory import checked_case_id

_LONGEST = {"id": 100, "title": 500, "url": 2000, "locator": 500, "kind": 130, "version": 200}
_MOST_SOURCES = 100


@dataclass(frozen=True, slots=True)
class Source:
    """Something that an answer may rest on. The model cites it as `[id]`.

    Args:
        url: An http(s) address, for the caller. The model is not shown it.
        locator: A place within the source, such as "page 4".
        kind: Makes it an object that can be forgotten, of the kind `<module>.<kind>` and this id.
        version: That object's, if it has versions.
        expires_at: When that object leaves every context by itself.
    """

    id: str
    title: str
    url: str | None = None
    locator: str | None = None
    _: KW_ONLY
    kind: str | None = None
    version: str | None = None
    expires_at: datetime | None = None

    def __post_init__(self) -> None:
        for name, longest in _LONGEST.items():
            value = getattr(self, name)
            if value is None and name not in ("id", "title"):
                continue
            if not (isinstance(value, str) and 0 < len(value) <= longest):
                raise ValueError(f"A source's {name} is text of 1 to {longest} characters.")
        if not self.id.isprintable() or set(self.id) & set("[],"):
            raise ValueError("A source's id is one line, without square brackets or commas.")
        if self.url and not self.url.lower().startswith(("https://", "http://")):
            raise ValueError("A source's url starts with https:// or http://.")
        if self.kind is None:
            if self.version or self.expires_at:
                raise ValueError("A source with a version or an expiry needs a kind.")
        elif not re.fullmatch(r"([\w-]+\.)?[A-Za-z][\w-]{0,63}", self.kind, re.ASCII):
            raise ValueError("A source's kind has ASCII letters, digits, - and _, a letter first.")
        if self.version and not self.version.isprintable():
            raise ValueError("A source's version is one line.")
        if self.expires_at is not None and self.expires_at.utcoffset() is None:
            raise ValueError("A source's expires_at is a datetime with a time zone.")


@dataclass(frozen=True, slots=True)
class Sourced:
    """A tool's result, with the sources that it came from."""

    value: Any
    sources: Sequence[Source]

    def __post_init__(self) -> None:
        object.__setattr__(self, "sources", _checked(self.sources))


@dataclass(frozen=True, slots=True)
class ContextItem:
    """What a context source adds to a run. A `source` without a kind takes the function's key."""

    text: str
    source: Source

    def __post_init__(self) -> None:
        if not (isinstance(self.text, str) and isinstance(self.source, Source)):
            raise TypeError("A ContextItem has a text and a Source.")


@dataclass(frozen=True, slots=True, kw_only=True)
class Prepared:
    """What a `prepare` hook made of a run's input. None of it is read as a template.

    Args:
        instructions: Takes the place of the operation's.
        prompt: Takes the place of the operation's, or of the user's message.
        variables: JSON values for the operation's templates, beside `input`.
        sources: What the model may cite.
        case_id: The business case that the run is about. Without one it has no case memory.
    """

    instructions: str | None = None
    prompt: str | None = None
    variables: Mapping[str, Any] = field(default_factory=dict)
    sources: Sequence[Source] = ()
    case_id: str | None = None

    def __post_init__(self) -> None:
        if not all(isinstance(text, str | None) for text in (self.instructions, self.prompt)):
            raise TypeError("`instructions` and `prompt` are text.")
        if self.case_id is not None:
            checked_case_id(self.case_id)
        if "input" in self.variables:
            raise ValueError("The variable `input` is the run's input. Choose another name.")
        object.__setattr__(self, "sources", _checked(self.sources))


def _checked(sources: Sequence[Source]) -> tuple[Source, ...]:
    sources = tuple(sources)
    if len(sources) > _MOST_SOURCES or not all(isinstance(each, Source) for each in sources):
        raise ValueError(f"`sources` is a list of at most {_MOST_SOURCES} `Source` objects.")
    return sources
