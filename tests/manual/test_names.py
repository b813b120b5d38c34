"""What commands and settings name exists, also in the blocks that no test can run."""

import re
import shlex
import tomllib
from dataclasses import MISSING, fields
from importlib.util import find_spec

import pytest
from typer.main import get_command

from backstay.cli import app
from backstay.shared.settings import SETTINGS_BY_SERVICE, read_settings, variable_of
from backstay.shared.storage.pooler import PLANNING
from tests.benchmarks.load.figures import read_peers
from tests.manual.pages import BLOCKS, ROOT, block, examples

COMMANDS = "\n".join(command for each in BLOCKS for command in each.commands)
SECRET = "s" * 32


def named(pattern):
    found = set(re.findall(pattern, COMMANDS))
    assert found
    return found


@pytest.mark.parametrize("line", sorted(named(r"(?m)^(?:\w+=\S+ |.+ \| )*backstay ([^#>\n]+)")))
def test_the_command_line_takes_it(line):
    command, words = get_command(app), shlex.split(line)
    while hasattr(command, "get_command"):
        command = command.get_command(command.context_class(command), words.pop(0))
        assert command, "There is no such command."

    context = command.context_class(command)
    _, left_over, _ = command.make_parser(context).parse_args(words)

    assert left_over == []


def test_targets_extras_and_modules_exist():
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"][
        "optional-dependencies"
    ]
    targets = re.findall(r"(?m)^([\w -]+):", (ROOT / "Makefile").read_text())

    assert named(r"(?m)^make ([\w-]+)") <= set(" ".join(targets).split())
    assert {each for some in named(r"pip install .\.\[(.+?)\]") for each in some.split(",")} <= set(
        extras
    )
    assert [name for name in named(r"python -m ([\w.]+)") if not find_spec(name)] == []


@pytest.mark.parametrize(
    ("example", "service"),
    [
        (block("oidc.md", "OIDC_ISSUER"), "session-store"),
        (block("oidc.md", "CORS_ORIGINS"), "gateway"),
        (block("search.md", "EMBEDDING_URL"), "memory-service"),
    ],
    ids=str,
)
def test_a_service_reads_the_settings(example, service):
    kind, given = SETTINGS_BY_SERVICE[service], dict(each.split("=") for each in example.commands)
    variables = {variable_of(each.name): each for each in fields(kind)}
    required = {name: SECRET for name, each in variables.items() if each.default is MISSING}

    settings = read_settings(kind, required | given)

    assert all(getattr(settings, variables[name].name) for name in given)


@examples("operations.md", statements="ALTER ROLE")
def test_the_planner_settings_are_those_that_services_ask_for(statements):
    assert dict(re.findall(r"SET (\w+) = (\w+);", statements.text)) == PLANNING


@examples("performance.md", line='{"peer"')
def test_the_benchmark_reads_a_peers_figures(line):
    assert list(read_peers(line.text)) == ["agno"]
