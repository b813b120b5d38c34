import pytest

from backstay.local.services import ESSENTIAL
from tests.deploy.compose import REQUIRED, Composition, configure
from tests.deploy.workloads import CALLS, STORING, output_of, port_of


@pytest.fixture(scope="module")
def composition(tmp_path_factory):
    return Composition(tmp_path_factory.mktemp("compose"))


def test_one_file_is_enough_and_draws_no_warning(tmp_path):
    finished = configure(tmp_path, {".env": REQUIRED})

    assert output_of(finished)
    assert finished.stderr == ""


@pytest.mark.parametrize("variable", REQUIRED)
def test_nothing_required_has_a_default(tmp_path, variable):
    finished = configure(tmp_path, {".env": REQUIRED | {variable: ""}})

    assert finished.returncode != 0
    assert f"{variable} is missing a value: Set it in .env" in finished.stderr


def test_only_the_gateway_is_published_and_only_on_loopback(composition):
    everyone = composition.services | {"postgres": composition.postgres}
    gateway = composition.services["gateway"]
    (port,) = gateway["ports"]

    assert [name for name, service in everyone.items() if "ports" in service] == ["gateway"]
    assert port["host_ip"] == "127.0.0.1"
    assert port["target"] == port_of(gateway["environment"]["BACKSTAY_LISTEN"])


def test_every_service_can_have_replicas(tmp_path):
    services = Composition(tmp_path, settings={"GATEWAY_ADDRESS": "127.0.0.1:8080-8083"}).services

    assert [port["published"] for port in services["gateway"]["ports"]] == ["8080-8083"]
    assert not any("container_name" in service for service in services.values())


def test_callers_share_a_network_with_their_callees_and_stop_before_them(composition):
    services = composition.services
    for caller, callee in CALLS:
        assert services[caller]["networks"].keys() & services[callee]["networks"].keys()
        closes_a_circle = (caller, callee) == ("memory-service", "tool-host")
        assert (callee in services[caller]["depends_on"]) != closes_a_circle


def test_only_those_that_store_can_reach_postgres(composition):
    (network,) = composition.postgres["networks"]
    members = {name for name, each in composition.services.items() if network in each["networks"]}

    assert members == STORING
    assert composition.networks[network]["internal"] is True


def test_every_container_is_confined(composition):
    for service in composition.services.values():
        assert service["read_only"] is True
        assert service["cap_drop"] == ["ALL"]
        assert service["security_opt"] == ["no-new-privileges:true"]
        assert "user" not in service
        assert [volume["source"] for volume in service.get("volumes", ())] == (
            ["artifacts"] if service["command"][-1] == "session-store" else []
        )


def test_the_tool_host_has_an_image_and_a_grace_period_of_its_own(tmp_path):
    settings = {"IMAGE": "backstay:1", "PROJECT_IMAGE": "shop:1", "COMMAND_GRACE_SECONDS": 3600}
    services = Composition(tmp_path, settings=settings).services

    for name in ESSENTIAL:
        expected = ("shop:1", "1h0m0s") if name == "tool-host" else ("backstay:1", "35s")
        assert (services[name]["image"], services[name]["stop_grace_period"]) == expected
