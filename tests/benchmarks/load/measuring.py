"""One repeat: a new mesh, a warm-up, and then each workload in turn."""

import time

from tests.benchmarks.load import database
from tests.benchmarks.load.processes import megabytes
from tests.benchmarks.load.workloads import WORKLOADS, tools


async def measure(rig, names):
    url, figures, marks = rig.mesh.info["databaseUrl"], {}, {}
    async with rig.caller() as caller:
        await _warm_connections(caller)
        await tools(caller, users=8, seconds=3)
    for name in names:
        figures[name], marks[name] = await _measure_one(rig, url, WORKLOADS[name])
    for name, found in figures.items():
        found["rows_per_run"] = await database.rows_written(url, *marks[name]) / found["runs"]
    return figures


async def _warm_connections(caller):
    await tools(caller, users=4, seconds=1)


async def _measure_one(rig, url, workload):
    cold = await database.mark(url)
    async with rig.caller() as caller:
        await _warm_connections(caller)
        before = await database.mark(url)
        began, use_before = time.perf_counter(), rig.use()
        figures = await workload(caller)
        seconds, use = time.perf_counter() - began, rig.use()
    after = await database.mark(url)

    runs = figures["runs"]
    cpu = {
        name: 1000 * (use[name].cpu_seconds - use_before[name].cpu_seconds) / runs for name in use
    }
    memory = {name: each.megabytes for name, each in use.items()}
    figures |= {
        "runs_per_s": runs / seconds,
        "cpu_ms_per_run": sum(cpu.values()),
        "memory_mb": sum(memory.values()),
        "supervisor_mb": megabytes(rig.mesh.process.pid, "Pss"),
        "db_kb_per_run": (after.size_bytes - before.size_bytes) / 1024 / runs,
        "db_kb_with_warm_up": (after.size_bytes - cold.size_bytes) / 1024 / runs,
        "wal_kb_per_run": (after.wal_bytes - before.wal_bytes) / 1024 / runs,
        "commits_per_run": (after.transaction - before.transaction) / runs,
        "cpu_ms_by_process": cpu,
        "memory_mb_by_process": memory,
    }
    return figures, (before, after)
