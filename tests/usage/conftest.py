import socket
import time
import uuid
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.support.api import answer
from tests.support.scripted_model import says
from tests.support.waiting import eventually


@pytest.fixture(scope="package")
def metered(new_mesh):
    """Two replicas of everything, and a deployment on a port of ours where nothing listens."""
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{closed.getsockname()[1]}/v1"
        with new_mesh(Path(__file__).with_name("project"), replicas=2, CLOSED_URL=url) as mesh:
            yield mesh
    assert [record for record in mesh.log_records() if record["level"] == "error"] == []


class Tenant:
    def __init__(self, mesh, model, stack):
        self.name = f"tenant-{uuid.uuid4().hex}"
        self._admin, self._model, self._stack = mesh.admin, model, stack
        self.actor()  # A tenant exists once an actor names it.

    def actor(self, *roles):
        return self._stack.enter_context(self._admin.new_actor(*roles, tenant=self.name))

    def limit(self, amount, measure, period="month", actor=None):
        body = {"tenant": self.name, "amount": str(amount), "measure": measure, "period": period}
        body["actorId"] = actor and actor.actor_id
        return answer(self._admin.post("/api/admin/limits", json=body))

    def limits(self):
        return answer(self._admin.get("/api/agent/limits", params={"tenant": self.name}))["limits"]

    def run(self, actor, *replies, operation="probe.chat"):
        run = actor.start(self._model.script(*replies or [says("Hi")]).tag, operation)
        run.events()
        return run


@pytest.fixture
def tenant(metered, model):
    # No day may end under a test.
    eventually(lambda: time.time() % 86_400 < 86_400 - 30, seconds=40)
    with ExitStack() as stack:
        yield Tenant(metered, model, stack)
