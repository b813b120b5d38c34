"""Who has the floor.

Speech over an answer silences that answer. A whole utterance then takes its run's place, and so
withdraws an approval that waits: someone who says "stop" must not find the command done later.
"""

import asyncio
from collections.abc import AsyncIterator, Awaitable
from contextlib import aclosing

from backstay.agent.v1.events_pb2 import RunEvent
from backstay.errors import BackstayError, Code
from backstay.shared.ids import new_id, not_found
from backstay.shared.tasks import together
from backstay.speech.v1 import live_pb2 as messages
from backstay.speech.v1.live_pb2 import ConverseRequest, ConverseResponse
from backstay.speech.v1.speech_pb2 import AsrFinal
from backstay.statuses import to_message
from speech_service.listener import Listener
from speech_service.live.agent import Agent
from speech_service.live.script import Script, spoken
from speech_service.live.speaker import Speaker
from speech_service.requests import Send, as_response


class Conversation:
    def __init__(
        self,
        listener: Listener,
        agent: Agent,
        speaker: Speaker,
        send: Send[ConverseResponse],
        *,
        barge_in: bool,
        streams_answer: bool,
    ) -> None:
        self.turns = 0
        self._listener = listener
        self._agent = agent
        self._speaker = speaker
        self._send = send
        self._barge_in = barge_in
        self._streams_answer = streams_answer  # A workflow's text need not be its answer.
        self._open: dict[str, bool] = {}  # Whether each run that has not ended is to be spoken.
        self._unfollowed: asyncio.Queue[str | None] = asyncio.Queue()
        self._offered: set[str] = set()
        self._beginning = asyncio.Lock()

    async def hold(self, requests: AsyncIterator[ConverseRequest]) -> None:
        """Until the requests have ended, and the last answer has been sent."""
        await together(self._take(requests), self._hear(), self._answer(), self._speaker.speak())

    async def _take(self, requests: AsyncIterator[ConverseRequest]) -> None:
        async for request in requests:
            match request.WhichOneof("kind"):
                case "audio":
                    await self._listener.feed(request.audio)
                    if self._barge_in:
                        self._speaker.give_way(self._listener.speaking)
                        if self._listener.speaking and self._speaker.is_audible:
                            await self._silence()
                case "text":
                    await self._refusably(self._begin(request.text.text))
                case "interrupt":
                    await self._refusably(self._interrupt())
                case "decide":
                    await self._refusably(self._decide(request.decide))
        self._speaker.give_way(False)
        await self._listener.finish()

    async def _hear(self) -> None:
        async for heard in self._listener.heard():
            await self._send(as_response(ConverseResponse, heard))
            if isinstance(heard, AsrFinal) and heard.text:
                await self._refusably(self._begin(heard.text))
        self._unfollowed.put_nowait(None)

    async def _answer(self) -> None:
        while run_id := await self._unfollowed.get():
            await self._follow(run_id)
        self._speaker.say(None)

    async def _begin(self, message: str) -> None:
        async with self._beginning:
            if self._barge_in:
                await self._silence()
            run_id = await self._agent.begin(message)
            self._open[run_id] = True
            self._unfollowed.put_nowait(run_id)
            self.turns += 1

    async def _silence(self) -> None:
        self._open = dict.fromkeys(self._open, False)
        await self._speaker.hush()

    async def _interrupt(self) -> None:
        async with self._beginning:
            await self._silence()
            for run_id in reversed([*self._open]):  # Or the next in the queue would start.
                await self._agent.cancel(run_id)

    async def _decide(self, decision: messages.Decide) -> None:
        """The token is for this session, whatever else its maker may approve."""
        if decision.work_item_id not in self._offered:
            raise not_found("work item in this conversation")
        await self._agent.decide(decision)

    async def _follow(self, run_id: str) -> None:
        script = Script()
        async with aclosing(self._agent.events(run_id)) as events:
            async for event in events:
                await self._send(ConverseResponse(run_event=event))
                if event.HasField("approval_required"):
                    await self._refusably(self._offer(event.approval_required.work_item_id))
                await self._refusably(self._voice(event, script))
        del self._open[run_id]

    async def _offer(self, work_item_id: str) -> None:
        if item := await self._agent.own_to_decide(work_item_id):
            self._offered.add(work_item_id)
            await self._send(
                ConverseResponse(decision_wanted=messages.DecisionWanted(work_item=item))
            )

    async def _voice(self, event: RunEvent, script: Script) -> None:
        run_id, completed = event.run_id, event.HasField("run_completed")
        if self._streams_answer:
            sentences = script.take(event)
            if event.HasField("output_reset") and self._open[run_id]:
                await self._speaker.hush()
        else:
            sentences = spoken(await self._agent.answer(run_id)) if completed else []
        if self._open[run_id]:
            for sentence in sentences:
                self._speaker.say(messages.SpeechSentence(run_id=run_id, text=sentence))
            if completed:
                self._speaker.say(messages.SpeechEnded(run_id=run_id))

    async def _refusably(self, request: Awaitable[None]) -> None:
        try:
            await request
        except BackstayError as refusal:
            if refusal.code == Code.UNAUTHENTICATED:
                raise
            error = to_message(refusal, refusal.request_id or new_id())
            await self._send(ConverseResponse(request_refused=messages.RequestRefused(error=error)))
