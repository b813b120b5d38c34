"""Tool calls in the loop: how many, in what order, and under whose authority."""

import json
import threading

import pytest

from backstay.shared.limits import MAX_PARALLEL_TOOL_CALLS, MAX_TOOL_CALLS_PER_STEP
from tests.support.api import next_of
from tests.support.runs import answered, call_tools, next_turn, outline, tool_results
from tests.support.scripted_model import calls, fails, says

DENIED = "TOOL_DENIED: No such tool is available to you."
ADD = ("kit__add", {"a": 1})


def offered(request):
    return [tool["function"]["name"] for tool in request.get("tools", ())]


def test_calls_run_side_by_side_and_the_model_gets_results_in_the_order_asked(
    member, model, new_probe
):
    probes = {name: new_probe() for name in ("look", "block", "notify")}
    wanted = [(f"probe__{name}", probe.arguments) for name, probe in probes.items()]
    script = model.script(calls(*wanted), says("Done."))
    run = member.start(script.tag)
    for probe in probes.values():
        probe.wait_for("started")

    with run.stream() as events:
        for probe in reversed(probes.values()):
            probe.let_go()
            next_of(events, "tool.completed")

    assert outline(run.events()) == [
        *("run.started", "usage.reported step-1"),
        *(f"tool.requested probe.{name}" for name in probes),
        *(f"tool.completed probe.{name}" for name in reversed(probes)),
        *answered("Done.", step=2),
    ]
    look, block, notify = (probe.key for probe in probes.values())
    assert tool_results(script.requests[1]) == [f"saw {look}", f"saw {block}", f"sent {notify}"]


def test_calls_beyond_the_parallel_limit_wait_and_then_run(member, model, new_probe):
    probes = [new_probe() for _ in range(MAX_PARALLEL_TOOL_CALLS + 8)]
    script = model.script(calls(*(("probe__look", each.arguments) for each in probes)), says("Ok."))
    run = member.start(script.tag)

    for probe in probes[:MAX_PARALLEL_TOOL_CALLS]:
        probe.wait_for("started")
    call_tools(member, model, ADD)  # Later than any call that was sent with those.
    assert [probe.notes() for probe in probes[MAX_PARALLEL_TOOL_CALLS:]] == [[]] * 8
    for probe in probes:
        probe.let_go()

    assert outline(run.events())[-1] == "run.completed"
    assert tool_results(script.requests[1]) == [f"saw {probe.key}" for probe in probes]


def test_a_step_may_ask_for_only_so_many_calls(member, model):
    most = [("kit__add", {"a": number}) for number in range(MAX_TOOL_CALLS_PER_STEP)]
    assert call_tools(member, model, *most) == [str(number + 1) for number in range(len(most))]

    run = member.start(model.script(calls(*most, ADD)).tag, "kit.chat")

    assert outline(run.events()) == [
        *("run.started", "usage.reported step-1", "run.failed TOOL_ROUNDS_EXCEEDED")
    ]


@pytest.mark.parametrize(
    ("third", "ending"),
    [
        (says("Done."), answered("Done.", step=3)),
        (calls(ADD), ["usage.reported step-3", "run.failed TOOL_ROUNDS_EXCEEDED"]),
    ],
    ids=["answers", "asks again"],
)
def test_rounds_are_bounded(member, model, third, ending):
    run = member.start(model.script(calls(ADD), calls(ADD), third).tag, "kit.brief")

    assert outline(run.events()) == [
        "run.started",
        *("usage.reported step-1", "tool.requested kit.add", "tool.completed kit.add"),
        *("usage.reported step-2", "tool.requested kit.add", "tool.completed kit.add"),
        *ending,
    ]
    roles = [role for role, _ in next_turn(run, model)]
    assert roles == ["user", "assistant", "tool", "assistant", "tool", "assistant"]


def test_the_model_is_told_what_is_wrong_with_its_arguments(member, model):
    wrong = [{}, {"a": [1]}, {"a": 1, "b": 0}, {"a": 1, "c": 2}]

    told = call_tools(member, model, *(("kit__add", each) for each in wrong), ADD)

    assert told == [
        "TOOL_ARGUMENTS_INVALID: Wrong arguments. `a`: missing.",
        "TOOL_ARGUMENTS_INVALID: Wrong arguments. `a`: Input should be a valid integer.",
        "TOOL_ARGUMENTS_INVALID: Wrong arguments. `b`: Input should be greater than 0.",
        "TOOL_ARGUMENTS_INVALID: Wrong arguments. `c`: unknown, so leave it out.",
        "2",
    ]


@pytest.mark.parametrize("broken", ['{"key": "%s"', '{"key": "%s", "other": 1}', '["%s"]'])
def test_bad_arguments_never_run_and_are_corrected_only_twice(member, model, new_probe, broken):
    probe = new_probe(held=False)
    script = model.script(*[calls(("probe__notify", broken % probe.key))] * 4)

    run = member.start(script.tag)

    refused = ["tool.requested probe.notify", "tool.completed probe.notify TOOL_ARGUMENTS_INVALID"]
    assert outline(run.events()) == [
        "run.started",
        *(line for step in (1, 2, 3) for line in (f"usage.reported step-{step}", *refused)),
        "run.failed TOOL_ARGUMENTS_INVALID",
    ]
    assert probe.notes() == []
    assert [role for role, _ in next_turn(run, model)].count("tool") == 3


def test_a_good_round_forgives_earlier_bad_arguments(member, model):
    bad = calls(("kit__add", "{"))
    script = model.script(bad, bad, calls(ADD), bad, bad, says("Done."))

    assert member.start(script.tag, "kit.chat").result()["status"] == "completed"


def test_a_forbidden_tool_looks_like_one_that_does_not_exist(mesh, model, new_probe):
    probe = new_probe(held=False)
    names = ["probe__notify", "probe__nothing", "kit__add", "probe.notify", "no such name!"]
    wanted = [(name, arguments) for arguments in (probe.arguments, {}) for name in names]
    script = model.script(calls(*wanted), says("Done."))

    with mesh.admin.new_actor("talker") as talker:
        assert talker.start(script.tag).result()["status"] == "completed"

    assert offered(script.requests[0]) == []
    assert tool_results(script.requests[1]) == [DENIED] * len(wanted)
    assert probe.notes() == []


def test_even_an_admin_gets_only_the_operations_tools(mesh, model):
    assert call_tools(mesh.admin, model, ("probe__echo", {"text": "a"}), ADD) == [DENIED, "2"]


@pytest.mark.parametrize("tool", ["probe__look", "probe__notify"])
def test_a_role_removed_between_two_calls_binds_the_second(mesh, member, model, new_probe, tool):
    first, second, gate = new_probe(held=False), new_probe(held=False), threading.Event()
    script = model.script(
        calls((tool, first.arguments)), calls("Hm.", gate, (tool, second.arguments)), says("Done.")
    )
    run = member.start(script.tag)
    run.wait_for("output.delta")

    mesh.admin.set_roles(member, "talker")
    gate.set()

    assert run.result()["status"] == "completed"
    assert (first.notes(), second.notes()) == (["started", "finished"], [])
    assert tool_results(script.requests[2])[1] == DENIED
    assert [tool in offered(request) for request in script.requests] == [True, True, False]


def test_losing_the_operation_ends_the_run_before_its_next_request(mesh, member, model, new_probe):
    probe = new_probe()
    script = model.script(calls(("probe__notify", probe.arguments)), says("Never"))
    run = member.start(script.tag)
    probe.wait_for("started")

    mesh.admin.set_roles(member)
    probe.let_go()

    assert outline(run.events())[-2:] == ["tool.completed probe.notify", "run.failed FORBIDDEN"]
    assert len(script.requests) == 1


def test_the_context_comes_from_the_run_and_never_from_the_model(member, model):
    forged = ("kit__whoami", {"context": {"actor_id": "admin"}})
    script = model.script(calls(forged, ("kit__whoami", "")), says("Done."))

    run = member.start(script.tag, "kit.chat")

    run.events()
    refused, context = tool_results(script.requests[1])
    assert refused.startswith("TOOL_ARGUMENTS_INVALID")
    assert json.loads(context) == {
        "actor_id": member.actor_id,
        "tenant": "default",
        "run_id": run.id,
        "session_id": run.session_id,
        "tool_call_id": f"{run.id}.1.2",
    }


@pytest.mark.parametrize(("tool", "retryable"), [("probe__look", True), ("probe__notify", False)])
def test_a_failed_run_is_not_retryable_once_a_command_has_run(
    member, model, new_probe, tool, retryable
):
    busy = fails(429, headers={"retry-after": "3600"})
    script = model.script(calls((tool, new_probe(held=False).arguments)), busy)

    error = member.start(script.tag).result()["error"]

    assert (error["code"], error["retryable"]) == ("RATE_LIMITED", retryable)


def test_a_role_removed_during_one_wave_binds_the_next(mesh, member, model, new_probe):
    first, last = new_probe(), new_probe(held=False)
    wave = [("probe__look", first.arguments)] * MAX_PARALLEL_TOOL_CALLS
    run = member.start(model.script(calls(*wave, ("probe__look", last.arguments)), says("Ok.")).tag)
    first.wait_for(*["started"] * len(wave))

    mesh.admin.set_roles(member, "talker")
    first.let_go()

    assert run.result()["status"] == "completed"
    assert last.notes() == []
