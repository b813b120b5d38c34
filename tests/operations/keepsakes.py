"""Some of everything that is stored, made early and looked for after an upheaval."""

import uuid

from tests.support.api import answer
from tests.support.scripted_model import calls, says

_MEMORY = {"kind": "user-preference", "text": "Ships by rail, never by air."}


class Keepsakes:
    def __init__(self, api, model):
        self._model = model
        self._key = uuid.uuid4().hex
        self._script = model.script(calls(("probe__echo", {"text": "blue"})), says("It is blue."))
        self._run = api.start(self._script.tag, key=self._key)
        self.run_id = self._run.id
        self._events = self._run.events()
        self._memory_id = answer(api.post("/api/agent/memories", json=_MEMORY), 201)["memoryId"]

    def assert_whole(self, api):
        """`api` is the same actor, wherever the service now is."""
        run = api.start(self._script.tag, key=self._key)
        assert run.id == self.run_id
        assert run.events() == self._events
        assert run.result()["output"] == {"text": "It is blue."}

        script = self._model.script(says("Still blue."))
        following = api.start(script.tag, sessionId=run.session_id)
        assert following.result()["output"] == {"text": "Still blue."}
        history = [message["content"] for message in script.requests[0]["messages"]]
        assert {self._script.tag, "blue", "It is blue."} <= set(history)

        found = answer(api.post("/api/agent/memories/search", json={"query": "rail"}))["results"]
        assert [(each["memoryId"], each["text"]) for each in found] == [
            (self._memory_id, _MEMORY["text"])
        ]
        assert api.post("/api/agent/memories", json=_MEMORY).json()["memoryId"] == self._memory_id
