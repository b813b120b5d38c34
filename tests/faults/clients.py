"""The same few calls over REST with SSE, and over the gRPC client. Both wait out faults."""

import asyncio
import dataclasses
import random
from contextlib import suppress

import aiohttp
from pydantic.alias_generators import to_camel

from backstay.errors import BackstayError
from backstay.local.services import Service
from tests.support.api import TERMINAL, read_events

OPERATION = "bank.chat"
_RETRY_SECONDS = 0.2


class Refused(Exception):
    """With the status, and an error that is not retryable."""


def http_session():
    # A gateway sends a heartbeat, or gives up on a call, well within this.
    timeout = aiohttp.ClientTimeout(total=None, sock_read=60)
    return aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0), timeout=timeout)


class RestClient:
    """Each attempt goes to any gateway. `broken_streams` are those that no fault accounts for."""

    def __init__(self, http, gateways, token, triggers):
        self._http = http
        self._gateways = gateways
        self._headers = {"Authorization": f"Bearer {token}"}
        self._triggers = triggers
        self.broken_streams = []
        self.retries = 0
        self.resumed_streams = 0

    async def call(self, method, path, body=None, *, headers=None):
        while True:
            with suppress(aiohttp.ClientError):
                gateway = random.choice(self._gateways)
                async with self._request(gateway, method, path, headers, body) as response:
                    answer = await response.json() if response.status != 204 else None
                if response.ok:
                    return answer
                if response.status not in (429, 503) or not answer["error"]["retryable"]:
                    raise Refused(response.status, answer["error"])
            self.retries += 1
            await asyncio.sleep(_RETRY_SECONDS)

    async def create_session(self):
        return (await self.call("POST", "/api/agent/sessions", {}))["sessionId"]

    async def start(self, directive, session_id=None, if_busy="queue"):
        body = {"operationKey": OPERATION, "input": {"message": directive.message}}
        body |= {"sessionId": session_id, "ifBusy": if_busy} if session_id else {}
        key = {"Idempotency-Key": directive.name}
        run = await self.call("POST", "/api/agent/runs", body, headers=key)
        return run["runId"]

    async def cancel(self, run_id):
        await self.call("POST", f"/api/agent/runs/{run_id}/cancel", {})

    async def output(self, run_id):
        return (await self.call("GET", f"/api/agent/runs/{run_id}/result")).get("output")

    async def decide(self, work_item_id, outcome, **fields):
        """Whether it was in time."""
        path = f"/api/agent/work-items/{work_item_id}/decision"
        try:
            await self.call("POST", path, {"outcome": outcome, **fields})
        except Refused as refusal:
            if refusal.args[0] != 409:
                raise
            return False
        return True

    async def work_items(self):
        items, query = [], ""
        while True:
            page = await self.call("GET", f"/api/agent/work-items?limit=100{query}")
            items += page["workItems"]
            if not page.get("nextCursor"):
                return items
            query = f"&cursor={page['nextCursor']}"

    async def events(self, run_id):
        """Nothing is dropped here, so an event that is sent twice is seen twice."""
        cursor, path = 0, f"/api/agent/runs/{run_id}/events"
        while True:
            gateway = self._choose(self._triggers.turn_names.get(run_id))
            process, opened, ended, cause = gateway.process, False, False, "closed"
            try:
                headers = {"Last-Event-ID": str(cursor)}
                async with self._request(gateway, "GET", path, headers) as response:
                    opened = response.ok
                    if not (opened or response.status == 503):
                        raise Refused(response.status, await response.json())
                    while opened and (frame := await response.content.readuntil(b"\n\n")):
                        if frame.endswith(b"\n\n"):
                            for event in read_events(frame.decode().split("\n")):
                                cursor, ended = event["sequence"], event["type"] in TERMINAL
                                yield event
            except aiohttp.ClientError as error:
                cause = repr(error)
            if ended:
                return
            if opened and gateway.serving and gateway.process is process:
                self.broken_streams.append(f"run {run_id} after {cursor}: {cause}")
            self.resumed_streams += opened
            await asyncio.sleep(_RETRY_SECONDS)

    def _choose(self, turn_name):
        number = random.randrange(len(self._gateways))
        self._triggers.note(turn_name, Service.GATEWAY, number)
        return self._gateways[number]

    def _request(self, gateway, method, path, headers, body=None):
        url = f"http://127.0.0.1:{gateway.port}{path}"
        return self._http.request(method, url, json=body, headers=self._headers | (headers or {}))


class GrpcClient:
    """The retries and resumptions are those of Backstay's own client."""

    def __init__(self, client):
        self._client = client
        self.create_session = client.create_session

    async def start(self, directive, session_id=None, if_busy="queue"):
        run = await self._client.start(
            OPERATION,
            {"message": directive.message},
            session_id=session_id,
            if_busy=if_busy,
            idempotency_key=directive.name,
        )
        return run.run_id

    async def cancel(self, run_id):
        await self._client.run(run_id).cancel()

    async def output(self, run_id):
        with suppress(BackstayError):  # The events say why a run has none.
            return await self._client.run(run_id).result()

    async def events(self, run_id):
        async for event in self._client.run(run_id).events():
            fields = dataclasses.asdict(event).items()
            yield {"type": event.type} | {to_camel(name): value for name, value in fields}
