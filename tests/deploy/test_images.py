"""What can be told about the images without an engine to build them."""

import json
import re
import tomllib

import pytest

from tests.deploy.workloads import ROOT, last_instruction

PYPROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())


def test_the_build_context_holds_what_the_wheel_is_made_from_and_nothing_else():
    lines = (ROOT / ".dockerignore").read_text().splitlines()
    patterns = [line for line in lines if not line.startswith("#")]

    assert patterns[0] == "*"
    assert {pattern[1:] for pattern in patterns if pattern.startswith("!")} == {
        *("pyproject.toml", "constraints.txt", PYPROJECT["project"]["readme"]),
        *("scripts/build-web", "web"),
        *PYPROJECT["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"],
    }


@pytest.mark.parametrize("dockerfile", ["Dockerfile", "project.Dockerfile"])
def test_kubernetes_can_tell_that_the_user_is_not_root(dockerfile):
    assert re.fullmatch(r"[1-9]\d*:[1-9]\d*", last_instruction("USER", dockerfile))


def test_a_containers_arguments_go_to_the_backstay_command():
    assert (
        json.loads(last_instruction("ENTRYPOINT", "Dockerfile"))[-1]
        in PYPROJECT["project"]["scripts"]
    )
