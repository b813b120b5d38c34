"""TeamService."""

from collections.abc import Mapping
from typing import Any, TypeVar

from agent_server.teams.board import Board, Task, roster
from backstay.agent.v1 import teams_pb2 as messages
from backstay.shared.directory import Directory
from backstay.shared.guard import READ_RUNS, Actor
from backstay.shared.ids import not_found
from backstay.shared.paging import checked_limit, checked_sequence_cursor, page_of
from backstay.shared.release import Release
from backstay.shared.rpc.channel import Peer
from backstay.shared.run_api.runs import RunServicer
from backstay.shared.run_events import RunEvents

T = TypeVar("T")


class TeamServicer:
    def __init__(self, store: Peer, directory: Directory, runs: RunServicer) -> None:
        self._events = RunEvents(store, patient=False)
        self._directory = directory
        self._runs = runs

    async def list_teams(
        self, request: messages.ListTeamsRequest, caller: Actor
    ) -> messages.ListTeamsResponse:
        guard = await self._directory.confirm(caller)
        guard.require_release()
        leads = (each for each in guard.release.operations.values() if each.team)
        allowed = sorted(each.key for each in leads if guard.allows_use(caller.id, each))
        keys, cursor = page_of(allowed, request)
        teams = [_team(guard.release, key) for key in keys]
        return messages.ListTeamsResponse(teams=teams, next_cursor=cursor)

    async def get_run_team(
        self, request: messages.GetRunTeamRequest, caller: Actor
    ) -> messages.GetRunTeamResponse:
        team, _ = await self._find(request.run_id, caller)
        return messages.GetRunTeamResponse(team=team)

    async def list_team_tasks(
        self, request: messages.ListTeamTasksRequest, caller: Actor
    ) -> messages.ListTeamTasksResponse:
        _, is_owner = await self._find(request.run_id, caller)
        tasks, cursor = _page((await self._board(request.run_id)).tasks, request)
        described = [_task(each, with_text=is_owner) for each in tasks]
        return messages.ListTeamTasksResponse(tasks=described, next_cursor=cursor)

    async def list_team_messages(
        self, request: messages.ListTeamMessagesRequest, caller: Actor
    ) -> messages.ListTeamMessagesResponse:
        posts, cursor = _page((await self._own_board(request.run_id, caller)).messages, request)
        page = messages.ListTeamMessagesResponse(next_cursor=cursor)
        for post in posts:
            page.messages.add(
                sender=post.author,
                recipient=post.recipient,
                text=post.text,
                sent_at=post.posted_at,
                task=post.task or None,
            )
        return page

    async def list_team_notes(
        self, request: messages.ListTeamNotesRequest, caller: Actor
    ) -> messages.ListTeamNotesResponse:
        posts, cursor = _page((await self._own_board(request.run_id, caller)).notes, request)
        page = messages.ListTeamNotesResponse(next_cursor=cursor)
        for it in posts:
            page.notes.add(name=it.title, text=it.text, author=it.author, written_at=it.posted_at)
        return page

    async def _find(self, run_id: str, caller: Actor) -> tuple[messages.Team, bool]:
        """With whether the run is the caller's."""
        found = await self._runs.read(run_id, caller, READ_RUNS)
        release = await self._directory.release(found.run.release_digest)
        if not release.operations[found.run.operation_key].team:
            raise not_found("team")
        return _team(release, found.run.operation_key), found.actor_id == caller.id

    async def _own_board(self, run_id: str, caller: Actor) -> Board:
        _, is_owner = await self._find(run_id, caller)
        if not is_owner:
            raise not_found("run")
        return await self._board(run_id)

    async def _board(self, run_id: str) -> Board:
        return await Board(self._events, run_id).catch_up()


def _page(items: Mapping[int, T], request: Any) -> tuple[list[T], str | None]:
    limit, after = checked_limit(request, default=20), checked_sequence_cursor(request)
    keys = [key for key in items if key > after]
    return [items[key] for key in keys[:limit]], str(keys[limit - 1]) if keys[limit:] else None


def _team(release: Release, key: str) -> messages.Team:
    team = messages.Team(operation_key=key)
    for name, it in roster(release, key).items():
        team.members.add(
            name=name, operation_key=it.key, engine=it.engine, description=it.description
        )
    return team


def _task(task: Task, *, with_text: bool) -> messages.TeamTask:
    described = messages.TeamTask(
        number=task.number,
        member=task.assigned.recipient,
        run_id=task.run_id,
        status=task.status,
        assigned_at=task.assigned.posted_at,
        error_code=task.error_code or None,
    )
    if with_text:
        described.title = task.assigned.title
        if task.progress:
            described.progress = task.progress.text
        if task.handed_in:
            described.result = task.handed_in.text
    return described
