"""Teams, and what their runs have done."""

from backstay.agent.v1 import teams_pb2
from gateway.routes.route import Route, rpcs_of

_TEAMS = rpcs_of(teams_pb2)
_OF_RUN = "/api/agent/runs/{run_id}/team"

ROUTES = [
    Route("GET", "/api/agent/teams", _TEAMS["ListTeams"], "List the teams that you may run."),
    Route("GET", _OF_RUN, _TEAMS["GetRunTeam"], "Read the roster of a team's run."),
    Route("GET", f"{_OF_RUN}/tasks", _TEAMS["ListTeamTasks"], "List the tasks of a team's run."),
    Route(
        "GET",
        f"{_OF_RUN}/messages",
        _TEAMS["ListTeamMessages"],
        "List what the members of your team's run have sent each other.",
    ),
    Route("GET", f"{_OF_RUN}/notes", _TEAMS["ListTeamNotes"], "List the notes of your team's run."),
]
