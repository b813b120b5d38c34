"""Puts real engines through the scenarios, one at a time, and prints the manual's table."""

import sys
import tempfile
import traceback
from pathlib import Path

from tests.engines.installs import VERSIONS, folders_of
from tests.engines.scenarios import SCENARIOS, scenarios_of
from tests.engines.trial import new_trial


def outcome(trial, scenario):
    if scenario not in scenarios_of(trial.engine):
        return "-"
    try:
        scenario(trial)
    except Exception:
        traceback.print_exc()
        return "FAILED"
    return "pass"


def row(*cells):
    print(f"| {' | '.join(cells)} |", flush=True)


def main(engines):
    if unknown := set(engines) - set(VERSIONS):
        sys.exit(f"There is no real engine {min(unknown)}. They are {', '.join(VERSIONS)}.")
    folders = [folder for engine in engines for folder in folders_of(engine)]
    outcomes = []
    with (
        tempfile.TemporaryDirectory() as directory,
        new_trial(Path(directory), folders, BACKSTAY_MAX_ENGINE_PROCESSES=1) as trial,
    ):
        row("engine", "version", *(each.__name__.replace("_", " ") for each in SCENARIOS))
        print("|---" * (2 + len(SCENARIOS)) + "|")
        for trial.engine in engines:
            outcomes += (own := [outcome(trial, each) for each in SCENARIOS])
            row(trial.engine, VERSIONS[trial.engine], *own)
    sys.exit("FAILED" in outcomes)


main(sys.argv[1:] or list(VERSIONS))
