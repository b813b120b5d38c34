"""A report as text for a terminal."""

from collections.abc import Iterator

from backstay.evaluation.report import Arm, Metrics, Report, Trial

_TRIALS_SHOWN = 10
_LINE_LENGTH = 240


def printable(text: str) -> str:
    """Cases, answers and scorers must not drive the terminal."""
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)


def comparison(report: Report) -> list[list[str]]:
    """A row for each measure, and a column for each arm."""
    columns = [
        {"": arm.operation, "status": arm.status} | (_cells(arm.metrics) if arm.metrics else {})
        for arm in report.arms
    ]
    return [
        [printable(cell) for cell in (label, *(column.get(label, "-") for column in columns))]
        for label in max(columns, key=len)
    ]


def _cells(metrics: Metrics) -> dict[str, str]:
    def share(count: int) -> str:
        return f"{count}/{metrics.cases} ({count * 1000 // metrics.cases / 10:g}%)"

    cells = {"passed": share(metrics.passed)}
    for name, total in metrics.scorers.items():
        mean = "" if total.mean_value is None else f", mean {total.mean_value:.2f}"
        errors = f", errors {total.errors}" if total.errors else ""
        cells[f"  {name}"] = share(total.passed) + mean + errors
    usage, evidence = metrics.usage, metrics.evidence
    return cells | {
        "undecided": str(metrics.undecided),
        "completed": share(metrics.completed),
        "median seconds": _known(metrics.median_seconds, ".2f"),
        "p95 seconds": _known(metrics.p95_seconds, ".2f"),
        "input tokens": _known(usage.input_tokens, ","),
        "output tokens": _known(usage.output_tokens, ","),
        "cost": _known(usage.cost and usage.cost.normalize(), "f"),
        "takeovers": str(metrics.takeovers),
        "refusals": str(metrics.refusals),
        "recoveries": f"{metrics.recoveries} of {metrics.setbacks}",
        "grounded": share(metrics.grounded),
        "sources cited": f"{evidence.cited} of {evidence.given}, {evidence.invented} invented",
    }


def _known(value: object, form: str) -> str:
    return "unknown" if value is None else format(value, form)


def findings(report: Report) -> Iterator[str]:
    """The cases that did not pass, and then the verdict."""
    for arm in report.arms:
        yield from (printable(line[:_LINE_LENGTH]) for line in _shortfalls(arm))
    yield from map(printable, report.problems)
    yield f"Identity: {report.identity_digest}"
    if report.artifact_id:
        yield f"Artifact: {report.artifact_id}"
    gate = f"the gate of {report.gate * 100:g}%"
    yield {
        "passed": f"Passed {gate}.",
        "missed": f"Missed {gate}.",
        "incomplete": f"Incomplete: too little could be run or scored to judge {gate}.",
        "interrupted": "Interrupted. The report has what had finished.",
    }[report.verdict]


def _shortfalls(arm: Arm) -> Iterator[str]:
    short = [each for each in arm.trials if not each.passed and each.status != "unfinished"]
    if short and arm.metrics is None and len(set(map(_why, short))) == 1:
        yield f"{arm.operation}: {_why(short[0])}"
        return
    for trial in short[:_TRIALS_SHOWN]:
        yield f"{arm.operation}, case {trial.case_id}: {_why(trial)}"
    if more := short[_TRIALS_SHOWN:]:
        yield f"{arm.operation}: {len(more)} more did not pass. The JSON has them all."


def _why(trial: Trial) -> str:
    if trial.status != "completed":
        return trial.status + (f". {trial.error_code}: {trial.error}" if trial.error_code else "")
    return "; ".join(
        f"{name} {'failed' if score.passed is False else 'had an error'}"
        + (f" ({score.reason})" if score.reason else "")
        for name, score in trial.scores.items()
        if not score.passed
    )
