import json

import pytest

from backstay.local.services import ESSENTIAL
from tests.deploy.chart import EVERYTHING, LEAST, Release, port_named
from tests.deploy.workloads import CALLS, STORING

ANYONE = "anyone"


def allowed(release, direction):
    """Each `(workload, peer, port)`. A peer is a workload, ANYONE, or an outsider's JSON."""
    found = set()
    policies = release.of_kind("NetworkPolicy")
    assert policies.keys() == release.pods.keys()
    for name, policy in policies.items():
        spec = policy["spec"]
        assert release.selected_by(spec["podSelector"]["matchLabels"]) == {name}
        assert spec["policyTypes"] == ["Ingress", "Egress"]
        for rule in spec.get(direction, ()):
            peers = rule.get("from" if direction == "ingress" else "to")
            names = {each for peer in peers or () for each in names_of(release, peer)}
            ports = {port["port"] for port in rule["ports"]}
            found |= {(name, peer, port) for peer in names or [ANYONE] for port in ports}
    return found


def names_of(release, peer):
    if peer.keys() == {"podSelector"}:
        return release.selected_by(peer["podSelector"]["matchLabels"]) or {"no pod"}
    return {json.dumps(peer, sort_keys=True)}


def between_services(release):
    """The rules that ingress needs, and those that egress needs."""
    calls = [(caller, callee, port_named(release.pods[callee], "grpc")) for caller, callee in CALLS]
    return {(callee, caller, port) for caller, callee, port in calls}, set(calls)


def test_by_default_only_the_gateway_is_open_and_tools_reach_nothing():
    release = Release(LEAST)
    ingress, egress = between_services(release)

    assert allowed(release, "ingress") == ingress | {("gateway", ANYONE, 8080)}
    assert allowed(release, "egress") == egress | {
        *((name, ANYONE, 53) for name in release.pods),
        *((name, ANYONE, 5432) for name in STORING),
        ("agent-server", ANYONE, 443),
    }


@pytest.fixture(scope="module")
def everything():
    return Release(EVERYTHING)


def test_each_list_of_callers_opens_only_its_own_ports(everything):
    lists = EVERYTHING["networkPolicy"]["ingress"]
    opens = {
        "gatewayOnlyFrom": (["gateway"], "http"),
        "grpc": (["agent-server", "memory-service"], "grpc"),
        "monitor": (ESSENTIAL, "monitor"),
    }

    assert allowed(everything, "ingress") == between_services(everything)[0] | {
        (name, outsider, port_named(everything.pods[name], port))
        for key, (names, port) in opens.items()
        for name in names
        for peer in lists[key]
        for outsider in names_of(everything, peer)
    }


def test_each_list_of_destinations_serves_only_those_that_need_it(everything):
    lists = EVERYTHING["networkPolicy"]["egress"]
    users = {
        "dns": everything.pods,
        "database": STORING,
        "models": ["agent-server"],
        "temporal": ["agent-server"],
        "embeddings": ["memory-service"],
        "tools": ["tool-host"],
        "tracing": ESSENTIAL,
    }

    assert allowed(everything, "egress") == between_services(everything)[1] | {
        (name, outsider, port["port"])
        for key, names in users.items()
        for name in names
        for rule in lists[key]
        for peer in rule["to"]
        for outsider in names_of(everything, peer)
        for port in rule["ports"]
    }
