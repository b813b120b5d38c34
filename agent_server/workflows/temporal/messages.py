"""All that Temporal is told, and so all that its history holds: ids, counts and pauses."""

import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import msgspec
from msgspec import Struct
from temporalio.api.common.v1 import Payload
from temporalio.converter import (
    BinaryNullPayloadConverter,
    CompositePayloadConverter,
    DataConverter,
    EncodingPayloadConverter,
)
from temporalio.exceptions import ApplicationError

from backstay.shared.failures import as_told
from backstay.shared.workflows.graph import Graph
from backstay.shared.workflows.interpreter import Request, State
from backstay.shared.workflows.messages import Done, Failed

# Temporal takes 2 MiB in a payload, and a run that continues as new carries two of these.
MOST_BYTES = 768 * 1024
_PLAIN_BYTES = 64 * 1024


class Held(Struct):
    """The signal that a run's holder sends when it gets the lease, and whenever there is news."""

    epoch: int
    queue: str  # The holder's own.
    state: State
    heard: int  # The sequence up to which `news` is complete.
    news: dict[str, int]  # By open execution that has waited: when a wait of its last ended, or 0.


class Course(Struct):
    """What a Temporal workflow begins with, at first and when it continues as new."""

    session_id: str
    run_id: str
    shape: Graph
    held: Held | None = None
    waiting: dict[str, int] = {}  # The news that each had when it began to wait.


class Perform(Struct):
    run_id: str
    epoch: int
    request: Request


class Park(Struct):
    run_id: str
    epoch: int
    heard: int


class Tick(Struct):
    session_id: str
    run_id: str


class Time(Struct, omit_defaults=True):
    ending: str = ""
    due_seconds: float | None = None


class Waiting(Struct, tag=True):
    news: int


class Dropped(Struct, tag=True):
    """The log has no use for it now: its lease is over, or a failure has made it needless."""


class Answer(Struct):
    outcome: Done | Failed | Waiting | Dropped


@contextmanager
def only_codes() -> Iterator[None]:
    """An activity's exception goes into the history, text and all."""
    try:
        yield
    except Exception as failure:
        raise ApplicationError(as_told(failure, "an activity failed").code) from None


def to_payload(value: Any) -> Payload:
    data, metadata = msgspec.json.encode(value), {"encoding": b"json/plain"}
    if len(data) > _PLAIN_BYTES:
        data, metadata["compression"] = zlib.compress(data), b"zlib"
    return Payload(metadata=metadata, data=data)


class _Structs(EncodingPayloadConverter):
    @property
    def encoding(self) -> str:
        return "json/plain"

    def to_payload(self, value: Any) -> Payload:
        return to_payload(value)

    def from_payload(self, payload: Payload, type_hint: type | None = None) -> Any:
        data = zlib.decompress(payload.data) if "compression" in payload.metadata else payload.data
        return msgspec.json.decode(data, type=type_hint or Any)


class _Payloads(CompositePayloadConverter):
    def __init__(self) -> None:
        super().__init__(BinaryNullPayloadConverter(), _Structs())


CONVERTER = DataConverter(payload_converter_class=_Payloads)
