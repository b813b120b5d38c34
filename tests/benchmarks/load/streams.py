"""Holds many SSE streams open on one gateway, and checks that each gets all of its events.

An agent server works on 1,000 runs at once. So the streams are first shared among that many live
runs, and then each has a run of its own, which waits for an approval.
"""

import argparse
import asyncio
import time
from contextlib import AsyncExitStack
from typing import NamedTuple

import aiohttp
import uvloop

from backstay.shared.settings import AgentServerSettings, GatewaySettings
from tests.benchmarks.load.caller import Answer
from tests.benchmarks.load.processes import open_files
from tests.benchmarks.load.rig import new_rig, positive
from tests.benchmarks.load.script import Script, new_script
from tests.benchmarks.load.tables import by_workload
from tests.benchmarks.load.workloads import percentile, tools

_ACTIVE_RUNS = AgentServerSettings.max_active_runs
_HEARTBEAT_SECONDS = GatewaySettings.stream_heartbeat_seconds
_GAP_MS = 2000
_AT_ONCE = 64


class Stream(NamedTuple):
    script: Script
    answer: Answer
    reading: asyncio.Task
    reached: dict


async def each_of(items, act):
    room = asyncio.Semaphore(_AT_ONCE)

    async def in_turn(item):
        async with room:
            return await act(item)

    async with asyncio.TaskGroup() as group:
        tasks = [group.create_task(in_turn(item)) for item in items]
    return [task.result() for task in tasks]


async def open_stream(caller, stack, script, run, until, lags=None):
    """Returns once the event `until` has come, and goes on reading."""
    events, answer = await stack.enter_async_context(caller.stream(run)), Answer(lags)
    reached = await answer.read(events, until)
    reading = asyncio.create_task(answer.read(events))
    stack.callback(reading.cancel)  # Or one failure would be buried under thousands.
    return Stream(script, answer, reading, reached)


async def read_to_the_end(streams):
    await asyncio.gather(*(stream.reading for stream in streams))
    for stream in streams:
        stream.answer.check(stream.script)


async def costs_of(rig, streams, unloaded, work):
    """Of each process, for one stream: its memory, and its CPU while `work` goes on."""
    assert not any(stream.reading.done() for stream in streams), "A stream has closed."
    assert open_files(rig.mesh.pid("gateway")) > len(streams)
    began, before = time.perf_counter(), rig.use()
    await work
    seconds, after = time.perf_counter() - began, rig.use()
    memory, cpu = {}, {}
    for name, use in after.items():
        added = max(use.megabytes, before[name].megabytes) - unloaded[name].megabytes
        memory[f"{name}, KB a stream"] = 1024 * added / len(streams)
        share = (use.cpu_seconds - before[name].cpu_seconds) / seconds
        cpu[f"{name}, µs of CPU a second a stream"] = 1e6 * share / len(streams)
    return {"streams": len(streams), **memory, **cpu}


async def live(rig, caller, stack, count, seconds):
    """The model is held back until all are open."""
    unloaded, lags, tokens = rig.use(), [], max(2, 1000 * seconds // _GAP_MS)
    scripts = [
        new_script(tokens=tokens, gap_ms=_GAP_MS, gated=1) for _ in range(min(count, _ACTIVE_RUNS))
    ]
    runs = await each_of(scripts, caller.start)
    streams = await each_of(
        (number % len(runs) for number in range(count)),
        lambda at: open_stream(caller, stack, scripts[at], runs[at], b"run.started", lags),
    )

    async def let_the_model_answer():
        async with aiohttp.request("POST", f"{rig.model_url}/gate", raise_for_status=True):
            await read_to_the_end(streams)

    costs = await costs_of(rig, streams, unloaded, let_the_model_answer())
    assert len({(each.script, each.answer.text) for each in streams}) == len(runs)
    lag = {"lag p50, ms": percentile(lags, 0.5), "lag p99, ms": percentile(lags, 0.99)}
    return {"runs": len(runs), **costs, **lag}


async def waiting(rig, caller, stack, count, seconds):
    """Each must be sent heartbeats while it waits, and its own answer once approved."""
    unloaded = rig.use()
    with rig.mesh.admin.new_actor("member") as member:  # Nobody approves a run of their own.
        customer = await stack.enter_async_context(rig.caller(member.token))

    async def park(script):
        run = await customer.start(script, operation="bench.order")
        return await open_stream(customer, stack, script, run, b"approval.required")

    async def approve(stream):
        path = f"/api/agent/work-items/{stream.reached['workItemId']}/decision"
        await caller.post(path, {"outcome": "approved"})
        await stream.reading

    scripts = [new_script(tokens=20, tools=1, tool="refund") for _ in range(count)]
    streams = await each_of(scripts, park)
    heard = [stream.answer.heartbeats for stream in streams]
    held = asyncio.sleep(max(seconds, 1.5 * _HEARTBEAT_SECONDS))
    costs = await costs_of(rig, streams, unloaded, held)
    silent = sum(each.answer.heartbeats == was for each, was in zip(streams, heard, strict=True))
    assert not silent, f"{silent} streams were sent no heartbeat."
    await each_of(streams, approve)
    await read_to_the_end(streams)
    return {"runs": count, **costs}


SHAPES = {"live": live, "waiting": waiting}


async def measure(rig, shape, count, seconds):
    async with rig.caller() as caller, AsyncExitStack() as stack:
        await tools(caller, users=4, seconds=1)
        return await shape(rig, caller, stack, count, seconds)


def main():
    parser = argparse.ArgumentParser("python -m tests.benchmarks.load.streams", description=__doc__)
    parser.add_argument("--streams", type=positive, default=5000, help="default: 5000")
    parser.add_argument("--seconds", type=positive, default=30, help="to hold them (default: 30)")
    parser.add_argument("--shapes", nargs="+", choices=SHAPES, default=SHAPES)
    options = parser.parse_args()
    columns = {}
    for name in options.shapes:
        with new_rig() as rig:  # Memory that one shape had freed would hide the next one's.
            columns[name] = uvloop.run(measure(rig, SHAPES[name], options.streams, options.seconds))
        print(f"{name}: all {options.streams:,} were open at once, and each got its whole answer.")
    print(f"\n{by_workload('measure', columns)}")


if __name__ == "__main__":
    main()
