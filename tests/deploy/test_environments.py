"""What each container is told, under Compose and Kubernetes alike."""

from dataclasses import MISSING, fields

import pytest

from backstay.local.services import ESSENTIAL, environment_for
from backstay.shared.settings import PREFIX, SETTINGS_BY_SERVICE, StorageSettings, variable_of
from tests.deploy.chart import EVERYTHING, SECRETS, Release
from tests.deploy.compose import Composition
from tests.deploy.workloads import (
    CALLS,
    KEYS,
    POSTGRES_PASSWORD,
    PROJECT_SECRETS,
    PROVIDER_KEYS,
    STORING,
    port_of,
)

ROTATING = {"BACKSTAY_PREVIOUS_ENCRYPTION_KEY": "the-previous-key"}
DIRECT = {"BACKSTAY_DIRECT_DATABASE_URL": "postgresql://past-the-pooler"}


@pytest.fixture(scope="module", params=["compose", "helm"])
def workloads(request, tmp_path_factory):
    """With every option on."""
    if request.param == "helm":
        return Release(EVERYTHING).workloads(SECRETS | {"own": SECRETS["own"] | ROTATING | DIRECT})
    settings = ROTATING | {
        "BACKSTAY_LOG_LEVEL": "debug",
        "OTEL_EXPORTER_OTLP_ENDPOINT": EVERYTHING["tracing"]["endpoint"],
    }
    return Composition(tmp_path_factory.mktemp("compose"), settings=settings).workloads()


def settings_of(name):
    kind = StorageSettings if name == "migrate" else SETTINGS_BY_SERVICE[name]
    return {variable_of(each.name): each.default is MISSING for each in fields(kind)}


def holders_of(workloads, text):
    return {
        name
        for name, workload in workloads.items()
        if any(text in value for value in workload.environment.values())
    }


def test_each_service_is_started_by_its_name(workloads):
    assert {name: workload.arguments for name, workload in workloads.items()} == {
        "migrate": ["migrate"],
        **{service: ["start", service] for service in ESSENTIAL},
    }


def test_each_gets_all_that_it_requires_and_nothing_that_it_would_ignore(workloads):
    for name, workload in workloads.items():
        settings = settings_of(name)
        given = {each for each in workload.environment if each.startswith((PREFIX, "DATABASE"))}

        assert given <= settings.keys(), name
        assert given >= {each for each, required in settings.items() if required}, name


def test_each_secret_reaches_only_those_that_use_it(workloads):
    holders = {
        KEYS["BACKSTAY_SERVICE_TOKEN"]: set(ESSENTIAL),
        KEYS["BACKSTAY_ADMIN_TOKEN"]: {"session-store"},
        KEYS["BACKSTAY_ENCRYPTION_KEY"]: STORING,
        ROTATING["BACKSTAY_PREVIOUS_ENCRYPTION_KEY"]: STORING,
        POSTGRES_PASSWORD: STORING,
        PROVIDER_KEYS["MODEL_API_KEY"]: {"agent-server"},
        PROJECT_SECRETS["SHOP_TOKEN"]: {"tool-host"},
    }

    assert {secret: holders_of(workloads, secret) for secret in holders} == holders


def test_no_service_gets_what_backstay_serve_would_withhold(workloads):
    for service in ESSENTIAL:
        environment = workloads[service].environment

        assert environment_for(service, environment, PROVIDER_KEYS) == environment


def test_each_address_leads_to_the_port_of_the_service_that_it_names(workloads):
    calls = set()
    for caller, workload in workloads.items():
        for callee in ESSENTIAL:
            if target := workload.environment.get(callee.address_variable):
                assert target in {f"dns:///{each}" for each in workloads[callee].addresses}
                calls.add((caller, callee))

    assert calls == CALLS


def test_no_service_listens_on_loopback_or_on_a_port_that_could_be_taken(workloads):
    for service in ESSENTIAL:
        environment = workloads[service].environment
        listens = {environment["BACKSTAY_LISTEN"], environment["BACKSTAY_MONITOR_LISTEN"]}

        assert len(listens) == 2
        for listen in listens:
            assert listen.startswith("0.0.0.0:")
            assert 1024 <= port_of(listen) < 32768  # Neither privileged nor ephemeral.


def test_every_service_is_told_where_traces_go(workloads):
    assert holders_of(workloads, EVERYTHING["tracing"]["endpoint"]) == set(ESSENTIAL)
