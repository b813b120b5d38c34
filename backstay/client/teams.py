"""Teams, and what their runs have done."""

from datetime import datetime
from typing import Literal

from backstay.agent.v1 import teams_pb2 as messages
from backstay.client.arguments import build
from backstay.client.calls import Call, Page, field_of, listing
from backstay.client.mirrors import mirrors


@mirrors(messages.TeamMember)
class TeamMember:
    name: str
    operation_key: str
    engine: str
    description: str


@mirrors(messages.Team)
class Team:
    """Its first member is the lead, whose operation is the one to run."""

    operation_key: str
    members: tuple[TeamMember, ...]


@mirrors(messages.TeamTask)
class TeamTask:
    """Only the run's owner gets `title`, `progress` and `result`."""

    number: int
    member: str
    run_id: str
    status: Literal["open", "completed", "failed", "cancelled", "unknown"]
    assigned_at: datetime
    error_code: str | None
    title: str | None
    progress: str | None
    result: str | None


@mirrors(messages.TeamMessage)
class TeamMessage:
    """`task` is the one that its sender was working on."""

    sender: str
    recipient: str
    text: str
    sent_at: datetime
    task: int | None


@mirrors(messages.TeamNote)
class TeamNote:
    name: str
    text: str
    author: str
    written_at: datetime


def list_teams(*, page_size: int | None = None) -> Call[Page[Team]]:
    """Iterates over the teams that you may run, by key."""
    return listing(messages.ListTeamsRequest, "teams", limit=page_size)


def get_run_team(run_id: str) -> Call[Team]:
    """The roster that a lead's run began with."""
    return Call(build(messages.GetRunTeamRequest, run_id=run_id), field_of("team"))


def list_team_tasks(run_id: str, *, page_size: int | None = None) -> Call[Page[TeamTask]]:
    """Iterates over the tasks of a lead's run, oldest first."""
    return listing(messages.ListTeamTasksRequest, "tasks", run_id=run_id, limit=page_size)


def list_team_messages(run_id: str, *, page_size: int | None = None) -> Call[Page[TeamMessage]]:
    """Iterates over what the members of your run have sent each other, oldest first."""
    return listing(messages.ListTeamMessagesRequest, "messages", run_id=run_id, limit=page_size)


def list_team_notes(run_id: str, *, page_size: int | None = None) -> Call[Page[TeamNote]]:
    """Iterates over the memory that the members of your run share."""
    return listing(messages.ListTeamNotesRequest, "notes", run_id=run_id, limit=page_size)
