"""The report, and the arithmetic from trials to metrics and a verdict."""

import hashlib
import math
from collections.abc import Sequence
from datetime import datetime
from typing import Any, Literal

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from backstay.evaluation.measuring import Conduct, Usage, total
from backstay.evaluation.running import Status
from backstay.evaluation.scoring import Score

VERSION = 1
MEDIA_TYPE = "application/vnd.backstay.evaluation+json"

Verdict = Literal["passed", "missed", "incomplete", "interrupted"]


class Evidence(Struct, frozen=True, rename="camel"):
    """How many sources a run was given, how many of them it cited, and how many it made up."""

    given: int
    cited: int
    invented: int


class Trial(Struct, kw_only=True, rename="camel"):
    """One case in one arm. `passed` is None if that could not be told."""

    case_id: str
    status: Status = "unfinished"
    passed: bool | None = None
    run_id: str | None = None
    error_code: str | None = None
    error: str | None = None
    seconds: float | None = None
    usage: Usage = Usage()
    conduct: Conduct | None = None
    evidence: Evidence | None = None
    scores: dict[str, Score] = {}
    output: Any = None


class ScorerTotal(Struct, frozen=True, rename="camel"):
    passed: int
    errors: int
    mean_value: float | None


class Metrics(Struct, frozen=True, kw_only=True, rename="camel"):
    """Counts are of cases, but for those of `evidence`."""

    cases: int
    passed: int
    undecided: int
    completed: int
    median_seconds: float | None
    p95_seconds: float | None
    usage: Usage
    takeovers: int
    refusals: int
    setbacks: int
    recoveries: int
    grounded: int
    evidence: Evidence
    scorers: dict[str, ScorerTotal]


class Arm(Struct, frozen=True, rename="camel"):
    operation: str
    status: Literal["complete", "partial", "unavailable"]
    metrics: Metrics | None
    trials: list[Trial]


class Report(Struct, kw_only=True, rename="camel"):
    """`identity` is all that `identity_digest` covers. `problems` says what fell short."""

    version: int = VERSION
    verdict: Verdict
    gate: float
    identity_digest: str
    identity: dict[str, Any]
    started_at: datetime
    ended_at: datetime
    problems: list[str]
    artifact_id: str | None = None
    arms: list[Arm]

    def to_json(self) -> bytes:
        return msgspec.json.format(msgspec.json.encode(self)) + b"\n"

    def without_text(self) -> "Report":
        """For the server, where a copy of an answer would outlive its erased session."""

        def bare(trial: Trial) -> Trial:
            scores = {name: replace(each, reason=None) for name, each in trial.scores.items()}
            return replace(trial, output=None, error=None, scores=scores)

        arms = [replace(arm, trials=list(map(bare, arm.trials))) for arm in self.arms]
        return replace(self, arms=arms)


def digest_of(value: object) -> str:
    return hashlib.sha256(msgspec.json.encode(value, order="sorted")).hexdigest()


def summarize(operation: str, trials: list[Trial], scorers: Sequence[str]) -> Arm:
    ran = [each for each in trials if each.status not in ("unavailable", "unfinished")]
    if not ran:
        return Arm(operation, "unavailable", None, trials)
    completed = [each for each in ran if each.status == "completed"]
    seconds = sorted(each.seconds for each in completed if each.seconds is not None)
    conducts = [each.conduct for each in ran if each.conduct]
    evidence = [each.evidence for each in completed if each.evidence]
    metrics = Metrics(
        cases=len(trials),
        passed=sum(each.passed is True for each in trials),
        undecided=sum(each.passed is None for each in trials),
        completed=len(completed),
        median_seconds=_percentile(seconds, 50),
        p95_seconds=_percentile(seconds, 95),
        usage=total(each.usage for each in trials if each.run_id and each.status != "unfinished"),
        takeovers=sum(each.needed_person for each in conducts),
        refusals=sum(each.refused for each in conducts),
        setbacks=sum(each.had_setback for each in conducts),
        recoveries=sum(each.conduct.had_setback for each in completed if each.conduct),
        grounded=sum(each.cited > 0 and not each.invented for each in evidence),
        evidence=Evidence(
            sum(each.given for each in evidence),
            sum(each.cited for each in evidence),
            sum(each.invented for each in evidence),
        ),
        scorers={name: _total([each.scores[name] for each in completed]) for name in scorers},
    )
    return Arm(operation, "complete" if len(ran) == len(trials) else "partial", metrics, trials)


def judge_gate(arms: Sequence[Arm], gate: float) -> Verdict:
    """The gate is on the first arm. Undecided cases never pass, nor do they prove a miss."""
    first = arms[0].metrics
    if first is None or any(arm.metrics is None for arm in arms):
        return "incomplete"
    if (first.passed + first.undecided) / first.cases < gate:
        return "missed"
    is_met = first.passed / first.cases >= gate and first.undecided < first.cases
    return "passed" if is_met else "incomplete"


def _percentile(ordered: list[float], percent: int) -> float | None:
    return ordered[math.ceil(len(ordered) * percent / 100) - 1] if ordered else None


def _total(scores: list[Score]) -> ScorerTotal:
    values = [each.value for each in scores if each.value is not None]
    return ScorerTotal(
        passed=sum(each.passed is True for each in scores),
        errors=sum(each.passed is None for each in scores),
        mean_value=sum(values) / len(values) if values else None,
    )
