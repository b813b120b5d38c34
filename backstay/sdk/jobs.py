"""What `ToolContext.jobs` gives."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Job:
    """A job is a run, so the API also reads, follows and cancels it by `run_id`."""

    run_id: str
    operation_key: str
    status: str  # A run's. It is `accepted` until the job starts.
    error_code: str | None = None  # From `get`, once it has failed or been cancelled.
