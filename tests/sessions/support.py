"""A session as its owner sees it over REST."""

from tests.support.api import answer
from tests.support.runs import conversation
from tests.support.scripted_model import says


def pages(api, path, items, **query):
    found = []
    while True:
        page = answer(api.get(path, params=query))
        found.append(page[items])
        if "nextCursor" not in page:
            return found
        query["cursor"] = page["nextCursor"]


def everything(api, path, items, **query):
    return [item for page in pages(api, path, items, **query) for item in page]


def listed(api, **query):
    sessions = everything(api, "/api/agent/sessions", "sessions", **query)
    return [each["sessionId"] for each in sessions]


class Session:
    def __init__(self, api, model, session_id=None):
        self.api = api
        self.model = model
        self.id = session_id or api.new_session()
        self.path = f"/api/agent/sessions/{self.id}"

    def start(self, *replies, operation="probe.chat"):
        script = self.model.script(*replies)
        run = self.api.start(script.tag, operation, sessionId=self.id)
        run.script = script
        return run

    def turn(self, text):
        run = self.start(says(text))
        assert run.result()["output"] == {"text": text}, run.script.refusals
        return run

    def history(self):
        """What the model is shown before the message of a new turn."""
        return conversation(self.turn("Next.").script.requests[0])[:-1]

    def summary(self):
        return answer(self.api.get(self.path))

    def messages(self, **query):
        return everything(self.api, f"{self.path}/messages", "messages", **query)

    def answers(self):
        return [each["text"] for each in self.messages() if each["role"] == "assistant"]

    def replay(self, **query):
        return everything(self.api, f"{self.path}/replay", "events", **query)

    def post(self, what, **body):
        return self.api.post(f"{self.path}/{what}", json=body)

    def fork(self, **body):
        return Session(self.api, self.model, answer(self.post("fork", **body), 201)["sessionId"])

    def delete(self):
        return answer(self.api.delete(self.path))


def stored(mesh, session):
    """The sequences of the events that are kept under its own id."""
    query = "SELECT sequence FROM session_store.events WHERE session_id = $1 ORDER BY sequence"
    return [row[0] for row in mesh.sql(query, session.id)]
