"""What people and models say, and every secret, stays out of all that an operator can look at."""

import base64
import json
import shutil
import threading
import uuid
from types import SimpleNamespace

import pytest

from tests.artifacts.support import upload
from tests.gateway.operations import GUARDED
from tests.gateway.rpcs import rpc_refusal
from tests.mesh.test_telemetry import monitor
from tests.operations.tools import postgres_program
from tests.support.api import answer, next_of, text_of
from tests.support.collector import Collector
from tests.support.mesh import PROJECT
from tests.support.scripted_model import calls, event, fails, raw, says
from tests.support.work_items import decide

PLACES = (
    *("message", "queued message", "instructions", "reasoning", "answer", "reason to cancel"),
    *("tool argument", "tool result", "tool exception", "unknown tool", "idempotency key"),
    *("provider error", "provider garbage", "provider key", "memory", "query", "refused input"),
    *("wrong token", "actor token", "admin token", "service token", "encryption key", "password"),
    *("template input", "hook variable", "hook exception", "source", "unfit answer", "input key"),
    *("argument key", "argument to approve", "reason to reject", "provider header"),
    *("error in a stream", "artifact", "file name", "download link"),
)
# A caller is told which of their own fields is wrong.
TOLD_TO_THE_CALLER = ["answer", "input key"]
SINKS = (
    *("logs", "PostgreSQL's log", "traces", "metrics", "dump", "artifact folder"),
    *("trajectories", "reports"),
)
REPORTS = ("/api/admin/", "/api/agent/usage", "/api/agent/limits")
MODULE = '''
from pydantic import BaseModel

from backstay import Approval, Module, Prepared, Source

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

@vault.command(approval=Approval(roles=["reviewer"], allow_self=True))
def spend(text: str) -> str:
    """Spend."""
    return "{tool result}"

class Form(BaseModel, extra="forbid"):
    question: str

def prepare(form):
    if form["question"] == "crash":
        raise ValueError("{hook exception}")
    return Prepared(variables=dict(fact="{hook variable}"), sources=[Source("a", "{source}")])

prompt = "{{{{ input.question }}}} {{{{ fact }}}}"
vault.operation(
    "form", route="agent.fast", input=Form, send=["/question"], output=Form, prepare=prepare,
    prompt=prompt,
)
tools = [read, write, crash, spend]
vault.operation("chat", instructions="{instructions}", route="agent.fast", tools=tools)
'''


def spellings(mark):
    """As it is, in hexadecimal, and in base64 at each of the three alignments."""
    data = mark.encode()
    encoded = [
        encode(bytes(shift) + data).decode()[4:-4]
        for shift in range(3)
        for encode in (base64.b64encode, base64.urlsafe_b64encode)
    ]
    return {mark, data.hex(), *encoded}


def holds(text, mark):
    return any(spelling in text for spelling in spellings(mark))


def dump(mesh):
    return postgres_program("pg_dump", mesh.info["databaseUrl"])


def converse(api, model, marks):
    """Returns the events of a run that uses each tool."""
    argument = {"text": marks["tool argument"]}
    asked = [(f"vault__{name}", argument) for name in ("read", "write", "crash")]
    asked += [("vault__read", {"text": [marks["tool argument"]]}), (marks["unknown tool"], {})]
    asked.append(("vault__read", {marks["argument key"]: 1}))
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
    body = {"error": dict.fromkeys(("message", "type", "code", "param"), marks["provider error"])}
    headers = dict.fromkeys(("x-request-id", "retry-after"), marks["provider header"])
    midway = raw(event({"error": {"message": marks["error in a stream"]}}))
    events = []
    for reply in (fails(400, body, headers), fails(500, body, headers), midway, garbage):
        events += api.start(model.script(*[reply] * 5).tag).events()
        assert events[-1]["type"] == "run.failed"
    return events


def fill_in_forms(api, model, marks):
    """Returns the last events of a run whose answer never fits, and of one whose hook fails."""
    script = model.script(*[says(json.dumps({marks["unfit answer"]: 1}))] * 5)
    questions = (f"{script.tag} {marks['template input']}", "crash")
    endings = [api.start({"question": each}, "vault.form").events()[-1] for each in questions]

    assert [each["type"] for each in endings] == ["run.failed"] * 2
    for place in ("template input", "hook variable", "source", "unfit answer"):
        assert marks[place] in json.dumps(script.requests)
    return endings


def reject(api, model, marks):
    """Returns the events of a run whose command is not approved."""
    script = model.script(calls(("vault__spend", {"text": marks["argument to approve"]})))
    run = api.start(script.tag, "vault.chat")
    answer(
        decide(api, run.wait_for("approval.required"), "rejected", reason=marks["reason to reject"])
    )
    return [run.result()]


def keep(api, marks):
    """Returns a download link's secret part."""
    memory = {"kind": "user-preference", "text": marks["memory"]}
    answer(api.post("/api/agent/memories", json=memory), 201)
    query = {"query": f"{marks['memory']} {marks['query']}"}
    assert answer(api.post("/api/agent/memories/search", json=query))["results"]

    stored = answer(upload(api, marks["artifact"].encode(), fileName=marks["file name"]), 201)
    url = answer(api.post(f"/api/artifacts/{stored['artifactId']}/links"), 201)["url"]
    assert api.get(url).text == marks["artifact"]
    return url.partition("link=")[2]


def look_around(mesh, api):
    """All that the routes for operators show, and each service's metrics and health."""
    runs = mesh.sql("SELECT id::text FROM session_store.runs")
    paths = [
        each.path
        for each in GUARDED
        if each.verb == "GET" and not each.parameters("path") and each.path.startswith(REPORTS)
    ]
    return {
        "trajectories": [answer(api.get(f"/api/agent/runs/{run}/trajectory")) for (run,) in runs],
        "reports": [answer(api.get(path)) for path in paths],
        "metrics": [
            monitor(mesh, service, path).text
            for service in mesh.info["pids"].keys() - {"postgres"}
            for path in ("/metrics", "/health/ready")
        ],
    }


def be_refused(mesh, api, marks):
    """Returns the errors."""
    mark, wrong = marks["refused input"], {"Authorization": f"Bearer {marks['wrong token']}"}
    responses = [
        api.submit({"message": [mark]}),
        api.submit({"question": "Why?", marks["input key"]: mark}, "vault.form"),
        api.post("/api/agent/memories", content=f'{{"text": "{mark}'),
        api.get(f"/api/agent/runs/{mark}/events?access_token={mark}"),
        api.get("/api/agent/memories", headers=wrong),
    ]
    assert all(response.is_client_error for response in responses)
    assert rpc_refusal(mesh, marks["wrong token"], "Commit")
    return [response.json() for response in responses]


@pytest.fixture(scope="module")
def left(new_mesh, model, tmp_path_factory):
    """What is left behind once a different marker has gone through each place."""
    marks = {place: f"m{uuid.uuid4().hex}" for place in PLACES}
    project = shutil.copytree(PROJECT, tmp_path_factory.mktemp("privacy") / "project")
    (project / "modules/vault.py").write_text(MODULE.format_map(marks))

    with (
        Collector() as collector,
        new_mesh(
            project,
            BACKSTAY_LOG_LEVEL="debug",
            BACKSTAY_MONITOR_LISTEN="127.0.0.1:0",
            OTEL_EXPORTER_OTLP_ENDPOINT=collector.endpoint,
            MODEL_API_KEY=marks["provider key"],
        ) as mesh,
        mesh.admin.new_actor("admin") as api,
    ):
        shown = be_refused(mesh, api, marks)
        for act in (converse, fail, fill_in_forms, reject):
            shown += act(api, model, marks)
        marks["download link"] = keep(api, marks)

        held = api.start(model.script(says("Never.", after=threading.Event())).tag)
        queued = api.start(marks["queued message"], sessionId=held.session_id)
        waiting = dump(mesh)
        for run in (queued, held):
            run.cancel(reason=marks["reason to cancel"])
        sinks = look_around(mesh, api) | {"dump": waiting + dump(mesh)}

    files = [path for path in (mesh.data_dir / "artifacts").rglob("*") if path.is_file()]
    sinks |= {
        "logs": mesh.log.read_text(),
        "PostgreSQL's log": (mesh.data_dir / "postgres.log").read_text(),
        "traces": collector.spans,  # A service sends its last ones as it stops.
        "artifact folder": [(path, path.read_bytes()) for path in files],
    }

    secrets = json.loads((mesh.data_dir / "secrets.json").read_text())
    for place in ("admin token", "service token", "encryption key"):
        marks[place] = secrets[f"BACKSTAY_{place.upper().replace(' ', '_')}"]
    marks |= {"actor token": api.token, "password": secrets["POSTGRES_PASSWORD"]}
    sinks = {name: str(content) for name, content in sinks.items()}
    return SimpleNamespace(marks=marks, sinks=sinks, shown=shown, actor_id=api.actor_id)


@pytest.mark.parametrize("sink", SINKS)
def test_no_marker_is_found_in(left, sink):
    assert [place for place in PLACES if holds(left.sinks[sink], left.marks[place])] == []


def test_events_and_errors_show_only_what_the_caller_has_to_be_told(left):
    shown = json.dumps(left.shown)

    assert [place for place in PLACES if holds(shown, left.marks[place])] == TOLD_TO_THE_CALLER


def test_each_place_that_was_searched_holds_what_it_should(left):
    expected = {
        "logs": [
            '"exception":"ValueError"',
            left.shown[0]["error"]["requestId"],
            next_of(left.shown[5:-1], "run.failed")["error"]["requestId"],
        ],
        "PostgreSQL's log": ["ready to accept connections"],
        "traces": ["tool vault.crash", "model attempt", "UploadArtifact", "SearchMemories"],
        "metrics": ['tool="vault.crash"', "model_attempt_seconds", "runs_ended_total"],
        "dump": [left.actor_id, "user-preference"],
        "artifact folder": ["artifacts"],
        "trajectories": ["vault.crash", "rejected", "PREPARE_FAILED"],
        "reports": ["model.request", "artifact.download", "inputTokens", "readiness", "toolHosts"],
    }
    for sink in SINKS:
        assert [each for each in expected[sink] if each not in left.sinks[sink]] == [], sink


@pytest.mark.parametrize("before", [b"", b"a", b"ab"])
@pytest.mark.parametrize("encode", [bytes, base64.b64encode, lambda data: data.hex().encode()])
def test_a_marker_would_be_found_however_it_is_encoded(before, encode):
    mark = uuid.uuid4().hex

    assert holds(encode(before + mark.encode() + b"after").decode(), mark)
