"""One governed answer from an endpoint that is no chat, such as one for audio."""

from abc import abstractmethod
from typing import Generic, TypeVar

from backstay.agent.v1.events_pb2 import USAGE_SOURCE_UNKNOWN, Usage
from backstay.internal.store.v1.log_pb2 import AttemptFacts
from backstay.shared.asking.recorded import RecordedStep
from backstay.shared.models import Reply
from backstay.shared.models.faults import Fault
from backstay.shared.release import Deployment

T = TypeVar("T")


class PostedStep(RecordedStep, Generic[T]):
    """A subclass encodes the request and reads the response. Failover is as for any step."""

    path: str  # Below the deployment's endpoint.
    content_type = "application/json"
    _result: T

    @abstractmethod
    async def _read(self, response: bytes) -> tuple[T, Usage]:
        """Raises Fault if it is not what was asked for."""

    async def result(self) -> T:
        await self._answer()
        return self._result

    async def _send(self, deployment: Deployment, body: bytes, facts: AttemptFacts) -> Reply:
        try:
            response = await self._models.post(
                deployment, self.path, self.content_type, body, facts, sensitive=self._sensitive
            )
            self._result, usage = await self._read(response)
        except Fault as fault:
            raise fault.of_attempt(deployment, Usage(source=USAGE_SOURCE_UNKNOWN)) from None
        return Reply("", [], None, usage)
