import re
from pathlib import Path

import pytest

from agent_server.engines.installed import Installed
from agent_server.engines.profiles import PROFILES
from backstay.errors import BackstayError
from backstay.shared.engines import ENGINES, FALLBACKS
from tests.project.conftest import CONFIG, Folder

MANUAL = (Path(__file__).parents[2] / "docs" / "engines.md").read_text()


@pytest.fixture
def project(tmp_path):
    return Folder(tmp_path)


@pytest.mark.parametrize(
    ("fields", "problem"),
    [
        ("engine='gose'", "There is no engine `gose`. Did you mean `goose`?"),
        ("engine='workflow'", "There is no engine `workflow`."),
        ("engine='claude'", "`main` lacks the capability anthropic_messages"),
        ("engine='goose', max_images=1", "`max_images` does not apply to the engine goose"),
        ("engine='goose', history='summarize'", "`history` does not apply to the engine goose"),
        ("engine='goose', native_tools='always'", "Write one of ask, allow, deny"),
        ("engine='goose', native_approval=Approval(['nobody'])", "There is no role `nobody`"),
        ("engine='goose', native_approval=Approval(['reviewer'], when='1')", "no field `when`"),
        ("native_tools='allow'", "`native_tools` needs an `engine`"),
    ],
)
def test_a_mistake_is_named(project, fields, problem):
    assert problem in project.shop(f"shop.operation('a', route='fast', {fields})").problem()


def test_an_engine_whose_requests_are_not_screened_is_refused_what_is_sensitive(project):
    project.config(CONFIG.replace("small", "small\n    capabilities: [tools, gemini]"))
    project.shop("shop.operation('a', route='fast', engine='goose', classification='sensitive')")
    assert project.release().operations["shop.a"].engine == "goose"

    project.shop("shop.operation('a', route='fast', engine='gemini', classification='sensitive')")
    assert "gemini cannot be screened" in project.problem()
    project.shop("""
        shop.operation('a', route='fast', engine='gemini')
        shop.operation('b', route='fast', subagents=['shop.a'], classification='sensitive')
    """)
    assert "gemini cannot be screened" in project.problem()


def test_without_a_route_it_takes_the_first_that_can_serve_it(project):
    other = "  other: {endpoint: 'http://127.0.0.1:1/v1', model: m, capabilities: [gemini]}\n"
    project.config(CONFIG.replace("routes:\n", f"{other}routes:\n  slow: [other]\n"))
    project.shop("for name in ('mock', 'pi', 'gemini'): shop.operation(name, engine=name)")
    routes = {key: each.route for key, each in project.release().agent_operations.items()}

    assert routes == {"shop.mock": "", "shop.pi": "fast", "shop.gemini": "slow"}
    assert "list openai_responses" in project.shop("shop.operation('a', engine='codex')").problem()


def test_yaml_says_the_same(project):
    fields = "engine: pi, route: fast, native_approval: {roles: [reviewer], allow_self: true}"
    project.write("modules/yard.yaml", f"module: yard\noperations:\n  a: {{{fields}}}\n")

    rule = project.release().operations["yard.a"].native_approval
    assert (rule.roles, rule.allow_self) == (("reviewer",), True)


def test_each_program_has_a_profile():
    assert PROFILES.keys() == {name for name, engine in ENGINES.items() if engine.command}


def test_the_manual_agrees_with_the_registry():
    for name, engine in ENGINES.items():
        can = ", ".join(f"`{each}`" for each in FALLBACKS if each in engine.capabilities)
        wire = f"`{engine.wire}`" if engine.wire else "none"
        assert re.search(
            rf"^\| `{name}` \| [^|]*{engine.command or ''}.* {wire} \| {can} \|$", MANUAL, re.M
        ), name
    for capability, instead in FALLBACKS.items():
        assert re.search(rf"^\| `{capability}` \|.*\| {re.escape(instead)} \|$", MANUAL, re.M)


def test_a_sandbox_is_shown_an_installation_and_nothing_beside_it(tmp_path):
    def program(path, content=""):
        (file := tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        file.write_text(content)
        file.chmod(0o755)
        return file

    script = program("lib/node_modules/a/node_modules/b/cli.js", "#!/usr/bin/env -S runner --a\n")
    alone = program("local/bin/goose")
    (tmp_path / "local/bin/pi").symlink_to(script)
    installed = Installed(str(alone.parent))

    assert installed._resolve("goose", "goose").readable == (alone,)
    with pytest.raises(BackstayError, match="finds no `runner`"):
        installed._resolve("pi", "pi")
    runner = program("local/bin/runner")
    assert installed._resolve("pi", "pi").readable == (tmp_path / "lib/node_modules", runner)
