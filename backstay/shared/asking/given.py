"""One governed answer to messages that the caller has put together.

    request = ChatRequest([Message("system", "Mend the spelling."), Message("user", text)])
    answer = await GivenStep(models, capacity, run, "polish-1", request).answer()

It logs the request's record and its usage. What the run makes of the answer is the caller's to log.
"""

from collections.abc import Callable, Mapping
from dataclasses import replace

from backstay.internal.store.v1.log_pb2 import (
    Quote,
    ReasoningKept,
)
from backstay.shared.asking.attempts import Answer, TurnTooLong, size_limit
from backstay.shared.asking.encoding import Encoder
from backstay.shared.asking.recorded import RecordedStep
from backstay.shared.asking.tokens import (
    FEWEST_BYTES_PER_TOKEN,
    IMAGE_BYTES,
    MOST_BYTES_PER_TOKEN,
    prompt_tokens,
    quote,
)
from backstay.shared.capacity import Capacity
from backstay.shared.chat_completions import ChatRequest
from backstay.shared.models import ModelClient, tool_alias
from backstay.shared.release import Deployment
from backstay.shared.runner.engine import ActiveRun
from backstay.shared.screening import Findings


class GivenStep(RecordedStep):
    """Several may be under way in one run, each with a `step_id` of its own.

    `route` stands in for the operation's. `reasoning` is what deployments gave with earlier tool
    calls, by the id of each reply's first call.
    """

    def __init__(
        self,
        models: ModelClient,
        capacity: Capacity,
        run: ActiveRun,
        step_id: str,
        request: ChatRequest,
        *,
        route: str | None = None,
        reasoning: Mapping[str, ReasoningKept] = {},
    ) -> None:
        super().__init__(models, capacity, run, step_id, route)
        self._request = request
        self._reasoning = reasoning
        self._on_text: Callable[[str], None] | None = None
        self._image_urls = [url for message in request.messages for url in message.image_urls]
        wanted = {"tools": request.tools, "vision": self._image_urls}
        self._needs = {capability for capability, used in wanted.items() if used}

    async def answer(self, on_text: Callable[[str], None] | None = None) -> Answer:
        """Text that `on_text` has had cannot be taken back, so a failure after it is final."""
        self._on_text = on_text
        answer = await self._answer()
        names = {tool_alias(each.name): each.name for each in self._request.functions}
        calls = [replace(call, name=names.get(call.name, call.name)) for call in answer.reply.calls]
        return replace(answer, reply=replace(answer.reply, calls=calls))

    def _encode(self, deployment: Deployment) -> tuple[bytes, Findings, Quote]:
        encoder = Encoder(self._screen, deployment, self._reasoning)
        body = encoder.body(self._request)
        text_bytes = len(body) - sum(map(len, self._image_urls))
        if text_bytes > deployment.context_tokens * MOST_BYTES_PER_TOKEN:
            raise TurnTooLong(deployment.name)
        input_tokens = (text_bytes + len(self._image_urls) * IMAGE_BYTES) // FEWEST_BYTES_PER_TOKEN
        answer_tokens = deployment.context_tokens - prompt_tokens(deployment)
        return body, encoder.findings, quote(deployment, input_tokens, answer_tokens)

    def _audience(self, deployment: str) -> Callable[[str], None]:
        count = size_limit(self._run.operation)

        def show(text: str) -> None:
            count(text)
            if self._on_text:
                self._shown = True
                self._on_text(text)

        return show
