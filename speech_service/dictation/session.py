"""One dictation. A segment enters the text as it was heard, and is polished behind the speaker."""

import asyncio
from collections.abc import Callable, Iterable

from google.protobuf.message import Message

from backstay.errors import BackstayError, Code
from backstay.shared.limits import MAX_DICTATION_CHARACTERS, MAX_POLISH_SECONDS
from backstay.shared.runtimes.task import Task
from backstay.shared.tasks import together
from backstay.speech.v1 import speech_pb2 as messages
from speech_service.dictation.draft import Conflict, Draft, Patch
from speech_service.dictation.faithfulness import why_unfaithful
from speech_service.dictation.polish import polish
from speech_service.listener import Listener
from speech_service.means import Means
from speech_service.requests import Requests, Send, as_response, started

_LEAST_CONFIDENCE = 0.4
_FINAL_PASS_CHARACTERS = 2000


async def dictate(
    means: Means, requests: Requests, task: Task, send: Send[messages.DictateResponse]
) -> None:
    await _Session(means, task, await Listener.open(means, task), send).run(requests)


class _Session:
    def __init__(
        self, means: Means, task: Task, listener: Listener, send: Send[messages.DictateResponse]
    ) -> None:
        self._means = means
        self._task = task
        self._listener = listener
        self._send = send
        self._draft = Draft()
        self._in_order = asyncio.Lock()
        self._stable: asyncio.Queue[messages.AsrFinal | None] = asyncio.Queue()
        self._polished = asyncio.Event()
        self._given_up = 0  # On how many more of the queued segments.

    async def run(self, requests: Requests) -> None:
        await self._tell(started(self._task, self._listener.sample_rate))
        await together(self._take(requests), self._hear(), self._polish_all())
        draft, raw = self._draft, self._listener.text
        output = {"text": draft.text, "rawText": raw, "seconds": self._listener.seconds}
        await self._task.complete(output)
        await self._tell(
            messages.DictationCompleted(text=draft.text, raw_text=raw, edits=draft.edits)
        )

    async def _take(self, requests: Requests) -> None:
        async for request in requests.until_finished():
            if request.HasField("edit"):
                await self._edit(request.edit)
            else:
                await self._listener.feed(request.audio)
        await self._listener.finish()
        # The user may go on editing while the last segments are worked on.
        polished = asyncio.create_task(self._polished.wait())
        following = asyncio.create_task(requests.next())
        try:
            while True:
                await asyncio.wait([polished, following], return_when=asyncio.FIRST_COMPLETED)
                if not following.done() or (request := following.result()) is None:
                    return
                if request.HasField("edit"):
                    await self._edit(request.edit)
                following = asyncio.create_task(requests.next())
        finally:
            polished.cancel()
            following.cancel()

    async def _edit(self, edit: messages.TextEdit) -> None:
        if len(edit.text) > MAX_DICTATION_CHARACTERS:
            message = f"An edit is over {MAX_DICTATION_CHARACTERS:,} characters."
            raise BackstayError(Code.PAYLOAD_TOO_LARGE, message)
        await self._change(lambda: self._draft.edit(edit.revision, edit.text))

    async def _hear(self) -> None:
        async for heard in self._listener.heard():
            await self._tell(heard)
            if isinstance(heard, messages.AsrFinal) and heard.text:
                await self._add(heard)
        self._stable.put_nowait(None)

    async def _add(self, final: messages.AsrFinal) -> None:
        unsure = final.HasField("confidence") and final.confidence < _LEAST_CONFIDENCE
        await self._change(lambda: [self._draft.add(final.segment_id, final.text, settled=unsure)])
        if unsure:
            await self._warn("LOW_CONFIDENCE", final.segment_id, "It may have been misheard.")
        else:
            self._stable.put_nowait(final)

    async def _polish_all(self) -> None:
        while final := await self._stable.get():
            if self._given_up:
                self._given_up -= 1
                message = "The route has just failed."
                await self._warn("POLISH_UNAVAILABLE", final.segment_id, message)
            else:
                await self._polish(f"polish-{final.segment_id}", (final.segment_id,), final.text)
        segment_ids, text = self._draft.latest(_FINAL_PASS_CHARACTERS)
        if len(segment_ids) > 1:
            await self._polish("final-pass", segment_ids, text)
        self._polished.set()

    async def _polish(self, step_id: str, segment_ids: tuple[str, ...], text: str) -> None:
        last, given = segment_ids[-1], self._task.input
        if (before := self._draft.before(segment_ids[0])) is None:
            await self._tell(_message_of(Conflict(last)))
            return
        before = given.get("surroundingText", "") + before
        try:
            async with asyncio.timeout(MAX_POLISH_SECONDS):
                rewrite = await polish(self._means, self._task, step_id, text, before)
        except (BackstayError, TimeoutError) as failure:
            # Whatever should end the run, such as a revocation, also fails its next commit.
            self._given_up = self._stable.qsize()
            message = str(failure) or f"The route took over {MAX_POLISH_SECONDS} seconds."
            await self._warn("POLISH_UNAVAILABLE", last, message)
            return
        terms = given.get("vocabulary", ())
        if why := await asyncio.to_thread(why_unfaithful, text, rewrite, terms):
            await self._warn("REWRITE_DROPPED", last, f"The rewrite {why}.")
        elif rewrite != text:
            await self._change(lambda: [self._draft.rewrite(segment_ids, rewrite)])

    async def _change(self, change: Callable[[], Iterable[Patch | Conflict]]) -> None:
        """Patches leave in the order in which they were made, however long sending takes."""
        async with self._in_order:
            for outcome in change():
                await self._tell(_message_of(outcome))

    async def _warn(self, code: str, segment_id: str, message: str) -> None:
        await self._tell(
            messages.DictationWarning(code=code, segment_id=segment_id, message=message)
        )

    async def _tell(self, payload: Message) -> None:
        await self._send(as_response(messages.DictateResponse, payload))


def _message_of(outcome: Patch | Conflict) -> Message:
    if isinstance(outcome, Conflict):
        return messages.DictationWarning(
            code="CONTEXT_CONFLICT", segment_id=outcome.segment_id, message="The user edited it."
        )
    return messages.RewritePatch(
        revision=outcome.revision,
        edits=outcome.edits,
        range=messages.TextRange(start=outcome.start, end=outcome.end),
        text=outcome.text,
        source_segment_id=outcome.segment_id,
    )
