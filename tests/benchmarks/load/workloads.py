"""Each workload takes a `Caller`, and gives its number of runs and what it has timed."""

import asyncio
import time
from functools import partial
from statistics import median

from tests.benchmarks.load.script import new_script


def percentile(values, share):
    return sorted(values)[int(share * (len(values) - 1))]


async def chat(caller, users=32, seconds=10, **script):
    """A closed loop of five-turn sessions."""
    deadline, totals = time.perf_counter() + seconds, []

    async def user():
        while time.perf_counter() < deadline:
            session_id = await caller.new_session()
            for turn in range(1, 6):
                _, total = await caller.turn(
                    new_script(tokens=100, turn=turn, **script), session_id
                )
                totals.append(total)
                if time.perf_counter() >= deadline:
                    return

    await asyncio.gather(*(user() for _ in range(users)))
    times = {"p50_ms": percentile(totals, 0.5), "p99_ms": percentile(totals, 0.99)}
    return {"runs": len(totals), **times}


tools = partial(chat, tools=3, tool="lookup")


async def first(caller, runs=40):
    """The time to the first text on an idle server, from a model that starts at once."""
    firsts = []
    for _ in range(runs):
        session_id = await caller.new_session()
        await asyncio.sleep(0.05)
        firsts.append((await caller.turn(new_script(tokens=3, gap_ms=20), session_id))[0])
    times = {"first_p50_ms": percentile(firsts, 0.5), "first_p99_ms": percentile(firsts, 0.99)}
    return {"runs": runs, **times}


async def paced(caller, streams=100):
    """Live streams at 50 tokens a second. Lag runs from the model's send to the caller's read."""
    lags = []

    async def user(number):
        await asyncio.sleep(3 * number / streams)
        script = new_script(tokens=400, gap_ms=20)
        return (await caller.turn(script, await caller.new_session(), lags))[0]

    firsts = await asyncio.gather(*map(user, range(streams)))
    lag = {"lag_p50_ms": percentile(lags, 0.5), "lag_p99_ms": percentile(lags, 0.99)}
    return {"runs": streams, **lag, "first_p99_ms": percentile(firsts, 0.99)}


async def long(caller, turns=200):
    """One session of many turns."""
    session_id = await caller.new_session()
    scripts = (new_script(tokens=100, turn=turn) for turn in range(1, turns + 1))
    totals = [(await caller.turn(script, session_id))[1] for script in scripts]
    times = {"early_turn_ms": median(totals[:10]), "late_turn_ms": median(totals[-10:])}
    return {"runs": turns, **times}


# In their order. Space that another workload had freed would hide the growth under `long`.
WORKLOADS = {
    "long": long,
    "chat": chat,
    "tools": tools,
    "first": first,
    "paced": paced,
    "paced-300": partial(paced, streams=300),
}
