"""The three A2A calls that a task needs, over JSON-RPC.

The SDK's client is not used: it reads an answer of any size, and does not say whether a request
that failed had left.
"""

import asyncio
import os
from typing import Any, TypeVar

import aiohttp
import httpx
import msgspec
from a2a.types import a2a_pb2 as a2a
from a2a.utils.constants import PROTOCOL_VERSION_1_0, VERSION_HEADER
from google.protobuf.json_format import MessageToDict, ParseDict, ParseError
from google.protobuf.message import Message

from backstay.errors import BackstayError, Code
from backstay.shared.a2a_data import plain
from backstay.shared.json_input import parse_json
from backstay.shared.limits import MAX_REMOTE_ANSWER_BYTES
from backstay.shared.network.connections import Connections, read_bounded
from backstay.shared.network.policy import Refused
from backstay.shared.release import Deployment
from backstay.shared.routing import policy_of

M = TypeVar("M", bound=Message)

_CALL_SECONDS = 30
_CONNECT_SECONDS = 10
_NEVER_CONNECTED = (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError)
_HEADERS = {
    "content-type": "application/json",
    "accept-encoding": "identity",
    "user-agent": "backstay",
    # If a kept connection broke, nobody could tell whether the message had arrived.
    "connection": "close",
    VERSION_HEADER: PROTOCOL_VERSION_1_0,
}


class Unanswered(Exception):
    """Says what happened instead. Unless `untaken`, the agent may have acted on the call."""

    def __init__(self, what: str, *, untaken: bool = False) -> None:
        super().__init__(what)
        self.untaken = untaken


class RemoteAgent:
    """Nothing that the agent says gets into an error's message."""

    def __init__(self, connections: Connections, server: Deployment, *, sensitive: bool) -> None:
        self.server = server
        self._connections = connections
        self._policy = policy_of(server, sensitive=sensitive)
        self._headers = dict(_HEADERS)
        if variable := server.api_key_variable:
            key = os.environ.get(variable, "").strip()
            if not (key.isascii() and key.isprintable()) or (server.api_key_required and not key):
                raise self.failure(f"takes its key from {variable}, which holds none")
            self._headers |= {"authorization": f"Bearer {key}"} if key else {}

    async def send(self, message_id: str, text: str) -> a2a.SendMessageResponse:
        """It has no time limit, since an agent that makes no task answers only when it is done."""
        request = a2a.SendMessageRequest(
            message=a2a.Message(message_id=message_id, role=a2a.ROLE_USER, parts=[{"text": text}]),
            configuration=a2a.SendMessageConfiguration(return_immediately=True, history_length=1),
        )
        return await self._call("SendMessage", request, a2a.SendMessageResponse(), None)

    async def get(self, task_id: str) -> a2a.Task:
        request = a2a.GetTaskRequest(id=task_id, history_length=1)
        return await self._call("GetTask", request, a2a.Task(), _CALL_SECONDS)

    async def cancel(self, task_id: str) -> None:
        await self._call("CancelTask", a2a.CancelTaskRequest(id=task_id), a2a.Task(), _CALL_SECONDS)

    def answer_in(self, said: a2a.Task | a2a.Message) -> str | None:
        """None while it works."""
        if isinstance(said, a2a.Message):
            return _text_of(said)
        state = said.status.state
        if state in (a2a.TASK_STATE_SUBMITTED, a2a.TASK_STATE_WORKING):
            return None
        if state != a2a.TASK_STATE_COMPLETED:
            name = a2a.TaskState.Name(state) if state in a2a.TaskState.values() else "unknown"
            raise self.failure(f"gave no answer: its task's state is {name}")
        artifacts = "\n\n".join(filter(None, map(_text_of, said.artifacts)))
        own = (
            each for each in (said.status.message, *said.history[-1:]) if each.role != a2a.ROLE_USER
        )
        return artifacts or next(filter(None, map(_text_of, own)), "")

    def failure(self, predicate: str, code: Code = Code.REMOTE_AGENT_FAILED) -> BackstayError:
        return BackstayError(code, f"The agent {self.server.name} {predicate}.")

    async def _call(self, method: str, params: Message, result: M, seconds: float | None) -> M:
        call = {"jsonrpc": "2.0", "id": 1, "method": method, "params": MessageToDict(params)}
        status, body = await self._post(msgspec.json.encode(call), seconds)
        if status in (408, 429) or status >= 500:
            raise Unanswered(f"answered with HTTP {status}", untaken=status == 429)
        if status != 200:
            raise self.failure(f"refused {method} with HTTP {status}. Check its url and api_key")
        answer: Any = None
        try:
            answer = parse_json(body, "The answer")
            return ParseDict(answer["result"], result, ignore_unknown_fields=True)
        except (BackstayError, ParseError, OverflowError, LookupError, TypeError):
            pass
        match answer:
            case {"error": {"code": int(code)}}:
                raise self.failure(f"answered {method} with the JSON-RPC error {code}")
        raise self.failure(f"did not answer {method} in A2A 1.x. Check its url")

    async def _post(self, body: bytes, seconds: float | None) -> tuple[int, bytes]:
        server = self.server
        request = httpx.Request("POST", server.endpoint, headers=self._headers, content=body)
        request.extensions["timeout"] = {"connect": _CONNECT_SECONDS}
        try:
            async with asyncio.timeout(seconds):
                response = await self._connections.send(
                    request, [self._policy], server.ca_certificates
                )
                received = await read_bounded(response, MAX_REMOTE_ANSWER_BYTES)
        except Refused as refusal:
            predicate = f"was sent nothing: its host {refusal.why}"
            raise self.failure(predicate, Code.EGRESS_REFUSED) from None
        except Exception as error:  # The transport lets some of aiohttp's own through.
            cause = error.__cause__ or error
            untaken = isinstance(cause, _NEVER_CONNECTED)
            what = "could not be reached" if untaken else "did not answer"
            raise Unanswered(f"{what} ({type(cause).__name__})", untaken=untaken) from None
        if len(received) > MAX_REMOTE_ANSWER_BYTES:
            raise self.failure(
                f"sent over {MAX_REMOTE_ANSWER_BYTES:,} bytes", Code.OUTPUT_TOO_LARGE
            )
        return response.status_code, received


def _text_of(holder: a2a.Message | a2a.Artifact) -> str:
    """Text parts join as they are, since a streamed answer is kept as its pieces."""
    texts = []
    for part in holder.parts:
        match part.WhichOneof("content"):
            case "text":
                texts.append(part.text)
            case "data":
                data = msgspec.json.encode(plain(part.data))
                texts.append(f"\n{data.decode()}\n")
            case "raw" | "url":
                texts.append("\n(A file is left out.)\n")
    return "".join(texts).strip()
