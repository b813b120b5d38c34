"""One step of the direct loop, whose requests are built from its conversation."""

from collections.abc import Callable, Sequence
from functools import partial

from agent_server.context.conversations import Conversation
from agent_server.context.request import ModelRequest, build_request
from agent_server.context.room import UNTRIED, Allowance
from agent_server.context.withholding import commit_request
from agent_server.vision.images import Images, ShownImage
from backstay.errors import Code
from backstay.internal.store.v1.log_pb2 import Event
from backstay.shared.asking.attempts import Answer, Attempts, size_limit
from backstay.shared.capacity import Capacity
from backstay.shared.guard import Guard
from backstay.shared.models import AttemptFailed, ModelClient
from backstay.shared.release import Deployment
from backstay.shared.runner.engine import ActiveRun
from backstay.shared.tasks import patiently


class Step(Attempts):
    def __init__(
        self,
        models: ModelClient,
        capacity: Capacity,
        images: Images,
        run: ActiveRun,
        conversation: Conversation,
    ) -> None:
        step_id = run.step_id(conversation.turn.steps + 1)
        if conversation.summarizing:
            step_id = f"summary-{conversation.history.through}"
        super().__init__(models, capacity, run, step_id, conversation.screen.sensitive)
        self._images = images
        self._conversation = conversation
        self._may_summarize = False
        self._allowances: dict[str, Allowance] = {}
        self._smaller: Allowance | None = None

    async def answer(self, *, may_summarize: bool = False) -> Answer:
        """With `may_summarize` it may raise SummaryDue, and can then be asked again."""
        self._may_summarize = may_summarize
        return await self._answer()

    async def _record(self, chosen: Deployment) -> tuple[Deployment, bytes]:
        images: Sequence[ShownImage] = ()
        if ids := self._conversation.turn.image_ids:
            images = await patiently(partial(self._images.open, self._run.lease.actor_id, ids))
        prepare = partial(self._prepare, chosen, images)
        request = await commit_request(self._run, self._conversation, prepare)
        self._conversation.turn.apply(Event(model_requested=request.record))
        self._smaller = request.smaller
        return request.deployment, request.body

    def _prepare(
        self, chosen: Deployment, images: Sequence[ShownImage], guard: Guard
    ) -> tuple[Sequence[Event], ModelRequest]:
        deployment = self._confirmed(chosen, guard)
        request = build_request(
            self._run,
            self._conversation,
            guard,
            deployment,
            self._id,
            self._allowances.get(deployment.name, UNTRIED),
            images,
            may_summarize=self._may_summarize,
        )
        return [Event(model_requested=request.record)], request

    def _audience(self, deployment: str) -> Callable[[str], None]:
        count = size_limit(self._run.operation)

        def show(text: str) -> None:
            if self._conversation.summarizing:
                return
            count(text)
            self._shown, self._bound_to = True, deployment
            self._run.log.add_text(self._id, text)

        return show

    def _plan_retry(self, name: str, failure: AttemptFailed) -> float | None:
        if failure.code == Code.CONTEXT_OVERFLOW and self._smaller:
            self._allowances[name] = self._smaller
            return 0
        return super()._plan_retry(name, failure)
