"""What the running text names, against the code."""

import inspect
import re
from dataclasses import fields

import pytest
from typer.main import get_command

from backstay import Client
from backstay.cli import app
from backstay.shared.settings import SETTINGS_BY_SERVICE, variable_of
from gateway.openapi import document
from tests.manual.pages import PAGES, ROOT

TEXT = {page.name: page.read_text() for page in PAGES}


def found(pattern, page=None):
    matches = re.findall(pattern, TEXT[page] if page else "".join(TEXT.values()))
    assert matches
    return matches


def test_each_route_exists():
    def plain(path):
        return re.sub(r"\{\w+\}", "{}", path)

    paths = document()["paths"]
    routes = {(verb.upper(), plain(path)) for path in paths for verb in paths[path]}
    named = found(r"`(GET|POST|PUT|PATCH|DELETE) (/api/[^`?]+)")

    assert {(verb, plain(path)) for verb, path in named} - routes == set()


def test_each_public_service_is_listed_under_its_package():
    protos = ROOT / "protos/backstay"
    services = {
        (str(file.parent.relative_to(protos)), name)
        for file in protos.glob("*/v1/*.proto")
        for name in re.findall(r"(?m)^service (\w+)", file.read_text())
    }

    rows = found(r"\| `(\w+/v1)` \| (.+?) \|", "api.md")

    assert {(at, name) for at, names in rows for name in re.findall(r"\w+", names)} == services


def test_each_command_is_listed():
    shown = {name for name, each in get_command(app).commands.items() if not each.hidden}

    assert shown - set(found(r"`(?:backstay )?([\w-]+)", "commands.md")) == set()


def test_each_command_exists_with_its_options():
    for line in found(r"`backstay ([a-z][^`]*)`"):
        command, words = get_command(app), line.split()
        while words and hasattr(command, "commands"):
            command = command.commands[words.pop(0)]
        options = {name for each in command.params for name in each.opts}
        assert set(re.findall(r"--[\w-]+", line)) <= options, line


def test_each_method_of_the_client_has_the_parameters_shown():
    for name, listed in found(r"`client\.(\w+)\(([^`]*)\)`", "client.md"):
        named = re.findall(r"(?:^|, )\*?(\w+)", listed)
        assert set(named) <= inspect.signature(getattr(Client, name)).parameters.keys(), name


@pytest.mark.parametrize("service", SETTINGS_BY_SERVICE)
def test_a_numeric_default_is_the_one_listed(service):
    listed = dict(found(r"(?m)^\| `(\w+)` \| [^|]+ \| ([\d.]+) \|", "settings.md"))
    actual = {variable_of(each.name): each.default for each in fields(SETTINGS_BY_SERVICE[service])}

    assert {
        name: float(listed[name]) for name in listed if name in actual
    }.items() <= actual.items()
