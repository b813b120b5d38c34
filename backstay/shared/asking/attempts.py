"""One step: as many attempts as it takes to get one whole answer from a route."""

import asyncio
import time
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

from backstay.agent.v1.events_pb2 import OutputReset, Usage, UsageReported
from backstay.errors import BackstayError, Code
from backstay.internal.store.v1.log_pb2 import AttemptFacts, Event, ModelFailed
from backstay.shared import metrics, tracing
from backstay.shared.capacity import Capacity
from backstay.shared.guard import Guard
from backstay.shared.logs import log
from backstay.shared.models import AttemptFailed, ModelClient, Reply
from backstay.shared.release import Deployment, Operation
from backstay.shared.routing import needs_of, why_unfit
from backstay.shared.runner.engine import ActiveRun
from backstay.shared.tasks import backoff, patiently

ATTEMPTS_PER_DEPLOYMENT = 3
_LONGEST_RETRY_AFTER_SECONDS = 60
# These speak of the deployment and not of the request, so another one may do better.
_DEPLOYMENT_FAULTS = {
    Code.PROVIDER_REJECTED,
    Code.MODEL_ROUTE_UNAVAILABLE,
    Code.CONTEXT_OVERFLOW,
    Code.EGRESS_REFUSED,
}


@dataclass(frozen=True, slots=True)
class Answer:
    step_id: str
    deployment: str
    reply: Reply


class TurnTooLong(BackstayError):
    def __init__(self, deployment: str) -> None:
        message = f"This turn alone is too long for the deployment {deployment!r}."
        super().__init__(Code.CONTEXT_OVERFLOW, message)
        self.deployment = deployment


class Attempts(ABC):
    """Where a step's requests go, and what follows a failure. A subclass says what they hold."""

    def __init__(
        self, models: ModelClient, capacity: Capacity, run: ActiveRun, step_id: str, sensitive: bool
    ) -> None:
        self._models = models
        self._capacity = capacity
        self._run = run
        self._id = step_id
        self._sensitive = sensitive
        self._route_name = run.operation.route
        self._needs = needs_of(run.operation)
        self._failures: Counter[str] = Counter()
        self._ready_at: dict[str, float] = {}
        # Once callers have seen a deployment's text, no other may answer in its place.
        self._bound_to: str | None = None
        self._shown = False
        self._route: list[Deployment] = []
        self._pauses = backoff(0.25, 4)
        self._budget_pauses = backoff(0.05, 1)

    @abstractmethod
    async def _record(self, chosen: Deployment) -> tuple[Deployment, bytes]:
        """Commit the record of a request to `_confirmed(chosen)`, and give that with its body."""

    def _audience(self, deployment: str) -> Callable[[str], None]:
        """What takes one attempt's text. It sets `_shown` and `_bound_to` if callers see it."""
        return lambda _: None

    def _plan_retry(self, name: str, failure: AttemptFailed) -> float | None:
        """How long to wait before another attempt, or None if there is to be none."""
        if not (failure.retryable or failure.code in _DEPLOYMENT_FAULTS):
            return None
        pause = max(failure.retry_after or 0, next(self._pauses))
        worth_waiting = pause < min(_LONGEST_RETRY_AFTER_SECONDS + 1, self._run.seconds_left)
        self._failures[name] += (
            1 if failure.retryable and worth_waiting else ATTEMPTS_PER_DEPLOYMENT
        )
        self._ready_at[name] = time.monotonic() + pause
        return self._pause_for_next()

    async def _answer(self) -> Answer:
        while True:
            deployment = await patiently(lambda: self._run.directory.judge(self._choose))
            # The wait for room comes first, so that authority is judged just before sending.
            async with self._capacity.one_request(deployment):
                try:
                    deployment, body = await self._record(deployment)
                    return Answer(self._id, deployment.name, await self._attempt(deployment, body))
                except TurnTooLong as overflow:  # That deployment is passed over, with no attempt.
                    self._failures[overflow.deployment] = ATTEMPTS_PER_DEPLOYMENT
                    if (pause := self._pause_for_next()) is None:
                        raise
                except AttemptFailed as failure:
                    if (pause := self._plan_retry(deployment.name, failure)) is None:
                        raise
                    if self._shown:
                        self._run.log.add(Event(output_reset=OutputReset(step_id=self._id)))
                except BackstayError as refusal:
                    if (pause := self._plan_around_budget(deployment, refusal)) is None:
                        raise
            await asyncio.sleep(pause)

    async def _attempt(self, deployment: Deployment, body: bytes) -> Reply:
        name, self._shown, attempt = deployment.name, False, AttemptFacts()
        try:
            with (
                tracing.span("model attempt", deployment=name, step_id=self._id),
                metrics.MODEL_SECONDS.labels(name).time(),
            ):
                reply = await self._send(deployment, body, attempt)
        except AttemptFailed as failure:
            failed = ModelFailed(step_id=self._id, code=failure.code, deployment=name)
            self._run.log.add(Event(model_failed=failed))
            self._report(failure.usage, attempt)
            metrics.MODEL_ERRORS.labels(name, failure.code).inc()
            facts = {"run_id": self._run.lease.run_id, "deployment": name, "code": failure.code}
            log.warning("a model attempt failed", extra=facts)
            raise
        self._report(reply.usage, attempt)
        return reply

    async def _send(self, deployment: Deployment, body: bytes, facts: AttemptFacts) -> Reply:
        audience = self._audience(deployment.name)
        return await self._models.stream(
            deployment, body, audience, facts, sensitive=self._sensitive
        )

    def _choose(self, guard: Guard) -> Deployment:
        # The run pins its route's name, but goes only where the current release says.
        route, release = self._route_name, guard.release
        current = release.operations.get(self._run.operation.key)
        self._sensitive |= current is not None and current.classification == "sensitive"
        self._route = [
            each
            for each in release.deployments_of(route)
            if each.endpoint and not why_unfit(each, self._needs, sensitive=self._sensitive)
        ]
        deployment = self._next_deployment()
        if deployment is None:
            message = (
                f"The route {route!r} has no deployment with an endpoint "
                "that is fit for this operation. See backstay.yaml."
            )
            raise BackstayError(Code.MODEL_ROUTE_UNAVAILABLE, message)
        return deployment

    def _confirmed(self, chosen: Deployment, guard: Guard) -> Deployment:
        otherwise = self._choose(guard)  # In case a release has dropped it since.
        return chosen if chosen in self._route else otherwise

    def _next_deployment(self) -> Deployment | None:
        usable = (
            deployment
            for deployment in self._route
            if self._failures[deployment.name] < ATTEMPTS_PER_DEPLOYMENT
            and self._bound_to in (None, deployment.name)
        )
        return min(
            usable,
            key=lambda each: (self._ready_at.get(each.name, 0), self._capacity.is_full(each)),
            default=None,
        )

    def _pause_for_next(self) -> float | None:
        if following := self._next_deployment():
            return max(0, self._ready_at.get(following.name, 0) - time.monotonic())
        return None

    def _plan_around_budget(self, deployment: Deployment, refusal: BackstayError) -> float | None:
        if refusal.code == Code.BUDGET_RESERVED:  # Others' usage will soon say what is left.
            return next(self._budget_pauses)
        if refusal.code == Code.BUDGET_UNMEASURABLE:
            self._failures[deployment.name] = ATTEMPTS_PER_DEPLOYMENT
            return self._pause_for_next()
        return None

    def _report(self, usage: Usage, attempt: AttemptFacts) -> None:
        reported = UsageReported(step_id=self._id, usage=usage)
        self._run.log.add(Event(usage_reported=reported, attempt=attempt), hurry=False)


def size_limit(operation: Operation) -> Callable[[str], None]:
    """Counts an answer as it streams, so that nobody is shown, or pays for, what is past it."""
    most, size = operation.max_output_bytes, 0

    def count(text: str) -> None:
        nonlocal size
        if most and (size := size + len(text.encode())) > most:
            message = f"The answer is over the {most:,} bytes that {operation.key} allows."
            raise BackstayError(Code.OUTPUT_TOO_LARGE, message)

    return count
