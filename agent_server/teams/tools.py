"""The tools that a team's members have, as their models are shown them."""

from collections.abc import Collection, Sequence

from msgspec.structs import replace

from agent_server.delegation import as_parent
from agent_server.teams.board import roster
from backstay.internal.store.v1.log_pb2 import Seat
from backstay.shared.guard import Guard
from backstay.shared.limits import MAX_MAIL_WAIT_SECONDS, MAX_POST_CHARACTERS, MAX_TEAM_TASKS
from backstay.shared.release import ALL_MEMBERS, LEAD, SYSTEM_MODULE, JsonSchema, Operation, Tool
from backstay.shared.runner.engine import ActiveRun

_NAME = {"type": "string", "minLength": 1, "maxLength": 200}
_TEXT = {"type": "string", "minLength": 1, "maxLength": MAX_POST_CHARACTERS}
_TASK = {"type": "integer"}
_FLAG = {"type": "boolean"}


def _tool(
    name: str, description: str, required: Sequence[str] = (), /, **fields: JsonSchema
) -> Tool:
    schema = {"type": "object", "properties": fields, "additionalProperties": False}
    return Tool(
        key=f"{SYSTEM_MODULE}.{name}",
        kind="command",
        description=description,
        parameters=schema | {"required": list(required)} if required else schema,
        permission="",
    )


_ASSIGN_TASK = _tool(
    "assign_task",
    "Give a task to a worker of your team, who starts at once, beside any others. The worker "
    "sees only the instructions. Tasks that are still open when you answer are cancelled, so "
    "wait for them first. The workers are:",
    ["member", "title", "instructions"],
    member=_NAME,
    title=_NAME,
    instructions={"type": "string", "minLength": 1},
)
_SEND_MESSAGE = _tool(
    "send_message",
    f"Send a message to a member of your team, or to `{ALL_MEMBERS}`. It stays in their mailbox, "
    "and a worker reads it only during a task.",
    ["to", "text"],
    to=_NAME,
    text=_TEXT,
)
_OF_ALL = (
    _tool("read_team", "See your team's members, and each task with its status and progress."),
    _SEND_MESSAGE,
    _tool(
        "read_messages",
        "Read the messages from your team that you have not yet read. If there are none, wait "
        "for up to `wait_seconds`.",
        wait_seconds={"type": "integer", "minimum": 0, "maximum": MAX_MAIL_WAIT_SECONDS},
    ),
    _tool(
        "write_note",
        "Keep a note in the memory that your team shares. It replaces any of the same name, and "
        "empty text removes that.",
        ["name", "text"],
        name=_NAME,
        text=_TEXT | {"minLength": 0},
    ),
    _tool(
        "read_notes",
        "Read the notes that your team shares, newest first: all, or those that hold every word "
        "of `query`.",
        query=_NAME | {"minLength": 0},
    ),
)
_OF_LEADS = (
    _ASSIGN_TASK,
    _tool(
        "wait_for_tasks",
        "Wait until these tasks have ended, or with `any` one of them, and get their results. "
        "Without `tasks`, it is all whose results you have not had. A message for you ends the "
        "wait early, and then you should wait again.",
        tasks={"type": "array", "items": _TASK, "maxItems": MAX_TEAM_TASKS},
        any=_FLAG,
    ),
    _tool("cancel_task", "Stop a task that you have assigned.", ["task"], task=_TASK),
    *_OF_ALL,
)
_OF_WORKERS = (
    _tool("report_progress", "Tell your team how your task is going.", ["text"], text=_TEXT),
    _tool(
        "complete_task",
        "Hand in the result of your task, or with `failed` why it could not be done. Then end "
        "your turn with a short answer.",
        ["result"],
        result=_TEXT,
        failed=_FLAG,
    ),
    *_OF_ALL,
)
TOOLS = {tool.key: tool for tool in (*_OF_LEADS, *_OF_WORKERS)}
_LEADS_KEYS, _WORKERS_KEYS = ([tool.key for tool in each] for each in (_OF_LEADS, _OF_WORKERS))


def team_tool_keys(operation: Operation) -> Collection[str]:
    return _LEADS_KEYS if operation.team else _WORKERS_KEYS if operation.is_worker else ()


def seat_of(run: ActiveRun) -> Seat:
    if run.operation.is_worker:
        return run.lease.delegation.seat
    return Seat(team_run_id=run.lease.run_id, member=LEAD)


def members_of(run: ActiveRun) -> dict[str, Operation]:
    lead_key = run.lease.delegation.ancestors[-1] if run.operation.is_worker else run.operation.key
    return roster(run.release, lead_key)


def assignable(run: ActiveRun, guard: Guard) -> dict[str, Operation]:
    """The lead's workers that the current release has too, and that the actor may run."""
    current, parent = guard.release.operations[run.operation.key].team, as_parent(run)
    return {
        name: run.release.operations[key]
        for name, key in run.operation.team.items()
        if current.get(name) == key and parent.may_start(key, guard)
    }


def team_tools(run: ActiveRun, guard: Guard) -> list[Tool]:
    workers = (f"\n- {name}: {it.description}" for name, it in assignable(run, guard).items())
    endings = {
        _ASSIGN_TASK.key: "".join(workers),
        _SEND_MESSAGE.key: f" You are {seat_of(run).member}, among {', '.join(members_of(run))}.",
    }
    return [
        replace(TOOLS[key], description=TOOLS[key].description + endings.get(key, ""))
        for key in team_tool_keys(run.operation)
    ]
