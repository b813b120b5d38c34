"""The manual's patterns, on the mesh."""

import json
import re
from pathlib import Path

import pytest

from tests.support.mesh import PROJECT
from tests.support.scripted_model import calls, says

MANUAL = Path(__file__).parents[2] / "docs" / "patterns.md"
SHOP = """
from backstay import Module

shop = Module("shop")

@shop.query
def lookup(key: str) -> str:
    return f"{key} was shipped"
"""
LOOKUP = calls(("shop__lookup", {"key": "A7"}))


@pytest.fixture(scope="module")
def team(new_mesh, tmp_path_factory):
    path = tmp_path_factory.mktemp("patterns")
    (path / "modules").mkdir()
    config = (PROJECT / "backstay.yaml").read_text()
    (path / "backstay.yaml").write_text(config.replace("agent.fast", "fast"))
    (path / "modules/shop.py").write_text(SHOP)
    (path / "modules/team.yaml").write_text(
        re.findall("(?s)```yaml(.*?)```", MANUAL.read_text())[0]
    )
    with new_mesh(path) as mesh:
        yield mesh.admin


@pytest.fixture
def ask(team, model):
    def ask(name, *replies):
        """The run's answer, and what each request to the model held."""
        script = model.script(*replies)
        result = team.start(script.tag, f"team.{name}").result()
        assert result["status"] == "completed", result
        assert not script.replies
        return result["output"]["text"], [json.dumps(each["messages"]) for each in script.requests]

    return ask


def gives(**fields):
    return says(json.dumps(fields))


def test_react(ask):
    text, shown = ask("act", LOOKUP, says("Shipped."))

    assert text == "Shipped."
    assert "A7 was shipped" in shown[1]


def test_plan_and_execute(ask):
    plan = gives(steps=["find it", "word it"])
    text, shown = ask("plan", plan, LOOKUP, says("Found."), says("Worded."), says("Done."))

    assert text == "Done."
    assert "word it" not in shown[1]
    assert re.search("Found.*word it", shown[3])
    assert re.search("Found.*Worded", shown[4])


def test_reflection(ask):
    no, yes = gives(approved=False, feedback="Too curt."), gives(approved=True, feedback="")
    text, shown = ask("polish", says("First."), no, says("Second."), yes)

    assert text == "Second."
    assert re.search("First.*Too curt", shown[2])


def test_debate(ask):
    text, shown = ask("weigh", *(says(f"Point {n}.") for n in range(4)), says("Verdict."))

    assert text == "Verdict."
    assert [each.count("Point") for each in shown] == [0, 0, 2, 2, 4]


def test_tree_of_thought(ask):
    first = gives(thoughts=["Oak"]), gives(score=5)
    second = gives(thoughts=["Elm", "Ash"]), gives(score=2), gives(score=9.5)
    text, shown = ask("think", *first, *second, says("Answer."))

    assert text == "Answer."
    assert re.findall("Oak|Elm|Ash", shown[5]) == re.findall("Oak|Elm|Ash", shown[4])


def test_supervisor(ask):
    clerk = gives(worker="clerk", request="Find A7."), LOOKUP, says("It left.")
    writer = gives(worker="writer", request="Tell them."), says("Dear customer.")
    text, shown = ask("lead", *clerk, *writer, gives(worker=None, request=""), says("Sent."))

    assert text == "Sent."
    assert re.search("You write to customers.*It left.*Tell them", shown[4])
    assert "Dear customer" in shown[6]
