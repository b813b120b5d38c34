"""An answer, whole or as a stream."""

import time
from collections.abc import Iterable, Sequence
from typing import Any, Literal

from backstay.agent.v1.events_pb2 import Usage
from backstay.shared.http_answers import data_frame
from backstay.shared.models.replies import RequestedCall

DONE = b"data: [DONE]\n\n"

_Finish = Literal["stop", "tool_calls"]


class Completion:
    """A stream is `opening`, any number of `text`, and `closing`. Each gives SSE frames."""

    def __init__(self, run_id: str, model: str, *, streams_usage: bool = False) -> None:
        self._head = {"id": f"chatcmpl-{run_id}", "created": int(time.time()), "model": model}
        self._streams_usage = streams_usage

    def whole(
        self, text: str, calls: Sequence[RequestedCall] = (), usage: Usage | None = None
    ) -> dict[str, Any]:
        message: dict[str, Any] = {"role": "assistant", "content": text, "refusal": None}
        if calls:
            message |= {"content": text or None, "tool_calls": [_call(call) for call in calls]}
        choice = _choice(_finish_after(calls), message=message)
        body = {**self._head, "object": "chat.completion", "choices": [choice]}
        return body | {"usage": counts} if (counts := _counts(usage)) else body

    def opening(self) -> bytes:
        return self._delta({"role": "assistant", "content": ""})

    def text(self, text: str) -> bytes:
        return self._delta({"content": text})

    def closing(self, calls: Sequence[RequestedCall] = (), usage: Usage | None = None) -> bytes:
        frames = [
            self._delta({"tool_calls": [{"index": index, **_call(call)}]})
            for index, call in enumerate(calls)
        ]
        frames.append(self._delta({}, _finish_after(calls)))
        if self._streams_usage and (counts := _counts(usage)):
            frames.append(self._chunk(choices=[], usage=counts))
        return b"".join([*frames, DONE])

    def _delta(self, delta: dict[str, Any], finish: _Finish | None = None) -> bytes:
        return self._chunk(choices=[_choice(finish, delta=delta)])

    def _chunk(self, **fields: Any) -> bytes:
        return data_frame({**self._head, "object": "chat.completion.chunk", **fields})


def model_list(names: Iterable[str]) -> dict[str, Any]:
    models = [
        {"id": name, "object": "model", "created": 0, "owned_by": "backstay"} for name in names
    ]
    return {"object": "list", "data": models}


def _choice(finish: _Finish | None, **fields: Any) -> dict[str, Any]:
    return {"index": 0, **fields, "logprobs": None, "finish_reason": finish}


def _finish_after(calls: Sequence[RequestedCall]) -> _Finish:
    return "tool_calls" if calls else "stop"


def _call(call: RequestedCall) -> dict[str, Any]:
    # Arguments that were no object must not parse, or the client would call with none.
    function = {"name": call.name, "arguments": (call.arguments_json or b"{").decode()}
    return {"id": call.provider_id, "type": "function", "function": function}


def _counts(usage: Usage | None) -> dict[str, Any] | None:
    """What is unknown is left out, since it is not zero."""
    if usage is None or not (usage.HasField("input_tokens") and usage.HasField("output_tokens")):
        return None
    counts: dict[str, Any] = {
        "prompt_tokens": usage.input_tokens,
        "completion_tokens": usage.output_tokens,
        "total_tokens": usage.input_tokens + usage.output_tokens,
    }
    if usage.HasField("cached_tokens"):
        counts["prompt_tokens_details"] = {"cached_tokens": usage.cached_tokens}
    if usage.HasField("reasoning_tokens"):
        counts["completion_tokens_details"] = {"reasoning_tokens": usage.reasoning_tokens}
    return counts
