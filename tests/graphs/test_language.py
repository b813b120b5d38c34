"""What `backstay check` makes of workflows."""

import json
import re
from pathlib import Path

import jsonschema_rs
import pytest
import yaml
from typer.testing import CliRunner

from backstay.cli import app
from backstay.shared.project.workflows.editors import module_schema

DOCS = Path(__file__).parents[2] / "docs"
TOOLS = """
    from typing_extensions import TypedDict

    class Order(TypedDict):
        total: float

    @shop.query
    def lookup(key: str) -> Order: ...

    shop.node_type("find", tool=lookup)
"""
DONE = "z: {type: final, output: {text: input.message}}"
ASK = "{type: model, prompt: hi, next: z}"
SECRETIVE = "input: {properties: {message: {type: string}, pin: {type: string}}}, send: [/message]"


def flow(project, *nodes, operation=""):
    """The nodes start on line 5."""
    lines = "".join(f"  {node},\n" for node in nodes)
    head = f"module: m\noperations: {{w: {{route: fast, {operation and operation + ','}\n"
    text = f"{head}  workflow: {{start: a,\n  nodes: {{\n{lines}  }}}}}}}}\n"
    return project.shop(TOOLS).write("modules/m.yaml", text.encode())


def body(node, output="1"):
    return f"body: {{start: b, nodes: {{b: {node}, z: {{type: final, output: {output}}}}}}}"


@pytest.mark.parametrize(
    ("node", "told"),
    [
        ("{type: modle, next: z}", "unknown type `modle`. Did you mean `model`?"),
        ("{type: oracle, next: z}", "unknown type `oracle`"),
        ("{type: join, next: y}", "There is no node `y`."),
        ("{type: join}", "reaches no `final` node"),
        ("{type: condition, if: true, then: a, else: z}", "The cycle a -> a has no bound."),
        ("{type: condition, if: input.message, then: z, else: z}", "where a boolean belongs"),
        ("{type: condition, if: input.message > 1, then: z, else: z}", "'(string, int)'"),
        ("{type: condition, if: 'size(', then: z, else: z}", "is not valid CEL"),
        ("{type: tool, tool: shop.lookup, next: z}", "lacks `key`"),
        ("{type: tool, tool: shop.lookup, arguments: {key: 1}, next: z}", "a string belongs"),
        ("{type: shop.find, keys: input.message, next: z}", "Did you mean `key`?"),
        ("{type: shop.find, key: input.mesage, next: z}", "Did you mean `message`?"),
        ("{type: model, prompt: '{{ nodes.z.text }}', next: z}", "cannot have run yet"),
        ("{type: model, prompt: '{{ input.message', next: z}", "has a mistake on its line 1"),
        ("{type: model, route: slow, prompt: hi, next: z}", "There is no route `slow`."),
        ("{type: retrieve, query: hi, next: z}", "List bases in the operation's `knowledge`."),
        ("{type: recall, next: z}", "has no `query`"),
        ("{type: remember, text: hi, kind: fact, next: z}", "preference"),
        ("{type: compact, route: slow, next: z}", "There is no route `slow`."),
        ("{type: wait, signal: paid, next: z}", "could wait for ever"),
        ("{type: loop, next: z, " + body(ASK) + "}", "has no `max_rounds`"),
        ("{type: each, over: input.message, next: z, " + body(ASK) + "}", "an array belongs"),
        (
            "{type: approval, roles: [reviewer], timeout_seconds: 9, on_failure: skip, next: z}",
            "cannot skip or retry a decision",
        ),
    ],
)
def test_a_mistake_is_named_with_its_line(project, node, told):
    problem = flow(project, f"a: {node}", DONE).problem()

    assert problem.startswith("modules/m.yaml:5: ")
    assert told in problem


def test_a_node_that_nothing_leads_to_is_refused(project):
    problem = flow(project, f"a: {ASK}", f"b: {ASK}", DONE).problem()

    assert problem.startswith("modules/m.yaml:6: No path leads to the node `b`.")


def test_parallel_branches_must_meet(project):
    nodes = "a: {type: parallel, next: [y, z]}", DONE, DONE.replace("z:", "y:")

    assert "different `final` nodes" in flow(project, *nodes).problem()


def test_no_other_branch_may_lead_past_a_refusal(project):
    def signing(otherwise):
        sign = "{type: approval, roles: [admin], timeout_seconds: 60, next: both, else: %s}"
        nodes = "a: {type: parallel, next: [one, two]}", "both: {type: join, next: pay}"
        signs = f"one: {sign % otherwise}", f"two: {sign % 'both'}"
        return flow(project, *nodes, *signs, f"pay: {ASK}", DONE)

    assert "m.yaml:7: `pay` would run though `one` is refused" in signing("z").problem()
    assert signing("both").release().operations["m.w"].workflow


def test_a_result_has_the_type_that_its_tool_returns(project):
    find = "a: {type: shop.find, key: input.message, next: z}"
    final = "z: {type: final, output: {text: nodes.a.total}}"

    assert "gives a number, where a string belongs" in flow(project, find, final).problem()


def test_what_is_recalled_is_a_list(project):
    final = "z: {type: final, output: {text: nodes.a}}"
    problem = flow(project, "a: {type: recall, query: hi, next: z}", final).problem()

    assert "gives an array, where a string belongs" in problem


SHOW_STATE = "{type: model, prompt: '{{ state.x }}', next: z}"


@pytest.mark.parametrize(
    "node",
    [
        "{type: model, prompt: '{{ input.pin }}', next: z}",
        "{type: recall, query: '{{ input.pin }}', next: z}",
        "{type: remember, text: '{{ input.pin }}', next: z}",
        "{type: subgraph, next: z, " + body(SHOW_STATE.replace("state.x", "input")) + "}",
        "{type: each, over: [input.pin], next: z, "
        + body(SHOW_STATE.replace("state.x", "item"))
        + "}",
        "{type: loop, max_rounds: 2, state: {x: input.message}, next: z, "
        + body(SHOW_STATE, "{x: input.pin + input.message}")
        + "}",
    ],
)
def test_input_that_send_holds_back_reaches_no_prompt(project, node):
    assert "may not leave" in flow(project, f"a: {node}", DONE, operation=SECRETIVE).problem()


def test_a_tool_may_be_given_what_send_holds_back(project):
    find = "a: {type: shop.find, key: input.pin, next: z}"
    operation = flow(project, find, DONE, operation=SECRETIVE).release().operations["m.w"]

    assert (operation.engine, operation.tools) == ("workflow", ("shop.lookup",))


def test_python_gives_the_same_graph(project):
    flow(project, f"a: {ASK}", DONE)
    written = yaml.safe_load((project.path / "modules/m.yaml").read_text())["operations"]["w"]
    operations = project.shop(f"shop.operation('w', **{written!r})").release().operations

    assert operations["shop.w"].workflow == operations["m.w"].workflow is not None


@pytest.mark.parametrize("page", ["workflows.md", "patterns.md"])
def test_the_manuals_examples_compile_and_so_do_their_expansions(project, page):
    examples = re.findall(r"```yaml\n(.*?)```", (DOCS / page).read_text(), re.DOTALL)
    assert examples
    project.shop(TOOLS)
    for example in examples:
        document = yaml.safe_load(example)
        jsonschema_rs.validate(module_schema(), document)
        before = project.write("modules/m.yaml", example.encode()).release()
        for name, operation in document["operations"].items():
            arguments = ["workflows", "show", f"{document['module']}.{name}", str(project.path)]
            operation["workflow"] = yaml.safe_load(CliRunner().invoke(app, arguments).stdout)
        jsonschema_rs.validate(module_schema(), document)

        assert project.write("modules/m.yaml", json.dumps(document)).release() == before


def test_the_published_schema_is_current_and_refuses_a_slip():
    schema = json.loads((DOCS / "module.schema.json").read_text())
    slip = {"module": "m", "operations": {"w": {"workflow": {"pattern": "react", "tool": []}}}}

    current = CliRunner().invoke(app, ["workflows", "schema"]).stdout
    assert schema == json.loads(current), "backstay workflows schema > docs/module.schema.json"
    assert not jsonschema_rs.is_valid(schema, slip)
