"""`backstay start` and `backstay migrate` without their settings."""

import json
import re

import pytest

from tests.cli.commands import backstay, complaint, listener

STORE = "BACKSTAY_SESSION_STORE_ADDRESS"
MEMORY = "BACKSTAY_MEMORY_SERVICE_ADDRESS"
TOOLS = "BACKSTAY_TOOL_HOST_ADDRESS"
STORAGE = {"DATABASE_URL", "BACKSTAY_ENCRYPTION_KEY"}
NEEDS = {
    "gateway": {STORE, "BACKSTAY_AGENT_SERVER_ADDRESS", MEMORY},
    "agent-server": {STORE, TOOLS, MEMORY},
    "tool-host": {STORE, MEMORY, "BACKSTAY_PROJECT"},
    "memory-service": {STORE, TOOLS, *STORAGE},
    "session-store": {"BACKSTAY_ADMIN_TOKEN", *STORAGE},
    "document-service": {STORE},
    "speech-service": {STORE},
}
CANNOT_START = 78


def problem_of(finished):
    return json.loads(complaint(finished, CANNOT_START))["problem"]


def unset(problem):
    return set(re.findall(r"(\w+) is not set", problem))


@pytest.mark.parametrize("service", NEEDS)
def test_start_names_every_missing_setting(service):
    problem = problem_of(backstay("start", service))

    assert unset(problem) == {"BACKSTAY_LISTEN", "BACKSTAY_SERVICE_TOKEN", *NEEDS[service]}


def test_migrate_names_every_missing_setting():
    assert unset(complaint(backstay("migrate"))) == STORAGE


def test_start_lists_the_services():
    assert "'agent-server'" in complaint(backstay("start", "agents"), status=2)


def test_start_names_a_port_that_is_taken():
    with listener() as taken:
        address = f"127.0.0.1:{taken.getsockname()[1]}"
        addresses = dict.fromkeys(["BACKSTAY_LISTEN", *NEEDS["gateway"]], address)

        finished = backstay("start", "gateway", BACKSTAY_SERVICE_TOKEN="s" * 32, **addresses)

    assert problem_of(finished).startswith(f"Cannot listen on {address}")
