"""Measures recovery times and the cost of waiting runs, under `backstay serve` as it comes."""

import argparse
import asyncio
import os
import random
import re
import signal
import statistics
import tempfile
import time
from contextlib import aclosing
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import urlsplit

import uvloop

from backstay import AsyncClient
from backstay.local.services import ESSENTIAL, Service
from tests.faults.clients import GrpcClient, RestClient, http_session
from tests.faults.cluster import POSTGRES, PROJECT, kill_all, with_children
from tests.faults.journal import Journal, serving_world
from tests.faults.model import Directive, Model
from tests.faults.moments import Triggers
from tests.support.mesh import Mesh

_WARM_UP_RUNS = 200
# `backstay serve` is slower to restart a process that it started a moment ago.
_SETTLED_SECONDS = 4
_HEARTBEAT_SECONDS = 0.75


def client_of(mesh, http, token):
    gateway = SimpleNamespace(port=urlsplit(mesh.url).port, process=None, serving=True)
    return RestClient(http, [gateway], token, Triggers())


async def each_of(items, act):
    waiting = iter(items)

    async def work():
        for item in waiting:
            await act(item)

    await asyncio.gather(*(work() for _ in range(32)))


async def next_of(events, event_type):
    async for event in events:
        if event["type"] == event_type:
            return event
    raise AssertionError(f"The run ended with no {event_type}.")


async def seconds_to_resume(mesh, http, how):
    """From the signal to the agent server that holds a run, until its SSE client sees the news."""
    admin = client_of(mesh, http, mesh.admin.token)
    await asyncio.sleep(_SETTLED_SECONDS)
    async with AsyncClient(mesh.address(Service.AGENT_SERVER), mesh.admin.token) as holder:
        run_id = await GrpcClient(holder).start(Directive(f"{time.time()}", words=600, pause=0.1))
    async with aclosing(admin.events(run_id)) as events:
        await next_of(events, "output.delta")
        await asyncio.sleep(random.uniform(0, _HEARTBEAT_SECONDS))
        began = time.monotonic()
        os.kill(mesh.pid(Service.AGENT_SERVER), how)
        await next_of(events, "run.resumed")
        seconds = time.monotonic() - began
    await admin.cancel(run_id)
    return seconds


async def measure_recovery(new_mesh, http, samples):
    print("| to `run.resumed` after | replicas | median | worst | target |\n|---|---|---|---|---|")
    kill, term = ("kill -9", signal.SIGKILL, 5), ("SIGTERM", signal.SIGTERM, 1)
    for replicas, faults in ((2, [kill, term]), (1, [kill])):
        with new_mesh(replicas) as mesh:
            for name, how, target in faults:
                times = [await seconds_to_resume(mesh, http, how) for _ in range(samples)]
                figures = f"{statistics.median(times):.2f} s | {max(times):.2f} s"
                print(f"| {name} | {replicas} | {figures} | {target} s |", flush=True)


def megabytes(mesh):
    """Proportional set sizes."""
    rollups = {each: Path(f"/proc/{mesh.pid(each)}/smaps_rollup").read_text() for each in ESSENTIAL}
    return {
        service: int(re.search(r"^Pss: +(\d+) kB", text, re.MULTILINE)[1]) * 1024 / 1e6
        for service, text in rollups.items()
    }


async def park(client, directives):
    run_ids = {}

    async def park_one(directive):
        run_ids[directive.name] = await client.start(directive)
        async with aclosing(client.events(run_ids[directive.name])) as events:
            await next_of(events, "approval.required")

    await each_of(directives, park_one)
    return run_ids


async def approve_all(admin, customer, directives, run_ids):
    """Each must still be waiting and listed, and then complete."""
    listed = await admin.work_items()
    assert sorted(item["runId"] for item in listed) == sorted(run_ids.values())
    items = {item["runId"]: item["workItemId"] for item in listed}

    async def approve(directive):
        run_id = run_ids[directive.name]
        run = await customer.call("GET", f"/api/agent/runs/{run_id}")
        assert run["status"] == "awaiting-approval", run
        assert await admin.decide(items[run_id], "approved")
        async for _ in customer.events(run_id):
            pass
        assert await customer.output(run_id) == {"text": directive.right_answer}

    await each_of(directives, approve)


async def measure_waiting(mesh, http, journal, count):
    def refunds(prefix, count):
        return [Directive(f"{prefix}{n}", rounds=[["refund"]]) for n in range(count)]

    warm_up, directives = refunds("warm", _WARM_UP_RUNS), refunds("wait", count)
    with mesh:
        with mesh.admin.new_actor("member") as member:
            tokens = mesh.admin.token, member.token
        admin, customer = (client_of(mesh, http, token) for token in tokens)
        fresh = megabytes(mesh)
        await approve_all(admin, customer, warm_up, await park(customer, warm_up))
        before = megabytes(mesh)
        run_ids = await park(customer, directives)
        after = megabytes(mesh)

        print(f"\n| PSS in MB | new | after {_WARM_UP_RUNS} runs | {count:,} waiting | added |")
        print("|---|---|---|---|---|")
        rows = {each: (fresh[each], before[each], after[each]) for each in ESSENTIAL}
        rows["all (target: under 20 added)"] = tuple(map(sum, zip(*rows.values(), strict=True)))
        for name, (new, warm, full) in rows.items():
            print(f"| {name} | {new:.1f} | {warm:.1f} | {full:.1f} | {full - warm:.1f} |")

        database = with_children(mesh.pid(POSTGRES))
        kill_all([*database, mesh.process.pid, *map(mesh.pid, ESSENTIAL)])

    with mesh:
        assert not any(order.startswith("wait") for order in journal.entries)
        admin, customer = (client_of(mesh, http, token) for token in tokens)
        await approve_all(admin, customer, directives, run_ids)
    for order in (order for directive in directives for order in directive.all_orders):
        assert [entry.phase for entry in journal.entries[order]] == ["started", "took effect"]
    print(f"\nAfter kill -9 of everything, all {count:,} were still waiting and listed.")
    print("Once approved, each completed, and its command ran once.")


async def measure(directory, samples, waiting):
    triggers = Triggers()
    journal = Journal(triggers)
    async with serving_world(Model(triggers), journal) as world_url, http_session() as http:

        def new_mesh(replicas):
            place = Path(tempfile.mkdtemp(dir=directory))
            return Mesh(place, PROJECT, replicas=replicas, WORLD_URL=world_url)

        if samples:
            await measure_recovery(new_mesh, http, samples)
        if waiting:
            await measure_waiting(new_mesh(1), http, journal, waiting)


if __name__ == "__main__":
    parser = argparse.ArgumentParser("python -m tests.faults.measure", description=__doc__)
    parser.add_argument("--samples", type=int, default=10, help="of each time (default: 10)")
    parser.add_argument("--waiting", type=int, default=10_000, help="runs (default: 10000)")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="backstay-measure-") as directory:
        uvloop.run(measure(directory, options.samples, options.waiting))
