"""From a caller's input to the message that the model gets."""

from typing import Any

import msgspec

from backstay.errors import BackstayError, Code
from backstay.internal.store.v1.log_pb2 import RunStarted
from backstay.shared.budgets import narrow
from backstay.shared.image_references import split_images
from backstay.shared.json_input import parse_json
from backstay.shared.limits import MAX_REQUEST_BYTES
from backstay.shared.pointers import steps_of
from backstay.shared.release import Operation
from backstay.shared.schemas import compiled

DEFAULT_INPUT = {
    "type": "object",
    "properties": {"message": {"type": "string", "minLength": 1}},
    "required": ["message"],
    "additionalProperties": False,
}


def read_input(input_json: bytes) -> Any:
    if len(input_json) > MAX_REQUEST_BYTES:
        message = f"The input is over {MAX_REQUEST_BYTES:,} bytes."
        raise BackstayError(Code.PAYLOAD_TOO_LARGE, message)
    if not input_json:
        raise BackstayError(Code.INVALID_INPUT, "The input is missing.")
    return parse_json(input_json, "The input")


def require_runnable(operation: Operation) -> None:
    if operation.client:
        message = f"{operation.key} is a client operation. Open a client session for it."
        raise BackstayError(Code.INVALID_INPUT, message)


def require_size(operation: Operation, size: int) -> None:
    if size > (most := operation.max_input_bytes):
        message = f"The input is over the {most:,} bytes that {operation.key} allows."
        raise BackstayError(Code.PAYLOAD_TOO_LARGE, message)


def first_event(operation: Operation, value: Any, input_json: bytes) -> RunStarted:
    require_runnable(operation)
    if len(input_json) > operation.max_input_bytes:
        require_size(operation, len(msgspec.json.encode(value)))
    value, image_ids = split_images(operation, value)
    schema = DEFAULT_INPUT if operation.input is None else operation.input
    if mismatch := compiled(schema).mismatch(value):
        message = f"The input does not fit {operation.key}: {mismatch}."
        raise BackstayError(Code.INVALID_INPUT, message)
    if operation.input is None:
        started = RunStarted(image_ids=image_ids, message=value["message"])
    else:
        sendable = _only(value, [steps_of(pointer) for pointer in operation.send])
        message = msgspec.json.encode(sendable).decode()
        started = RunStarted(message=message, input_json=input_json, image_ids=image_ids)
    if operation.budget:
        narrow(started.budget, operation.budget)
    return started


def _only(value: Any, paths: list[list[str]]) -> Any:
    """The parts of a value that some path names, in the shape that they had."""
    if [] in paths:
        return value
    if isinstance(value, list):
        items = {str(index): item for index, item in enumerate(value)}
        kept = _only(items, paths)
        return [kept[index] for index in items if index in kept]
    fields = value if isinstance(value, dict) else {}
    kept = {}
    for name in dict.fromkeys(path[0] for path in paths if path[0] in fields):
        onward = [path[1:] for path in paths if path[0] == name]
        if [] in onward or isinstance(fields[name], dict | list):
            kept[name] = _only(fields[name], onward)
    return kept
