"""Calls about work items."""

from backstay.agent.v1 import work_items_pb2
from backstay.client.arguments import build, encode_json
from backstay.client.calls import Call, Page, field_of, listing
from backstay.client.records import (
    Decision,
    WorkItem,
)


def list_work_items(*, page_size: int | None = None) -> Call[Page[WorkItem]]:
    """Iterates over the undecided work items that the caller may decide, newest first."""
    return listing(work_items_pb2.ListWorkItemsRequest, "work_items", limit=page_size)


def get_work_item(work_item_id: str) -> Call[WorkItem]:
    """Reads a work item that the caller may decide, or could have."""
    request = build(work_items_pb2.GetWorkItemRequest, work_item_id=work_item_id)
    return Call(request, field_of("work_item"))


def decide_work_item(
    work_item_id: str,
    outcome: Decision,
    *,
    result: object = None,
    reason: str | None = None,
    value: object = None,
) -> Call[WorkItem]:
    """`result` goes with "happened", `reason` with "rejected", and `value` with "answered"."""
    request = build(
        work_items_pb2.DecideWorkItemRequest,
        work_item_id=work_item_id,
        outcome=outcome,
        result_json=None if result is None else encode_json("result", result),
        value_json=encode_json("value", value) if outcome == "answered" else None,
        reason=reason,
    )
    return Call(request, field_of("work_item"))
