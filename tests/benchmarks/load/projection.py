"""What a rate of runs would take, if each cost what it did on one machine."""

import math
from typing import NamedTuple

from tests.benchmarks.load.processes import POSTGRES

RUNS_A_SECOND = 10_000
BUSY_SHARE = 0.7  # Of its one core, that a replica is planned to use.
_CONNECTIONS = {"session-store": 10, "memory-service": 8}  # docs/scaling.md


class Projection(NamedTuple):
    replicas: dict[str, int]
    database_cores: int
    connections: int
    wal_mb_a_second: float
    rows_a_second: float
    gb_a_day: float
    rate_of_one_row: float  # Commits that share a row take turns, as if on one core.


def project(measured, rate=RUNS_A_SECOND):
    cores = {
        name: max(1, math.ceil(milliseconds * rate / 1000 / BUSY_SHARE))
        for name, milliseconds in measured["cpu_ms_by_process"].items()
    }
    return Projection(
        replicas={name: count for name, count in cores.items() if name != POSTGRES},
        database_cores=cores[POSTGRES],
        connections=sum(cores[name] * each for name, each in _CONNECTIONS.items()),
        wal_mb_a_second=measured["wal_kb_per_run"] * rate / 1024,
        rows_a_second=measured["rows_per_run"] * rate,
        gb_a_day=measured["db_kb_per_run"] * rate * 86_400 / 1024**2,
        rate_of_one_row=1000 / measured["cpu_ms_by_process"][POSTGRES],
    )
