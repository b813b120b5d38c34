"""Whatever a tool's own code does, the model gets a result and other runs carry on."""

import json

import pytest

from backstay.shared.limits import MAX_TOOL_RESULT_BYTES
from backstay.shared.secret_names import SECRET_VARIABLES
from tests.support.runs import call_tools, outline, tool_results
from tests.support.scripted_model import calls, says

NOT_JSON = "TOOL_FAILED: The tool ran, but its result cannot be written as JSON."


@pytest.mark.parametrize(
    ("name", "told"),
    [
        ("model", '{"placed":"2030-01-02","total":"1.10","colour":"blue"}'),
        ("mixture", '{"at":"2030-01-02T03:04:00","points":[{"x":1}],"7":[1.0]}'),
        ("none", "null"),
        ("empty", ""),
        ("too large", "TOOL_FAILED: The tool ran, but its result is over 2,097,152 bytes."),
        ("object", NOT_JSON),
        ("binary", NOT_JSON),
        ("cycle", NOT_JSON),
        ("exit while read", "TOOL_FAILED: The tool raised SystemExit."),
    ],
)
def test_what_a_tool_returns(member, model, name, told):
    assert call_tools(member, model, ("kit__give", {"name": name})) == [told]


def test_the_largest_results_are_stored_though_no_model_can_read_them(member, model):
    largest = [("kit__give", {"name": "largest"})] * 4
    assert len(("é" * 2**20).encode()) == MAX_TOOL_RESULT_BYTES

    run = member.start(model.script(calls(*largest)).tag, "kit.chat")

    assert outline(run.events())[-5:] == [
        *["tool.completed kit.give"] * 4,
        "run.failed CONTEXT_OVERFLOW",
    ]


@pytest.mark.parametrize("tool", ["kit__throw", "kit__throw_async"])
@pytest.mark.parametrize(
    ("name", "told"),
    [
        ("tool error", "There is no such order."),
        ("bug", "The tool raised ValueError."),
        ("timeout", "The tool raised TimeoutError."),
        ("exit", "The tool raised SystemExit."),
        ("interrupt", "The tool raised KeyboardInterrupt."),
        ("cancelled", "The tool raised CancelledError."),
    ],
)
def test_what_a_tool_raises(mesh, member, model, tool, name, told):
    assert call_tools(member, model, (tool, {"name": name})) == [f"TOOL_FAILED: {told}"]
    assert "hunter2" not in mesh.log.read_text()


def test_a_failure_in_a_task_group_is_not_taken_for_a_cancel(member, model):
    told = call_tools(
        member, model, ("kit__throw_in_group", {"name": "bug"}), ("kit__spoil", {"name": "bug"})
    )

    raised = "TOOL_FAILED: The tool raised ExceptionGroup."
    assert told == [raised, f"{raised} It may have taken effect, so do not repeat it."]


def test_stop_iteration_which_no_future_can_carry(member, model):
    told = call_tools(member, model, ("kit__throw", {"name": "stop"}))

    assert told == ["TOOL_FAILED: The tool raised StopIteration."]


@pytest.mark.parametrize(
    ("tool", "notes"),
    [
        ("kit__slow", ["started", "stopped"]),
        ("kit__slow_blocking", ["started"]),
        ("kit__slow_stubborn", ["started", "stopped", "started"]),
    ],
)
def test_a_query_that_takes_too_long(member, model, new_probe, tool, notes):
    probe = new_probe()

    told = call_tools(member, model, (tool, probe.arguments))

    assert told == ["TOOL_TIMEOUT: No result within 0.5 seconds."]
    probe.wait_for(*notes)


def test_blocked_tools_do_not_stall_other_runs(member, model, new_probe):
    # More than Python's default pool of threads holds on any machine.
    groups = [[new_probe() for _ in range(25)] for _ in range(3)]
    scripts = [
        model.script(calls(*(("probe__block", probe.arguments) for probe in group)), says("Done."))
        for group in groups
    ]
    runs = [member.start(script.tag) for script in scripts]
    probes = [probe for group in groups for probe in group]
    for probe in probes:
        probe.wait_for("started")

    assert call_tools(member, model, ("kit__add", {"a": 1})) == ["2"]

    for probe in probes:
        probe.let_go()
    assert [run.result()["status"] for run in runs] == ["completed"] * 3


def test_a_lazy_result_that_blocks_does_not_stall_other_runs(member, model, new_probe):
    probe = new_probe()
    script = model.script(calls(("kit__rows", probe.arguments)), says("Done."))
    run = member.start(script.tag, "kit.chat")
    probe.wait_for("started")

    assert call_tools(member, model, ("kit__add", {"a": 1})) == ["2"]

    probe.let_go()
    run.events()
    assert tool_results(script.requests[1]) == ["[1]"]


def test_tools_start_subprocesses_while_other_calls_come_and_go(member, model):
    tools = ["kit__shell", "kit__shell_async"] * 32
    wanted = [(tool, {"text": str(number)}) for number, tool in enumerate(tools)]

    assert call_tools(member, model, *wanted) == [f"{number}\n" for number in range(64)]


def test_module_code_has_the_environment_less_its_secrets(mesh, member, model):
    (told,) = call_tools(member, model, ("kit__environment", {}))

    secrets = json.loads((mesh.data_dir / "secrets.json").read_text()).values()
    hidden = [*SECRET_VARIABLES, *secrets, "MODEL_API_KEY", "the-provider-key"]
    for listing in json.loads(told).values():
        assert mesh.environment["PROBE_DIR"] in listing
        assert [each for each in hidden if each in listing] == []


@pytest.mark.parametrize(("name", "raised"), [("timeout", "TimeoutError"), ("exit", "SystemExit")])
def test_a_validator_with_a_bug_fails_only_its_call(member, model, name, raised):
    told = call_tools(member, model, ("kit__picky", {"name": name}))

    assert told == [f"TOOL_FAILED: The tool raised {raised}."]


def test_an_exit_in_a_task_that_a_tool_started_fails_only_its_call(member, model):
    (told,) = call_tools(member, model, ("kit__throw_in_group", {"name": "exit"}))

    assert told.startswith("TOOL_FAILED")
