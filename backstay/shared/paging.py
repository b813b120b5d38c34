"""Lists go newest first. Ids rise with time, so a page's last id is the next page's cursor."""

import re
from bisect import bisect_right
from collections.abc import Sequence
from typing import Any

from backstay.errors import BackstayError, Code
from backstay.shared.ids import is_id

_MAX_LIMIT = 100
AFTER_EVERY_ID = "ffffffff-ffff-ffff-ffff-ffffffffffff"


def checked_limit(request: Any, *, default: int) -> int:
    limit: int = request.limit if request.HasField("limit") else default
    if not 1 <= limit <= _MAX_LIMIT:
        raise BackstayError(Code.INVALID_INPUT, f"The limit must be from 1 to {_MAX_LIMIT}.")
    return limit


def checked_cursor(request: Any) -> str:
    cursor: str = request.cursor or AFTER_EVERY_ID
    if not is_id(cursor):
        raise bad_cursor()
    return cursor


def checked_sequence_cursor(request: Any) -> int:
    """For a list that follows a log, oldest first."""
    if not re.fullmatch("[0-9]{0,18}", request.cursor):
        raise bad_cursor()
    return int(request.cursor or 0)


def page_of(names: Sequence[str], request: Any) -> tuple[Sequence[str], str | None]:
    """Those of the sorted names that the request asks for, and the next page's cursor."""
    if request.cursor and not re.fullmatch(r"[\w.:/@+-]+", request.cursor):
        raise bad_cursor()
    start = bisect_right(names, request.cursor)
    end = start + checked_limit(request, default=50)
    return names[start:end], names[end - 1] if end < len(names) else None


def bad_cursor() -> BackstayError:
    return BackstayError(Code.INVALID_INPUT, "The cursor is not one that a page gave.")
