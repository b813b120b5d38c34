"""What one check found."""

from typing import Literal, NamedTuple

# For each question to a server, so that one which hangs is a finding like any other.
ANSWER_SECONDS = 5.0


class Finding(NamedTuple):
    verdict: Literal["ok", "warning", "fault"]
    subject: str
    text: str  # Unless all is well, it ends with the mend.

    def __str__(self) -> str:
        return f"{self.verdict:<8}{self.subject}: {' '.join(self.text.split())}"


def ok(subject: str, text: str) -> Finding:
    return Finding("ok", subject, text)


def warning(subject: str, text: str) -> Finding:
    """It works now, but needs attention."""
    return Finding("warning", subject, text)


def fault(subject: str, text: str) -> Finding:
    return Finding("fault", subject, text)
