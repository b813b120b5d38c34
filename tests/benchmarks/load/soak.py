"""A steady load with cancels and disconnects. It fails if any process's memory keeps growing."""

import argparse
import asyncio
import random
import sys
from collections import Counter

import uvloop

from agent_server.context import conversations
from tests.benchmarks.load import flatness
from tests.benchmarks.load.caller import Answer
from tests.benchmarks.load.processes import POSTGRES, megabytes, open_files, trees
from tests.benchmarks.load.rig import new_rig, positive
from tests.benchmarks.load.script import new_script
from tests.benchmarks.load.tables import shown, table

_SAMPLES = 80
_TOKENS = 600
_LEAST_ANSWER_BYTES = 5 * _TOKENS
# The same in the warm-up and after it. More there would leave free memory for a leak to hide in,
# and more later would raise the high-water mark.
_USERS = 8


def _slow_script(tokens=10):
    return new_script(tokens=tokens, gap_ms=20)


async def _chat(caller, session_id):
    await caller.turn(new_script(tokens=_TOKENS), session_id)


async def _query(caller, session_id):
    await caller.turn(new_script(tokens=_TOKENS, tools=1, tool="lookup"), session_id)


async def _command(caller, session_id):
    script = new_script(tokens=_TOKENS, tools=1, tool="charge")
    await _read_rest(
        caller, await caller.start(script, session_id, "bench.order"), script, Answer()
    )


async def _cancel(caller, session_id):
    run, answer = await caller.start(_slow_script(3000), session_id), Answer()
    async with caller.stream(run) as events:
        await answer.read(events, until=b"output.delta")
        await caller.post(f"/api/agent/runs/{run['runId']}/cancel", {})
        await answer.read(events)
    assert answer.last_type == b"run.cancelled", answer.last_type


async def _disconnect(caller, session_id):
    """The run goes on unwatched, and the session's next one queues behind it."""
    async with caller.stream(await caller.start(_slow_script(), session_id)) as events:
        await Answer().read(events, until=b"output.delta")


async def _reconnect(caller, session_id):
    script, answer = _slow_script(), Answer()
    async with caller.stream(run := await caller.start(script, session_id)) as events:
        seen = await answer.read(events, until=b"output.delta")
    await _read_rest(caller, run, script, answer, seen["sequence"])


async def _read_rest(caller, run, script, answer, after=0):
    async with caller.stream(run, after) as events:
        await answer.read(events)
    answer.check(script)


_WHOLE_ANSWERS = (_chat, _query, _command)
_MISHAPS = (_cancel, _disconnect, _reconnect)
_TURNS = len(_WHOLE_ANSWERS) + 1
# The largest cache is that of histories. So many sessions fill it, going by their answers alone.
_SESSIONS_TO_FILL = conversations._CACHE_BYTES // (
    conversations._SESSION_OVERHEAD_BYTES + len(_WHOLE_ANSWERS) * _LEAST_ANSWER_BYTES
)


async def _session(caller, done):
    session_id = await caller.new_session()
    for turn in random.sample([*_WHOLE_ANSWERS, random.choice(_MISHAPS)], _TURNS):
        await turn(caller, session_id)
        done[turn.__name__.strip("_")] += 1


async def _warm_up(caller, sessions):
    waiting = iter(range(sessions))

    async def user():
        for _ in waiting:
            await _session(caller, Counter())

    await asyncio.gather(*(user() for _ in range(_USERS)))


def _sample(rig):
    """Anonymous memory, since PostgreSQL's shared buffers and mapped files have a fixed size."""
    rig.check_nothing_restarted()
    sample = {}
    for name, pids in trees(rig.pids).items():
        # PostgreSQL's backends come and go with the pools' connections, so their sum is unsteady.
        together = max if name == POSTGRES else sum
        sample[name] = flatness.Holding(*map(together, zip(*map(_holding, pids), strict=True)))
    return sample | {"serve": _holding(rig.mesh.process.pid)}


def _holding(pid):
    return flatness.Holding(megabytes(pid, "Anonymous", "Swap"), open_files(pid))


async def soak(rig, seconds, rate, warm_up_sessions):
    samples, done, period = [], Counter(), _USERS * _TURNS / rate

    async def user(number):
        await asyncio.sleep(period * number / _USERS)
        while len(samples) < _SAMPLES:
            await asyncio.gather(_session(caller, done), asyncio.sleep(period))

    async with rig.caller() as caller, asyncio.TaskGroup() as group:
        print(f"Filling the caches with {warm_up_sessions:,} sessions.", flush=True)
        await _warm_up(caller, warm_up_sessions)
        before = rig.use()
        for number in range(_USERS):
            group.create_task(user(number))
        while len(samples) < _SAMPLES:
            await asyncio.sleep(seconds / _SAMPLES)
            samples.append(_sample(rig))
            if len(samples) % 4 == 0:
                held = (f"{name} {each.megabytes:.1f}" for name, each in samples[-1].items())
                print(f"{done.total():7,} runs, MB: {', '.join(held)}", flush=True)
        cpu = sum(use.cpu_seconds - before[name].cpu_seconds for name, use in rig.use().items())
    return flatness.trends(samples), done, cpu / seconds


def report(trends, done, cores):
    rows = [
        (
            name,
            *(f"{each.megabytes:.1f}" for each in (trend.early, trend.late, trend.growth)),
            trend.most_megabytes,
            f"{trend.early.files:.0f} to {trend.late.files:.0f}",
            "flat" if trend.is_flat else "GROWS",
        )
        for name, trend in trends.items()
    ]
    heading = ("process", "early MB", "late MB", "growth", "at most", "open files", "verdict")
    kinds = ", ".join(f"{count:,} {kind}" for kind, count in sorted(done.items()))
    leak = shown(flatness.smallest_leak_bytes(done.total()))
    return (
        f"\n{table(heading, rows)}\n{done.total():,} runs on {cores:.2f} cores: {kinds}.\n"
        f"A service that leaked under {leak} bytes a run would pass."
    )


def main():
    parser = argparse.ArgumentParser("python -m tests.benchmarks.load.soak", description=__doc__)
    add = parser.add_argument
    add("--minutes", type=positive, default=20, help="after the warm-up (default: 20)")
    add("--rate", type=positive, default=16, help="runs a second (default: 16)")
    add("--warm-up", type=positive, default=_SESSIONS_TO_FILL, help="default: %(default)s sessions")
    options = parser.parse_args()
    with new_rig() as rig:
        trends, *load = uvloop.run(soak(rig, 60 * options.minutes, options.rate, options.warm_up))
    print(report(trends, *load))
    if growing := [name for name, trend in trends.items() if not trend.is_flat]:
        sys.exit(f"Not flat: {', '.join(growing)}.")


if __name__ == "__main__":
    main()
