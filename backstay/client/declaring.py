"""How a call that is declared once becomes a method of each client, with that client's types."""

import inspect
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Coroutine, Generator, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Generic, ParamSpec, TypeVar, overload

from backstay.client.calls import Call, Page
from backstay.client.speech import Duplex

if TYPE_CHECKING:
    from backstay.client.asynchronous import AsyncClient
    from backstay.client.blocking import Client

P = ParamSpec("P")
T = TypeVar("T")
ClientClass = TypeVar("ClientClass", bound=type)
MakeMethod = Callable[[Any], Callable[..., Any]]

# `performing` puts a function in the place of each declaration. Type checkers cannot see that, so
# `__get__` tells them what it is.


@dataclass(frozen=True)
class Unary(Generic[P, T]):
    describe: Callable[P, Call[T]]

    if TYPE_CHECKING:

        @overload
        def __get__(self, client: Client, owner: type) -> Callable[P, T]: ...
        @overload
        def __get__(
            self, client: AsyncClient, owner: type
        ) -> Callable[P, Coroutine[Any, Any, T]]: ...
        @overload
        def __get__(self, client: None, owner: type) -> Callable[..., Any]: ...
        def __get__(self, client: object, owner: type) -> object: ...


@dataclass(frozen=True)
class Paged(Generic[P, T]):
    describe: Callable[P, Call[Page[T]]]

    if TYPE_CHECKING:

        @overload
        def __get__(self, client: Client, owner: type) -> Callable[P, Iterator[T]]: ...
        @overload
        def __get__(self, client: AsyncClient, owner: type) -> Callable[P, AsyncIterator[T]]: ...
        @overload
        def __get__(self, client: None, owner: type) -> Callable[..., Any]: ...
        def __get__(self, client: object, owner: type) -> object: ...


@dataclass(frozen=True)
class Exchange(Generic[P, T]):
    describe: Callable[P, Duplex[T]]

    if TYPE_CHECKING:

        @overload
        def __get__(self, client: Client, owner: type) -> Callable[P, Generator[T, None, None]]: ...
        @overload
        def __get__(
            self, client: AsyncClient, owner: type
        ) -> Callable[P, AsyncGenerator[T, None]]: ...
        @overload
        def __get__(self, client: None, owner: type) -> Callable[..., Any]: ...
        def __get__(self, client: object, owner: type) -> object: ...


def performing(
    *, unary: MakeMethod, paged: MakeMethod, exchange: MakeMethod
) -> Callable[[ClientClass], ClientClass]:
    """Gives a client a method for each declaration that it inherits."""
    makers = {Unary: unary, Paged: paged, Exchange: exchange}

    def add_methods(client: ClientClass) -> ClientClass:
        for name, declared in inspect.getmembers(client):
            if make := makers.get(type(declared)):
                setattr(client, name, _named_after(declared.describe, make(declared.describe)))
        return client

    return add_methods


def _named_after(describe: Callable[..., Any], method: Callable[..., Any]) -> Callable[..., Any]:
    """Gives a method the name, docstring and parameters of the function behind it."""
    this = inspect.Parameter("self", inspect.Parameter.POSITIONAL_ONLY)
    parameters = inspect.signature(describe).parameters.values()
    method.__name__ = method.__qualname__ = describe.__name__
    method.__doc__ = describe.__doc__
    method.__dict__["__signature__"] = inspect.Signature([this, *parameters])
    return method
