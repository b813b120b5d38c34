"""One run of the suite: load under faults, then a calm in which the evidence is gathered."""

import asyncio
from collections import Counter

import asyncpg

from backstay import AsyncClient
from backstay.local.services import Service
from tests.faults.checks import Evidence
from tests.faults.clients import GrpcClient, RestClient, http_session
from tests.faults.cluster import PATIENCE_SECONDS, Cluster
from tests.faults.faults import Faults
from tests.faults.journal import Journal, serving_world
from tests.faults.load import Load
from tests.faults.model import Model
from tests.faults.moments import Triggers
from tests.faults.settling import Settler

_RUNS_PER_SECOND = 22
_ENDINGS = """
SELECT runs.id::text, count(sequence), coalesce(max(sequence) = last_sequence, false)
FROM session_store.runs LEFT JOIN session_store.events
    ON run_id = runs.id AND kind IN ('run_completed', 'run_failed', 'run_cancelled')
GROUP BY runs.id
"""


async def run_suite(directory, seed, least_faults, least_runs):
    triggers = Triggers()
    model, journal = Model(triggers), Journal(triggers)
    async with (
        serving_world(model, journal) as world_url,
        Cluster(directory, world_url, triggers).running() as cluster,
        http_session() as http,
    ):
        journal.tool_hosts = cluster.replicas[Service.TOOL_HOST]
        gateways = cluster.replicas[Service.GATEWAY]
        admin = RestClient(http, gateways, cluster.admin_token, triggers)
        actor = await admin.call(
            "POST", "/api/admin/actors", {"id": "customer", "roles": ["member"]}
        )
        rest = RestClient(http, gateways, actor["token"], triggers)
        agent_servers = cluster.target(Service.AGENT_SERVER)
        async with AsyncClient(agent_servers, actor["token"], retry_for=PATIENCE_SECONDS) as grpc:
            load = Load(seed, [rest, rest, rest, GrpcClient(grpc)], admin, journal, triggers)
            faults, settler = Faults(seed, cluster, triggers), Settler(admin, journal)
            done = asyncio.Event()
            async with asyncio.TaskGroup() as group:
                group.create_task(settler.settle_until(done))
                remembering = group.create_task(_remember_until(done, rest))
                await _storm(load, faults, least_faults, least_runs)
                # New stores remember nothing, so whatever is read from here on is from the log.
                for store in cluster.replicas[Service.SESSION_STORE]:
                    store.kill()
                await cluster.whole()
                await load.come_back()
                left = await _work_items_left(admin)
                done.set()

        return Evidence(
            load=load,
            model=model,
            journal=journal,
            cluster=cluster,
            faults=faults.hit,
            rest_clients=[admin, rest],
            settled=settler.outcomes,
            stored_endings=await _stored_endings(cluster.database_url),
            work_items_left=left,
            lost_memories=await _lost_memories(rest, remembering.result()),
        )


async def _storm(load, faults, least_faults, least_runs):
    def is_enough():
        return faults.have_covered(least_faults) and load.ended >= least_runs

    def is_due():
        """Faults keep in step with runs that end. On a busy machine they would starve them."""
        return min(len(faults.hit), least_faults) * least_runs <= load.ended * least_faults

    async with asyncio.TaskGroup() as group:
        inflicting = group.create_task(faults.inflict_until(is_enough, is_due))
        await load.converse_until(inflicting.done, _RUNS_PER_SECOND)


async def _remember_until(done, client):
    """No run needs the memory service, so this is its load."""
    texts = []
    while not done.is_set():
        texts.append(f"preference {len(texts)}")
        memory = {"kind": "user-preference", "text": texts[-1]}
        await client.call("POST", "/api/agent/memories", memory)
        await asyncio.sleep(1)
    return texts


async def _lost_memories(client, texts):
    kept, query = Counter(), ""
    while True:
        page = await client.call("GET", f"/api/agent/memories{query}")
        kept.update(memory["text"] for memory in page["memories"])
        if not page.get("nextCursor"):
            return [text for text in texts if kept[text] != 1]
        query = f"?cursor={page['nextCursor']}"


async def _work_items_left(admin):
    for _ in range(30):
        if not (left := await admin.work_items()):
            break
        await asyncio.sleep(1)
    return left


async def _stored_endings(database_url):
    """A stream closes at the first terminal event, so only the table could show a second."""
    connection = await asyncpg.connect(database_url)
    try:
        return {run_id: tuple(endings) for run_id, *endings in await connection.fetch(_ENDINGS)}
    finally:
        await connection.close()
