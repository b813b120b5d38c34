"""Token counts as a server reports them. What it does not report is unknown, not zero."""

from typing import Any

from backstay.agent.v1 import events_pb2

# Our name, the object inside `usage` that holds the count (if any), and its name there.
_COUNTS = (
    ("input_tokens", None, "prompt_tokens"),
    ("output_tokens", None, "completion_tokens"),
    ("cached_tokens", None, "cached_tokens"),
    ("cached_tokens", None, "prompt_cache_hit_tokens"),
    ("cached_tokens", "prompt_tokens_details", "cached_tokens"),
    ("reasoning_tokens", "completion_tokens_details", "reasoning_tokens"),
)


class ReportedUsage:
    """The last value of each count wins, since some servers send running totals."""

    def __init__(self) -> None:
        self._counts: dict[str, Any] = {}

    def add(self, usage: object) -> None:
        if not isinstance(usage, dict):
            return
        for ours, inside, theirs in _COUNTS:
            holder = usage.get(inside) if inside else usage
            if isinstance(holder, dict) and (count := holder.get(theirs)) is not None:
                self._counts[ours] = count

    def to_message(self) -> events_pb2.Usage:
        counts: dict[str, Any] = {
            name: count
            for name, count in self._counts.items()
            if type(count) is int and 0 <= count < 2**32
        }
        if not counts:
            return events_pb2.Usage(source=events_pb2.USAGE_SOURCE_UNKNOWN)
        return events_pb2.Usage(source=events_pb2.USAGE_SOURCE_PROVIDER_REPORTED, **counts)
