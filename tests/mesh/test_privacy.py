"""What people and models say, and every secret, stays out of the logs and the database's rows."""

import json
import shutil
import threading
import uuid
from types import SimpleNamespace

import pytest

from tests.gateway.rpcs import rpc_refusal
from tests.support.api import answer, next_of, text_of
from tests.support.mesh import PROJECT
from tests.support.scripted_model import calls, fails, raw, says

PLACES = (
    *("message", "queued message", "instructions", "reasoning", "answer", "reason to cancel"),
    *("tool argument", "tool result", "tool exception", "unknown tool", "idempotency key"),
    *("provider error", "provider garbage", "provider key", "memory", "query", "refused input"),
    *("wrong token", "actor token", "admin token", "service token", "encryption key", "password"),
)
MODULE = '''
from backstay import Module

vault = Module("vault")

@vault.query
def read(text: str) -> str:
    """Read."""
    return "{tool result}"

@vault.command(idempotent=False)
def write(text: str) -> str:
    """Write."""
    return "{tool result}"

@vault.query
def crash(text: str) -> str:
    """Crash."""
    raise ValueError("{tool exception}")

tools = [read, write, crash]
vault.operation("chat", instructions="{instructions}", route="agent.fast", tools=tools)
'''


def all_rows(mesh):
    """As text, in which a `bytea` is hexadecimal."""
    tables = mesh.sql(
        "SELECT schemaname, tablename FROM pg_tables"
        " WHERE schemaname NOT IN ('pg_catalog', 'information_schema')"
    )
    rows = " UNION ALL ".join(f"SELECT t::text FROM {schema}.{name} t" for schema, name in tables)
    return "\n".join(row for (row,) in mesh.sql(rows))


def converse(api, model, marks):
    """Returns the events of a run that uses each tool."""
    argument = {"text": marks["tool argument"]}
    asked = [(f"vault__{name}", argument) for name in ("read", "write", "crash")]
    asked += [("vault__read", {"text": [marks["tool argument"]]}), (marks["unknown tool"], {})]
    script = model.script(calls(*asked), says({"reasoning": marks["reasoning"]}, marks["answer"]))

    run = api.start(f"{script.tag} {marks['message']}", "vault.chat", key=marks["idempotency key"])

    events = run.events()
    assert text_of(events) == marks["answer"]
    sent = json.dumps([script.requests, script.headers])
    for place in ("message", "instructions", "tool argument", "tool result", "provider key"):
        assert marks[place] in sent
    return events


def fail(api, model, marks):
    """Returns the events of runs that the provider fails."""
    garbage = raw(f"data: {{{marks['provider garbage']}\n\n".encode())
    refusal = fails(400, {"error": {"message": marks["provider error"]}})
    events = []
    for reply in (refusal, garbage):
        events += api.start(model.script(*[reply] * 5).tag).events()
        assert events[-1]["type"] == "run.failed"
    return events


def be_refused(mesh, api, marks):
    """Returns the errors."""
    mark, wrong = marks["refused input"], {"Authorization": f"Bearer {marks['wrong token']}"}
    responses = [
        api.submit({"message": [mark]}),
        api.post("/api/agent/memories", content=f'{{"text": "{mark}'),
        api.get(f"/api/agent/runs/{mark}/events?access_token={mark}"),
        api.get("/api/agent/memories", headers=wrong),
    ]
    assert all(response.is_client_error for response in responses)
    assert rpc_refusal(mesh, marks["wrong token"], "Commit")
    return [response.json() for response in responses]


@pytest.fixture(scope="module")
def traces(new_mesh, model, tmp_path_factory):
    """What is left behind once a different marker has gone through each place."""
    marks = {place: f"m{uuid.uuid4().hex}" for place in PLACES}
    project = shutil.copytree(PROJECT, tmp_path_factory.mktemp("privacy") / "project")
    (project / "modules/vault.py").write_text(MODULE.format_map(marks))

    with (
        new_mesh(project, BACKSTAY_LOG_LEVEL="debug", MODEL_API_KEY=marks["provider key"]) as mesh,
        mesh.admin.new_actor("admin") as api,
    ):
        shown = converse(api, model, marks) + fail(api, model, marks) + be_refused(mesh, api, marks)
        memory = {"kind": "user-preference", "text": marks["memory"]}
        answer(api.post("/api/agent/memories", json=memory), 201)
        query = {"query": f"{marks['memory']} {marks['query']}"}
        assert answer(api.post("/api/agent/memories/search", json=query))["results"]

        held = api.start(model.script(says("Never.", after=threading.Event())).tag)
        queued = api.start(marks["queued message"], sessionId=held.session_id)
        rows = all_rows(mesh)
        for run in (queued, held):
            run.cancel(reason=marks["reason to cancel"])
        rows += all_rows(mesh)

    secrets = json.loads((mesh.data_dir / "secrets.json").read_text())
    for place in ("admin token", "service token", "encryption key"):
        marks[place] = secrets[f"BACKSTAY_{place.upper().replace(' ', '_')}"]
    marks |= {"actor token": api.token, "password": secrets["POSTGRES_PASSWORD"]}
    logs = mesh.log.read_text() + (mesh.data_dir / "postgres.log").read_text()
    return SimpleNamespace(marks=marks, rows=rows, logs=logs, shown=shown, actor_id=api.actor_id)


@pytest.mark.parametrize("place", PLACES)
def test_it_is_in_no_log_and_no_row(traces, place):
    mark = traces.marks[place]

    assert mark not in traces.logs
    assert mark not in traces.rows
    assert mark.encode().hex() not in traces.rows


def test_of_all_these_events_and_errors_show_only_the_answer(traces):
    shown = json.dumps(traces.shown)

    assert [place for place, mark in traces.marks.items() if mark in shown] == ["answer"]


def test_the_logs_and_rows_hold_what_they_should(traces):
    assert traces.actor_id in traces.rows
    assert "user-preference" in traces.rows
    assert '"exception":"ValueError"' in traces.logs
    assert next_of(traces.shown, "run.failed")["error"]["requestId"] in traces.logs
    assert traces.shown[-1]["error"]["requestId"] in traces.logs
