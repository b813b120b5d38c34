"""A unary call as data: its request, how to read the answer, and whether it may be repeated.

Nothing here touches the network. A module for each topic describes its calls, and `Client` and
`AsyncClient` perform them.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from google.protobuf.message import Message

from backstay.client.arguments import build
from backstay.client.mirrors import convert
from backstay.errors import Code

T = TypeVar("T")


@dataclass(frozen=True)
class Call(Generic[T]):
    request: Message  # Its type says which RPC to call.
    read: Callable[[Any], T]
    repeatable: bool = True
    # The refusal that a repeat gets when an earlier attempt worked and its answer was lost.
    # The call then succeeds, and `read` is given None.
    already_done: Code | None = None


@dataclass(frozen=True)
class Page(Generic[T]):
    items: list[T]
    following: "Call[Page[T]] | None"


def deletion(request: Message) -> Call[None]:
    return Call(request, lambda _: None, already_done=Code.NOT_FOUND)


def field_of(name: str) -> Callable[[Any], Any]:
    return lambda response: convert(getattr(response, name))


def listing(
    request_type: type[Message],
    items: str,
    read_item: Callable[[Any], Any] = convert,
    /,
    **arguments: object,
) -> Call[Page[Any]]:
    """An item that is read as None is left out."""

    def page_at(cursor: str | None) -> Call[Page[Any]]:
        return Call(build(request_type, cursor=cursor, **arguments), read)

    def read(response: Any) -> Page[Any]:
        following = page_at(response.next_cursor) if response.next_cursor else None
        return Page(list(filter(None, map(read_item, getattr(response, items)))), following)

    return page_at(None)
