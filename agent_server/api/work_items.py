"""WorkItemService."""

import msgspec

from backstay.agent.v1 import events_pb2
from backstay.agent.v1 import work_items_pb2 as messages
from backstay.errors import BackstayError, Code
from backstay.internal.store.v1 import store_pb2, store_pb2_grpc
from backstay.internal.store.v1.changes_pb2 import Change, Decide
from backstay.internal.store.v1.log_pb2 import ToolResult
from backstay.shared.directory import Directory
from backstay.shared.failures import invalid
from backstay.shared.guard import SETTLE_OUTCOMES, Actor, Guard
from backstay.shared.ids import checked_id
from backstay.shared.json_input import parse_json
from backstay.shared.limits import MAX_REASON_CHARACTERS, MAX_REQUEST_BYTES
from backstay.shared.paging import checked_cursor, checked_limit
from backstay.shared.release import ADMIN_ROLE
from backstay.shared.rpc.channel import Peer
from backstay.shared.schemas import compiled
from backstay.shared.store.commits import CommitStream

_CHOICES = {
    messages.WORK_ITEM_KIND_APPROVAL: {
        events_pb2.WORK_ITEM_OUTCOME_APPROVED: "approved",
        events_pb2.WORK_ITEM_OUTCOME_REJECTED: "rejected",
    },
    messages.WORK_ITEM_KIND_UNKNOWN_OUTCOME: {
        events_pb2.WORK_ITEM_OUTCOME_HAPPENED: "happened",
        events_pb2.WORK_ITEM_OUTCOME_RETRY: "retry",
        events_pb2.WORK_ITEM_OUTCOME_FAIL: "fail",
    },
    messages.WORK_ITEM_KIND_QUESTION: {
        events_pb2.WORK_ITEM_OUTCOME_ANSWERED: "answered",
        events_pb2.WORK_ITEM_OUTCOME_REJECTED: "rejected",
    },
}


class WorkItemServicer:
    def __init__(self, store: Peer, commits: CommitStream, directory: Directory) -> None:
        self._store = store
        self._stub = store_pb2_grpc.StoreServiceStub(store.channel)
        self._commits = commits
        self._directory = directory

    async def list_work_items(
        self, request: messages.ListWorkItemsRequest, caller: Actor
    ) -> messages.ListWorkItemsResponse:
        # An empty list is no refusal, so nothing else would make a new role count at once.
        guard = await self._directory.refresh()
        if request.HasField("work_item_id"):
            named = await self._undecided(request.work_item_id)
            return messages.ListWorkItemsResponse(
                work_items=[item for item in named if guard.may_decide(caller, item)]
            )
        roles = guard.actor(caller.id).roles
        wanted = store_pb2.FindWorkItemsRequest(
            tenant=caller.tenant,
            actor_id=caller.id,
            roles=roles,
            holds_every_role=ADMIN_ROLE in roles,
            settles=guard.allows(caller.id, SETTLE_OUTCOMES),
            before_id=checked_cursor(request),
            limit=checked_limit(request, default=50),
        )
        found = await self._store.call(self._stub.FindWorkItems, wanted, timeout=5, repeatable=True)
        return messages.ListWorkItemsResponse(
            work_items=[item for item in found.work_items if guard.may_decide(caller, item)],
            next_cursor=None if found.last else found.work_items[-1].work_item_id,
        )

    async def get_work_item(
        self, request: messages.GetWorkItemRequest, caller: Actor
    ) -> messages.GetWorkItemResponse:
        item = (await self._read(request.work_item_id)).work_item
        await self._directory.judge(lambda guard: guard.require_decider(caller, item))
        return messages.GetWorkItemResponse(work_item=item)

    async def decide_work_item(
        self, request: messages.DecideWorkItemRequest, caller: Actor
    ) -> messages.DecideWorkItemResponse:
        found = await self._read(request.work_item_id)
        item = found.work_item

        def decision(guard: Guard) -> Change:
            guard.require_decider(caller, item)
            decide = Decide(
                work_item_id=item.work_item_id,
                tool_call_id=item.tool_call_id,
                actor_id=caller.id,
                outcome=request.outcome,
                receipt=_what_the_model_is_told(item, request),
            )
            return Change(
                session_id=found.session_id,
                run_id=item.run_id,
                directory_revision=guard.revision,
                decide=decide,
            )

        outcome = await self._directory.judge_and_commit(decision, self._commits.commit)
        return messages.DecideWorkItemResponse(work_item=outcome.work_item)

    async def _undecided(self, work_item_id: str) -> list[messages.WorkItem]:
        try:
            item = (await self._read(work_item_id)).work_item
        except BackstayError as error:
            if error.code != Code.NOT_FOUND:
                raise
            return []
        return [] if item.HasField("outcome") else [item]

    async def _read(self, work_item_id: str) -> store_pb2.ReadWorkItemResponse:
        wanted = store_pb2.ReadWorkItemRequest(work_item_id=checked_id(work_item_id, "work item"))
        return await self._store.call(self._stub.ReadWorkItem, wanted, timeout=5, repeatable=True)


def _what_the_model_is_told(
    item: messages.WorkItem, request: messages.DecideWorkItemRequest
) -> ToolResult | None:
    choices = _CHOICES[item.kind]
    choice = choices.get(request.outcome)
    if choice is None:
        raise invalid(f"The outcome of this work item is one of: {', '.join(choices.values())}.")
    if request.HasField("result_json") != (choice == "happened"):
        raise invalid("The outcome happened needs a result, and no other takes one.")
    if request.HasField("value_json") != (choice == "answered"):
        raise invalid("The outcome answered needs a value, and no other takes one.")
    if request.reason and choice != "rejected":
        raise invalid("Only the outcome rejected takes a reason.")
    if len(request.reason) > MAX_REASON_CHARACTERS:
        raise invalid(f"The reason is over {MAX_REASON_CHARACTERS:,} characters.")
    if len(request.result_json or request.value_json) > MAX_REQUEST_BYTES:
        what = "result" if request.result_json else "value"
        message = f"The {what} is over {MAX_REQUEST_BYTES:,} bytes."
        raise BackstayError(Code.PAYLOAD_TOO_LARGE, message)

    if choice == "happened":
        result = parse_json(request.result_json, "The result")
        text = result if isinstance(result, str) else msgspec.json.encode(result).decode()
        return ToolResult(text=text, is_json=not isinstance(result, str))
    if choice == "answered":
        value = parse_json(request.value_json, "The value")
        if mismatch := compiled(msgspec.json.decode(item.schema_json)).mismatch(value):
            raise invalid(f"The value does not fit the question: {mismatch}.")
        return ToolResult(text=msgspec.json.encode(value).decode())
    if choice == "rejected" and item.node_id:
        return ToolResult(error_code=Code.APPROVAL_REJECTED, text=request.reason)
    if choice == "rejected":
        text = f"A person rejected this call, so it did not run. {request.reason}".strip()
        return ToolResult(error_code=Code.APPROVAL_REJECTED, text=text)
    return None
