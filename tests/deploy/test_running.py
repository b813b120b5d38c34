"""The real services, started from what Compose and Helm render."""

import signal
import subprocess
import sys

import pytest

from backstay.local.child import stop
from backstay.local.services import ESSENTIAL
from tests.deploy.chart import USUAL, Release
from tests.deploy.compose import Composition
from tests.deploy.loopback import Loopback
from tests.deploy.workloads import KEYS
from tests.support.api import Api, answer, refusal
from tests.support.scripted_model import calls, says
from tests.support.waiting import eventually

pytestmark = pytest.mark.slow


def is_healthy(healthcheck, address):
    """Compose's own check. The gateway answers it on its public port too."""
    form, program, *arguments = healthcheck["test"]
    assert (form, program) == ("CMD", "python")
    environment = {"BACKSTAY_MONITOR_LISTEN": address}
    command = [sys.executable, *arguments]
    return subprocess.run(command, env=environment, capture_output=True).returncode == 0


@pytest.mark.parametrize("platform", ["compose", "helm"])
def test_a_deployment_migrates_serves_and_stops(platform, tmp_path, model):
    variables = {"MODEL_URL": model.url}
    composition = Composition(tmp_path, project=variables)
    healthcheck = composition.services["gateway"]["healthcheck"]
    release = Release(USUAL | {"project": USUAL["project"] | {"env": variables}})
    rendered = {"compose": composition, "helm": release}[platform]
    script = model.script(calls(("probe__echo", {"text": "blue"})), says("It is blue."))

    with Loopback(tmp_path, rendered.workloads()) as loopback:
        gateway = loopback.listens["gateway"]
        postmaster = loopback.start_postgres()
        assert loopback.start("migrate").wait(60) == 0, loopback.log()
        # All at once, as Kubernetes starts them.
        processes = [loopback.start(service) for service in ESSENTIAL]

        def is_serving():
            assert all(process.poll() is None for process in processes), loopback.log()
            return is_healthy(healthcheck, gateway)

        eventually(is_serving, seconds=90)
        with Api(f"http://{gateway}", KEYS["BACKSTAY_ADMIN_TOKEN"], "admin") as admin:
            assert admin.start(script.tag).result()["output"] == {"text": "It is blue."}
            memory = {"kind": "user-preference", "text": "Prefers blue."}
            answer(admin.post("/api/agent/memories", json=memory), 201)
            upload = admin.post("/api/artifacts", content=b"Blue.")
            if platform == "helm":  # It has no storage for them unless it is given some.
                assert refusal(upload) == (409, "ARTIFACTS_DISABLED")
                assert refusal(admin.get("/api/artifacts")) == (409, "ARTIFACTS_DISABLED")
            else:
                assert answer(upload, 201)["sizeBytes"] == 5
        assert script.requests[1]["messages"][-1]["content"] == "blue"

        stop(postmaster, signal.SIGINT)
        eventually(lambda: not is_serving())

        for process in processes:
            stop(process, seconds=35)
            assert process.returncode == 0, loopback.log()
