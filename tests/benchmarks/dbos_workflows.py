"""The DBOS side of `workflows`, which runs this file in a virtualenv of its own.

Each line of its input names a shape, a size and a number of runs, and is answered with the seconds
that they took. Each shape is written in the fastest way that DBOS documents: blocking steps for the
chain, and for the fan-out async steps that are gathered in the process, with no queue to poll.
"""

import asyncio
import sys
import time

from dbos import DBOS


@DBOS.step()
def step(value):
    return value


@DBOS.step()
async def async_step(value):
    return value


@DBOS.workflow()
def chain(size):
    value = 1
    for _ in range(size):
        value = step(value)
    return value


@DBOS.workflow()
async def fan(size):
    return (await asyncio.gather(*(async_step(1) for _ in range(size))))[-1]


def chains(size, runs):
    handles = [DBOS.start_workflow(chain, size) for _ in range(runs)]
    return [handle.get_result() for handle in handles]


async def fans(size, runs):
    return await asyncio.gather(*(fan(size) for _ in range(runs)))


def main():
    # This version has no admin server, and without a key it does not call Conductor.
    url = input()
    DBOS(
        config={
            "name": "bench",
            "system_database_url": url,
            "enable_otlp": False,
            "log_level": "ERROR",
        }
    )
    DBOS.launch()
    with asyncio.Runner() as loop:
        for line in sys.stdin:
            shape, *numbers = line.split()
            size, runs = map(int, numbers)
            began = time.perf_counter()
            values = chains(size, runs) if shape == "chain" else loop.run(fans(size, runs))
            assert values == [1] * runs
            print(time.perf_counter() - began, flush=True)
        DBOS.destroy()


if __name__ == "__main__":
    main()
