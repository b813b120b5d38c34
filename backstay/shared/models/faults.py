"""From what a server did to a stable code. No message quotes a body or an endpoint."""

import json
import math
import re
import time
from collections.abc import Iterator
from email.utils import mktime_tz, parsedate_tz

from backstay.agent.v1.events_pb2 import Usage
from backstay.errors import Code
from backstay.shared.limits import MAX_ANSWER_BYTES, MIB
from backstay.shared.models.replies import AttemptFailed
from backstay.shared.release import Deployment

MAX_ERROR_BYTES = 64 * 1024

_OVERFLOW = re.compile(
    r"context[ _](length|size|window|limit)|maximum context|max_model_len|maximum model length"
    r"|(prompt|input)( is)? too long|prompt exceeds max|model token limit|range of input length"
    r"|input token count.{0,40}exceeds|reduce the length of the messages",
    re.IGNORECASE,
)
# Only these are searched: other fields may echo the prompt, which can say anything.
_EXPLAINING_FIELDS = ("error", "detail", "message", "msg", "code", "type", "metadata", "raw")

_CUT_SHORT = Code.OUTPUT_TRUNCATED, "stopped at its token limit. Raise `max_tokens`."
_FILTERED = Code.CONTENT_FILTERED, "withheld its answer: a content filter stopped it."
_ABORTED = Code.STREAM_INTERRUPTED, "gave up in the middle of its answer."
_REPORTED = Code.PROVIDER_UNAVAILABLE, "reported an error in place of its answer."
_BAD_ENDINGS = {
    "length": _CUT_SHORT,
    "max_tokens": _CUT_SHORT,
    "model_length": _CUT_SHORT,
    "model_context_window_exceeded": _CUT_SHORT,
    "content_filter": _FILTERED,
    "sensitive": _FILTERED,
    "safety": _FILTERED,
    "network_error": _ABORTED,
    "abort": _ABORTED,
    "insufficient_system_resource": _ABORTED,
    "error": _REPORTED,
}


class Fault(Exception):
    """Why an attempt failed. `predicate` completes the sentence "Deployment 'name' ..."."""

    def __init__(self, code: Code, predicate: str, retry_after: float | None = None) -> None:
        super().__init__(code, predicate)
        self.code = code
        self.predicate = predicate
        self.retry_after = retry_after

    def of_attempt(self, deployment: Deployment, usage: Usage) -> AttemptFailed:
        message = f"Deployment {deployment.name!r} {self.predicate}"
        return AttemptFailed(self.code, message, usage=usage, retry_after=self.retry_after)


def too_large() -> Fault:
    return Fault(Code.OUTPUT_TRUNCATED, f"sent an answer of over {MAX_ANSWER_BYTES // MIB} MiB.")


def silent(seconds: float) -> Fault:
    predicate = f"did not answer within `first_token_seconds` ({seconds:g})."
    return Fault(Code.PROVIDER_UNAVAILABLE, predicate)


def interrupted() -> Fault:
    return Fault(Code.STREAM_INTERRUPTED, "ended its stream before the answer was finished.")


def unreadable() -> Fault:
    return Fault(Code.PROVIDER_UNAVAILABLE, "sent something that is not a chat completion.")


def web_page() -> Fault:
    return Fault(
        Code.PROVIDER_REJECTED,
        "answered with a web page. Check its endpoint, which usually ends in /v1.",
    )


def from_finish_reason(reason: str) -> Fault | None:
    """Servers have many words for a normal ending, so only the bad ones are listed."""
    ending = _BAD_ENDINGS.get(reason.lower())
    return Fault(*ending) if ending else None


def from_stream_error(body: bytes) -> Fault:
    return _overflow(body) or Fault(*_REPORTED)


def from_unreadable(body: bytes) -> Fault:
    """Errors also come as plain text, or in a list."""
    return _overflow(body) or unreadable()


def from_status(deployment: Deployment, status: int, retry_after: str, body: bytes) -> Fault:
    # First, since limits on tokens per minute are worded like overflows.
    if status == 429:
        return Fault(Code.RATE_LIMITED, "is rate limited (HTTP 429).", _seconds(retry_after))
    if overflow := _overflow(body):
        return overflow
    if status == 408 or status >= 500:
        return Fault(Code.PROVIDER_UNAVAILABLE, f"failed (HTTP {status}).", _seconds(retry_after))
    mend = _likely_mend(deployment, status)
    return Fault(Code.PROVIDER_REJECTED, f"refused the request (HTTP {status}). {mend}")


def _likely_mend(deployment: Deployment, status: int) -> str:
    if status < 400:
        return "Redirects are not followed: set its endpoint to the final address."
    if status in (401, 403):
        if deployment.api_key_variable is None:
            return "It has no API key configured, and may need one."
        return f"Check the key in {deployment.api_key_variable}, and that it may use this model."
    if status == 402:
        return "Check the account's balance."
    if status in (404, 405):
        return f"Check the model name {deployment.model!r}, and the endpoint (usually ending /v1)."
    if status == 413:
        return "The request is too large for it: lower `context_tokens`."
    return (
        f"Check the model name {deployment.model!r}, and that the server supports tools, "
        "`stream_options`, `response_format` and the configured `parameters`."
    )


def _overflow(body: bytes) -> Fault | None:
    text = body[:MAX_ERROR_BYTES].decode(errors="replace")
    try:
        explanations = list(_explanations(json.loads(text)))
    except (ValueError, RecursionError):
        explanations = [text]
    if not any(map(_OVERFLOW.search, explanations)):
        return None
    return Fault(
        Code.CONTEXT_OVERFLOW,
        "found the request too long for its model. Check its `context_tokens`.",
    )


def _explanations(error: object) -> Iterator[str]:
    if isinstance(error, str):
        yield error
    elif isinstance(error, list):
        for item in error:
            yield from _explanations(item)
    elif isinstance(error, dict):
        yield from _explanations([error.get(name) for name in _EXPLAINING_FIELDS])


def _seconds(retry_after: str) -> float | None:
    try:
        date = parsedate_tz(retry_after)
        seconds = mktime_tz(date) - time.time() if date else float(retry_after)
    except (ValueError, OverflowError):
        return None
    return max(seconds, 0.0) if math.isfinite(seconds) else None
