"""An actor, and what the model is shown in their runs."""

import asyncio
import json

from msgspec.structs import replace

from backstay.shared.storage.setup import open_storage
from memory_service.memories.rows import Rows
from tests.support.api import answer
from tests.support.runs import tool_results
from tests.support.scripted_model import calls, says
from tests.support.settings import storage_settings
from tests.support.waiting import eventually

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

    def expire(self, mesh, text):
        """As if that memory's time had come."""
        memory_id = self.memories()[text]["memoryId"]
        key = json.loads((mesh.data_dir / "secrets.json").read_text())["BACKSTAY_ENCRYPTION_KEY"]
        settings = storage_settings(mesh.info["databaseUrl"], key)

        async def rewrite():
            async with open_storage(settings, "memory_service") as storage:
                rows = Rows(*storage, index=None, most_bytes=0)
                (memory,) = await rows.read(self.api.actor_id, [memory_id])
                await rows.rewrite(replace(memory, expires_at=1))

        asyncio.run(rewrite())
        stored = "SELECT FROM memory_service.memories WHERE id = $1"
        eventually(lambda: not mesh.sql(stored, memory_id))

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
