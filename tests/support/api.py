"""The REST API as one actor."""

import json
import uuid
from contextlib import contextmanager

import httpx

TERMINAL = ("run.completed", "run.failed", "run.cancelled")


class Api(httpx.Client):
    def __init__(self, url, token, actor_id):
        headers = {"Authorization": f"Bearer {token}"}
        super().__init__(base_url=url, headers=headers, timeout=30, trust_env=False, verify=False)
        self.token = token
        self.actor_id = actor_id

    def new_actor(self, *roles, tenant="default"):
        body = {"id": f"actor-{uuid.uuid4().hex}", "tenant": tenant, "roles": roles}
        made = answer(self.post("/api/admin/actors", json=body), 201)
        return Api(self.base_url, made["token"], made["id"])

    def set_roles(self, actor, *roles):
        answer(self.patch(f"/api/admin/actors/{actor.actor_id}", json={"roles": roles}))

    def new_session(self):
        return answer(self.post("/api/agent/sessions", json={}), 201)["sessionId"]

    def submit(self, message, operation="probe.chat", *, key=None, runtime="agent", **fields):
        """The response to creating a run. A string stands for `{"message": string}`."""
        given = {"message": message} if isinstance(message, str) else message
        body = {"operationKey": operation, "input": given, **fields}
        headers = {"Idempotency-Key": key or uuid.uuid4().hex}
        return self.post(f"/api/{runtime}/runs", json=body, headers=headers)

    def upload(self, content, media_type="application/octet-stream"):
        """As the input of a run over a document or a recording names it."""
        made = self.post("/api/artifacts", content=content, headers={"Content-Type": media_type})
        return {"artifactId": answer(made, 201)["artifactId"]}

    def start(self, *arguments, **options):
        return Run(self, answer(self.submit(*arguments, **options), 202))


class Run:
    def __init__(self, api, created):
        self.api = api
        self.created = created
        self.id = created["runId"]
        self.session_id = created["sessionId"]
        self.path = created.get("eventsUrl", f"/api/agent/runs/{self.id}").removesuffix("/events")

    @contextmanager
    def stream(self, after=0):
        """An iterator over the events, as they come."""
        with self.api.stream("GET", f"{self.path}/events", params={"after": after}) as response:
            assert response.status_code == 200, response.read()
            yield read_events(response.iter_lines())

    def events(self, after=0):
        """All of them, once the run has ended."""
        with self.stream(after) as events:
            return list(events)

    def wait_for(self, event_type):
        with self.stream() as events:
            return next_of(events, event_type)

    def state(self):
        return answer(self.api.get(self.path))

    def result(self):
        self.events()
        return answer(self.api.get(f"{self.path}/result"))

    def cancel(self, **body):
        return answer(self.api.post(f"{self.path}/cancel", json=body))


def answer(response, status=200):
    assert response.status_code == status, response.text
    return response.json()


def refusal(response):
    """The status and the code."""
    error = response.json()["error"]
    assert error.keys() == {"code", "message", "retryable", "requestId"}
    return response.status_code, error["code"]


def read_events(lines):
    """Checks each frame against the contract. httpx would split a line at a raw U+2028."""
    frame = {}
    for line in lines:
        if line and not line.startswith(":"):
            name, _, value = line.partition(": ")
            assert name not in frame
            frame[name] = value
        elif not line and frame:
            event = json.loads(frame.pop("data"))
            assert frame == {"id": str(event["sequence"]), "event": event["type"]}
            frame = {}
            yield event


def next_of(events, event_type):
    seen = []
    for event in events:
        if event["type"] == event_type:
            return event
        seen.append(event)
    raise AssertionError(f"No {event_type} among {seen}")


def types(events):
    """In order. How text is split into deltas depends on timing, so a run of them counts once."""
    names = [event["type"] for event in events]
    return [
        name
        for name, before in zip(names, [None, *names], strict=False)
        if name != "output.delta" or before != name
    ]


def text_of(events):
    """What a client shows."""
    steps = {}
    for event in events:
        if event["type"] == "output.delta":
            steps[event["stepId"]] = steps.get(event["stepId"], "") + event["text"]
        elif event["type"] == "output.reset":
            steps.pop(event["stepId"], None)
    return "".join(steps.values())
