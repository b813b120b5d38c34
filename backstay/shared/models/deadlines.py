"""An attempt's three deadlines, on one timer that content never has to touch."""

import asyncio
import math

from backstay.errors import Code
from backstay.shared.models.faults import Fault
from backstay.shared.release import Deployment


class Deadlines:
    """Expires `timeout`, which must have been entered, when a deadline passes."""

    def __init__(self, deployment: Deployment, timeout: asyncio.Timeout) -> None:
        self._deployment = deployment
        self._timeout = timeout
        self._loop = asyncio.get_running_loop()
        self._started = self._loop.time()
        self._last_content: float | None = None
        self._cut_off = math.inf
        self._arm()

    def note_content(self) -> None:
        self._last_content = self._loop.time()

    def cut_off_after(self, seconds: float) -> None:
        self._cut_off = self._loop.time() + seconds
        self._timer.cancel()
        self._arm()

    def close(self) -> None:
        self._timer.cancel()

    def fault(self) -> Fault:
        _, missed, setting = self._nearest()
        seconds = getattr(self._deployment, setting)
        return Fault(Code.PROVIDER_UNAVAILABLE, f"{missed} {seconds:g} s (`{setting}`).")

    def _nearest(self) -> tuple[float, str, str]:
        limits = self._deployment
        total = self._started + limits.total_seconds, "did not finish within", "total_seconds"
        if self._last_content is None:
            due = self._started + limits.first_token_seconds
            return min(total, (due, "did not start to answer within", "first_token_seconds"))
        due = self._last_content + limits.progress_seconds
        return min(total, (due, "stalled for", "progress_seconds"))

    def _due(self) -> float:
        return min(self._nearest()[0], self._cut_off)

    def _arm(self) -> None:
        # A first token can bring the deadline nearer, but never nearer than this.
        soonest_stall = self._loop.time() + self._deployment.progress_seconds
        self._timer = self._loop.call_at(min(self._due(), soonest_stall), self._check)

    def _check(self) -> None:
        if self._loop.time() < self._due():
            self._arm()
        elif self._timeout.when() is None:
            self._timeout.reschedule(self._loop.time())
