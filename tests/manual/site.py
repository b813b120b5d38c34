"""The starter project with the manual's modules in it, and what those take for granted."""

import json
import queue
import re
import threading
from collections import deque
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import yaml

from backstay.starter import write_starter
from tests.manual.pages import block
from tests.mcp_protocol.servers import PACKAGES
from tests.support.npm import node_modules
from tests.support.scripted_model import Script, ScriptedModel, calls, says

WEBHOOK_SECRET = "whsec_" + "c2VjcmV0" * 5

_SHOP = """
from backstay import ToolContext
from datetime import UTC, datetime
from types import SimpleNamespace as Row

THEN = datetime(2026, 5, 3, tzinfo=UTC)
TICKET = Row(id="7", subject="A dent", opened=THEN, changed=THEN, owner="admin")
TICKET.messages = [Row(role="user", text="It is dented.", sent=THEN)]
desk = Row(tickets_of=lambda actor, after, limit: ([TICKET], None), ticket={"7": TICKET}.get)

def total_for(tenant, scopes):
    return f"{tenant} in {', '.join(scopes)}"

shop.operation("follow-up", route="agent.fast")
"""
_NOTES = """
from types import SimpleNamespace as Row

notes = {"1": Row(text="Buy milk.", title="Milk", version="1")}
desk.operation("chat", route="agent.fast", tools=[read_note, delete_note])
"""
_CLAIMS = """
from types import SimpleNamespace as Row

reports = Row(may_read=lambda actor, case, report: (case, report) == ("17", "open"))
CLAIM = {"type": "object", "additionalProperties": True}
claims.operation("triage", route="agent.fast", input=CLAIM, send=[""])
claims.operation(
    "work", route="agent.fast", input=CLAIM, send=[""], prompt="{{ input.message }}",
    prepare=open_claim, tools=[note_finding],
)
"""


class Shopkeeper(ScriptedModel):
    """The pages' messages carry no script's tag, so it goes by their words."""

    def __init__(self):
        super().__init__()
        self.requests = []
        self.gate = None  # An event that answers wait for.

    def script_for(self, request):
        return Script("", deque([self._reply(request)]), requests=self.requests)

    def _reply(self, request):
        said, whole = request["messages"][-1], json.dumps(request)
        text = str(said["content"])
        if said["role"] == "tool":
            return says(f"I was told: {text}")
        if asked := re.fullmatch(r"/call (\S+) (.+)", text):
            return calls((asked[1].replace(".", "__"), asked[2]))
        if "data to grade" in whole:
            return says('{"reason": "It agrees.", "passed": true}')
        if "[id]" in whole and "1042" in whole:
            return says("On Monday [1042].")
        if "return_policy" in whole:
            return calls(("faq__return_policy", {}))
        if "assign_task" in whole:
            task = {"member": "finder", "title": "Order 7", "instructions": "Find it."}
            return calls(("system__assign_task", task))
        if "shop__order_status" in whole and (order := re.search(r"A-100\d", text)):
            if text.startswith("Refund"):
                return calls(("shop__refund_order", {"order_id": order[0], "amount": 20}))
            return calls(("shop__order_status", {"order_id": order[0]}), after=self.gate)
        return says("Hello.")


class Office(ThreadingHTTPServer):
    """The other systems of the examples: one that has stock, and one that takes webhooks."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Clerk)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.deliveries = queue.Queue()
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Clerk(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response_only(200)
        self.end_headers()
        self.wfile.write(f"3 of {self.path}".encode())

    def do_POST(self):
        body = self.rfile.read(int(self.headers["content-length"]))
        self.server.deliveries.put((body, dict(self.headers)))
        self.do_GET()


def write_project(path, office):
    write_starter(path)
    (path / "node_modules").symlink_to(node_modules(*PACKAGES))
    config = yaml.safe_load((path / "backstay.yaml").read_text())
    config["deployments"]["main"]["capabilities"] = ["tools", "vision"]
    config["routes"] |= {"agent.vision": ["main"]} | block("dictation.md", "routes:").data["routes"]
    config["speech"] = {"model": "openai/whisper-tiny"}
    hooks = block("background.md", "webhooks:").where({"https://crm.example.com": office.url})
    config |= {"webhooks": hooks.data["webhooks"]} | block("mcp.md", "get-env").data
    config |= block("mcp.md", "direct_tools").data
    config["direct_tools"] += ["shop.remind", "shop.stock", "shop.revenue"]
    (path / "backstay.yaml").write_text(yaml.safe_dump(config))
    for name, parts in _modules(office).items():
        with (path / "modules" / name).open("a") as file:
            file.writelines(f"\n{getattr(part, 'text', part)}" for part in parts)
    return path


def _modules(office):
    """Several pages have a `desk` or a `shop` of their own, which get other names here."""
    stock = {"http://erp.internal": office.url, "erp.internal": "127.0.0.1"}
    desk = block("teams.md", "module: desk").data
    cites = {"route": "agent.fast", "context": ["orders.open_orders"]}
    desk["operations"] |= {"team": cites, "solo": cites}
    desk["operations"] |= block("documents.md", "module: desk").data["operations"]
    return {
        "shop.py": [
            _SHOP,
            block("background.md", "def remind"),
            block("egress.md", "def stock").where(stock),
            block("imported-sessions.md", "class Tickets"),
            block("knowledge.md", "knowledge_base"),
            block("skills.md", "uploaded_skills"),
            block("tenants.md", "def revenue"),
        ],
        "orders.py": [block("context.md", "def open_orders").where({'"shop"': '"orders"'})],
        "faq.py": [block("prompts.md", "class Ticket").where({'"desk"': '"faq"'})],
        "notes.py": [block("forgetting.md", "def read_note").where({'"desk"': '"notes"'}), _NOTES],
        "claims.py": [block("memory.md", "def vouch"), block("vision.md", "max_images"), _CLAIMS],
        "analyst.py": [block("sandbox.md", "analyst")],
        "workshop.py": [block("engines.md", "workshop")],
        "desk.yaml": [json.dumps(desk)],
        "code.yaml": ["{module: code, operations: {review: {route: agent.fast}}}"],
        "grading.yaml": [block("evaluation.md", "module: grading")],
        "help.yaml": [block("client-agents.md", "module: help")],
    }
