"""A proxy between one store and PostgreSQL, which fires faults just before and after commits.

The store commits with one prepared statement, whose parameters are the columns of its rows. So
"before" is when its Bind has not been forwarded, and "after" is when its reply has not.
"""

import asyncio
import re
import uuid
from contextlib import asynccontextmanager, suppress
from io import BytesIO

from backstay.local.services import Service

_INSERT = re.compile(r"INSERT INTO session_store\.(\w+) AS stored \((.*?)\) .*? unnest\(\$(\d+)")
_COMMITTED = b"Z\0\0\0\5I"  # ReadyForQuery, outside any transaction.


@asynccontextmanager
async def commit_proxy(port, database_port, store, triggers):
    async def serve(from_store, to_store):
        with suppress(OSError, asyncio.CancelledError):
            from_database, to_database = await asyncio.open_connection("127.0.0.1", database_port)
            connection = _Connection(store, triggers)
            await asyncio.gather(
                _closing(to_database, connection.pass_requests(from_store, to_database)),
                _closing(to_store, connection.pass_replies(from_database, to_store)),
            )
        to_store.close()

    server = await asyncio.start_server(serve, "127.0.0.1", port)
    try:
        yield
    finally:
        server.close()


async def _closing(writer, passing):
    with suppress(OSError, EOFError, RuntimeError):  # uvloop's error for a closed transport.
        await passing
    writer.close()


class _Connection:
    def __init__(self, store, triggers):
        self._store = store
        self._triggers = triggers
        self._statements = {}
        self._in_flight = []

    async def pass_requests(self, source, sink):
        size = await source.readexactly(4)  # The start-up message has no type.
        sink.write(size + await source.readexactly(int.from_bytes(size) - 4))
        while True:
            head = await source.readexactly(5)
            body = await source.readexactly(int.from_bytes(head[1:]) - 4)
            await self._see(head[:1], body)
            sink.write(head + body)

    async def pass_replies(self, source, sink):
        while data := await source.read(1 << 20):
            if self._in_flight and data.endswith(_COMMITTED):
                written, self._in_flight = self._in_flight, []
                if b"INSERT 0 " in data:  # Otherwise another store got there first.
                    await self._reach("after commit", written)
            sink.write(data)

    async def _see(self, kind, body):
        if kind == b"P":
            name, sql, _ = body.split(b"\0", 2)
            self._statements[name] = _INSERT.findall(sql.decode())
        elif kind == b"B" and self._triggers.armed:
            _, name, parameters = body.split(b"\0", 2)
            if inserts := self._statements[name]:
                self._in_flight = _what_is_written(inserts, BytesIO(parameters))
                await self._reach("before commit", self._in_flight)

    async def _reach(self, family, written):
        for what, run_id in written:
            turn_name = self._triggers.turn_names.get(run_id, run_id)
            self._triggers.note(turn_name, Service.SESSION_STORE, self._store)
            for fault in self._triggers.reach(family, what, turn_name):
                if fault.service not in (Service.SESSION_STORE, "postgres"):
                    continue
                # The message shares the fate of the two ends: it is lost, or comes very late.
                if fault.action == "kill -9":
                    raise EOFError
                if fault.action == "freeze":
                    await asyncio.sleep(fault.seconds)


def _what_is_written(inserts, bind):
    """Each event's kind, and each command's start or receipt, with the id of its run."""
    bind.read(2 * int.from_bytes(bind.read(2)))  # The formats, which are all binary.
    parameters = _values(bind, int.from_bytes(bind.read(2)))
    written = []
    for table, names, first in inserts:
        arrays = dict(zip(names.split(", "), parameters[int(first) - 1 :], strict=False))
        if table == "events":
            kinds = [kind.decode() for kind in _elements(arrays["kind"])]
        elif table == "commands":
            receipts = _elements(arrays["sealed_receipt"])
            kinds = ["command_receipt" if each else "command_start" for each in receipts]
        else:
            continue
        run_ids = [str(uuid.UUID(bytes=each)) for each in _elements(arrays["run_id"])]
        written += zip(kinds, run_ids, strict=True)
    return written


def _elements(array):
    return _values(BytesIO(array[20:]), count=int.from_bytes(array[12:16]))


def _values(source, count):
    """Each has its length before it. Null, whose length is -1, comes out empty."""
    return [source.read(max(0, int.from_bytes(source.read(4), signed=True))) for _ in range(count)]
