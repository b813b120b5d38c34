"""The optional services, which the other tests here leave out."""

import pytest

from backstay.local.services import EXTRAS, Service
from tests.deploy.chart import USUAL, Release
from tests.deploy.compose import Composition
from tests.deploy.test_environments import holders_of, settings_of
from tests.deploy.workloads import PROVIDER_KEYS, WEBHOOK_SECRETS


@pytest.mark.parametrize("platform", ["compose", "helm"])
def test_those_that_are_asked_for_are_started_and_reached(platform, tmp_path):
    if platform == "helm":
        workloads = Release(USUAL | {"runtimes": ["documents", "speech"]}).workloads()
    else:
        settings = {each.address_variable: f"dns:///{each}:9000" for each in EXTRAS}
        settings["COMPOSE_PROFILES"] = "documents,speech"
        workloads = Composition(tmp_path, settings=settings).workloads()

    calls = [("gateway", each) for each in EXTRAS] + [("speech-service", Service.AGENT_SERVER)]
    for caller, callee in calls:
        target = workloads[caller].environment[callee.address_variable]
        assert target.removeprefix("dns:///") in workloads[callee].addresses
        assert workloads[callee].arguments == ["start", callee]
    for name in EXTRAS:
        settings = settings_of(name)
        given = {each for each in workloads[name].environment if each.startswith("BACKSTAY_")}
        assert {each for each, required in settings.items() if required} <= given <= {*settings}
    assert holders_of(workloads, PROVIDER_KEYS["MODEL_API_KEY"]) == {"agent-server", *EXTRAS}
    assert holders_of(workloads, WEBHOOK_SECRETS["CRM_WEBHOOK_SECRET"]) == {"agent-server"}
