"""Measures the workloads of docs/performance.md under `backstay serve` with default settings."""

import argparse
import asyncio
import json
import os
import platform
from pathlib import Path

from tests.benchmarks.load.chart import draw
from tests.benchmarks.load.figures import BACKSTAY, BadPeerFile, medians, read_peers
from tests.benchmarks.load.measuring import measure
from tests.benchmarks.load.rig import ROOT, new_rig, positive
from tests.benchmarks.load.tables import report, shown
from tests.benchmarks.load.workloads import WORKLOADS

_REPEATS = 3
_DOCS = ROOT / "docs"
_DATA, _CHART = "performance.json", "performance.svg"


def peers_in(path):
    try:
        return read_peers(Path(path).read_text(encoding="utf-8-sig"))
    except (OSError, BadPeerFile) as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def read_options():
    parser = argparse.ArgumentParser("python -m tests.benchmarks.load", description=__doc__)
    add = parser.add_argument
    add("workloads", nargs="*", help=f"some of {', '.join(WORKLOADS)} (default: all)")
    add("--repeats", type=positive, default=_REPEATS, help="each on a new database (default: 3)")
    add("--replicas", type=positive, default=1, help="of each service but the gateway (default: 1)")
    add("--peer", type=peers_in, default={}, metavar="FILE", help="peers' figures, as JSON lines")
    add("--saved", action="store_true", help="take the figures that were last written")
    add("--output", type=Path, metavar="DIR", help="default: docs, unless the run is cut down")
    options = parser.parse_args()
    if unknown := set(options.workloads) - WORKLOADS.keys():
        parser.error(f"no such workload: {', '.join(sorted(unknown))}")
    options.workloads = [name for name in WORKLOADS if name in (options.workloads or WORKLOADS)]
    if options.workloads == [*WORKLOADS] and options.repeats >= _REPEATS and options.replicas == 1:
        options.output = options.output or _DOCS
    return options


def measure_all(options):
    repeats = []
    for number in range(1, options.repeats + 1):
        with new_rig(options.replicas) as rig:
            repeats.append(asyncio.run(measure(rig, options.workloads)))
        costs = (f"{name} {shown(each['cpu_ms_per_run'])}" for name, each in repeats[-1].items())
        print(f"Repeat {number}, ms of CPU for each run: {', '.join(costs)}", flush=True)
    figures = {name: each | {"repeats": len(repeats)} for name, each in medians(repeats).items()}
    machine = {"cores": len(os.sched_getaffinity(0)), "python": platform.python_version()}
    return {"machine": machine, "systems": {BACKSTAY: figures}}


def main():
    options = read_options()
    if options.saved:
        data = json.loads(((options.output or _DOCS) / _DATA).read_bytes())
    else:
        data = measure_all(options)
    if options.peer:
        data["systems"] = {BACKSTAY: data["systems"][BACKSTAY], **options.peer}
    print(f"\n{report(data['systems'])}")
    if folder := options.output:
        folder.mkdir(parents=True, exist_ok=True)
        (folder / _DATA).write_text(json.dumps(data, indent=1) + "\n")
        (folder / _CHART).write_text(draw(data["systems"]), encoding="utf-8")
        print(f"Wrote {folder / _DATA} and {folder / _CHART}.")


if __name__ == "__main__":
    main()
