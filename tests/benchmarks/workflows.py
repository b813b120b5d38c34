"""Steps per second of a chain and of a fan-out, and what 1,000 nodes cost beside 100.

A step is a call of a tool that returns its argument. Its request commits before it starts, and its
result before anything that follows it. A run is timed from its request to its last event.
"""

import argparse
import json
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median

from backstay.client import Client
from tests.support.mesh import Mesh
from tests.workflows.flows import chain, operation, together, tool

TOOLS = '''
from backstay import Module

bench = Module("bench")


@bench.query
async def step(value: int) -> int:
    """Give the value back."""
    return value
'''


def write_project(path, sizes):
    operations = {}
    for size in sizes:
        chained = {
            f"n{at}": tool("bench.step", value=f"nodes.n{at - 1}" if at else 1)
            for at in range(size)
        }
        fanned = {f"n{at}": tool("bench.step", value=1) for at in range(size)}
        operations[f"chain_{size}"] = operation(chain(f"nodes.n{size - 1}", **chained))
        operations[f"fan_{size}"] = operation(together(f"nodes.n{size - 1}", **fanned))
    (path / "modules").mkdir(parents=True)
    (path / "backstay.yaml").write_text("roles: {}\n")
    (path / "modules" / "bench.py").write_text(TOOLS)
    module = {"module": "shapes", "operations": operations}
    (path / "modules" / "shapes.yaml").write_text(json.dumps(module))


def seconds_for(client, key, runs):
    def one(_):
        assert client.start(key, {}).result() == {"value": 1}

    with ThreadPoolExecutor(runs) as pool:
        began = time.perf_counter()
        list(pool.map(one, range(runs)))
        return time.perf_counter() - began


def measure(client, sizes, together_runs, samples):
    for shape in ("chain", "fan"):
        alone = {}
        for size, runs in [*((size, 1) for size in sizes), (sizes[0], together_runs)]:
            key = f"shapes.{shape}_{size}"
            seconds_for(client, key, 1)
            seconds = median(seconds_for(client, key, runs) for _ in range(samples))
            alone.setdefault(size, seconds)
            print(
                f"{shape:5} of {size:5,}, {runs:2} at once: {1000 * seconds:7,.0f} ms, "
                f"{size * runs / seconds:6,.0f} steps a second"
            )
        small, large = sizes
        print(f"{shape:5}: {large:,} nodes cost {alone[large] / alone[small]:.1f} times {small:,}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=100, help="and ten times as many")
    parser.add_argument("--runs", type=int, default=16, help="at once, beside a run alone")
    parser.add_argument("--samples", type=int, default=5)
    options = parser.parse_args()
    sizes = (options.nodes, 10 * options.nodes)
    with tempfile.TemporaryDirectory() as directory:
        write_project(project := Path(directory, "project"), sizes)
        with (
            Mesh(Path(directory), project) as mesh,
            Client(mesh.address("agent-server"), mesh.admin.token) as client,
        ):
            measure(client, sizes, options.runs, options.samples)


if __name__ == "__main__":
    main()
