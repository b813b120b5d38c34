"""Each unary call as data: its request, how to read the answer, and whether it may be repeated.

Nothing here touches the network. `Client` and `AsyncClient` perform these calls, and take the
signatures and docstrings of most of their methods from here.
"""

import json
import uuid
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from operator import attrgetter
from typing import Any, Generic, TypeVar

from google.protobuf.message import Message
from pydantic import BaseModel

from backstay.admin.v1 import actors_pb2, deployments_pb2, releases_pb2
from backstay.agent.v1 import runs_pb2, sessions_pb2, work_items_pb2
from backstay.client.arguments import build, encode_json
from backstay.client.mirrors import convert
from backstay.client.records import (
    Actor,
    Citation,
    Decision,
    Deployment,
    IfBusy,
    NewActor,
    ProjectStatus,
    Release,
    RunInfo,
    RunStatus,
    Steering,
    WorkItem,
)
from backstay.errors import BackstayError, Code
from backstay.statuses import from_message

T = TypeVar("T")


@dataclass(frozen=True)
class Call(Generic[T]):
    request: Message  # Its type says which RPC to call.
    read: Callable[[Any], T]
    repeatable: bool = True
    # The refusal that a repeat gets when an earlier attempt worked and its answer was lost.
    # The call then succeeds, and `read` is given None.
    already_done: Code | None = None


@dataclass(frozen=True)
class Page(Generic[T]):
    items: list[T]
    following: "Call[Page[T]] | None"


@dataclass(frozen=True)
class Ending:
    """How a run ended. It is a value, so that a run's error is never taken for the call's."""

    response: runs_pb2.GetRunResultResponse

    def output(self, model: type[BaseModel] | None) -> Any:
        if self.response.HasField("error"):
            raise from_message(self.response.error)
        output = self.response.output_json
        return json.loads(output) if model is None else model.model_validate_json(output)

    def citations(self) -> tuple[Citation, ...]:
        return tuple(map(convert, self.response.citations))


def create_session(*, pinned: bool = False, key: str | None = None) -> Call[str]:
    """Makes an empty session, and gives its id. A pinned one stays on the current release."""
    # A repeat at worst leaves an empty session behind.
    request = build(sessions_pb2.CreateSessionRequest, pinned=pinned, key=key)
    return Call(request, attrgetter("session_id"))


def create_run(
    operation_key: str,
    run_input: object,
    session_id: str | None,
    if_busy: IfBusy,
    idempotency_key: str | None,
    history: Sequence[tuple[str, str]] = (),
) -> Call[str]:
    request = build(
        runs_pb2.CreateRunRequest,
        history=[build(runs_pb2.HistoryMessage, role=role, text=text) for role, text in history],
        operation_key=operation_key,
        input_json=encode_json("input", run_input),
        session_id=session_id,
        if_busy=if_busy,
        idempotency_key=_key_or_new(idempotency_key),
    )
    return Call(request, attrgetter("run.run_id"))


def get_run(run_id: str) -> Call[RunInfo]:
    return Call(build(runs_pb2.GetRunRequest, run_id=run_id), _field("run"))


def list_runs(
    *,
    status: RunStatus | None = None,
    operation_key: str | None = None,
    actor_id: str | None = None,
    page_size: int | None = None,
) -> Call[Page[RunInfo]]:
    """Iterates over the runs that the caller may read, newest first."""
    filters = {"status": status, "operation_key": operation_key, "actor_id": actor_id}
    return _listing(runs_pb2.ListRunsRequest, "runs", limit=page_size, **filters)


def cancel_run(run_id: str, reason: str | None) -> Call[RunInfo]:
    return Call(build(runs_pb2.CancelRunRequest, run_id=run_id, reason=reason), _field("run"))


def steer_run(run_id: str, message: str, idempotency_key: str | None) -> Call[Steering]:
    key = _key_or_new(idempotency_key)
    request = build(runs_pb2.SteerRunRequest, run_id=run_id, message=message, idempotency_key=key)
    return Call(request, convert)


def get_run_result(run_id: str) -> Call[Ending]:
    return Call(build(runs_pb2.GetRunResultRequest, run_id=run_id), Ending)


def is_too_early(error: BackstayError) -> bool:
    """Whether `get_run_result` was refused only because the run has not ended."""
    return error.code == Code.RUN_CONFLICT and error.retryable


def list_releases(*, page_size: int | None = None) -> Call[Page[Release]]:
    """Iterates over the releases, newest first."""
    return _listing(releases_pb2.ListReleasesRequest, "releases", limit=page_size)


def activate_release(digest: str) -> Call[Release]:
    """Makes a release current. It changes no tool host's code."""
    return Call(build(releases_pb2.ActivateReleaseRequest, digest=digest), _field("release"))


def get_project_status() -> Call[ProjectStatus]:
    """Reads which release is current, what each tool host serves, and what is wrong."""
    return Call(releases_pb2.GetProjectStatusRequest(), convert)


def list_work_items(*, page_size: int | None = None) -> Call[Page[WorkItem]]:
    """Iterates over the undecided work items that the caller may decide, newest first."""
    return _listing(work_items_pb2.ListWorkItemsRequest, "work_items", limit=page_size)


def get_work_item(work_item_id: str) -> Call[WorkItem]:
    """Reads a work item that the caller may decide, or could have."""
    request = build(work_items_pb2.GetWorkItemRequest, work_item_id=work_item_id)
    return Call(request, _field("work_item"))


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
    return Call(request, _field("work_item"))


def create_actor(
    actor_id: str,
    *,
    roles: Sequence[str] = (),
    tenant: str | None = None,
    scopes: Sequence[str] = (),
    oidc_subject: str | None = None,
) -> Call[NewActor]:
    """Makes an actor and their token, by default in the caller's tenant. It is never retried."""
    request = build(
        actors_pb2.CreateActorRequest,
        id=actor_id,
        roles=roles,
        tenant=tenant,
        scopes=scopes,
        oidc_subject=oidc_subject,
    )
    # A repeat would be ALREADY_EXISTS, and hide that the only copy of the token was lost.
    return Call(request, convert, repeatable=False)


def update_actor(
    actor_id: str,
    *,
    roles: Sequence[str] | None = None,
    scopes: Sequence[str] | None = None,
    disabled: bool | None = None,
    oidc_subject: str | None = None,
) -> Call[Actor]:
    """Replaces what is given, and leaves the rest. The subject "" removes the link."""
    given = {"roles": roles, "scopes": scopes, "disabled": disabled, "oidc_subject": oidc_subject}
    mask = {"paths": [name for name, value in given.items() if value is not None]}
    request = build(actors_pb2.UpdateActorRequest, id=actor_id, update_mask=mask, **given)
    return Call(request, _field("actor"))


def list_deployments(*, page_size: int | None = None) -> Call[Page[Deployment]]:
    """Iterates over the model servers by name, with their readiness and load."""
    return _listing(deployments_pb2.ListDeploymentsRequest, "deployments", limit=page_size)


def _key_or_new(idempotency_key: str | None) -> str:
    return str(uuid.uuid4()) if idempotency_key is None else idempotency_key


def _field(name: str) -> Callable[[Any], Any]:
    return lambda response: convert(getattr(response, name))


def _listing(
    request_type: type[Message],
    items: str,
    read_item: Callable[[Any], Any] = convert,
    /,
    **arguments: object,
) -> Call[Page[Any]]:
    """An item that is read as None is left out."""

    def page_at(cursor: str | None) -> Call[Page[Any]]:
        return Call(build(request_type, cursor=cursor, **arguments), read)

    def read(response: Any) -> Page[Any]:
        following = page_at(response.next_cursor) if response.next_cursor else None
        return Page(list(filter(None, map(read_item, getattr(response, items)))), following)

    return page_at(None)
