"""A run, the lists and the reports over REST, as the database and the directory grow."""

import asyncio
import itertools
from datetime import timedelta
from functools import partial

from tests.benchmarks.interfaces.callers import Rest
from tests.benchmarks.interfaces.inputs import ask
from tests.benchmarks.interfaces.measuring import print_header, print_row
from tests.benchmarks.interfaces.project.modules._samples import prose
from tests.benchmarks.interfaces.seeding import History
from tests.support.api import answer
from tests.support.scripted_model import calls, says
from tests.support.work_items import decide

_PAGE = 50


async def _find(caller, path, wanted=_PAGE, **query):
    """Follows the cursor until it has that many, or with None to the end, as a client would."""
    found = []
    while wanted is None or len(found) < wanted:
        page = await caller.call("GET", path, params=query)
        (items,) = (each for each in page.values() if isinstance(each, list))
        found += items
        if not (cursor := page.get("nextCursor")):
            break
        query["cursor"] = cursor
    assert found, path


def _calls(model, admin, member, history, actor_id, run_id):
    runs, usage, audit = "/api/agent/runs", "/api/agent/usage", "/api/admin/audit"
    since, changes = history.began.date().isoformat(), itertools.count()
    week_later = (history.began + timedelta(days=6)).date().isoformat()

    async def change():
        scopes = {"scopes": [f"region:{next(changes)}"]}
        await admin.call("PATCH", f"/api/admin/actors/{actor_id}", json=scopes)

    async def change_and_run():
        await change()
        await ask(model, member)

    return {
        "A second of idleness": partial(asyncio.sleep, 1),
        "A run": partial(ask, model, member),
        "A tenant's newest runs": partial(_find, admin, runs),
        "An actor's newest runs": partial(_find, member, runs),
        "The newest 10 that failed": partial(_find, admin, runs, 10, status="failed", limit=10),
        "All that await approval": partial(_find, admin, runs, None, status="awaiting-approval"),
        "Sessions": partial(_find, member, "/api/agent/sessions"),
        "Approvals": partial(_find, admin, "/api/agent/work-items"),
        "An actor's usage by day": partial(_find, member, usage, 1, since=since, by="day"),
        "A tenant's usage by day": partial(_find, admin, usage, 1, since=since, by="day"),
        "A tenant's usage by actor": partial(_find, admin, usage, 1, since=since, by="actor"),
        "All of it by actor and day, for a week": partial(
            _find, admin, usage, None, since=since, until=week_later, by="actor,day"
        ),
        "Model attempts": partial(_find, admin, f"{usage}/attempts", limit=_PAGE),
        "The newest audit records": partial(_find, admin, audit),
        "All audit records of a recent run": partial(_find, admin, audit, None, runId=run_id),
        "Audit totals by day": partial(_find, admin, f"{audit}/totals", 1),
        "Tenants": partial(_find, admin, "/api/admin/tenants"),
        "Actors": partial(_find, admin, "/api/admin/actors"),
        "A change to an actor": change,
        "That change, and their next run": change_and_run,
    }


def _wait_for_approval(model, api):
    script = model.script(calls(("desk__refund", {"order_id": "A-1"})), says("Refunded."))
    run = api.start(f"{script.tag} {prose(200)}", "desk.orders")
    return run, run.wait_for("approval.required")


def _real_runs(model, mesh, api):
    """Copies cannot be decrypted, so these fill the first page of sessions and of approvals."""
    approved, item = _wait_for_approval(model, api)
    answer(decide(mesh.admin, item, "approved"))
    approved.events()
    for _ in range(_PAGE):
        _wait_for_approval(model, api)
    chat = api.start(f"{model.script(says(prose(400))).tag} {prose(200)}", "desk.chat")
    chat.events()
    return chat, approved


async def measure(meter, model, most_runs, most_tenants):
    mesh, columns = meter.mesh, {}
    with mesh.admin.new_actor("member") as api:
        chat, approved = _real_runs(model, mesh, api)
        history = History(mesh, chat, approved, most_runs)
        for share in (100, 10, 1):
            runs, tenants = most_runs // share, max(1, most_tenants // share)
            history.grow_to(runs, tenants)
            async with Rest(mesh, mesh.admin.token) as admin, Rest(mesh, api.token) as member:
                cells = columns[f"{runs:,} runs, {tenants:,} tenants"] = {}
                for name, call in _calls(
                    model, admin, member, history, api.actor_id, chat.id
                ).items():
                    await call()
                    cells[name] = await meter.cell(call)
    print_header("call", *columns)
    for name in cells:
        print_row(name, *(column[name] for column in columns.values()))
