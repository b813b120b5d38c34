"""Whether what a process holds has stopped growing."""

from statistics import median
from typing import NamedTuple

from tests.benchmarks.load.processes import POSTGRES

MOST_MEGABYTES = 2  # Python takes memory a megabyte at a time.
# A backend's plans are a cache that no warm-up fills for good, since pools renew connections.
MOST_POSTGRES_MEGABYTES = 5
MOST_FILES = 16  # A few connections come and go with the runs in flight.


class Holding(NamedTuple):
    megabytes: float
    files: float


class Trend(NamedTuple):
    """The medians of the first and the last quarter of the samples, which no spike moves."""

    early: Holding
    late: Holding
    most_megabytes: float

    @property
    def growth(self):
        return Holding(*(late - early for early, late in zip(self.early, self.late, strict=True)))

    @property
    def is_flat(self):
        return self.growth.megabytes <= self.most_megabytes and self.growth.files <= MOST_FILES


def trends(samples):
    def typical(name, some):
        return Holding(*map(median, zip(*(sample[name] for sample in some), strict=True)))

    quarter = len(samples) // 4
    return {
        name: Trend(
            typical(name, samples[:quarter]),
            typical(name, samples[-quarter:]),
            MOST_POSTGRES_MEGABYTES if name == POSTGRES else MOST_MEGABYTES,
        )
        for name in samples[0]
    }


def smallest_leak_bytes(runs):
    """A leak of more for each run fails. The two medians are three quarters of the runs apart."""
    return MOST_MEGABYTES * 2**20 / (0.75 * runs)
