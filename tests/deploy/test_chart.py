import re
import tomllib
from pathlib import PurePosixPath

import kubernetes_validate
import pytest
import yaml

from backstay.local.services import ESSENTIAL
from backstay.shared.settings import ServiceSettings
from tests.deploy.chart import (
    CHART,
    EVERYTHING,
    LEAST,
    SECRETS,
    USUAL,
    Release,
    component,
    container_of,
    environment_of,
    helm,
    port_named,
    volumes_of,
)
from tests.deploy.workloads import ROOT, output_of, port_of

METADATA = yaml.safe_load((CHART / "Chart.yaml").read_text())
PLAIN = USUAL | {
    "common": {"autoscaling": {"enabled": False}, "replicas": 1},
    "networkPolicy": {"enabled": False},
    "gatewayService": {"type": "LoadBalancer", "annotations": {"example.com/internal": "true"}},
    "listenHost": "[::]",
    "drainSeconds": 120,
    "commandGraceSeconds": 2_000_000,  # Helm would print this as 2e+06.
}
RELEASES = {"backstay": LEAST, "prod": EVERYTHING, "the-longest-name-" + "x" * 36: PLAIN}


@pytest.fixture(scope="module", params=RELEASES, ids=["least", "everything", "plain"])
def release(request):
    return Release(RELEASES[request.param], request.param)


@pytest.fixture(scope="module")
def everything():
    return Release(EVERYTHING)


def test_helm_finds_no_fault(release):
    assert "0 chart(s) failed" in output_of(helm(release.values, "lint", "--strict"))


@pytest.mark.parametrize("version", [re.search(r"1\.\d+", METADATA["kubeVersion"])[0], "1.37"])
def test_the_oldest_and_the_newest_kubernetes_accept_every_object(release, version):
    for manifest in release.manifests:
        assert kubernetes_validate.validate(manifest, version, strict=True) == version


def test_the_chart_names_this_version():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]

    assert METADATA["appVersion"] == project["version"]


def test_names_are_distinct_dns_labels(release):
    names = [(each["kind"], each["metadata"]["name"]) for each in release.manifests]

    assert len(set(names)) == len(names)
    assert all(re.fullmatch("[a-z][-a-z0-9]{0,61}[a-z0-9]", name) for _, name in names)


def test_each_selector_finds_its_own_pods_and_none_of_another_release(release):
    other = Release(LEAST, "other")
    for service in ESSENTIAL:
        for selector in (
            release.of_kind("Deployment")[service]["spec"]["selector"]["matchLabels"],
            release.of_kind("PodDisruptionBudget")[service]["spec"]["selector"]["matchLabels"],
            release.of_kind("Service")[service]["spec"]["selector"],
        ):
            assert release.selected_by(selector) == {service}
            assert other.selected_by(selector) == set()
            assert "app.kubernetes.io/version" not in selector  # No upgrade can change a selector.


def test_either_an_autoscaler_or_the_deployment_decides_the_replicas(release):
    autoscalers = release.of_kind("HorizontalPodAutoscaler")
    for name, deployment in release.of_kind("Deployment").items():
        assert ("replicas" in deployment["spec"]) != (name in autoscalers)
    for name, autoscaler in autoscalers.items():
        target = autoscaler["spec"]["scaleTargetRef"]["name"]
        (metric,) = autoscaler["spec"]["metrics"]
        container = container_of(release.pods[name])

        assert target == release.of_kind("Deployment")[name]["metadata"]["name"]
        assert metric["containerResource"]["container"] == container["name"]
        assert "cpu" in container["resources"]["requests"]


def test_every_pod_is_restricted(release):
    for pod in release.pods.values():
        assert pod["spec"]["securityContext"]["runAsNonRoot"] is True
        assert pod["spec"]["securityContext"]["seccompProfile"] == {"type": "RuntimeDefault"}
        assert pod["spec"]["automountServiceAccountToken"] is False
        assert pod["spec"]["enableServiceLinks"] is False
        assert container_of(pod)["securityContext"] == {
            "allowPrivilegeEscalation": False,
            "readOnlyRootFilesystem": True,
            "capabilities": {"drop": ["ALL"]},
        }
        assert "emptyDir" in volumes_of(pod)["/tmp"]


def test_a_database_outage_restarts_nothing_and_takes_no_address_away(release):
    for name, service in release.of_kind("Service").items():
        container = container_of(release.pods[name])
        probes = [container[f"{kind}Probe"] for kind in ("startup", "readiness", "liveness")]
        paths = [probe["httpGet"]["path"].removeprefix("/health/") for probe in probes]
        if name == "gateway":
            assert paths == ["ready", "live", "live"]
            assert not {"clusterIP", "publishNotReadyAddresses"} & service["spec"].keys()
        else:
            assert paths == ["live", "ready", "live"]
            assert service["spec"]["clusterIP"] == "None"
            assert service["spec"]["publishNotReadyAddresses"] is True
        monitor = port_of(environment_of(release.pods[name])["BACKSTAY_MONITOR_LISTEN"])
        for probe in probes:
            assert port_named(release.pods[name], probe["httpGet"]["port"]) == monitor


def test_a_stopping_pod_has_time_to_drain(release):
    drain = release.values.get("drainSeconds", ServiceSettings.drain_seconds)
    for service in ESSENTIAL:
        pod = release.pods[service]
        grace = pod["spec"]["terminationGracePeriodSeconds"]
        pause = container_of(pod).get("lifecycle", {}).get("preStop", {}).get("sleep", {})

        assert environment_of(pod)["BACKSTAY_DRAIN_SECONDS"] == str(drain)
        if service == "tool-host":
            assert grace == release.values.get("commandGraceSeconds", 600)
        else:
            assert grace > drain + pause.get("seconds", 0)


def test_only_the_tool_host_has_the_project(release):
    project = release.values["project"]
    for name, pod in release.pods.items():
        own = project if name == "tool-host" else {}

        assert container_of(pod)["image"] == own.get("image", release.values["image"])
        assert ("/project" in volumes_of(pod)) == ("volume" in own)
        assert ("MODEL_URL" in environment_of(pod)) == ("env" in own)


def test_the_migration_comes_first_and_its_network_policy_before_it(everything):
    hooks = {
        each["kind"]: each["metadata"]["annotations"]
        for each in everything.manifests
        if component(each) == "migrate"
    }
    weights = {kind: int(hook["helm.sh/hook-weight"]) for kind, hook in hooks.items()}

    assert {hook["helm.sh/hook"] for hook in hooks.values()} == {"pre-install,pre-upgrade"}
    assert weights["NetworkPolicy"] < weights["Job"]


def test_each_service_has_a_certificate_of_its_own(everything):
    for name, service in everything.of_kind("Service").items():
        pod = everything.pods[name]
        for variable, key in {"CERTIFICATE": "tls.crt", "KEY": "tls.key", "CA": "ca.crt"}.items():
            file = PurePosixPath(environment_of(pod)[f"BACKSTAY_TLS_{variable}"])
            secret = volumes_of(pod)[str(file.parent)]["secret"]["secretName"]

            assert (secret, file.name) == (f"{service['metadata']['name']}-tls", key)


def test_only_the_session_store_goes_past_the_pooler(everything):
    direct = "BACKSTAY_DIRECT_DATABASE_URL"
    workloads = everything.workloads(SECRETS | {"own": SECRETS["own"] | {direct: "postgresql://"}})

    assert [name for name in workloads if direct in workloads[name].environment] == [
        "session-store"
    ]


def test_a_service_overrides_the_common_values_for_itself_alone():
    own = {"autoscaling": {"enabled": False}, "replicas": 0, "env": {"TZ": "Asia/Tokyo"}}
    values = {"common": {"env": {"TZ": "UTC", "LANG": "C"}}, "services": {"gateway": own}}

    release = Release(LEAST | values)

    assert release.of_kind("Deployment")["gateway"]["spec"]["replicas"] == 0
    assert release.of_kind("HorizontalPodAutoscaler").keys() == set(ESSENTIAL) - {"gateway"}
    for name, pod in release.pods.items():
        assert environment_of(pod)["LANG"] == "C"
        assert environment_of(pod)["TZ"] == ("Asia/Tokyo" if name == "gateway" else "UTC")


def test_the_migration_has_the_files_that_the_session_store_connects_with(everything):
    assert "/database" in volumes_of(everything.pods["migrate"])


@pytest.mark.parametrize(
    ("mistake", "complaint"),
    [
        ({"image": ""}, "Set image"),
        ({"secrets": {}}, "Set secrets.backstay"),
        ({"project": {}}, "Set project.image or project.volume"),
        ({"secrets": {"backstay": "own", "project": "own"}}, "must differ"),
        ({"secrets": {"backstay": "own", "project": "a", "providerKeys": "a"}}, "must differ"),
        ({"common": {"env": {"DATABASE_URL": "x"}}}, "DATABASE_URL is a secret"),
        ({"project": {"image": "a", "env": {"BACKSTAY_ADMIN_TOKEN": "x"}}}, "TOKEN is a secret"),
        ({"common": {"env": {"BACKSTAY_DRAIN_SECONDS": "90"}}}, "sets BACKSTAY_DRAIN_SECONDS"),
        ({"common": {"autoscaling": {"minReplicas": 5}}}, "above its maxReplicas, 4"),
        ({"services": {"agentServer": {}}}, "agentServer"),
        ({"services": {"gateway": {"replicaCount": 3}}}, "replicaCount"),
        ({"drainSeconds": 0}, "drainSeconds"),
        ({"networkPolicy": {"egress": {"tools": [{"port": 443}]}}}, "egress/tools/0"),
    ],
)
def test_a_mistake_in_the_values_is_named(mistake, complaint):
    finished = helm(LEAST | mistake, "template")

    assert finished.returncode != 0
    assert complaint in finished.stderr


def test_only_a_service_that_asks_for_it_may_make_sandboxes():
    release = Release(LEAST | {"services": {"tool-host": {"sandbox": True}}})
    loosened = [each for each in release.manifests if "Unconfined" in str(each)]

    assert list(map(component, loosened)) == ["tool-host"]
    assert loosened[0]["spec"]["template"]["spec"]["hostUsers"] is False
    assert kubernetes_validate.validate(loosened[0], "1.33", strict=True) == "1.33"
