"""An embeddings endpoint, on the real mesh."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.forgetting.support import outbox_stopped
from tests.knowledge.support import Shelf
from tests.mesh.test_memories import found, remember
from tests.search.support import vector_of
from tests.support.api import answer
from tests.support.waiting import eventually

KEY = "the-embeddings-key"


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        self.server.before_answering(self, request)
        data = [
            {"index": index, "embedding": vector_of(text, request["model"], 8)}
            for index, text in enumerate(request["input"])
        ]
        self.send_response(self.server.status)
        self.end_headers()
        self.wfile.write(json.dumps({"data": data[::-1]}).encode())

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def endpoint():
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.status, server.before_answering = 200, lambda *_: None
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture(scope="module")
def mesh(new_mesh, endpoint):
    with new_mesh(
        BACKSTAY_EMBEDDING_URL=f"http://127.0.0.1:{endpoint.server_port}/v1",
        BACKSTAY_EMBEDDING_ALLOWED_HOSTS="127.0.0.1",
        BACKSTAY_EMBEDDING_MODEL="small",
        BACKSTAY_EMBEDDING_API_KEY=KEY,
        BACKSTAY_EMBEDDING_PERSONAL_DATA="redact",
        BACKSTAY_EMBEDDING_QUERY_PREFIX="query: ",
    ) as mesh:
        yield mesh


def test_a_text_is_screened_and_audited_before_it_leaves(mesh, member, endpoint, monkeypatch):
    seen = {}

    def note(handler, request):
        page = answer(mesh.admin.get("/api/admin/audit", params={"action": "embedding.request"}))
        call = handler.path, handler.headers["authorization"], request, page["records"]
        seen.setdefault(" | ".join(request["input"]), call)

    monkeypatch.setattr(endpoint, "before_answering", note)
    text = f"Send {KEY} to desk@example.com with the car"
    remember(member, text)
    assert found(member, "automobile") == [text]

    # Until a model's first vector is stored, the service may also try it out, or send a text twice.
    seen.pop("Backstay", None)
    screened = "Send [REDACTED:held-secret] to [REDACTED:email] with the car"
    assert seen.keys() == {screened, "query: automobile"}
    path, credential, request, records = seen[screened]
    assert (path, credential) == ("/v1/embeddings", f"Bearer {KEY}")
    assert request == {"model": "small", "input": [screened]}
    assert ("small", 2) in [(record["target"], record.get("redactions")) for record in records]
    *_, later_records = seen["query: automobile"]
    assert member.actor_id in [record.get("actorId") for record in later_records]


def test_an_outage_and_a_crash_only_delay_a_vector(mesh, member, endpoint):
    remember(member, "Some green tea")
    endpoint.status = 503

    remember(member, "An old dog")
    assert found(member, "old", limit=1) == ["An old dog"]
    mesh.restart("memory-service")
    endpoint.status = 200
    mesh.sql("UPDATE memory_service.unembedded SET due_at = now()")

    eventually(lambda: not mesh.sql("SELECT key FROM memory_service.unembedded"), seconds=60)
    eventually(lambda: member.get("/api/agent/memories").is_success)
    assert found(member, "hound", limit=1) == ["An old dog"]
    assert "An old dog" not in mesh.log.read_text()


def test_what_is_forgotten_or_made_sensitive_while_it_waits_is_not_sent(
    mesh, member, endpoint, monkeypatch
):
    def forget(kind, source_id):
        """The tombstone alone, as a crash would leave it."""
        mesh.sql(
            "INSERT INTO session_store.invalidations (tenant, kind, source_id, version, actor_id, "
            "reason) VALUES ('default', $1, $2, '', '', 'deleted')",
            *(kind, source_id),
        )

    monkeypatch.setattr(endpoint, "status", 400)  # So that their vectors stay owed.
    shelf, sent = Shelf(mesh.admin), []
    documents = {
        name: shelf.ready(shelf.add(name, text=f"{name} passage"))["documentId"]
        for name in ("kept", "deleted", "reclassified")
    }
    remember(member, "kept memory")
    memory_id = remember(member, "deleted memory")
    with mesh.admin.new_actor("member") as leaver:
        remember(leaver, "erased with its actor")

    with outbox_stopped(mesh):
        forget("memory", memory_id)
        forget("document", documents["deleted"])
        answer(mesh.admin.post(f"/api/admin/actors/{leaver.actor_id}/erase", json={}), 202)
        move = "UPDATE memory_service.document_versions SET base = $1 WHERE document_id = $2"
        mesh.sql(move, "shelf.files", documents["reclassified"])
        monkeypatch.setattr(endpoint, "before_answering", lambda _, it: sent.extend(it["input"]))
        endpoint.status = 200
        mesh.sql("UPDATE memory_service.unembedded SET due_at = now()")
        eventually(lambda: not mesh.sql("SELECT key FROM memory_service.unembedded"), seconds=60)

    assert set(sent) == {"kept memory", "kept\nkept passage"}
