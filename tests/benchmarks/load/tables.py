"""The figures as Markdown, to be read in a terminal or pasted into the manual."""

from tests.benchmarks.load.figures import BACKSTAY
from tests.benchmarks.load.projection import RUNS_A_SECOND, project
from tests.benchmarks.load.targets import TARGETS

_ABSENT = "-"


def shown(value, unit=""):
    """Three digits, which is more than repeats agree on."""
    if value is None:
        return _ABSENT
    number = f"{value:,.0f}" if abs(value) >= 100 else f"{round(value, 2) + 0:.3g}"
    return f"{number} {unit}".strip()


def table(heading, rows):
    cells = [[str(cell) for cell in row] for row in (heading, *rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    cells.insert(1, ["-" * width for width in widths])
    return "".join(f"| {' | '.join(map(str.ljust, row, widths))} |\n" for row in cells)


def by_workload(title, columns):
    """`columns` gives each workload's figures, by the name of their row."""
    names = dict.fromkeys(name for column in columns.values() for name in column)
    rows = [(name, *(shown(column.get(name)) for column in columns.values())) for name in names]
    return table((title, *columns), rows)


def measures(figures):
    columns = {
        workload: {name: value for name, value in found.items() if not isinstance(value, dict)}
        for workload, found in figures.items()
    }
    return by_workload("measure", columns)


def breakdown(figures, title, measure):
    return by_workload(title, {name: found.get(measure, {}) for name, found in figures.items()})


def verdicts(figures, peer, peer_figures):
    rows = []
    for target in TARGETS:
        ours, theirs = target.ours(figures), target.theirs(peer_figures)
        ratio, verdict = _ABSENT, "not measured"
        if ours is not None and theirs:
            ratio = f"{ours / theirs:.2f}"
            verdict = "met" if target.is_met(ours / theirs) else "missed"
        against = f" (peer: `{target.peer_workload}`)" if target.peer_workload else ""
        bound = f"{'at least' if target.more_is_better else 'at most'} {target.bound:.2f}"
        values = shown(ours, target.unit), shown(theirs, target.unit)
        rows.append((f"`{target.workload}`{against}", target.title, *values, ratio, bound, verdict))
    return table(("workload", "measure", BACKSTAY, peer, "ratio", "target", "verdict"), rows)


def projections(figures):
    columns = {}
    for workload in ("chat", "tools", "paced-300"):
        if "cpu_ms_by_process" in figures.get(workload, {}):
            needed = project(figures[workload])
            columns[workload] = {
                **{f"{name} replicas": count for name, count in needed.replicas.items()},
                "PostgreSQL cores": needed.database_cores,
                "Connections, at most": needed.connections,
                "WAL, MB a second": needed.wal_mb_a_second,
                "Rows a second": needed.rows_a_second,
                "Growth, GB a day": needed.gb_a_day,
                "Runs a second through one usage row": needed.rate_of_one_row,
            }
    return by_workload(f"projected for {RUNS_A_SECOND:,} runs a second", columns) if columns else ""


def report(systems):
    ours = systems[BACKSTAY]
    parts = [
        measures(ours),
        breakdown(ours, "CPU for each run, ms", "cpu_ms_by_process"),
        breakdown(ours, "memory afterwards, MB", "memory_mb_by_process"),
        projections(ours),
        *(verdicts(ours, name, theirs) for name, theirs in systems.items() if name != BACKSTAY),
    ]
    return "\n".join(filter(None, parts))
