"""An actor, and what the model is shown in their runs."""

import json

from tests.support.api import answer
from tests.support.runs import tool_results
from tests.support.scripted_model import calls, says

MEMORIES = "/api/agent/memories"


def save(text, kind="preference"):
    return "system__save_memory", {"text": text, "kind": kind}


def search(query):
    return "system__search_memories", {"query": query}


def port(method, tool="desk__write", **arguments):
    return tool, {"method": method, "arguments": arguments}


class User:
    def __init__(self, api, model):
        self.api = api
        self.model = model

    def state(self, text, **fields):
        body = {"kind": "user-preference", "text": text, **fields}
        return answer(self.api.post(MEMORIES, json=body), 201)["memoryId"]

    def read(self, memory_id):
        return answer(self.api.get(f"{MEMORIES}/{memory_id}"))

    def delete(self, memory_id):
        answer(self.api.delete(f"{MEMORIES}/{memory_id}"))

    def rows_in(self, mesh):
        """How many memories are stored for them, whether or not they are served."""
        count = "SELECT count(*) FROM memory_service.memories WHERE actor_id = $1"
        return mesh.sql(count, self.api.actor_id)[0][0]

    def memories(self):
        page = answer(self.api.get(MEMORIES, params={"limit": 100}))
        return {each["text"]: each for each in page["memories"]}

    def found(self, query):
        response = self.api.post(f"{MEMORIES}/search", json={"query": query, "limit": 100})
        return {each["text"] for each in answer(response)["results"]}

    def turn(self, message, *wanted, operation="desk.chat", case=None, session=None, reply="Done."):
        """A run in which the model makes these calls in one step."""
        script = self.model.script(*([calls(*wanted)] if wanted else []), says(reply))
        message = f"{script.tag} {message}" + (f" case={case}" if case else "")
        run = self.api.start(message, operation, **({"sessionId": session} if session else {}))
        assert run.result()["status"] == "completed", (run.result(), script.refusals)
        run.first, run.shown = (
            json.dumps(each["messages"], ensure_ascii=False)
            for each in (script.requests[0], script.requests[-1])
        )
        run.results = tool_results(script.requests[-1])[-len(wanted) :] if wanted else []
        return run
