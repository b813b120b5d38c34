"""Runs a data set against operations, over the public client. See `docs/evaluation.md`."""

from backstay.evaluation.cases import Case, read_cases
from backstay.evaluation.evaluating import evaluate
from backstay.evaluation.report import MEDIA_TYPE, Arm, Report, Trial
from backstay.evaluation.scoring import Answer, Score

__all__ = [
    "MEDIA_TYPE",
    "Answer",
    "Arm",
    "Case",
    "Report",
    "Score",
    "Trial",
    "evaluate",
    "read_cases",
]
