"""A project with client operations, and a page's end of a session."""

import json
import shutil

from openai import OpenAI

from tests.support.api import Api, answer
from tests.support.mesh import PROJECT

ORIGIN, OTHER_ORIGIN = "https://app.example.com", "https://shop.example.com"
PROVIDER_KEY = "the-provider-key"
SESSIONS = "/api/agent/client-sessions"
CLICK = {"type": "function", "function": {"name": "click", "parameters": {"type": "object"}}}
CONFIG = """
deployments:
  first: {endpoint: "${MODEL_URL}", model: first, api_key: "${MODEL_API_KEY}"}
  second: {endpoint: "${MODEL_URL}", model: second, capabilities: [tools, vision]}
routes: {agent.fast: [first, second]}
roles: {member: ["help.*", "probe.*"], reviewer: []}
"""


def project_in(directory, *origins):
    client = {"origins": [*origins], "tools": ["click", "type", "AgentOutput"]}
    operations = {
        "pilot": {
            "route": "agent.fast",
            "instructions": "Never pay.",
            "client": client,
            "max_images": 1,
            "data_policy": {"personal_data": "redact"},
        },
        "strict": {"route": "agent.fast", "client": client, "data_policy": {"secrets": "reject"}},
    }
    shutil.copytree(PROJECT / "modules", directory / "modules", dirs_exist_ok=True)
    (directory / "backstay.yaml").write_text(CONFIG)
    module = {"module": "help", "operations": operations}
    (directory / "modules/help.yaml").write_text(json.dumps(module))
    return directory


def opening(owner, operation="help.pilot", **fields):
    return owner.post(SESSIONS, json={"operationKey": operation, "origin": ORIGIN, **fields})


def user(text):
    return [{"role": "user", "content": text}]


class Page(Api):
    """It holds the session's token, and sends what a browser would."""

    def __init__(self, owner, *arguments, **fields):
        self.owner, self.opened = owner, answer(opening(owner, *arguments, **fields), 201)
        super().__init__(owner.base_url, self.opened["token"], owner.actor_id)
        self.headers["Origin"] = ORIGIN
        self.id, self.path = self.opened["session"]["clientSessionId"], self.opened["basePath"]
        self.chat = OpenAI(
            base_url=str(self.base_url.join(self.path)),
            api_key=self.token,
            default_headers={"Origin": ORIGIN},
            max_retries=0,
        ).chat.completions

    def ask(self, text, headers=None, **fields):
        body = {"messages": user(text), **fields}
        return self.post(f"{self.path}/chat/completions", json=body, headers=headers)

    def tell(self, completion_id, tool_call_id, outcome="succeeded", **fields):
        body = {"completionId": completion_id, "toolCallId": tool_call_id, "outcome": outcome}
        return self.post(f"{self.path}/receipts", json=body | fields)

    def state(self):
        return answer(self.owner.get(self.path))

    def receipts(self):
        return answer(self.owner.get(f"{self.path}/receipts"))["receipts"]


def failure(response):
    """The status and the code, of OpenAI's shape of an error or of ours."""
    return response.status_code, response.json()["error"]["code"]
