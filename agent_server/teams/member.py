"""What every member of a team can do. Each public method is the tool of its name."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import msgspec

from agent_server.context.turn import Turn
from agent_server.teams.board import Board, Task
from agent_server.teams.reading import Reading, is_left_out
from agent_server.teams.tools import members_of, seat_of
from backstay.agent.v1.teams_pb2 import TaskStatus
from backstay.enum_words import enum_words
from backstay.errors import BackstayError, Code
from backstay.internal.store.v1 import log_pb2
from backstay.internal.store.v1.log_pb2 import Event, TeamPosted, ToolResult, WaitStarted
from backstay.shared.guard import Guard
from backstay.shared.limits import MAX_TEAM_POSTS
from backstay.shared.release import ALL_MEMBERS
from backstay.shared.run_events import RunEvents
from backstay.shared.runner.engine import ActiveRun
from backstay.shared.tasks import patiently

_REPORT_CHARACTERS = 500


def said(value: Any) -> ToolResult:
    return ToolResult(text=msgspec.json.encode(value).decode(), is_json=True)


def summary_of(task: Task) -> dict[str, Any]:
    status = enum_words(TaskStatus.DESCRIPTOR)[task.status]
    return {"task": task.number, "member": task.assigned.recipient, "status": status}


class Member:
    """For one call. A method gives None while it waits, and is called again when there is news."""

    def __init__(
        self, run: ActiveRun, turn: Turn, call_id: str, board: Board, events: RunEvents
    ) -> None:
        self._run = run
        self._turn = turn
        self._call_id = call_id
        self._board = board
        self._events = events
        self._seat = seat_of(run)

    async def read_team(self) -> ToolResult:
        tasks = self._board.tasks.values()
        posts = [post for task in tasks for post in (task.assigned, task.progress) if post]
        reading, described = await Reading.of(self._run, posts), []
        for task in tasks:
            entry = summary_of(task) | {"title": reading.take(task.assigned, task.assigned.title)}
            if report := task.progress:
                entry["progress"] = reading.take(report, report.text)[:_REPORT_CHARACTERS]
            described.append(entry)
        members = {name: each.description for name, each in members_of(self._run).items()}
        return reading.giving({"you": self._seat.member, "members": members, "tasks": described})

    async def send_message(self, to: str, text: str) -> ToolResult:
        if to not in (names := [*members_of(self._run), ALL_MEMBERS]):
            raise BackstayError(Code.INVALID_INPUT, f"`to` is one of {', '.join(names)}.")
        await self._post(TeamPosted(kind=log_pb2.POST_KIND_MESSAGE, recipient=to, text=text))
        return said({"sent": True})

    async def read_messages(self, wait_seconds: int = 0) -> ToolResult | None:
        if wait_seconds and not self._unread() and not await self._has_waited(wait_seconds):
            return None
        reading = await Reading.of(self._run)
        return reading.giving(await self._take_mail(reading))

    async def write_note(self, name: str, text: str) -> ToolResult:
        await self._post(TeamPosted(kind=log_pb2.POST_KIND_NOTE, title=name, text=text))
        return said({"kept": bool(text)})

    async def read_notes(self, query: str = "") -> ToolResult:
        notes, found = self._board.notes.values(), list[dict[str, str]]()
        reading, words = await Reading.of(self._run, notes), query.casefold().split()
        for note in reversed(notes):
            # It is searched as it would be shown, or a query could guess at what is redacted.
            shown = reading.peek(note, f"{note.title}\n{note.text}")
            if is_left_out(shown) or not all(word in shown.casefold() for word in words):
                continue
            if reading.is_full:
                return reading.giving({"notes": found, "more": "Narrow the query."})
            name, text = reading.take(note, note.title), reading.take(note, note.text)
            found.append({"name": name, "author": note.author, "text": text})
        return reading.giving({"notes": found})

    def _unread(self) -> dict[int, TeamPosted]:
        carried = self._turn.carried
        return self._board.mail_for(self._seat, carried.mail_through if carried else 0)

    async def _take_mail(self, reading: Reading) -> dict[str, Any]:
        """The result that gives a message is also what marks it as read."""
        unread, messages = self._unread(), list[dict[str, Any]]()
        await reading.vouch_for(unread.values())
        for sequence, post in unread.items():
            if reading.is_full:
                return {"messages": messages, "more": "Read your messages again."}
            about = {"task": post.task} if post.task else {}
            messages.append({"from": post.author, **about, "text": reading.take(post, post.text)})
            reading.result.carried.mail_through = sequence
        return {"messages": messages}

    async def _has_waited(self, seconds: int) -> bool:
        """The store keeps the time, so the wait holds no worker and outlasts this one."""
        run, logged = self._run, list[Event]()
        await self._events.read(run.lease.run_id, ("wait_started", "wait_ended"), logged.append)
        if not any(event.wait_started.wait_id == self._call_id for event in logged):
            step_id = run.step_id(self._turn.steps)
            wait = WaitStarted(
                wait_id=self._call_id, step_id=step_id, seconds=seconds, for_mail=True
            )
            await run.log.commit(Event(wait_started=wait))
        return any(event.wait_ended.wait_id == self._call_id for event in logged)

    async def _post(
        self, post: TeamPosted, beside: Callable[[Guard], Sequence[Event]] = lambda _: ()
    ) -> None:
        """Once, even if the run was lost between this and the call's result."""
        if self._call_id in self._board.posts:
            return
        if len(self._board.posts) >= MAX_TEAM_POSTS:
            message = f"The team has made the {MAX_TEAM_POSTS:,} posts that one run may."
            raise BackstayError(Code.BUDGET_EXCEEDED, message)
        run = self._run
        post.tool_call_id, post.author = self._call_id, self._seat.member
        post.task = post.task or self._seat.task
        live = await patiently(partial(run.forgetting.live_sources, run.lease.session_id))
        post.uses.extend(each.use for each in live)
        await run.commit_authorized(lambda guard: ([Event(team_posted=post), *beside(guard)], None))


class Worker(Member):
    async def report_progress(self, text: str) -> ToolResult:
        await self._post(TeamPosted(kind=log_pb2.POST_KIND_PROGRESS, text=text))
        return said({"reported": True})

    async def complete_task(self, result: str, failed: bool = False) -> ToolResult:
        kind = log_pb2.POST_KIND_FAILURE if failed else log_pb2.POST_KIND_RESULT
        await self._post(TeamPosted(kind=kind, text=result))
        return said({"handed_in": True, "next": "End your turn."})
