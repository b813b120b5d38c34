"""What the tools did, kept where no fault reaches it."""

from collections import Counter, defaultdict
from contextlib import asynccontextmanager

import msgspec
from aiohttp import web

from backstay.local.child import free_port
from backstay.local.services import Service


class Entry(msgspec.Struct):
    tool: str
    order: str
    phase: str
    key: str
    pid: int
    approved: bool = False  # Whether anyone had approved by then.


class Journal:
    def __init__(self, triggers):
        self._triggers = triggers
        self.entries = defaultdict(list)  # By order.
        self.tool_hosts = []
        # People write here before they decide.
        self.approved_turns = set()
        self.retries = Counter()

    def count(self, order, phase):
        return sum(entry.phase == phase for entry in self.entries.get(order, ()))

    async def record(self, request):
        """The handler waits for the answer, so a fault that is fired here finds it inside."""
        entry = msgspec.json.decode(await request.read(), type=Entry)
        turn_name = entry.order.partition("/")[0]
        entry.approved = turn_name in self.approved_turns
        self.entries[entry.order].append(entry)
        for number, host in enumerate(self.tool_hosts):
            if host.process.pid == entry.pid:
                self._triggers.note(turn_name, Service.TOOL_HOST, number)
        self._triggers.reach("handler", f"{entry.tool} {entry.phase}", turn_name)
        return web.Response()


@asynccontextmanager
async def serving_world(model, journal):
    """Gives the URL of all that is outside the mesh."""
    app = web.Application()
    app.router.add_post("/v1/chat/completions", model.complete)
    app.router.add_post("/journal", journal.record)
    runner, port = web.AppRunner(app, access_log=None, shutdown_timeout=0.1), free_port()
    await runner.setup()
    try:
        await web.TCPSite(runner, "127.0.0.1", port, backlog=1024).start()
        yield f"http://127.0.0.1:{port}"
    finally:
        await runner.cleanup()
