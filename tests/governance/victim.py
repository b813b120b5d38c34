"""A tenant with one of everything, and the ids by which a request could name it."""

import json
import re
import uuid
from collections import defaultdict
from pathlib import Path

from tests.artifacts.pictures import picture
from tests.artifacts.support import stored, upload
from tests.artifacts.test_vision import showing
from tests.governance.doors import ORIGIN
from tests.knowledge.support import Shelf
from tests.sandbox.support import draft_of, publish, skill_md, zipped
from tests.support.api import Run, answer
from tests.support.scripted_model import calls, says
from tests.support.waiting import eventually

UUID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_AT_REST = ("run.completed", "approval.required")


def with_scope(admin):
    """Members here hold every permission, so a scope is what keeps them from a knowledge base."""
    answer(admin.patch(f"/api/admin/actors/{admin.actor_id}", json={"scopes": ["shelf"]}))
    return admin


class Victim:
    """Its names all hold `mark`, and all that it said holds `secret`.

    `ids` has values by the name of a request's field. Where the name alone does not tell, the
    last word of the RPC's name comes first: `Actor.id`.
    """

    def __init__(self, mesh, model, tenant=None):
        self.mark, self.secret = uuid.uuid4().hex, uuid.uuid4().hex
        self.tenant = tenant or f"tenant-{self.mark}"
        self.ids = defaultdict(list)
        self.admin = mesh.admin.new_actor("admin", tenant=self.tenant)
        self.owner = mesh.admin.new_actor("member", tenant=self.tenant)
        # Or a refund that a test approves would hold up the mesh's stop.
        Path(mesh.environment["PROBE_DIR"], f"{self.secret}.go").touch()
        self._work(model)
        self._be_administered(mesh.admin)
        self._use_sources(mesh, model)
        self._keep_knowledge()
        self._lend_a_page_a_model(model)
        self._upload_skills()
        self._lead_a_team()

    def close(self):
        self.admin.close()
        self.owner.close()

    def _work(self, model):
        said = self.secret
        for reply in (says(said), calls(("probe__refund", {"key": said}))):
            run = self.owner.start(f"{model.script(reply).tag} {said}")
            self._harvest(run.created)
            with run.stream() as events:
                self._harvest(next(each for each in events if each["type"] in _AT_REST))
        checkpoints = f"/api/agent/sessions/{self.ids['sessionId'][0]}/checkpoints"
        self._harvest(answer(self.owner.post(checkpoints, json={"name": said}), 201))
        self.ids["sessionIds"] = [self.ids["sessionId"]]
        contexts = answer(self.owner.get(f"{run.path}/contexts"))["contexts"]
        self.ids["contextId"] = [contexts[0]["contextId"]]
        listening = self.owner.start(said, "own.listen")
        listening.wait_for("node.waiting")
        eventually(lambda: listening.state()["status"] == "waiting")
        self._harvest(listening.created)
        memory = {"kind": "user-preference", "text": f"tea {said}"}
        self._harvest(answer(self.owner.post("/api/agent/memories", json=memory), 201))
        self._harvest(answer(upload(self.owner, picture() + said.encode(), fileName=said), 201))

    def _be_administered(self, operator):
        name, actor_id = f"name-{self.mark}", self.owner.actor_id
        limit = {"actorId": actor_id, "measure": "runs", "period": "month", "amount": "999"}
        for api, verb, path, body in (
            (self.admin, "POST", f"actors/{actor_id}/keys", {"name": name}),
            (self.admin, "POST", "limits", limit),
            (self.admin, "PUT", f"tenants/{self.tenant}/roles/{name}", {"permissions": [name]}),
            (self.admin, "PUT", f"features/{name}", {"tenant": self.tenant, "enabled": False}),
            (operator, "PUT", f"tenants/{self.tenant}/entitlements/{name}", {}),
        ):
            response = api.request(verb, f"/api/admin/{path}", json=body)
            assert response.is_success, response.text
            self._harvest(response.json())
        self.ids |= {
            "Actor.id": [actor_id],
            "Tenant.id": [self.tenant],
            "Role.name": [name],
            "roles": [[name]],
            "Feature.key": [name],
            "Entitlement.key": [name],
            "input": [showing("Look.", *self.ids["artifactId"])],
            "target": [actor_id],
            "digest": self.ids["releaseDigest"],
        }

    def _use_sources(self, mesh, model):
        image = stored(self.owner, picture(), "image/png")
        run = self.owner.start(showing(model.script(says("Seen.")).tag, image), "own.inspect")
        assert run.result()["status"] == "completed"
        # Or the store's review would change the row while a test compares.
        mesh.sql("UPDATE session_store.uses SET review_at = NULL WHERE run_id = $1", run.id)
        note = {"kind": "own.note", "sourceId": f"note-{self.mark}", "actorId": self.owner.actor_id}
        self._harvest(answer(self.admin.post("/api/admin/sources/revoke", json=note), 202))
        self.ids |= {"Uses.sourceId": [image], "Uses.run": [run.id]}

    def _keep_knowledge(self):
        shelf = Shelf(with_scope(self.admin), "shelf.locked")
        document = shelf.ready(shelf.add(self.secret, text=f"tea {self.secret}"))
        letters = answer(self.owner.get("/api/agent/imported-sessions"))["sessions"]
        self.ids["documentId"] = [document["documentId"]]
        self.ids["importedSessionId"] = [letters[0]["sessionId"]]

    def _lend_a_page_a_model(self, model):
        terms = {"operationKey": "own.pilot", "origin": ORIGIN}
        opened = answer(self.owner.post("/api/agent/client-sessions", json=terms), 201)
        script = model.script(calls(("click", {"on": self.secret}, "call-1")))
        request = {
            "messages": [{"role": "user", "content": f"{script.tag} {self.secret}"}],
            "tools": [{"type": "function", "function": {"name": "click"}}],
        }
        path, key = f"{opened['basePath']}/runs", {"Idempotency-Key": self.mark}
        admitted = answer(self.owner.post(path, json={"request": request}, headers=key), 202)
        assert Run(self.owner, admitted["run"]).result()["status"] == "completed"
        self.ids["clientSessionId"] = [opened["session"]["clientSessionId"]]
        self.ids["completionId"] = [admitted["run"]["runId"]]
        self.ids["Receipt.toolCallId"] = ["call-1"]

    def _upload_skills(self):
        texts = (skill_md(f"{name}-{self.mark}", body=self.secret) for name in "ab")
        draft, skill = draft_of(self.admin, next(texts)), publish(self.admin, next(texts))
        archive = zipped(("SKILL.md", skill_md(self.mark)))
        self.ids["skillId"] = [draft["skillId"], skill["skillId"]]
        self.ids["sha256"] = [draft["sha256"], skill["sha256"]]
        self.ids["Import.artifactId"] = [stored(self.admin, archive)]

    def _lead_a_team(self):
        said = self.secret
        posts = {
            "write_note": {"name": said, "text": said},
            "send_message": {"to": "all", "text": said},
            "assign_task": {"member": "hand", "title": said, "instructions": "Go."},
        }
        lines = [f"/call system.{name} {json.dumps(given)}" for name, given in posts.items()]
        run = self.owner.start("\n".join([*lines, "/call system.wait_for_tasks"]), "own.foreman")
        assert run.result()["status"] == "completed"
        self.ids |= {f"{noun}.runId": [run.id] for noun in ("Team", "Tasks", "Notes")}
        self.ids["Messages.runId"] = [*self.ids["runId"], run.id]

    def _harvest(self, response):
        for name, value in response.items():
            if name.endswith(("Id", "Digest", "tenant")) and value not in self.ids[name]:
                self.ids[name].append(value)

    @property
    def own_ids(self):
        """Those that Backstay gave it, and that nobody else has."""
        return {self.owner.actor_id, self.admin.actor_id, *UUID.findall(json.dumps(self.ids))}

    def traces_in(self, text):
        return {each for each in (self.mark, self.secret, *self.own_ids) if each in text}
