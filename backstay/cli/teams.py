"""`backstay teams`."""

import typer

from backstay.cli.remote import AsJson, MeshDir, as_rest, connected, print_json, print_table, show

app = typer.Typer(help="List teams, and follow their runs.", no_args_is_help=True)


@app.command("list")
def list_teams(data_dir: MeshDir = None, as_json: AsJson = False) -> None:
    """List the teams that you may run, with their members."""
    with connected(data_dir) as client:
        teams = list(client.list_teams())
    if as_json:
        print_json(as_rest(teams))
    elif teams:
        rows = (
            [team.operation_key, each.name, each.operation_key, each.engine]
            for team in teams
            for each in team.members
        )
        print_table([["TEAM", "MEMBER", "OPERATION KEY", "ENGINE"], *rows])


@app.command("show")
def show_team(run_id: str, data_dir: MeshDir = None, as_json: AsJson = False) -> None:
    """Show the roster and the tasks of a lead's run."""
    with connected(data_dir) as client:
        team, tasks = client.get_run_team(run_id), list(client.list_team_tasks(run_id))
    if as_json:
        print_json(as_rest(team) | {"tasks": as_rest(tasks)})
        return
    show(team.members, "name", "operation_key", "engine")
    if tasks:
        print()
        show(tasks, "number", "member", "status", "run_id", "title", "progress")


@app.command()
def messages(run_id: str, data_dir: MeshDir = None, as_json: AsJson = False) -> None:
    """List what the members of your run have sent each other."""
    columns = ("sent_at", "sender", "recipient", "text")
    with connected(data_dir) as client:
        show(client.list_team_messages(run_id), *columns, as_json=as_json)


@app.command()
def notes(run_id: str, data_dir: MeshDir = None, as_json: AsJson = False) -> None:
    """List the memory that the members of your run share."""
    with connected(data_dir) as client:
        show(client.list_team_notes(run_id), "name", "author", "text", as_json=as_json)
