"""Whether what a process holds has stopped growing."""

from statistics import median
from typing import NamedTuple

MOST_MEGABYTES = 2  # Python takes memory a megabyte at a time.
MOST_FILES = 16  # A few connections come and go with the runs in flight.


class Holding(NamedTuple):
    megabytes: float
    files: float


class Trend(NamedTuple):
    """The medians of the first and the last quarter of the samples, which no spike moves."""

    early: Holding
    late: Holding

    @property
    def growth(self):
        return Holding(*(late - early for early, late in zip(*self, strict=True)))

    @property
    def is_flat(self):
        return self.growth.megabytes <= MOST_MEGABYTES and self.growth.files <= MOST_FILES


def trends(samples):
    """Of each process that is in every sample. One that has ended has kept nothing."""
    quarter = len(samples) // 4

    def typical(name, some):
        return Holding(*map(median, zip(*(sample[name] for sample in some), strict=True)))

    return {
        name: Trend(typical(name, samples[:quarter]), typical(name, samples[-quarter:]))
        for name in samples[0]
        if all(name in sample for sample in samples)
    }


def smallest_leak_bytes(runs):
    """A leak of more for each run fails. The two medians are three quarters of the runs apart."""
    return MOST_MEGABYTES * 2**20 / (0.75 * runs)
