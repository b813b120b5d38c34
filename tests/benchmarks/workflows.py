"""Steps a second and CPU a step, of Backstay and of DBOS in turns on one PostgreSQL. For Linux.

A step calls a function that returns its argument, and its result commits before anything that
follows it. Backstay also commits its request first, and calls it in another process. A run is timed
from its request to its result. CPU is that of the caller, the engine's processes and PostgreSQL.
"""

import argparse
import json
import os
import subprocess
import tempfile
import time
import venv
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from statistics import median
from urllib.parse import urlsplit

from backstay.client import Client
from backstay.local.programs import cache_dir
from tests.support.mesh import Mesh
from tests.workflows.flows import chain, operation, together, tool

DBOS = "dbos==3.9.0"
# With those that serve no one database, such as the WAL writer.
BACKENDS = "SELECT pid FROM pg_stat_activity WHERE coalesce(datname = $1, true)"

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


def cpu_seconds(processes):
    used = {}
    for pid, name in processes.items():
        with suppress(OSError):  # It has ended.
            used[pid, name] = time.clock_gettime(~pid << 3 | 2)  # As clock_getcpuclockid gives.
    return used


class Engine:
    def __init__(self, name, mesh, database, processes, seconds_for):
        self.name = name
        self.seconds_for = seconds_for
        self._processes = lambda: (
            processes | {pid: "postgres" for (pid,) in mesh.sql(BACKENDS, database)}
        )

    def sample(self, shape, size, runs):
        """Seconds a step: on the clock, of all CPU, and of each kind of process."""
        before = cpu_seconds(self._processes())
        spent = {"clock": self.seconds_for(shape, size, runs), "cpu": 0}
        for (pid, name), seconds in cpu_seconds(self._processes()).items():
            for each in ("cpu", name):
                spent[each] = spent.get(each, 0) + seconds - before.get((pid, name), 0)
        return {name: seconds / size / runs for name, seconds in spent.items()}


@contextmanager
def backstay(mesh):
    def seconds_for(shape, size, runs):
        def one(_):
            assert client.start(f"shapes.{shape}_{size}", {}).result() == {"value": 1}

        with ThreadPoolExecutor(runs) as pool:
            began = time.perf_counter()
            list(pool.map(one, range(runs)))
            return time.perf_counter() - began

    services = ("agent-server", "session-store", "tool-host")
    processes = {os.getpid(): "caller"} | {mesh.pid(name): name for name in services}
    ((database,),) = mesh.sql("SELECT current_database()")
    with Client(mesh.address("agent-server"), mesh.admin.token) as client:
        yield Engine("Backstay", mesh, database, processes, seconds_for)


def python_with_dbos():
    path = cache_dir() / DBOS.replace("==", "-")
    python = path / "bin" / "python"
    if not (installed := path / "installed").exists():
        print(f"Installing {DBOS} in {path}", flush=True)
        venv.create(path, clear=True, with_pip=True)
        subprocess.run([python, "-I", "-m", "pip", "install", "--quiet", DBOS], check=True)
        installed.touch()
    return python


@contextmanager
def dbos(mesh, home):
    def seconds_for(shape, size, runs):
        print(shape, size, runs, file=process.stdin, flush=True)
        return float(process.stdout.readline())

    home.mkdir()
    mesh.sql("CREATE DATABASE dbos")
    command = [python_with_dbos(), "-I", Path(__file__).with_name("dbos_workflows.py")]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, env={"HOME": str(home)}, cwd=home, **pipes) as process:
        url = urlsplit(mesh.info["databaseUrl"])._replace(path="/dbos")
        print(url.geturl(), file=process.stdin)
        yield Engine("DBOS", mesh, "dbos", {process.pid: "python"}, seconds_for)


def compare(engines, shape, size, runs, samples):
    """Gives each engine's median seconds a step, on the clock and of CPU."""
    print(f"{shape} of {size:,}, {runs} at once")
    taken = {engine: [] for engine in engines}
    for turn in range(samples):
        for engine in engines[:: -1 if turn % 2 else 1]:
            taken[engine].append(engine.sample(shape, size, runs))
    costs = []
    for engine, found in taken.items():
        parts = {name: median(each[name] for each in found) for name in found[0]}
        clock, cpu = parts.pop("clock"), parts.pop("cpu")
        costs.append((clock, cpu))
        rates = [1 / each["clock"] for each in found]
        print(
            f"  {engine.name:8} {1 / clock:6,.0f} steps a second "
            f"({min(rates):,.0f} to {max(rates):,.0f}), {1000 * cpu:.2f} ms of CPU a step:",
            ", ".join(f"{name} {1000 * seconds:.2f}" for name, seconds in parts.items()),
        )
    (ours, _), (theirs, _) = costs
    print(f"  Backstay makes {theirs / ours:.2f} times the steps of DBOS", flush=True)
    return costs


def measure(engines, size, runs, samples):
    for shape in ("chain", "fan"):
        for engine in engines:  # It opens connections, and prepares statements.
            engine.seconds_for(shape, size, runs[0])
        small = compare(engines, shape, size, 1, 3 * samples)
        for many in runs:
            compare(engines, shape, size, many, samples)
        large = compare(engines, shape, 10 * size, 1, samples)
        for engine, few, many in zip(engines, small, large, strict=True):
            clock, cpu = (10 * more / less for less, more in zip(few, many, strict=True))
            print(
                f"{engine.name}: {10 * size:,} nodes take {clock:.1f} times as long as {size:,}, "
                f"and {cpu:.1f} times the CPU"
            )
        print()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=100, help="and ten times as many")
    parser.add_argument("--runs", type=int, nargs="+", default=[16, 128], help="at once")
    parser.add_argument("--samples", type=int, default=3, help="thrice that of a small run alone")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        write_project(project := directory / "project", (options.nodes, 10 * options.nodes))
        with (
            Mesh(directory, project) as mesh,
            backstay(mesh) as ours,
            dbos(mesh, directory / "home") as theirs,
        ):
            measure([ours, theirs], options.nodes, options.runs, options.samples)


if __name__ == "__main__":
    main()
