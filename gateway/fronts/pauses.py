"""What a run, or any run below it, needs a person for."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import msgspec

from backstay.agent.v1 import runs_pb2
from backstay.agent.v1.events_pb2 import RunEvent
from backstay.agent.v1.work_items_pb2 import WorkItem
from backstay.errors import BackstayError, Code
from backstay.shared.json_input import convert
from gateway.fronts.caller import Caller
from gateway.shapes import to_json

Kind = Literal["approval", "question", "unknown-outcome"]

_WAITING = (runs_pb2.RUN_STATUS_AWAITING_APPROVAL, runs_pb2.RUN_STATUS_WAITING)
_WORDS = {
    "approval": "an approval",
    "question": "the answer to a question",
    "unknown-outcome": "a person to settle the unknown outcome",
}


@dataclass(frozen=True, slots=True)
class Pause:
    work_item_id: str
    kind: Kind
    run_id: str
    tool_call_id: str = ""
    tool_key: str = ""
    step_id: str = ""
    # Only if the caller may decide it.
    item: WorkItem | None = field(default=None, compare=False)

    @property
    def sentence(self) -> str:
        of_tool = f" of {self.tool_key}" if self.tool_key else ""
        waits = f"The run {self.run_id} waits for {_WORDS[self.kind]}{of_tool}"
        return f"{waits}: work item {self.work_item_id}."

    @property
    def prompt(self) -> str:
        return (self.item and self.item.prompt) or self.sentence

    @property
    def facts(self) -> dict[str, Any]:
        if self.item:
            whole = msgspec.json.encode(to_json(self.item) | {"mayDecide": True})
            return msgspec.json.decode(whole, type=dict[str, Any])
        known = {"workItemId": self.work_item_id, "kind": self.kind, "runId": self.run_id}
        return known | {"toolKey": self.tool_key, "mayDecide": False}


class Decision(msgspec.Struct, forbid_unknown_fields=True):
    """The body of REST's decision, or for short only `approved`."""

    outcome: Literal["approved", "rejected", "answered", "happened", "retry", "fail"] | None = None
    approved: bool | None = None
    reason: str | None = None
    value: Any = msgspec.UNSET
    result: Any = msgspec.UNSET

    def __post_init__(self) -> None:
        if (self.outcome is None) == (self.approved is None):
            raise ValueError("It needs either `approved` or `outcome`")


async def decide(caller: Caller, work_item_id: str, given: Any) -> None:
    decision = convert(given, Decision, "The decision")
    outcome = decision.outcome or ("approved" if decision.approved else "rejected")
    values = {"value_json": decision.value, "result_json": decision.result}
    await caller.call(
        "DecideWorkItem",
        work_item_id=work_item_id,
        outcome=f"WORK_ITEM_OUTCOME_{outcome.upper()}",
        reason=decision.reason,
        **{name: msgspec.json.encode(v) for name, v in values.items() if v is not msgspec.UNSET},
    )


class OpenWork:
    """What is open in a run, as far as its events have been taken."""

    def __init__(self, caller: Caller, run_id: str, decided: Iterable[str] = ()) -> None:
        self.cursor = 0
        self.children: dict[str, OpenWork] = {}
        self._caller = caller
        self._run_id = run_id
        # Not every decision has an event of its own, and what follows from it comes later.
        self._decided = set(decided)
        self._calls: dict[str, str] = {}  # Tool keys by call id.
        self._asked_about: set[str] = set()
        self._pauses: dict[str, Pause] = {}

    @property
    def may_wait(self) -> bool:
        return bool(self._pauses or self.children)

    def take(self, event: RunEvent) -> None:
        self.cursor = event.sequence
        match event.WhichOneof("kind"):
            case "tool_requested":
                self._calls[event.tool_requested.tool_call_id] = event.tool_requested.tool_key
            case "tool_completed":
                self._calls.pop(call_id := event.tool_completed.tool_call_id, None)
                self._close(each for each in self._pauses.values() if each.tool_call_id == call_id)
            case "approval_required":
                required = event.approval_required
                self._open(required.work_item_id, "approval", required.tool_call_id)
            case "approval_resolved":
                self._pauses.pop(event.approval_resolved.work_item_id, None)
            case "tool_outcome_unknown":
                unknown = event.tool_outcome_unknown
                call_id = unknown.tool_call_id
                self._close(each for each in self._pauses.values() if each.tool_call_id == call_id)
                self._open(unknown.work_item_id, "unknown-outcome", call_id)
            case "question_asked":
                asked = event.question_asked
                self._open(asked.work_item_id, "question", step_id=asked.step_id)
            case "node_ended" if self._pauses:
                step_id = event.node_ended.step_id
                self._close(each for each in self._pauses.values() if each.step_id == step_id)
            case "child_started":
                child_id = event.child_started.child_run_id
                self.children[child_id] = OpenWork(self._caller, child_id, self._decided)
            case "child_ended":
                self.children.pop(event.child_ended.child_run_id, None)

    async def pauses(self) -> list[Pause]:
        """None while a call or a child still works, since more may be about to join them."""
        below: list[Pause] = []
        for child in self.children.values():
            if not (found := await child._read_pauses()):
                return []
            below += found
        working = len(self._calls.keys() - self._asked_about) > len(self.children)
        if working or not self._pauses:
            return [] if working else below
        if (await self._caller.call("GetRun", run_id=self._run_id)).run.status not in _WAITING:
            return []
        return [*[await self._with_item(each) for each in self._pauses.values()], *below]

    async def _read_pauses(self) -> list[Pause]:
        while True:
            try:
                events, last = await self._caller.page(self._run_id, self.cursor, wait=False)
            except BackstayError as error:
                if error.code != Code.CURSOR_EXPIRED:
                    raise
                return []
            for event in events:
                self.take(event)
            if last or not events:
                return [] if last else await self.pauses()

    async def _with_item(self, pause: Pause) -> Pause:
        listed = await self._caller.call("ListWorkItems", work_item_id=pause.work_item_id)
        return replace(pause, item=next(iter(listed.work_items), None))

    def _open(self, item_id: str, kind: Kind, call_id: str = "", step_id: str = "") -> None:
        self._asked_about.add(call_id)
        if item_id not in self._decided:
            tool_key = self._calls.get(call_id, "")
            self._pauses[item_id] = Pause(item_id, kind, self._run_id, call_id, tool_key, step_id)

    def _close(self, pauses: Iterable[Pause]) -> None:
        for pause in list(pauses):
            del self._pauses[pause.work_item_id]
