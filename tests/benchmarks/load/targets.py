"""What Backstay is held to, against the fastest peer."""

from typing import NamedTuple


class Target(NamedTuple):
    title: str
    unit: str
    workload: str
    measure: str
    bound: float  # On Backstay's figure over the peer's.
    more_is_better: bool = False
    peer_workload: str | None = None

    def ours(self, figures):
        return figures.get(self.workload, {}).get(self.measure)

    def theirs(self, figures):
        return figures.get(self.peer_workload or self.workload, {}).get(self.measure)

    def is_met(self, ratio):
        return ratio >= self.bound if self.more_is_better else ratio <= self.bound


TARGETS = (
    Target("CPU for each run", "ms", "chat", "cpu_ms_per_run", 1 / 4),
    Target("Runs a second", "", "chat", "runs_per_s", 4, more_is_better=True),
    Target("CPU for each run", "ms", "tools", "cpu_ms_per_run", 1 / 3),
    Target("CPU for each turn", "ms", "long", "cpu_ms_per_run", 1 / 4),
    Target("Database growth for each turn", "KB", "long", "db_kb_per_run", 1.5),
    Target("Database growth, with the warm-up's", "KB", "long", "db_kb_with_warm_up", 1.5),
    Target("Time to the first text, median", "ms", "first", "first_p50_ms", 1),
    Target("Lag, 99th percentile", "ms", "paced-300", "lag_p99_ms", 1, peer_workload="paced"),
    Target("Memory afterwards", "MB", "paced", "memory_mb", 1),
)
