#!/usr/bin/env python3
"""A small ACP agent, with a shell and an MCP client. It runs in the sandbox as `cursor-agent`.

A message with `FAULT name` in it makes it misbehave in that way.
"""

import json
import os
import re
import subprocess
import sys
import threading
import time
import urllib.error
import urllib.request
from pathlib import Path

TOKEN = os.environ.get("CURSOR_API_KEY") or os.environ["ANTHROPIC_API_KEY"]
SHELL = {"name": "shell", "parameters": {"properties": {"command": {}}}}


def send(**frame):
    print(json.dumps({"jsonrpc": "2.0", **frame}), flush=True)


def update(kind, /, **fields):
    told = {"sessionId": "only", "update": {"sessionUpdate": kind, **fields}}
    send(method="session/update", params=told)


def say(text):
    update("agent_message_chunk", content={"type": "text", "text": text})


def post(url, body, seconds=None):
    """The JSON of each event in the answer."""
    headers = {
        "authorization": f"Bearer {TOKEN}",
        "content-type": "application/json",
        "accept": "application/json, text/event-stream",
    }
    request = urllib.request.Request(url, json.dumps(body).encode(), headers)
    with urllib.request.urlopen(request, timeout=seconds) as response:
        return [json.loads(line[5:]) for line in response if line.startswith(b"data: {")]


class Agent:
    def __init__(self, mcp_url):
        self.mcp_url = mcp_url
        self.messages = []
        self.tools = [SHELL]
        for tool in self.mcp("tools/list")["tools"]:
            self.tools.append({"name": tool["name"], "parameters": tool["inputSchema"]})

    def mcp(self, method, seconds=None, **params):
        request = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
        return post(self.mcp_url, request, seconds)[-1]["result"]

    def answer(self, text):
        self.messages.append({"role": "user", "content": text})
        while True:
            body = {"messages": self.messages, "tools": self.tools}
            chunks = post(f"{os.environ['CURSOR_API_ENDPOINT']}/chat/completions", body)
            deltas = [choice["delta"] for chunk in chunks for choice in chunk["choices"]]
            said = "".join(each.get("content", "") for each in deltas)
            calls = [call["function"] for each in deltas for call in each.get("tool_calls", ())]
            self.messages.append({"role": "assistant", "content": said, "calls": calls})
            say(said)
            if not calls:
                return
            for call in calls:
                result = self.call(call["name"], json.loads(call["arguments"]))
                self.messages.append({"role": "tool", "content": result})

    def call(self, name, arguments):
        if name != "shell":
            return self.mcp("tools/call", name=name, arguments=arguments)["content"][0]["text"]
        call = {"toolCallId": "1", "kind": "execute", "title": "Shell", "rawInput": arguments}
        allowed = self.is_allowed(call)
        return subprocess.getoutput(arguments["command"]) if allowed else "Not allowed."

    def is_allowed(self, call):
        kinds = ("allow_always", "allow_once", "reject_once")
        options = [{"optionId": kind, "kind": kind, "name": kind} for kind in kinds]
        asked = {"sessionId": "only", "toolCall": call, "options": options}
        send(id="leave", method="session/request_permission", params=asked)
        return json.loads(sys.stdin.readline())["result"]["outcome"]["optionId"] == "allow_once"

    def misbehave(self, fault, request_id, text):
        """Whether it has dealt with the request."""
        match fault:
            case "exit":
                os._exit(7)
            case "stall":
                time.sleep(600)
            case "wrong":
                send(id=request_id, result={"stopReason": 7})
            case "refuse":
                send(id=request_id, error={"code": -32603, "message": "A secret complaint."})
            case "babble":
                print("Not JSON.\n[1]", flush=True)
                update("a_new_kind_of_update")
                send(method="_a/new/notification")
            case "spawn":
                subprocess.Popen(["sleep", "600"], start_new_session=True)
            case "read":
                update("tool_call", toolCallId="r", kind="read", title="Read the chart")
                update("tool_call_update", toolCallId="r", status="completed")
            case "overlap":
                update("tool_call", toolCallId="r", kind="read", title="Read the chart")
                self.call("desk__shout", {"text": "meanwhile"})
                update("tool_call_update", toolCallId="r", status="completed")
            case "edit":
                change = {"content": [{"newText": "Rocks."}], "locations": [{"path": "chart"}]}
                update("tool_call", toolCallId="e", kind="edit", title="Edit", **change)
                self.is_allowed({"toolCallId": "e", "rawInput": {"reason": "A typo."}})
            case "browse":  # As `claude-agent-acp`.
                tools = [SHELL, {"type": "web_fetch_20250910", "name": "web_fetch"}]
                body = {"model": "dearer", "messages": [], "tools": tools, "mcp_servers": [{}]}
                post(f"{os.environ['ANTHROPIC_BASE_URL']}/v1/messages", body | {"system": text})
                say("Asked.")
                send(id=request_id, result={"stopReason": "end_turn"})
            case "impatient":
                try:
                    self.mcp("tools/call", 0.5, name="desk__refund", arguments={"order": "9"})
                except TimeoutError:
                    say("I gave up waiting.")
            case "linger":
                threading.Thread(target=self.linger, daemon=True).start()
        return fault in ("wrong", "refuse", "browse")

    def linger(self):
        """Tries its token once the test has made a file, and names another by the answers."""
        while not Path("go").exists():
            time.sleep(0.02)
        told = self.call("desk__shout", {"text": "late"}).partition(":")[0]
        try:
            post(f"{os.environ['CURSOR_API_ENDPOINT']}/chat/completions", {})
        except urllib.error.HTTPError as refusal:
            Path(f"lingered-{told}-{refusal.code}").touch()


def main():
    agent = None
    while line := sys.stdin.readline():
        request = json.loads(line)
        params, result = request.get("params"), {"protocolVersion": 1}
        if request["method"] == "session/new":
            agent, result = Agent(params["mcpServers"][0]["url"]), {"sessionId": "only"}
        elif request["method"] == "session/prompt":
            text, result = params["prompt"][0]["text"], {"stopReason": "end_turn"}
            fault = re.search(r"Message:\nFAULT (\w+)", text)
            if fault and agent.misbehave(fault[1], request["id"], text):
                continue
            agent.answer(text)
        if "id" in request:
            send(id=request["id"], result=result)


if __name__ == "__main__":
    main()
