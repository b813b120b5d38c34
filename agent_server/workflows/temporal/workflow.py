"""The Temporal workflow: the interpreter, with activities for its commands.

It goes by the lease that it was last told of, and begins each from the log's state. It ends
when the store says that the run has.
"""

import asyncio
from collections import deque
from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import timedelta
from typing import Any

from msgspec.structs import replace
from temporalio import workflow
from temporalio.common import RetryPolicy
from temporalio.exceptions import ApplicationError

from agent_server.workflows.temporal.messages import (
    Answer,
    Course,
    Dropped,
    Held,
    Park,
    Perform,
    Tick,
    Time,
    Waiting,
)
from backstay.shared.limits import MAX_WAIT_SECONDS, MAX_WORKING_NODES
from backstay.shared.workflows.interpreter import Interpreter, Request
from backstay.shared.workflows.messages import Cancel, Command, Complete, Fail

HEARTBEAT_SECONDS = 3
# Well over what the activities that are open across a continuation add to the next history.
_MOST_EVENTS = 2000
# Nobody holds a run that is cancelled while it waits, so the workflow looks, ever more seldom.
_FIRST_LOOK_SECONDS, _LONGEST_LOOK_SECONDS = 1, 3600

_RETRIES = RetryPolicy(maximum_interval=timedelta(seconds=5))
BRIEF: dict[str, Any] = {"start_to_close_timeout": timedelta(seconds=10), "retry_policy": _RETRIES}
_LASTING: dict[str, Any] = {
    "start_to_close_timeout": timedelta(seconds=MAX_WAIT_SECONDS),  # The store keeps the deadline.
    "heartbeat_timeout": timedelta(seconds=3 * HEARTBEAT_SECONDS),
    "retry_policy": _RETRIES,
}


@workflow.defn(name="backstay.run")
class RunWorkflow:
    @workflow.init
    def __init__(self, course: Course) -> None:
        self._course = course
        self._waiting = course.waiting
        self._interpreter = Interpreter(course.shape)
        self._held: Held | None = None
        self._ready: deque[Request] = deque()
        self._working: dict[str, asyncio.Task[Answer]] = {}
        self._answered: deque[tuple[Request, asyncio.Task[Answer]]] = deque()
        self._parking: asyncio.Task[None] | None = None
        self._stirred = False
        self._look_now = True
        if course.held:
            self.held(course.held)

    @workflow.signal
    def held(self, held: Held) -> None:
        # Another replica is believed whatever its epoch, which a restored backup sets back. If
        # its signal was only late, the true holder soon speaks again.
        known = self._held if self._held and self._held.queue == held.queue else None
        if known and (held.epoch, held.heard) <= (known.epoch, known.heard):
            return
        self._held, self._stirred = held, True
        if self._parking:
            _give_up(self._parking)
            self._parking = None
        if known is None or held.epoch > known.epoch:
            self._begin_from(held)
        woken = {each for each, news in self._waiting.items() if held.news.get(each, 0) > news}
        for request in self._interpreter.pending() if woken else ():
            if request.id in woken:
                del self._waiting[request.id]
                self._ready.append(request)

    @workflow.run
    async def run(self, course: Course) -> str:
        clock = asyncio.create_task(self._keep_time())
        while not clock.done():
            self._stirred = False
            while self._answered:
                self._take(*self._answered.popleft())
            if is_long():
                held = self._held and replace(self._held, state=self._interpreter.state)
                workflow.continue_as_new(replace(course, held=held, waiting=self._waiting))
            if self._held:
                self._schedule(self._held)
            await workflow.wait_condition(lambda: self._stirred or clock.done())
        if (ending := clock.result()) == "failed":
            raise ApplicationError("The run failed. Its result in Backstay says why.")
        return ending

    def _begin_from(self, held: Held) -> None:
        for task in self._working.values():
            _give_up(task)
        self._working.clear()
        self._interpreter = Interpreter(self._course.shape, held.state)
        pending = {request.id: request for request in self._interpreter.pending()}
        self._waiting = {
            each: news
            for each, news in self._waiting.items()
            if each in pending and held.news.get(each) == news
        }
        self._ready = deque(each for each in pending.values() if each.id not in self._waiting)

    def _schedule(self, held: Held) -> None:
        run_id = self._course.run_id
        while self._ready and len(self._working) < MAX_WORKING_NODES:
            self._start(Perform(run_id, held.epoch, self._ready.popleft()), held.queue)
        if self._waiting and not (self._working or self._parking):
            park = Park(run_id, held.epoch, held.heard)
            self._parking = workflow.start_activity("park", park, task_queue=held.queue, **BRIEF)
            self._look_now = True

    def _start(self, perform: Perform, queue: str) -> None:
        def note(task: asyncio.Task[Answer]) -> None:
            self._answered.append((request, task))
            self._stirred = True

        request = perform.request
        self._working[request.id] = workflow.start_activity(
            "perform", perform, result_type=Answer, task_queue=queue, summary=request.id, **_LASTING
        )
        self._working[request.id].add_done_callback(note)

    def _take(self, request: Request, task: asyncio.Task[Answer]) -> None:
        if self._working.get(request.id) is not task:  # It has been cancelled since.
            return
        del self._working[request.id]
        assert self._held is not None
        match outcome := task.result().outcome:
            case Dropped():
                self._look_now = True
            case Waiting(news) if self._held.news.get(request.id, 0) > news:
                self._ready.append(request)
            case Waiting(news):
                self._waiting[request.id], self._look_now = news, True
            case _:
                self._accept(self._interpreter.apply(outcome))

    def _accept(self, commands: Iterable[Command]) -> None:
        cancelled = set()
        for command in commands:
            if isinstance(command, Complete | Fail):
                self._look_now = True
            elif isinstance(command, Cancel):
                cancelled.add(command.id)
                self._waiting.pop(command.id, None)
                if task := self._working.pop(command.id, None):
                    _give_up(task)
            else:
                self._ready.append(command)
        if cancelled:
            self._ready = deque(each for each in self._ready if each.id not in cancelled)

    async def _keep_time(self) -> str:
        """Ends each wait when it is due, whatever its kind. Gives the run's ending."""
        tick = Tick(self._course.session_id, self._course.run_id)
        look = _FIRST_LOOK_SECONDS
        while True:
            if self._look_now:
                self._look_now, look = False, _FIRST_LOOK_SECONDS
            time: Time = await workflow.execute_activity("tick", tick, result_type=Time, **BRIEF)
            if time.ending:
                return time.ending
            await sleep_until(lambda: self._look_now, min(look, time.due_seconds or look))
            look = min(4 * look, _LONGEST_LOOK_SECONDS)


def _give_up(activity: asyncio.Task[Any]) -> None:
    """It ends with an ActivityError, which asyncio would log if nobody read it."""
    activity.add_done_callback(lambda _: activity.cancelled() or activity.exception())
    activity.cancel()


def is_long() -> bool:
    info = workflow.info()
    return info.get_current_history_length() > _MOST_EVENTS or info.is_continue_as_new_suggested()


async def sleep_until(is_woken: Callable[[], bool], at_most_seconds: float) -> None:
    with suppress(TimeoutError):  # To the SDK, a timeout of zero is none.
        await workflow.wait_condition(is_woken, timeout=max(0.001, at_most_seconds))
