"""What processes use, from /proc."""

import os
import re
from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

POSTGRES = "postgres"


class Use(NamedTuple):
    cpu_seconds: float  # With that of children that have ended.
    megabytes: float  # The proportional set size.


def _statuses():
    """The fields of each process's `stat` that follow its name."""
    found = {}
    for path in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError):  # It has ended.
            found[int(path.parent.name)] = path.read_text().rpartition(")")[2].split()
    return found


def _trees(roots, statuses):
    children = defaultdict(list)
    for pid, fields in statuses.items():
        children[int(fields[1])].append(pid)

    def below(pids):
        return [each for pid in pids for each in (pid, *below(children[pid]))]

    return {name: below(pids) for name, pids in roots.items()}


def trees(roots):
    """Each name's pids, with all their descendants."""
    return _trees(roots, _statuses())


def megabytes(pid, *kinds):
    """The sum of some lines of `smaps_rollup`, or 0 if the process has ended."""
    with suppress(OSError):
        rollup = Path(f"/proc/{pid}/smaps_rollup").read_text()
        return sum(map(int, re.findall(rf"^(?:{'|'.join(kinds)}): +(\d+)", rollup, re.M))) / 1024
    return 0


def open_files(pid):
    with suppress(FileNotFoundError, ProcessLookupError):
        return sum(1 for _ in Path(f"/proc/{pid}/fd").iterdir())
    return 0


def use_of(roots):
    statuses, ticks_a_second = _statuses(), os.sysconf("SC_CLK_TCK")
    return {
        name: Use(
            sum(int(ticks) for pid in pids for ticks in statuses[pid][11:15]) / ticks_a_second,
            sum(megabytes(pid, "Pss") for pid in pids),
        )
        for name, pids in _trees(roots, statuses).items()
    }
