"""A model that repeats every marker that it is shown, and ways to look for markers at rest."""

import json
import re
import uuid
from contextlib import contextmanager
from dataclasses import dataclass

from tests.gateway.rpcs import call, service_token
from tests.support.api import answer
from tests.support.scripted_model import ScriptedModel, calls, says
from tests.support.waiting import eventually

_MARKER = re.compile(r"marker[0-9a-f]{32}")


def new_marker():
    return f"marker{uuid.uuid4().hex}"


def markers_in(value):
    return set(_MARKER.findall(json.dumps(value)))


class EchoingModel(ScriptedModel):
    def __init__(self):
        super().__init__()
        self.requests = []

    def script_for(self, request):
        self.requests.append(request)
        script = super().script_for(request)
        if not script.replies:
            script.replies.append(says(" ".join(["I saw:", *sorted(markers_in(request))])))
        return script


@dataclass
class Note:
    id: str
    marker: str


class Desk:
    """An actor who talks to the project's operations."""

    def __init__(self, mesh, model, api, folder):
        self.mesh, self.model, self.api, self._folder = mesh, model, api, folder

    def write(self, note_id=None, version=None):
        note = Note(note_id or uuid.uuid4().hex, new_marker())
        (self._folder / f"{note.id}.{version}").write_text(note.marker)
        return note

    def start(self, *replies, after=None, operation="desk.chat", words="", **fields):
        """`after` is a run or a session's id. The model echoes when its replies have run out."""
        script = self.model.script(*replies)
        if after:
            fields["sessionId"] = getattr(after, "session_id", after)
        given = {"message": f"{script.tag} {words}", **fields.pop("given", {})}
        run = self.api.start(given, operation, **fields)
        run.requests, run.tag = script.requests, script.tag
        return run

    def turn(self, *replies, **options):
        run = self.start(*replies, **options)
        assert (result := run.result())["status"] == "completed", result
        return run

    def read(self, note, *, after=None, tool="read", **arguments):
        run = self.turn(calls((f"desk__{tool}", {"note": note.id, **arguments})), after=after)
        assert note.marker in run.result()["output"]["text"]
        return run

    def shown(self, after, **options):
        """The markers in the next request of a session."""
        return markers_in(self.turn(after=after, **options).requests)

    def fork(self, session, **body):
        path = f"/api/agent/sessions/{getattr(session, 'session_id', session)}/fork"
        return answer(self.api.post(path, json=body), 201)["sessionId"]

    def forget(self, note, how="forget", **fields):
        body = {"kind": "desk.note", "sourceId": note.id, **fields}
        response = self.mesh.admin.post(f"/api/admin/sources/{how}", json=body)
        return answer(response, 200 if how == "restore" else 202)

    def wait_until_complete(self, invalidation):
        path = f"/api/admin/invalidations/{invalidation['invalidationId']}"
        eventually(lambda: answer(self.mesh.admin.get(path))["complete"])

    def log(self, session_id):
        """The decrypted events."""
        token = service_token(self.mesh)
        return call(self.mesh, token, "ReadSession", session_id=session_id).events

    def kinds_holding(self, marker, session_id):
        events = self.log(session_id)
        return {each.WhichOneof("kind") for each in events if marker in str(each)}


def wait_for_outbox(api):
    def owed():
        return sum(queue["pending"] for queue in answer(api.get("/api/admin/outbox"))["queues"])

    eventually(lambda: not owed())


@contextmanager
def outbox_stopped(mesh):
    """No delivery that is queued meanwhile comes due, and no use is reviewed."""
    columns = {"deliveries": "due_at", "uses": "review_at"}
    for table, column in columns.items():
        mesh.sql(
            f"CREATE FUNCTION public.put_off_{table}() RETURNS trigger LANGUAGE plpgsql AS "
            f"$$ BEGIN NEW.{column} = 'infinity'; RETURN NEW; END $$"
        )
        mesh.sql(
            f"CREATE TRIGGER put_off BEFORE INSERT ON session_store.{table} "
            f"FOR EACH ROW EXECUTE FUNCTION public.put_off_{table}()"
        )
    try:
        yield
    finally:
        for table, column in columns.items():
            mesh.sql(f"DROP FUNCTION public.put_off_{table} CASCADE")
            mesh.sql(
                f"UPDATE session_store.{table} SET {column} = now() WHERE {column} = 'infinity'"
            )


@contextmanager
def killed_before(mesh, service, change, condition):
    """The service dies in the first statement that makes such a change, which is then undone."""
    mesh.sql(
        "CREATE FUNCTION public.stall() RETURNS trigger LANGUAGE plpgsql AS "
        "$$ BEGIN PERFORM pg_sleep(60); RETURN NULL; END $$"
    )
    mesh.sql(
        f"CREATE TRIGGER stall BEFORE {change} FOR EACH ROW WHEN ({condition}) "
        "EXECUTE FUNCTION public.stall()"
    )
    stalled = "FROM pg_stat_activity WHERE wait_event = 'PgSleep'"
    try:
        yield
        eventually(lambda: mesh.sql(f"SELECT pid {stalled}"))
        mesh.restart(service)
    finally:
        mesh.sql(
            "CREATE OR REPLACE FUNCTION public.stall() RETURNS trigger LANGUAGE plpgsql AS "
            "$$ BEGIN RETURN coalesce(NEW, OLD); END $$"
        )
        mesh.sql(f"SELECT pg_terminate_backend(pid) {stalled}")
        mesh.sql("DROP FUNCTION public.stall CASCADE")
