"""The parts that requests for records and totals share."""

from datetime import UTC, datetime
from typing import Any, TypeVar

import msgspec
from cryptography.exceptions import InvalidTag

from backstay.errors import BackstayError, Code
from backstay.shared.paging import bad_cursor
from backstay.shared.storage.keyring import Keyring

T = TypeVar("T")

_ALL_TIME = {"since": datetime(1970, 1, 1, tzinfo=UTC), "until": datetime(9999, 1, 1, tzinfo=UTC)}


class Cursors:
    """A cursor is sealed, and fits only the kind of request and the tenant that it is for."""

    def __init__(self, keyring: Keyring) -> None:
        self._keyring = keyring

    def write(self, request: Any, place: object) -> str:
        return self._keyring.seal(msgspec.msgpack.encode(place), *_purpose(request)).hex()

    def read(self, request: Any, kind: type[T]) -> T | None:
        if not request.cursor:
            return None
        try:
            opened = self._keyring.open(bytes.fromhex(request.cursor), *_purpose(request))
        except (ValueError, InvalidTag, BackstayError):
            raise bad_cursor() from None
        return msgspec.msgpack.decode(opened, type=kind)


def _purpose(request: Any) -> tuple[str, str]:
    return f"cursor of {request.tenant}", request.DESCRIPTOR.name


def checked_span(request: Any) -> tuple[datetime, datetime]:
    try:
        since, until = (
            getattr(request, name).ToDatetime(UTC) if request.HasField(name) else default
            for name, default in _ALL_TIME.items()
        )
    except ValueError:
        raise BackstayError(Code.INVALID_INPUT, "`since` or `until` is not a time.") from None
    return since, until


def checked_word(request: Any, name: str) -> str:
    word: str = getattr(request, name)
    if not word.isprintable():
        raise BackstayError(Code.INVALID_INPUT, "A filter may hold only printable characters.")
    return word
