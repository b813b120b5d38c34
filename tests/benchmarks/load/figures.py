"""A system's figures are `{workload: {measure: value}}`. This makes them from repeats."""

import json
from collections import defaultdict
from statistics import median

from tests.benchmarks.load.workloads import WORKLOADS

BACKSTAY = "Backstay"
# A peer's `long` of one turn shows how much of its database's growth is the warm-up's.
_WARM_UP_ALONE = "long-1"
_USUAL_RUNS = {"paced": 100, "long": 200}
_PEER_MEASURES = ("runs_per_s", "cpu_ms_per_run", "first_p50_ms", "lag_p99_ms", "memory_mb")


class BadPeerFile(ValueError):
    pass


def medians(repeats):
    """Of each number by itself, however deep it lies."""
    if not isinstance(repeats[0], dict):
        return round(median(repeats), 3)
    return {key: medians([each[key] for each in repeats]) for key in repeats[0]}


def read_peers(text):
    """Each peer's figures, from JSON lines as docs/performance.md describes them."""
    repeats = defaultdict(lambda: defaultdict(list))
    for number, line in enumerate(text.splitlines(), 1):
        try:
            if line.strip() and "workload" in (found := json.loads(line)):
                if found.get("failed"):
                    raise ValueError("that measurement failed")
                repeats[found["peer"]][_workload_of(found)].append(_measures_of(found))
        except KeyError as error:
            raise BadPeerFile(f"Line {number} has no {error}.") from None
        except (ValueError, TypeError) as error:
            raise BadPeerFile(f"Line {number}: {error}.") from None
    if not repeats:
        raise BadPeerFile("No line has a workload.")
    return {peer: _figures_of(found) for peer, found in repeats.items()}


def _workload_of(line):
    name, runs = line["workload"], line["runs"]
    return name if runs == _USUAL_RUNS.get(name, runs) else f"{name}-{runs}"


def _measures_of(line):
    measures = {name: float(line[name]) for name in _PEER_MEASURES if name in line}
    if line["workload"] == "long" and "db_growth_bytes" in line:
        measures["db_kb_with_warm_up"] = line["db_growth_bytes"] / 1024 / line["runs"]
    return measures


def _figures_of(repeats):
    figures = {name: medians(found) | {"repeats": len(found)} for name, found in repeats.items()}
    long, alone = (figures.get(name, {}) for name in ("long", _WARM_UP_ALONE))
    if "db_kb_with_warm_up" in long.keys() & alone.keys():
        turns = _USUAL_RUNS["long"]
        growth = turns * long["db_kb_with_warm_up"] - alone["db_kb_with_warm_up"]
        long["db_kb_per_run"] = round(growth / (turns - 1), 3)
    return {name: figures[name] for name in WORKLOADS if name in figures}
