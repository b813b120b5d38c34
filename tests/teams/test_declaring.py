"""What `backstay check` makes of a team."""

import pytest

from tests.project.conftest import CONFIG, Folder

OTHERS = """
module: desk
operations:
  plain: {route: fast}
  secret: {route: fast, classification: sensitive}
  typed: {route: fast, input: {type: object}, send: [""]}
  boss: {route: fast, team: {hand: desk.plain}}
  toolless: {route: bare}
  flow: {workflow: {start: z, nodes: {z: {type: final, output: {text: input.message}}}}}
"""
BARE = "  bare: {endpoint: 'http://127.0.0.1:8000/v1', model: m, capabilities: []}\n"


@pytest.fixture
def project(tmp_path):
    return Folder(tmp_path).config(CONFIG.replace("routes:\n", f"{BARE}routes:\n  bare: [bare]\n"))


@pytest.mark.parametrize(
    ("fields", "told"),
    [
        ("route: fast, team: {a: desk.plan}", "Did you mean `desk.plain`?"),
        ("route: fast, team: [desk.plain]", "is not a mapping"),
        ("route: fast, team: {}", "1 to 32 workers"),
        ("route: fast, team: {lead: desk.plain}", "is not `lead` or `all`"),
        ("route: fast, team: {a: desk.secret}", "Make that sensitive too"),
        ("route: fast, team: {a: desk.typed}", "Remove its `input`"),
        ("route: fast, team: {a: desk.boss}", "leads a team"),
        ("route: fast, team: {a: desk.flow}", "List it in `subagents`"),
        ("route: fast, team: {a: desk.toolless}", "lacks the capability tools"),
        ("route: bare, team: {a: desk.plain}", "lacks the capability tools"),
    ],
)
def test_a_mistake_is_named_with_its_place(project, fields, told):
    problem = project.write("modules/desk.yaml", f"{OTHERS}  chief: {{{fields}}}\n").problem()
    assert problem.startswith("modules/desk.yaml:9: ")
    assert told in problem
