"""`mcp_servers`, their pins and `direct_tools`, composed with no server at hand."""

import json

import msgspec
import pytest

from backstay.shared.mcp_client.servers import Confinement
from tests.project.conftest import CONFIG, Folder

SCHEMA = {"type": "object", "properties": {"amount": {"type": "number"}}}
PINS = {
    name: {"description": "As pinned.", "inputSchema": SCHEMA} for name in ("find", "pay", "a/b.c")
}
URL = "url: http://127.0.0.1:8000/mcp"


@pytest.fixture
def declare(tmp_path):
    def declare(*lines, pins=PINS, more=""):
        """The server `far` is on line 10, and these follow."""
        fields = "".join(f"    {line}\n" for line in lines)
        project = Folder(tmp_path).config(f"{CONFIG}mcp_servers:\n  far:\n{fields}{more}")
        return project.write("mcp-pins.json", json.dumps({"far": pins} if pins else {}))

    return declare


def test_a_tool_is_a_guarded_command_until_the_project_says_otherwise(declare):
    tools = "tools: {find: {kind: query}, pay: {approval: {roles: [reviewer], when: amount > 9}}}"

    release = declare(URL, "scopes: [far]", tools).release()

    usual, find, pay = release.tools.values()
    assert (usual.key, usual.kind, usual.idempotent) == ("far.a_b_c", "command", False)
    assert (usual.approval.roles, usual.permission) == (("admin",), "far.a_b_c")
    assert (usual.description, usual.parameters, usual.scopes) == ("As pinned.", SCHEMA, ("far",))
    assert (find.kind, find.approval, find.timeout_seconds) == ("query", None, 60)
    assert (pay.approval.roles, pay.approval.when) == (("reviewer",), "amount > 9")


def test_secrets_stay_out_of_the_release_and_a_missing_one_stops_only_its_server(declare):
    project = declare(URL, 'headers: {Authorization: "Bearer ${TOKEN}"}')

    without = project.compose(require_keys=False)

    assert b"hush" not in msgspec.json.encode(release := project.release({"TOKEN": "hush"}))
    assert without.release == release
    assert [server.unset for server in without.mcp.servers] == [("TOKEN",)]
    assert "TOKEN is not set" in project.problem()


@pytest.mark.parametrize(
    ("lines", "sandbox", "relay"),
    [
        ([], Confinement(), False),
        (
            ["sandbox: {read: [data], network: true}"],
            Confinement(read=("data",), network=True),
            True,
        ),
        (["sandbox: false"], None, True),
        (["sandbox: false", "relay: false"], None, False),
    ],
)
def test_a_program_is_confined_and_with_a_network_is_a_relay(declare, lines, sandbox, relay):
    (server,) = declare("command: [node]", *lines).compose().mcp.servers

    assert (server.sandbox, server.relay) == (sandbox, relay)


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        ([], "10: `far` needs either `url` or `command`."),
        ([URL, "command: [node]"], "10: `far` needs either"),
        (["command: node server.js"], "11: `command` is not a list."),
        (["command: [node]", "headers: {A: b}"], "12: `headers` is for a server with a `url`."),
        ([URL, "sandbox: false"], "12: `sandbox` is for a server with a `command`."),
        (["command: [node]", "sandbox: {read: [.]}"], "12: A server is never shown all of"),
        (["url: https://mcp.example.com"], "11: The host of `url` is not on the allowlist."),
        ([URL, 'headers: {A: "b\\nc"}'], "12: `A` is not allowed."),
        ([URL, 'headers: {A: "${BACKSTAY_SERVICE_TOKEN}"}'], "12: BACKSTAY_SERVICE_TOKEN is not"),
        ([URL, "tools: {fnd: false}"], "12: No tool `fnd` is pinned. Did you mean `find`?"),
        ([URL, "tools: {pay: {name: find}}"], "12: The tool `far.find` is already declared"),
        ([URL, f"tools: {{pay: {{name: {'p' * 60}}}}}"], "is too long for providers."),
        ([URL, "tools: {pay: {kind: query, approval: false}}"], "does not apply to a query."),
        ([URL, "approval: {roles: [nobody]}"], "12: There is no role `nobody`."),
        ([URL, "tools: {pay: {approval: {when: sum > 1}}}"], "`when` is not a condition"),
    ],
)
def test_a_mistake_is_named(declare, lines, expected):
    assert expected in declare(*lines).problem({"BACKSTAY_SERVICE_TOKEN": "ours"})


def test_missing_or_damaged_pins_are_the_only_problem(declare):
    project = declare(URL, pins=None, more="direct_tools: [far.find]")

    assert project.problem().endswith("are not in mcp-pins.json. Run `backstay mcp pin`.")
    assert project.write("mcp-pins.json", "{").problem().startswith("mcp-pins.json:1: The file")


def test_a_tool_with_a_bad_schema_can_be_left_out(declare):
    pins = PINS | {"odd": {"inputSchema": {"type": "thing"}}}

    assert "`odd: false` leaves it out" in declare(URL, pins=pins).problem()
    assert "far.odd" not in declare(URL, "tools: {odd: false}", pins=pins).release().tools


def test_a_direct_tool_is_an_operation_on_the_tools_terms(declare):
    release = declare(URL, "entitlement: gold", more="direct_tools: [far.pay]").release()

    assert list(release.agent_operations) == ["far.pay"]
    operation = release.operations["far.pay"]
    assert (operation.permission, operation.entitlement) == ("far.pay", "gold")
    assert (operation.input, operation.tools) == (SCHEMA, ("far.pay",))


@pytest.mark.parametrize(
    ("key", "expected"),
    [
        ("far.pai", "Did you mean `far.pay`?"),
        ("system.save_memory", "is built in"),
        ("far.find", "The operation `far.find` is already declared"),
    ],
)
def test_a_mistake_in_direct_tools_is_named(declare, key, expected):
    project = declare(URL, more=f"direct_tools: [{key}]")
    project.write("modules/far.yaml", "module: far\noperations: {find: {route: fast}}")

    assert expected in project.problem()
