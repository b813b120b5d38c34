"""Prints Markdown tables. Each cell is wall time / the mesh's CPU time, in milliseconds."""

import argparse
import asyncio
import tempfile
from pathlib import Path

from tests.benchmarks.interfaces import inputs, stored
from tests.benchmarks.interfaces.callers import CALLERS
from tests.benchmarks.interfaces.measuring import Meter
from tests.support.mesh import Mesh
from tests.support.scripted_model import ScriptedModel

PROJECT = Path(__file__).with_name("project")
_STORED = "stored"


def _options():
    parser = argparse.ArgumentParser(prog=f"python -m {__package__}", description=__doc__)
    cases = [*inputs.CASES, _STORED]
    parser.add_argument("--cases", nargs="+", choices=cases, default=cases)
    parser.add_argument("--interfaces", nargs="+", choices=CALLERS, default=list(CALLERS))
    parser.add_argument("--runs", type=int, default=1_000_000, help="the most that are stored")
    parser.add_argument("--tenants", type=int, default=1000, help="the most that there are")
    parser.add_argument("--seconds", type=float, default=0.25, help="the least time for a cell")
    parser.add_argument("--by-service", action="store_true", help="say whose the CPU time is")
    options = parser.parse_args()
    if options.runs < 1000:
        parser.error("--runs has to be at least 1000")
    return options


def main():
    options = _options()
    with (
        tempfile.TemporaryDirectory() as scratch,
        ScriptedModel() as model,
        Mesh(Path(scratch), PROJECT, MODEL_URL=model.url) as mesh,
    ):
        meter = Meter(mesh, options.seconds, options.by_service)
        if names := [name for name in options.cases if name != _STORED]:
            asyncio.run(inputs.measure(meter, model, names, options.interfaces))
        if _STORED in options.cases:
            asyncio.run(stored.measure(meter, model, options.runs, options.tenants))


if __name__ == "__main__":
    main()
