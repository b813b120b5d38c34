"""What `backstay check` makes of subagents and budgets."""

import pytest

from tests.graphs.test_language import DONE, SECRETIVE, flow

OTHERS = """
    module: other
    operations:
      plain: {route: fast}
      secret: {route: fast, classification: sensitive}
      listed: {route: fast, input: {type: array}, send: [""]}
"""


@pytest.mark.parametrize(
    ("fields", "told"),
    [
        ("operation: other.plan", "Did you mean `other.plain`?"),
        ("operation: other.plain, input: {message: 1}", "`message` in `a.input`"),
        ("operation: other.plain, input: {message: input.pin}", "may not leave"),
        ("operation: other.plain, tools: [shop.lookups]", "There is no tool"),
        ("operation: other.plain, budget: {token: 1}", "Did you mean `tokens`?"),
        ("operation: other.plain, budget: {cost: 0}", "not an amount of money"),
        ("operation: other.secret, input: {message: input.message}", "Make that sensitive too"),
    ],
)
def test_a_mistake_in_a_node(project, fields, told):
    flow(project, f"a: {{type: subagent, {fields}, next: z}}", DONE, operation=SECRETIVE)
    assert told in str(project.write("modules/other.yaml", OTHERS).problems())


def test_a_model_can_call_only_what_takes_an_object(project):
    chief = "      chief: {route: fast, subagents: [other.listed]}\n"
    assert "of type object" in str(project.write("modules/other.yaml", OTHERS + chief).problem())
