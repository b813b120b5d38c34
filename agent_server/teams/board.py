"""A team's tasks, mail and notes, as its lead's log has them."""

from dataclasses import dataclass

from backstay.agent.v1 import teams_pb2
from backstay.errors import Code
from backstay.internal.store.v1 import log_pb2
from backstay.internal.store.v1.log_pb2 import Event, Seat, TeamPosted
from backstay.shared.ids import id_within
from backstay.shared.release import ALL_MEMBERS, LEAD, Operation, Release
from backstay.shared.run_events import RunEvents

_KINDS = ("team_posted", "child_ended")


def roster(release: Release, lead_key: str) -> dict[str, Operation]:
    """By name, the lead first."""
    keys = {LEAD: lead_key, **release.operations[lead_key].team}
    return {name: release.operations[key] for name, key in keys.items()}


@dataclass(slots=True)
class Task:
    assigned: TeamPosted
    run_id: str
    progress: TeamPosted | None = None
    handed_in: TeamPosted | None = None
    error_code: str | None = None  # Set when its run has ended, and empty if that completed.

    @property
    def number(self) -> int:
        return self.assigned.task

    @property
    def is_open(self) -> bool:
        return self.error_code is None

    @property
    def status(self) -> teams_pb2.TaskStatus.ValueType:
        """What was handed in stands, however the worker's turn went on."""
        if self.is_open:
            return teams_pb2.TASK_STATUS_OPEN
        if self.error_code == Code.RUN_CANCELLED and not self.handed_in:
            return teams_pb2.TASK_STATUS_CANCELLED
        handed_in = self.handed_in
        failed = handed_in.kind == log_pb2.POST_KIND_FAILURE if handed_in else self.error_code
        return teams_pb2.TASK_STATUS_FAILED if failed else teams_pb2.TASK_STATUS_COMPLETED


class Board:
    def __init__(self, events: RunEvents, run_id: str) -> None:
        self.tasks: dict[int, Task] = {}  # By number.
        self.messages: dict[int, TeamPosted] = {}  # By sequence.
        self.posts: dict[str, TeamPosted] = {}  # All of them, by the ids of their calls.
        self._notes: dict[str, tuple[int, TeamPosted]] = {}
        self._tasks_by_run: dict[str, Task] = {}
        self._events = events
        self._run_id = run_id
        self._through = 0

    @property
    def notes(self) -> dict[int, TeamPosted]:
        """By sequence, oldest first."""
        return dict(self._notes.values())

    async def catch_up(self) -> "Board":
        self._through = await self._events.read(self._run_id, _KINDS, self._take, self._through)
        return self

    def mail_for(self, seat: Seat, after: int) -> dict[int, TeamPosted]:
        """By sequence. A task is a fresh conversation, so each gets all its member's mail."""
        return {
            sequence: each
            for sequence, each in self.messages.items()
            if sequence > after
            and each.recipient in (seat.member, ALL_MEMBERS)
            and each.task != seat.task
        }

    def _take(self, event: Event) -> None:
        if event.HasField("child_ended"):
            if task := self._tasks_by_run.get(event.child_ended.child_run_id):
                task.error_code = event.child_ended.error_code
            return
        post = self.posts[event.team_posted.tool_call_id] = event.team_posted
        match post.kind:
            case log_pb2.POST_KIND_TASK:
                task = Task(post, id_within(self._run_id, post.tool_call_id))
                self.tasks[post.task] = self._tasks_by_run[task.run_id] = task
            case log_pb2.POST_KIND_PROGRESS:
                self.tasks[post.task].progress = post
            case log_pb2.POST_KIND_RESULT | log_pb2.POST_KIND_FAILURE:
                self.tasks[post.task].handed_in = post
            case log_pb2.POST_KIND_MESSAGE:
                self.messages[event.sequence] = post
            case log_pb2.POST_KIND_NOTE:
                self._notes.pop(post.title, None)
                if post.text:
                    self._notes[post.title] = event.sequence, post
