"""Puts some of everything that Backstay stores into a mesh, and lists where to read it."""

import threading

from tests.knowledge.support import Shelf
from tests.stored.layout import FILE
from tests.support.api import Run, answer
from tests.support.scripted_model import calls, fails, says
from tests.support.waiting import eventually
from tests.support.work_items import decide, is_parked

# No test's model counts this far.
_WAITING_TAG = "script-999999"
# A project can ask for a year at most. This one asks for two minutes, so that a deadline which
# these miss fails the test soon.
_WAIT_FOR_GOOD = (
    "UPDATE session_store.work_items SET expires_at = '2200-01-01Z' WHERE outcome IS NULL",
    r"""
    UPDATE session_store.runs SET wake_at = '2200-01-01Z', open_work = regexp_replace(
        open_work::text, '"[-0-9]+T[:.0-9]+Z"', '"2200-01-01T00:00:00Z"', 'g'
    )::jsonb WHERE wake_at IS NOT NULL
    """,
)
_MANUAL = "# Returns\n\nRefunds take five days.\n\n## 鞋\n\n退款需要五个工作日。\n"


def stock(mesh, model, member, reviewer):
    """What a later version needs to carry on, and the paths that the member may read."""
    paths = _what_agents_know(member)
    artifact = member.upload(FILE)["artifactId"]
    paths += ["/api/artifacts", f"/api/artifacts/{artifact}"]

    script = model.script(
        calls("One moment. ", ("shop__order_status", {"order_id": "A-1"})),
        calls(("system__save_memory", {"text": "Answers to the name Zoë."})),
        says("It has shipped ", "[orders]. 已发货 📦"),
    )
    message = f"Where is A-1, and how long do refunds take? {script.tag}"
    first = member.start(message, "shop.chat", key="the-first-run")
    assert first.result()["status"] == "completed"
    session = f"/api/agent/sessions/{first.session_id}"
    answer(member.post(f"{session}/checkpoints", json={"name": "Shipped"}), 201)
    fork = answer(member.post(f"{session}/fork", json={}), 201)["sessionId"]

    ended = [first, *_other_endings(member, reviewer, model, first.session_id)]
    model.script(calls(("shop__refund", {"amount": 70})), tag=_WAITING_TAG)
    waiting = member.start(_WAITING_TAG, "shop.chat")
    asked = waiting.wait_for("approval.required")
    parked = member.start(model.script(says("It looks fair.")).tag, "claims.review")
    question = parked.wait_for("question.asked")
    eventually(lambda: is_parked(mesh, waiting) and is_parked(mesh, parked))
    for statement in _WAIT_FOR_GOOD:
        mesh.sql(statement)

    paths += ["/api/agent/runs", "/api/agent/sessions", f"{session}/checkpoints"]
    paths += [f"{parked.path}/graph", "/api/agent/work-items"]
    for run in ended:
        paths += [f"{run.path}/events", f"{run.path}/result"]
    for run in (*ended, waiting, parked):
        paths += [run.path + each for each in ("", "/trajectory", "/usage", "/children")]
    for each in answer(member.get("/api/agent/sessions"))["sessions"]:
        path = f"/api/agent/sessions/{each['sessionId']}"
        paths += [path, f"{path}/messages", f"{path}/replay"]
    paths.append(f"{first.path}/contexts")
    for context in answer(member.get(paths[-1]))["contexts"]:
        paths.append(f"{first.path}/contexts/{context['contextId']}/messages")
    return paths, {
        "first": {"path": first.path, "message": message, "key": "the-first-run"},
        "fork": fork,
        "artifact": artifact,
        "waiting": {"path": waiting.path, "tag": _WAITING_TAG, "workItemId": asked["workItemId"]},
        "parked": {"path": parked.path, "workItemId": question["workItemId"]},
    }


def _what_agents_know(member):
    for text in ("Ships by rail, never by air.", "喜欢绿茶。"):
        memory = {"kind": "user-preference", "text": text}
        answer(member.post("/api/agent/memories", json=memory), 201)
    shelf = Shelf(member, "shop.manuals")
    shelf.ready(shelf.add("returns.md", text=_MANUAL))
    return [
        "/api/agent/memories",
        "/api/agent/memories/search?query=rail",
        "/api/agent/memories/search?query=train delivery",  # By its vector alone.
        f"{shelf.path}/documents",
        f"{shelf.path}/search?query=refunds",
        f"{shelf.path}/search?query=退款",
    ]


def _other_endings(member, reviewer, model, session_id):
    def start(*replies, **options):
        return member.start(model.script(*replies).tag, "shop.chat", **options)

    approved = start(calls(("shop__refund", {"amount": 5})), says("Done."), sessionId=session_id)
    answer(decide(reviewer, approved.wait_for("approval.required"), "approved"))
    task = {"message": model.script(says("Found it.")).tag}
    parent = start(calls(("shop__research", task)), says("My colleague found it."))
    failed = start(fails(400))
    cancelled = start(says("One, ", threading.Event()))
    cancelled.wait_for("output.delta")
    cancelled.cancel(reason="Never mind.")

    runs = [approved, parent, failed, cancelled]
    statuses = [run.result()["status"] for run in runs]
    assert statuses == ["completed", "completed", "failed", "cancelled"], statuses
    (child,) = answer(member.get(f"{parent.path}/children"))["runs"]
    return [*runs, Run(member, child)]
