"""An outside loop's model requests, each as a step of its run."""

import asyncio
import itertools
import re
from collections.abc import AsyncGenerator, Callable
from dataclasses import dataclass, replace

from agent_server.context.history import own_call_id
from backstay.errors import BackstayError, Code
from backstay.internal.store.v1.log_pb2 import ReasoningKept
from backstay.shared.asking.attempts import Answer
from backstay.shared.asking.given import GivenStep
from backstay.shared.capacity import Capacity
from backstay.shared.chat_completions import ChatRequest
from backstay.shared.models import ModelClient, Reply, RequestedCall
from backstay.shared.runner.engine import ActiveRun

# What a later request, or a receipt, can bring back.
_CALL_ID = re.compile("[!-~]{1,256}")


@dataclass(frozen=True)
class ModelProxy:
    models: ModelClient
    capacity: Capacity

    def of(self, run: ActiveRun) -> "RunProxy":
        """Make one each time that the run is executed."""
        return RunProxy(self, run)


class RunProxy:
    """It takes any number of requests at once. A failed one leaves the run as it was."""

    def __init__(self, proxy: ModelProxy, run: ActiveRun) -> None:
        self._proxy = proxy
        self._run = run
        self._numbers = itertools.count(1)
        # The outside loop is never shown it, and some providers need it back with the results.
        self._reasoning: dict[str, ReasoningKept] = {}

    async def answer(
        self,
        request: ChatRequest,
        on_text: Callable[[str], None] | None = None,
        *,
        step_id: str | None = None,
    ) -> Answer:
        """As `GivenStep.answer`. Each call in the reply has an id that the request does not use."""
        run, operation = self._run, self._run.operation
        if sum(len(message.image_urls) for message in request.messages) > operation.max_images:
            message = f"{operation.key} takes {operation.max_images} images at most (`max_images`)."
            raise BackstayError(Code.INVALID_INPUT, message)
        step_id = step_id or f"request-{run.lease.epoch}-{next(self._numbers)}"
        models, capacity = self._proxy.models, self._proxy.capacity
        step = GivenStep(models, capacity, run, step_id, request, reasoning=self._reasoning)
        answer = await step.answer(on_text)
        return replace(answer, reply=self._fit_for(request, answer))

    async def stream(self, request: ChatRequest) -> AsyncGenerator[str | Reply]:
        """Text as it comes, and last the whole reply. Closing it ends the request."""
        texts: asyncio.Queue[str | None] = asyncio.Queue()
        asking = asyncio.create_task(self.answer(request, texts.put_nowait))
        asking.add_done_callback(lambda _: texts.put_nowait(None))
        try:
            while (text := await texts.get()) is not None:
                yield text
            yield asking.result().reply
        finally:
            asking.cancel()
            await asyncio.gather(asking, return_exceptions=True)

    def _fit_for(self, request: ChatRequest, answer: Answer) -> Reply:
        reply, calls = answer.reply, list[RequestedCall]()
        taken = {call.id for message in request.messages for call in message.tool_calls or ()}
        # Not every server takes `parallel_tool_calls`, so it is kept to here.
        for call in reply.calls[:1] if request.parallel_tool_calls is False else reply.calls:
            call_id = call.provider_id
            if call_id in taken or not _CALL_ID.fullmatch(call_id):
                call_id = own_call_id(f"{self._run.lease.run_id} {answer.step_id} {len(calls)}")
            taken.add(call_id)
            calls.append(replace(call, provider_id=call_id))
        if reply.reasoning_json:
            self._reasoning[calls[0].provider_id] = ReasoningKept(
                deployment=answer.deployment, reasoning_json=reply.reasoning_json
            )
        return replace(reply, calls=calls, reasoning_json=None)
