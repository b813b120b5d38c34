"""A real server on `a2a-sdk`. The first word of a message says what its agent does."""

import asyncio
import socket
import threading
import uuid
from dataclasses import dataclass, field

import uvicorn
from a2a.helpers import new_task_from_user_message, new_text_message
from a2a.server.agent_execution import AgentExecutor
from a2a.server.request_handlers import DefaultRequestHandler
from a2a.server.routes import create_jsonrpc_routes
from a2a.server.tasks import InMemoryTaskStore, TaskUpdater
from a2a.types import AgentCard, Part
from starlette.applications import Starlette

from tests.support.waiting import eventually

KEY = "the-remote-agents-own-key"


@dataclass
class Job:
    """What became of the messages that hold its `text`."""

    text: str
    received: list = field(default_factory=list)
    keys: list = field(default_factory=list)
    go: threading.Event = field(default_factory=threading.Event)
    cancelled: threading.Event = field(default_factory=threading.Event)

    async def held(self):
        while not self.go.is_set():  # noqa: ASYNC110
            await asyncio.sleep(0.01)


class RemoteAgent(AgentExecutor):
    def __enter__(self):
        self._jobs, self._of_task = [], {}
        handler = DefaultRequestHandler(self, InMemoryTaskStore(), AgentCard(name="helper"))
        app = Starlette(routes=create_jsonrpc_routes(handler, "/"))
        listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"http://127.0.0.1:{listener.getsockname()[1]}/"
        config = uvicorn.Config(app, log_config=None, ws="none", timeout_graceful_shutdown=1)
        self._server = uvicorn.Server(config)
        self._thread = threading.Thread(target=self._server.run, args=[[listener]], daemon=True)
        self._thread.start()
        eventually(lambda: self._server.started)
        return self

    def __exit__(self, *_):
        self._server.should_exit = True
        self._thread.join(10)

    def job(self, what):
        self._jobs.append(Job(f"{what} job{uuid.uuid4().hex[:8]}x"))
        return self._jobs[-1]

    async def execute(self, context, event_queue):
        text = context.get_user_input()
        job = self._of_task[context.task_id] = next(e for e in self._jobs if e.text in text)
        job.received.append(text)
        job.keys.append(context.call_context.state["headers"].get("authorization"))
        what = job.text.split()[0]
        if what == "reply":
            await event_queue.enqueue_event(new_text_message("At once."))
            return
        if what == "dawdle":
            await job.held()
        await event_queue.enqueue_event(new_task_from_user_message(context.message))
        task = TaskUpdater(event_queue, context.task_id, context.context_id)
        await task.start_work()
        if what == "fail":
            await task.failed(new_text_message("A private reason."))
        elif what == "ask":
            await task.requires_input(new_text_message("Which one?"))
        else:
            if what in ("hold", "dawdle"):
                await (job.held() if what == "hold" else asyncio.Event().wait())
            await task.add_artifact([Part(text="x" * 9_000_000 if what == "flood" else "Do")], "a")
            await task.add_artifact([Part(text="ne.")], "a", append=True)
            await task.complete()

    async def cancel(self, context, event_queue):
        self._of_task[context.task_id].cancelled.set()
        await TaskUpdater(event_queue, context.task_id, context.context_id).cancel()
