"""Has the model summarize a session's older turns."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace

from msgspec import structs

from agent_server.context.conversations import Conversation
from agent_server.context.summaries import (
    INSTRUCTIONS,
    asking_turn,
    most_summary_bytes,
    summary_of,
)
from agent_server.direct.attempts import Step
from backstay.errors import BackstayError, Code
from backstay.internal.store.v1.log_pb2 import Event, HistorySummarized, SourceUse
from backstay.shared.logs import log
from backstay.shared.runner.engine import ActiveRun
from backstay.shared.screening import Findings

# Keeps a summary as a memory too, and gives that as a source.
Keeper = Callable[[ActiveRun, str], Awaitable[Sequence[SourceUse]]]


class Compactor:
    def __init__(self, new_step: Callable[[ActiveRun, Conversation], Step], keep: Keeper) -> None:
        self._new_step = new_step
        self._keep = keep

    async def compact(self, run: ActiveRun, conversation: Conversation, spared: int) -> None:
        """For a run that can do without. If a failure concerns it too, its next request says so."""
        try:
            await self.extend(run, conversation, spared)
        except BackstayError as failure:
            facts = {"run_id": run.lease.run_id, "code": failure.code}
            log.warning("no summary could be had", extra=facts)

    async def extend(self, run: ActiveRun, conversation: Conversation, spared: int = 0) -> None:
        """Extend the summary over all but the newest `spared` bytes of the ended turns.

        If it raises, history is as it was.
        """
        history, screen = conversation.history, conversation.screen
        floor = history.summary.through if history.summary else 0
        last = history.last_before_newest(spared)
        if last is None or (through := last.last_sequence) <= floor:
            return
        operation = structs.replace(
            run.operation,
            instructions=INSTRUCTIONS,
            history="summarize",
            tools=(),
            output=None,
            max_images=0,
            max_output_bytes=None,
        )
        turn = asking_turn(run.lease.run_id, history.reach, screen)
        older = history.part(floor + 1, through)
        older.count = last.number
        asking = Conversation(older, turn, screen, summarizing=True)
        answer = await self._new_step(replace(run, operation=operation), asking).answer()
        # Screened now as well, since an operation with a laxer policy may be shown it.
        text = screen.text("earlier_output", answer.reply.text.strip(), Findings())
        text = text.encode()[: most_summary_bytes(history.reach)].decode(errors="ignore")
        if answer.reply.calls or not text:
            raise BackstayError(Code.OUTPUT_VALIDATION_FAILED, "The model gave no summary.")

        written = HistorySummarized(
            text=text,
            history_through=through,
            turns=last.number,
            sensitive=screen.sensitive,
            uses=await self._keep(run, text),
        )
        event = Event(history_summarized=written)
        await run.log.commit(event)
        event.sequence = run.log.last_sequence
        conversation.turn.apply(event)
        history.summary = summary_of(event, screen)
