"""A step whose request owes nothing to a conversation, and is recorded before it is sent."""

from abc import abstractmethod
from collections.abc import Sequence
from functools import partial
from hashlib import sha256

from backstay.agent.v1.events_pb2 import USAGE_SOURCE_UNKNOWN, Usage
from backstay.internal.store.v1.log_pb2 import (
    AttemptFacts,
    ContextVersion,
    Egress,
    Event,
    ModelRequested,
    Quote,
)
from backstay.shared.asking.attempts import Attempts
from backstay.shared.capacity import Capacity
from backstay.shared.guard import Guard
from backstay.shared.models import AttemptFailed, ModelClient, Reply
from backstay.shared.release import Deployment
from backstay.shared.runner.engine import ActiveRun
from backstay.shared.screening import Findings, Screen


class RecordedStep(Attempts):
    def __init__(
        self,
        models: ModelClient,
        capacity: Capacity,
        run: ActiveRun,
        step_id: str,
        route: str | None,
    ) -> None:
        self._screen = Screen.of(run.release, run.operation)
        super().__init__(models, capacity, run, step_id, self._screen.sensitive)
        self._route_name = route or self._route_name

    @abstractmethod
    def _encode(self, deployment: Deployment) -> tuple[bytes, Findings, Quote]:
        """The body, what `_screen` found in it, and what it is expected to use."""

    async def _record(self, chosen: Deployment) -> tuple[Deployment, bytes]:
        return await self._run.commit_authorized(partial(self._prepare, chosen))

    def _prepare(
        self, chosen: Deployment, guard: Guard
    ) -> tuple[Sequence[Event], tuple[Deployment, bytes]]:
        run = self._run
        self._screen = self._screen.stricter(run.screen_under(guard))
        self._sensitive |= self._screen.sensitive
        deployment = self._confirmed(chosen, guard)
        body, findings, quoted = self._encode(deployment)
        findings.raise_if_refused()
        record = ModelRequested(
            step_id=self._id,
            context=ContextVersion(
                release_digest=run.lease.release_digest, request_digest=sha256(body).digest()
            ),
            egress=Egress(
                deployment=deployment.name,
                endpoint=deployment.endpoint,
                model=deployment.model,
                request_bytes=len(body),
                redactions=findings.redactions,
                sensitive=self._sensitive,
            ),
            quote=quoted,
            engine=run.operation.engine,
        )
        return [Event(model_requested=record)], (deployment, body)

    def _plan_retry(self, name: str, failure: AttemptFailed) -> float | None:
        """What has been passed on cannot be taken back."""
        return None if self._shown else super()._plan_retry(name, failure)

    async def _attempt(self, deployment: Deployment, body: bytes) -> Reply:
        try:
            return await super()._attempt(deployment, body)
        except AttemptFailed:
            raise
        except BaseException:  # The run may go on, and the estimate must not stay reserved.
            self._report(Usage(source=USAGE_SOURCE_UNKNOWN), AttemptFacts())
            raise
