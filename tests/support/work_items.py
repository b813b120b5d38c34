"""Deciding work items over REST."""

from tests.support.api import answer


def inbox(api, **query):
    return answer(api.get("/api/agent/work-items", params=query))["workItems"]


def work_item(api, event):
    return answer(api.get(f"/api/agent/work-items/{event['workItemId']}"))


def decide(api, event, outcome, **fields):
    """The response. `event` is anything with a `workItemId`."""
    path = f"/api/agent/work-items/{event['workItemId']}/decision"
    return api.post(path, json={"outcome": outcome, **fields})


def is_parked(mesh, run):
    rows = mesh.sql("SELECT status, worker_id FROM session_store.runs WHERE id = $1", run.id)
    return rows == [("parked", None)]
