"""Wall time, and the CPU time of a mesh's processes. It needs Linux."""

import os
import time
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from statistics import median

_FEWEST_SAMPLES = 3


def _cpu_seconds(pid):
    """With its descendants, living or ended."""
    with suppress(OSError):  # Once it has ended, its parent has its time.
        # The id that clock_getcpuclockid(3) gives. /proc counts only in hundredths of a second.
        own = time.clock_gettime(~pid << 3 | 2)
        fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
        ended = (int(fields[13]) + int(fields[14])) / os.sysconf("SC_CLK_TCK")
        children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
        return own + ended + sum(_cpu_seconds(int(child)) for child in children)
    return 0


def _by_service(mesh):
    return Counter({name: sum(map(_cpu_seconds, pids)) for name, pids in mesh.info["pids"].items()})


def _figure(seconds):
    return f"{1000 * seconds:,.{1 if seconds < 0.01 else 0}f}"


@dataclass(frozen=True)
class Meter:
    mesh: object
    seconds: float
    by_service: bool

    async def cell(self, call):
        """The median wall time and the mean CPU time, in milliseconds."""
        walls, before = [], _by_service(self.mesh)
        while len(walls) < _FEWEST_SAMPLES or sum(walls) < self.seconds:
            began = time.perf_counter()
            await call()
            walls.append(time.perf_counter() - began)
        used = _by_service(self.mesh) - before
        cell = f"{_figure(median(walls))} / {_figure(used.total() / len(walls))}"
        if self.by_service:
            shares = (f"{name} {_figure(cpu / len(walls))}" for name, cpu in used.most_common())
            cell += f" ({', '.join(shares)})"
        return cell


def print_row(*cells):
    print(f"| {' | '.join(cells)} |", flush=True)


def print_header(*cells):
    print()
    print_row(*cells)
    print(f"|{'---|' * len(cells)}")
