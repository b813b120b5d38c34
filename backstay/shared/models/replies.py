"""What an attempt ends in. No vendor's shape goes beyond these."""

from dataclasses import dataclass

from backstay.agent.v1 import events_pb2
from backstay.errors import BackstayError


@dataclass(frozen=True, slots=True)
class RequestedCall:
    # As the model gave them, so either may be empty.
    name: str
    provider_id: str
    # A JSON object within MAX_JSON_DEPTH, or None when the model wrote anything else.
    arguments_json: bytes | None


@dataclass(frozen=True, slots=True)
class Reply:
    text: str
    calls: list[RequestedCall]
    # Opaque, and only present with calls: give it to `assistant_message` with them, in order.
    reasoning_json: bytes | None
    usage: events_pb2.Usage


class AttemptFailed(BackstayError):
    """`retryable` says whether another attempt may help, and `retry_after` in how many seconds."""

    def __init__(
        self,
        code: str,
        message: str,
        *,
        usage: events_pb2.Usage,
        retry_after: float | None = None,
    ) -> None:
        super().__init__(code, message)
        self.usage = usage
        self.retry_after = retry_after
