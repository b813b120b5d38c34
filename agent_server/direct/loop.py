"""The loop: ask the model, run the tools that it asks for, and ask again until it answers."""

from collections.abc import Awaitable, Callable, Sequence
from functools import partial

from agent_server.context.cases import withhold_other_cases, withhold_the_refused
from agent_server.context.conversations import Conversation, Conversations
from agent_server.context.gathering import Gatherer, gather
from agent_server.context.holdings import Withheld
from agent_server.context.memories import Memories
from agent_server.context.request import SummaryDue, Tightened
from agent_server.context.withholding import withhold_the_forgotten
from agent_server.direct.attempts import Step
from agent_server.direct.citations import citations
from agent_server.direct.compaction import Compactor
from agent_server.direct.output import Unfit, checked_output
from agent_server.direct.tool_calls import ToolCaller, request_events
from agent_server.vision.images import Images
from backstay.agent.v1.events_pb2 import OutputReset, SteerDelivered
from backstay.errors import BackstayError, Code
from backstay.internal.store.v1.changes_pb2 import Change
from backstay.internal.store.v1.log_pb2 import AnswerRejected, Event, ModelResponded
from backstay.shared.asking.attempts import Answer
from backstay.shared.capacity import Capacity
from backstay.shared.limits import MAX_TOOL_CALLS_PER_STEP
from backstay.shared.models import ModelClient
from backstay.shared.release import Release
from backstay.shared.runner.engine import ActiveRun
from backstay.shared.screening import Screen
from backstay.shared.sources import require_input

# How often the model is told of one kind of mistake before the run fails.
_MOST_CORRECTIONS = 2

Converse = Callable[[ActiveRun, Conversation], Awaitable[None]]


class DirectEngine:
    def __init__(
        self,
        models: ModelClient,
        tools: ToolCaller,
        conversations: Conversations,
        capacity: Capacity,
        images: Images,
        gatherers: Sequence[Gatherer],
        memories: Memories,
    ) -> None:
        self._new_step = partial(Step, models, capacity, images)
        self.compactor = Compactor(self._new_step, memories.keep_summary)
        self._tools = tools
        self.conversations = conversations
        self._gatherers = gatherers
        self._memories = memories

    def foresee(self, release: Release, change: Change) -> int | None:
        """See `head_start`. Sources and images take calls to other services."""
        operation, started = release.operations[change.admit.operation_key], change.admit.started
        gathers = any(each.serves(operation) for each in self._gatherers)
        if operation.engine != "direct" or gathers or started.uses or started.image_ids:
            return None
        history = self.conversations.in_memory(change.session_id, release, operation)
        if history is None:
            return 0
        return None if history.holdings.live else history.through

    async def execute(self, run: ActiveRun, converse: Converse | None = None) -> None:
        """An external engine brings a loop of its own, for a run that is prepared like any."""
        screen = Screen.of(run.release, run.operation)
        while True:
            try:
                conversation = await self.conversations.of(run, screen)
                return await self._carry_on(run, conversation, converse or self.converse)
            except Tightened as tightened:  # The log has the originals, so it is read again.
                await run.log.commit()
                run.started, screen = None, tightened.screen
            except Withheld:
                run.started = None
            except BackstayError as refusal:
                if refusal.code != Code.STEERED:
                    raise
                await run.log.commit()
                run.started = None

    async def _carry_on(
        self, run: ActiveRun, conversation: Conversation, converse: Converse
    ) -> None:
        turn = conversation.turn
        require_input(turn.started)
        if turn.open_calls:  # A resumed run, whose authority was last confirmed some time ago.
            await run.confirm_authority()
        else:  # Now, so that what is about to be prepared and gathered is not withheld with it.
            await withhold_the_forgotten(run, conversation)

        if run.operation.needs_preparing and turn.prepared is None:
            await self._tools.prepare(run, turn)
        await withhold_other_cases(run, conversation)
        await withhold_the_refused(run, conversation, self._memories)
        await gather(self._gatherers, run, turn)

        await converse(run, conversation)
        if not turn.open_calls:
            self.conversations.remember(run, conversation)

    async def converse(self, run: ActiveRun, conversation: Conversation) -> None:
        """Until the run is completed or parked. A workflow's model nodes come here too."""
        turn, may_summarize = conversation.turn, True
        while not run.released:
            await self._tools.finish_open_calls(run, turn)
            if turn.open_calls:
                await run.park()
                return
            if turn.invalid_rounds_in_a_row > _MOST_CORRECTIONS:
                message = "The model kept calling tools with arguments that do not fit."
                raise BackstayError(Code.TOOL_ARGUMENTS_INVALID, message)

            if turn.waiting_steers:
                delivered = [Event(steer_delivered=SteerDelivered()) for _ in turn.waiting_steers]
                run.log.add(*delivered)
                turn.apply(*delivered)

            step = self._new_step(run, conversation)
            try:
                answer = await step.answer(may_summarize=may_summarize)
            except SummaryDue as due:
                may_summarize = False  # Once a run. If it fails, the oldest turns just leave.
                await self.compactor.compact(run, conversation, due.room // 2)
                answer = await step.answer()
            if answer.reply.calls:
                await _request_tools(run, conversation, answer)
            else:
                await conclude(run, conversation, answer)


async def _request_tools(run: ActiveRun, conversation: Conversation, answer: Answer) -> None:
    if conversation.turn.tool_rounds >= run.operation.max_tool_rounds:
        message = f"The model still asked for tools after {run.operation.max_tool_rounds} rounds."
        raise BackstayError(Code.TOOL_ROUNDS_EXCEEDED, message)
    if len(answer.reply.calls) > MAX_TOOL_CALLS_PER_STEP:
        message = f"The model asked for more than {MAX_TOOL_CALLS_PER_STEP} tool calls at once."
        raise BackstayError(Code.TOOL_ROUNDS_EXCEEDED, message)
    events = request_events(run, conversation, answer)
    await run.commit_authorized(lambda _: (events, None))
    conversation.turn.apply(*events)


async def conclude(run: ActiveRun, conversation: Conversation, answer: Answer) -> None:
    """Complete the run with the answer, or tell the model what is wrong with it."""
    turn, text, schema = conversation.turn, answer.reply.text, run.operation.output
    responded = Event(model_responded=ModelResponded(step_id=answer.step_id, text=text))
    try:
        output_json = None if schema is None else checked_output(text, schema)
    except Unfit as why:
        if turn.rejected_answers >= _MOST_CORRECTIONS:
            raise BackstayError(Code.OUTPUT_VALIDATION_FAILED, str(why)) from None
        correction = f"{why} Answer again, with only JSON that fits the schema."
        rejected = Event(answer_rejected=AnswerRejected(correction=correction))
        run.log.add(responded, rejected, Event(output_reset=OutputReset(step_id=answer.step_id)))
        turn.apply(responded, rejected)
    else:
        cited = citations(turn.citable, text)
        try:
            await run.complete(responded, output_json=output_json, citations=cited)
        except BackstayError as refusal:
            if refusal.code == Code.STEERED:  # The answer stands, and the turn goes on after it.
                run.log.add(responded)
            raise
        turn.apply(responded)
