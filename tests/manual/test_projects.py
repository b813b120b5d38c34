"""Each piece of a project composes, once it is put into the starter project."""

import json
import re
import shutil

import pytest
import yaml

from backstay.shared.project import compose
from backstay.starter import write_starter
from tests.manual.pages import block, examples
from tests.operations.certificates import Authority
from tests.project.conftest import Folder

KEYS = ("ANTHROPIC_API_KEY", "TRANSLATOR_KEY", "CRM_WEBHOOK_SECRET")
ENVIRON = dict.fromkeys(KEYS, "whsec_" + "c2VjcmV0" * 5) | {"CLAUDE_MODEL": "large"}
PINS = {name: {"inputSchema": {"type": "object"}} for name in ("get-sum", "get-env")}


class Starter(Folder):
    def __init__(self, path):
        self.path = path
        write_starter(path)

    def add(self, example):
        """A whole module takes the place of the one of its name, and a piece of one joins it."""
        text = example.text
        if example.language == "yaml" and "module" not in example.data:
            return self.configure(example.data)
        name = re.search(r'(?m)Module\("(\w+)|^module: (\w+)', text)
        if not name:
            owner = re.search(r"(\w+)\.(operation|query|command|imported_sessions)", text)[1]
            text = f"from backstay import *\n{owner} = Module({owner!r})\n{text}"
            return self.write(f"modules/{owner}.py", text)
        suffix = "py" if example.language == "python" else "yaml"
        return self.write(f"modules/{name[1] or name[2]}.{suffix}", text)

    def configure(self, sections):
        config = yaml.safe_load((self.path / "backstay.yaml").read_text())
        for name, value in sections.items():
            config[name] = config.get(name, {}) | value if isinstance(value, dict) else value
        return self.config(yaml.safe_dump(config))

    def extend(self, code):
        with (self.path / "modules/shop.py").open("a") as file:
            file.write(f"\n{code}")
        return self

    def release(self):
        return compose(self.path, ENVIRON).release


@pytest.fixture
def starter(tmp_path):
    return Starter(tmp_path)


@pytest.mark.parametrize(
    ("example", "section", "name"),
    [
        (block("README.md", 'Module("shop")'), "operations", "shop.chat"),
        (block("access.md", "onboarding"), "roles", "onboarding"),
        (block("approvals.md", "def refund_order"), "tools", "shop.refund_order"),
        (block("background.md", "def remind"), "tools", "shop.remind"),
        (block("background.md", "webhooks:"), "webhooks", "crm"),
        (block("client-agents.md", "module: help"), "operations", "help.pilot"),
        (block("context.md", "def open_orders"), "operations", "shop.chat"),
        (block("context.md", 'summarize")'), "operations", "shop.chat"),
        (block("documents.md", "readers:"), "deployments", "paddle"),
        (block("documents.md", "module: desk"), "operations", "desk.ask"),
        (block("egress.md", "data_policy"), "operations", "shop.support"),
        (block("egress.md", "def stock"), "tools", "shop.stock"),
        (block("engines.md", "workshop"), "operations", "workshop.build"),
        (block("engines.md", "anthropic_messages"), "deployments", "claude"),
        (block("evaluation.md", "module: grading"), "operations", "grading.correct"),
        (block("forgetting.md", "def read_note"), "tools", "desk.delete_note"),
        (block("imported-sessions.md", "class Tickets"), "imported_sessions", "shop.tickets"),
        (block("knowledge.md", "knowledge_base"), "knowledge_bases", "shop.manuals"),
        (block("memory.md", "recall=True"), "operations", "desk.chat"),
        (block("memory.md", "def vouch"), "tools", "claims.note_finding"),
        (block("prompts.md", "class Ticket"), "operations", "desk.ask"),
        (block("runtimes.md", "classification"), "operations", "document.ocr.fast"),
        (block("sandbox.md", "analyst"), "operations", "analyst.ask"),
        (block("skills.md", "uploaded_skills"), "operations", "shop.write"),
        (block("speech.md", "realtime_model"), "operations", "speech.synthesize"),
        (block("speech.md", "whisper-1"), "routes", "speech.transcribe"),
        (block("tenants.md", "def revenue"), "tools", "shop.revenue"),
        (block("usage.md", "price:"), "deployments", "main"),
    ],
    ids=str,
)
def test_it_composes(starter, example, section, name):
    assert name in getattr(starter.add(example).release(), section)


@examples("background.md", schedule="schedules:", node="type: job")
def test_a_schedule_and_a_job_name_operations(starter, schedule, node):
    nodes = node.data | {"done": {"type": "final", "output": {"text": "nodes.index.runId"}}}
    starter.extend('shop.operation("reindex", route="agent.fast")').add(schedule)
    starter.extend(f'shop.operation("report", workflow={{"start": "index", "nodes": {nodes}}})')

    assert "morning-report" in starter.release().schedules


@examples("dictation.md", route="routes:")
def test_dictation_has_a_route(starter, route):
    assert starter.add(route).release().routes["speech.dictation.polish"] == ("main",)


@examples("egress.md", config="ca_file")
def test_a_private_authority_is_stored(starter, config):
    (starter.path / "certificates").mkdir()
    shutil.copy(Authority(starter.path).path, starter.path / "certificates/ca.pem")

    assert starter.add(config).release().deployments["local"].ca_certificates


@examples("mcp.md", server="get-env", confined="sandbox:", direct="direct_tools")
def test_servers_give_tools(starter, server, confined, direct):
    starter.write("mcp-pins.json", json.dumps({"demo": PINS, "notes": {}}))
    project = starter.add(server).add(confined).add(direct).compose(ENVIRON)

    assert project.mcp.tools.keys() == {"demo.get-sum"} < project.release.operations.keys()
    assert [each.sandbox.write for each in project.mcp.servers] == [(), ("notes",)]


@examples("remote-agents.md", config="remote_agents", code="subagents")
def test_a_remote_agent_is_a_subagent(starter, config, code):
    release = starter.add(config).add(code).release()

    assert release.operations["shop.write"].subagents == ("remote.translator",)
    assert release.remote_agents["remote.translator"].api_key_variable == "TRANSLATOR_KEY"


@examples("skills.md", skill="name: refunds", code="evidence-briefing")
def test_an_operation_has_a_skill(starter, skill, code):
    release = starter.write("skills/refunds/SKILL.md", skill.text).extend(code.text).release()

    assert release.skills.keys() == {"refunds@1.2.0", "evidence-briefing@1.0.0"}


@examples("teams.md", team="module: desk")
def test_a_team_has_workers(starter, team):
    lead = starter.add(team).release().operations["desk.report"]

    assert lead.team == {"finder": "desk.research", "writer": "desk.write"}


@examples("delegation.md", module="module: desk")
def test_a_model_and_a_workflow_delegate(starter, module):
    operations = starter.add(module).release().operations

    assert {operations[key].delegates for key in ("desk.answer", "desk.report")} == {
        ("desk.research",)
    }


@examples("vision.md", config="deployments", code="max_images")
def test_an_operation_takes_images(starter, config, code):
    assert starter.add(config).add(code).release().operations["claims.inspect"].max_images == 4


@examples("projects.md", mistakes="modle")
def test_mistakes_are_listed_in_these_words(starter, mistakes):
    starter.deployment("endpoint: http://localhost/v1", "modle: small")
    starter.shop("\n" * 16 + "@shop.query\ndef refund(order_id):\n    'Refund.'")

    assert starter.problems() == mistakes.text.splitlines()
