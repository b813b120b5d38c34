"""What only a team's lead can do. A task is a child whose call does not wait for it."""

import builtins
from collections.abc import Sequence
from functools import partial
from typing import Any

import msgspec

from agent_server.context.turn import Turn
from agent_server.delegation import Children, starting
from agent_server.teams.board import Board, Task
from agent_server.teams.member import Member, said, summary_of
from agent_server.teams.reading import Reading, is_left_out
from agent_server.teams.tools import assignable, members_of
from backstay.errors import BackstayError, Code
from backstay.internal.store.v1.changes_pb2 import Cancel, Change
from backstay.internal.store.v1.log_pb2 import POST_KIND_TASK, Event, Seat, TeamPosted, ToolResult
from backstay.shared.children import Order
from backstay.shared.guard import Guard
from backstay.shared.limits import MAX_TEAM_TASKS
from backstay.shared.run_events import RunEvents
from backstay.shared.runner.engine import ActiveRun
from backstay.shared.store.commits import CommitStream
from backstay.shared.tasks import patiently


class Lead(Member):
    def __init__(
        self,
        run: ActiveRun,
        turn: Turn,
        call_id: str,
        board: Board,
        events: RunEvents,
        children: Children,
        commits: CommitStream,
    ) -> None:
        super().__init__(run, turn, call_id, board, events)
        self._children = children
        self._commits = commits

    async def assign_task(self, member: str, title: str, instructions: str) -> ToolResult:
        run, board = self._run, self._board
        if before := board.posts.get(self._call_id):
            return said({"task": before.task})
        if member not in run.operation.team:
            message = f"`member` is one of {', '.join(run.operation.team)}."
            raise BackstayError(Code.INVALID_INPUT, message)
        if (number := len(board.tasks) + 1) > MAX_TEAM_TASKS:
            message = f"The team has had the {MAX_TEAM_TASKS} tasks that one run may."
            raise BackstayError(Code.BUDGET_EXCEEDED, message)
        post = TeamPosted(kind=POST_KIND_TASK, task=number, recipient=member, title=title)

        def start(guard: Guard) -> list[Event]:
            if not (worker := assignable(run, guard).get(member)):
                raise BackstayError(Code.TOOL_DENIED, f"{member} is not available to you.")
            given = msgspec.json.encode({"message": instructions})
            order = Order(worker.key, given, post.uses, quoted=["earlier_output"])
            event = starting(run, self._call_id, run.step_id(self._turn.steps), order, guard)
            seat = Seat(team_run_id=run.lease.run_id, member=member, task=number)
            event.wait_started.child.delegation.seat.CopyFrom(seat)
            return [event]

        await self._post(post, start)
        return said({"task": number})

    async def wait_for_tasks(
        self,
        tasks: Sequence[int] = (),
        any: bool = False,  # noqa: A002
    ) -> ToolResult | None:
        """Mail ends the wait too, since a worker may be waiting for the answer."""
        heard = self._turn.carried.tasks_heard if self._turn.carried else ()
        numbers = dict.fromkeys(tasks or (each for each in self._board.tasks if each not in heard))
        awaited = [self._task(number) for number in numbers]
        enough = builtins.any if any and awaited else all
        if not (enough(not task.is_open for task in awaited) or self._unread()):
            return None
        reading = await Reading.of(self._run)
        mail = await self._take_mail(reading)
        told = [summary_of(task) | await self._ending(task, reading) for task in awaited]
        return reading.giving({"tasks": told, **mail})

    async def cancel_task(self, task: int) -> ToolResult:
        found = self._task(task)
        if found.is_open:
            cancel = Cancel(reason="its lead cancelled the task", actor_id=self._run.lease.actor_id)
            change = Change(session_id=found.run_id, run_id=found.run_id, cancel=cancel)
            await patiently(partial(self._commits.commit, change))
            await self._board.catch_up()
        return said(summary_of(found))

    def _task(self, number: int) -> Task:
        if (task := self._board.tasks.get(number)) is None:
            raise BackstayError(Code.INVALID_INPUT, f"There is no task {number}.")
        return task

    async def _ending(self, task: Task, reading: Reading) -> dict[str, Any]:
        if task.is_open:
            return {}
        if reading.is_full:
            return {"more": "Wait for it again to get its result."}
        ended = await self._children.result(self._run, task.assigned.tool_call_id)
        assert ended is not None
        reading.result.carried.tasks_heard.append(task.number)
        told = {"error": ended.text} if ended.error_code else {}
        if told and not task.handed_in:
            return told
        post = self._result(task, ended)
        await reading.vouch_for([post])
        result = reading.take(post, post.text)
        if not is_left_out(result):
            reading.result.sources.extend(ended.sources)
        return told | {"result": result}

    def _result(self, task: Task, ended: ToolResult) -> TeamPosted:
        """What was handed in, or else the run's output. The run's citations go with either."""
        post = TeamPosted(author=task.assigned.recipient, text=ended.text, uses=ended.uses)
        if task.handed_in:
            post.MergeFrom(task.handed_in)
        elif members_of(self._run)[post.author].output is None:
            post.text = msgspec.json.decode(ended.text)["text"]
        return post
