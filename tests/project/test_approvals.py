"""Approval conditions: checked when a project composes, and never false by accident."""

import json

import pytest

from backstay.shared.conditions import BadCondition, compile_condition, is_surely_false
from backstay.shared.project import ProjectError, compose
from backstay.shared.release import ApprovalRule, Operation, Release, Tool
from tool_host.approvals import approval_terms

PARAMETERS = {"properties": {"amount": {"type": "number"}, "to": {"type": "string"}, "order": {}}}


@pytest.mark.parametrize(
    ("condition", "arguments", "waived"),
    [
        ("amount > 100", {"amount": 100}, True),
        ("amount > 100", {"amount": 99.5}, True),
        ("amount > 100", {"amount": 100.5}, False),
        ("amount > 100", {"amount": 10**30}, False),
        ("amount > 100", {"amount": None}, False),
        ("amount > 100", {}, False),
        ("order.rush", {"order": {"rush": False}}, True),
        ("order.rush", {"order": {"rush": 0}}, False),
        ("order.rush", {"order": {}}, False),
        ("to != '自己'", {"to": "自己"}, True),
        ("to != '自己'", {"to": "自己\0 and another"}, False),
    ],
)
def test_only_a_plain_false_waives_an_approval(condition, arguments, waived):
    assert is_surely_false(condition, PARAMETERS, json.dumps(arguments).encode()) is waived


@pytest.mark.parametrize("condition", ["", "amount >", "amout > 1", "to > 1", "1 + 1"])
def test_what_is_not_a_condition_does_not_compile(condition):
    with pytest.raises(BadCondition):
        compile_condition(condition, PARAMETERS)


def test_a_bad_condition_names_the_file_and_the_arguments(tmp_path):
    (tmp_path / "backstay.yaml").write_text("roles: {reviewer: []}")
    (tmp_path / "modules").mkdir()
    (tmp_path / "modules" / "bank.py").write_text(
        "from backstay import Approval, Module\n"
        'bank = Module("bank")\n'
        '@bank.command(approval=Approval(roles=["reviewer"], when="amout > 100"))\n'
        "def pay(amount: float) -> None: ...\n"
    )

    with pytest.raises(ProjectError, match=r"bank\.py:3: .*'amout'.*\(amount\)"):
        compose(tmp_path, {})


def release(rule, on_rejection="continue"):
    names = {"description": "", "permission": "", "parameters": PARAMETERS}
    tool = Tool(key="tool", kind="command", approval=rule, **names)
    operation = Operation(
        key="chat", permission="", instructions="", route="", on_rejection=on_rejection
    )
    return Release(tools={"tool": tool}, operations={"chat": operation})


def test_the_strictest_release_sets_the_terms():
    easy = ApprovalRule(roles=("clerk", "manager"), timeout_seconds=60, allow_self=True)
    strict = ApprovalRule(roles=("manager",), timeout_seconds=30, when="amount > 100")
    releases = [release(None), release(easy), release(strict, "fail")]

    small = approval_terms(releases, "chat", "tool", b'{"amount": 1}')
    large = approval_terms(releases, "chat", "tool", b'{"amount": 101}')

    assert (small.roles, small.timeout_seconds, small.allow_self) == (
        ["clerk", "manager"],
        60,
        True,
    )
    assert (large.roles, large.timeout_seconds, large.allow_self) == (["manager"], 30, False)
    assert not large.continue_if_rejected
    assert approval_terms(releases[::2], "chat", "tool", b'{"amount": 1}') is None
