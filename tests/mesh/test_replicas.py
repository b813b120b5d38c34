import threading

import pytest

from tests.support.api import answer
from tests.support.scripted_model import says
from tests.support.waiting import eventually


def replicas(mesh):
    listed = answer(mesh.admin.get("/api/admin/project"))["replicas"]
    return [(each["runtime"], each["state"], each["runs"]) for each in listed]


@pytest.mark.slow
def test_replicas_are_listed_with_their_runs_and_a_killed_one_as_lost(new_mesh, model):
    with new_mesh() as mesh:
        assert replicas(mesh) == [("agent", "serving", 0)]

        go_on = threading.Event()
        run = mesh.admin.start(model.script(says("One", go_on)).tag)
        run.wait_for("output.delta")
        assert replicas(mesh) == [("agent", "serving", 1)]
        go_on.set()
        run.result()

        mesh.restart("agent-server")
        eventually(lambda: replicas(mesh) == [("agent", "serving", 0), ("agent", "lost", 0)], 60)
