"""The operations that the caller may run."""

import json
from typing import Any

from backstay.agent.v1 import operations_pb2
from backstay.client.arguments import build
from backstay.client.calls import Call, Page, listing
from backstay.client.mirrors import convert, mirrors


@mirrors(operations_pb2.Operation)
class OperationInfo:
    """`takes_message` and `gives_text` say whether its input and its output are the defaults."""

    operation_key: str
    description: str
    input_schema_json: bytes
    output_schema_json: bytes
    takes_message: bool
    gives_text: bool
    max_images: int
    is_direct_tool: bool
    has_effects: bool
    streams_answer: bool
    is_workflow: bool

    @property
    def input_schema(self) -> Any:
        return json.loads(self.input_schema_json)

    @property
    def output_schema(self) -> Any:
        return json.loads(self.output_schema_json)


def list_operations(*, page_size: int | None = None) -> Call[Page[OperationInfo]]:
    """Iterates over the operations that you may run, by key."""
    return listing(operations_pb2.ListOperationsRequest, "operations", limit=page_size)


def get_operation(operation_key: str) -> Call[OperationInfo]:
    """An operation that you may run."""
    request = build(operations_pb2.GetOperationRequest, operation_key=operation_key)
    return Call(request, lambda response: convert(response.operation))
