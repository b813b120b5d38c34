"""MCP. A tool is one of the caller's operations, and a call is a run."""

import asyncio
from collections.abc import Collection, Sequence
from contextlib import aclosing, suppress
from typing import Any

import msgspec

from backstay.agent.v1.events_pb2 import RunEvent
from backstay.agent.v1.operations_pb2 import Operation
from backstay.agent.v1.runs_pb2 import Run, RunStatus
from backstay.enum_words import enum_words
from backstay.errors import BackstayError, Code
from backstay.shared.ids import new_id
from backstay.shared.json_input import convert
from backstay.shared.limits import MAX_MCP_CALL_SECONDS, MAX_MCP_POLL_SECONDS
from backstay.shared.mcp_endpoint import Answer, McpEndpoint, NoSuchTool, Offer, ToolCall
from backstay.shared.release import JsonSchema
from backstay.shared.rpc.relay import Relay
from backstay.shared.tasks import spawn
from gateway.fronts.caller import Caller
from gateway.fronts.following import Ended, Follower, Waiting
from gateway.fronts.pauses import Pause
from gateway.shapes import event_type
from gateway.sse import EventStreams

_STATUSES = enum_words(RunStatus.DESCRIPTOR)
_OF_A_RUN = {"type": "object", "properties": {"runId": {"type": "string"}}, "required": ["runId"]}
_GET_RESULT = Offer(
    "system__get_result",
    "Get the result of a run that had not finished when its call returned. "
    f"Waits for up to {MAX_MCP_POLL_SECONDS} seconds, but not for a person.",
    _OF_A_RUN,
    read_only=True,
)
_CANCEL_RUN = Offer("system__cancel_run", "End a run that has not finished.", _OF_A_RUN)
_IMAGE = {"type": "object", "properties": {"artifactId": {"type": "string"}}}


class _OfARun(msgspec.Struct, rename="camel"):
    run_id: str


class _Meta(msgspec.Struct):
    key: str = msgspec.field(name="backstay/idempotencyKey", default_factory=new_id)
    session_id: str | None = msgspec.field(name="backstay/sessionId", default=None)


def endpoint(agents: Relay, streams: EventStreams, origins: Collection[str]) -> McpEndpoint:
    async def authenticate(token: str) -> Operations:
        caller = Caller(agents, streams, f"Bearer {token}")
        await caller.confirm()
        return Operations(caller)

    return McpEndpoint(authenticate, origins)


class Operations:
    def __init__(self, caller: Caller) -> None:
        self._caller = caller

    async def offers(self) -> list[Offer]:
        offers = filter(None, map(_offer, await self._caller.operations()))
        return [*offers, _GET_RESULT, _CANCEL_RUN]

    async def call(self, call: ToolCall) -> Answer:
        if call.name not in (_GET_RESULT.name, _CANCEL_RUN.name):
            return await self._run(call)
        run_id = convert(call.arguments, _OfARun, "The input").run_id
        if call.name == _CANCEL_RUN.name:
            run = (await self._caller.call("CancelRun", run_id=run_id)).run
            return Answer(f"The run's status is {_STATUSES[run.status]}.", meta=_meta(run))
        run = (await self._caller.call("GetRun", run_id=run_id)).run
        return await self._follow(run, call, MAX_MCP_POLL_SECONDS)

    async def _run(self, call: ToolCall) -> Answer:
        meta = convert(call.meta, _Meta, "`_meta`")
        creating = spawn(
            self._caller.call(
                "CreateRun",
                operation_key=call.name if "." in call.name else call.name.replace("__", ".", 1),
                input_json=msgspec.json.encode(call.arguments),
                idempotency_key=meta.key,
                session_id=meta.session_id,
            )
        )
        try:
            run = (await asyncio.shield(creating)).run
            await call.report(f"Run {run.run_id}")
            return await self._follow(run, call, MAX_MCP_CALL_SECONDS)
        except asyncio.CancelledError:
            spawn(self._give_up(creating, call))
            raise
        except BackstayError as error:
            if error.code == Code.OPERATION_NOT_FOUND:
                raise NoSuchTool from None
            raise

    async def _give_up(self, creating: "asyncio.Task[Any]", call: ToolCall) -> None:
        with suppress(BackstayError):
            run_id = (await creating).run.run_id
            if call.withdrawn:
                await self._caller.abandon(run_id, "its MCP call was cancelled")

    async def _follow(self, run: Run, call: ToolCall, seconds: float) -> Answer:
        """A gateway that stops ends the wait early, and the client can ask another."""
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds) as patience:
                self._caller.streams.open.add(patience)
                try:
                    return await self._answer(run, call)
                finally:
                    self._caller.streams.open.remove(patience)
        return _unfinished(run, [])

    async def _answer(self, run: Run, call: ToolCall) -> Answer:
        follower = Follower(self._caller, Operation(), run, with_text=False)
        async with aclosing(follower.updates()) as batches:
            while True:
                updates = await anext(batches)
                for update in updates:
                    match update:
                        case Ended():
                            return await self._ending(run, update)
                        case Waiting(pauses) if pauses:
                            return _unfinished(run, pauses)
                        case RunEvent():
                            await call.report(_progress(update))
                if not updates:  # Many clients wait only while there is progress.
                    await call.report("Working")

    async def _ending(self, run: Run, ended: Ended) -> Answer:
        meta = _meta(run) | {"backstay/status": _STATUSES[ended.result.status]}
        if error := ended.error:
            return Answer(f"{error.code}: {error.message}", is_error=True, meta=meta)
        if ended.citations:
            meta["backstay/citations"] = ended.citations
        output, text = ended.output, ended.result.output_json.decode()
        match output:
            case {"error": {"code": str(code), "message": str(message)}}:
                if (await self._caller.operation(run.operation_key)).is_direct_tool:
                    return Answer(f"{code}: {message}", is_error=True, meta=meta)
            case {"text": str(only)} | {"result": str(only)} if len(output) == 1:
                text = only
        return Answer(text, output if isinstance(output, dict) else None, meta=meta)


def _offer(operation: Operation) -> Offer | None:
    """MCP's arguments and structured results are objects. Many hosts refuse a dot in a name."""
    taken: JsonSchema = msgspec.json.decode(operation.input_schema_json)
    given: JsonSchema = msgspec.json.decode(operation.output_schema_json)
    if "object" not in taken.get("type", "object"):
        return None
    if operation.max_images:
        images = {"type": "array", "items": _IMAGE, "maxItems": operation.max_images}
        taken["properties"] = taken.get("properties", {}) | {"images": images}
    return Offer(
        operation.operation_key.replace(".", "__", 1),
        operation.description or f"Run the operation {operation.operation_key}.",
        taken | {"type": "object"},
        given if given.get("type") == "object" else None,
        read_only=operation.is_direct_tool and not operation.has_effects,
    )


def _progress(event: RunEvent) -> str:
    kind = event.WhichOneof("kind")
    if kind is None:
        return "Working"
    about = getattr(event, kind)
    names = (getattr(about, each, "") for each in ("tool_key", "node_id", "operation_key"))
    return " ".join([event_type(kind), *filter(None, names)])


def _unfinished(run: Run, pauses: Sequence[Pause]) -> Answer:
    """As an error, since a client would take anything else for the operation's output."""
    advice = f"Do not repeat the call: later, call {_GET_RESULT.name} with runId {run.run_id}."
    why = " ".join(pause.sentence for pause in pauses) or "The run is still under way."
    items = [pause.work_item_id for pause in pauses]
    facts = {"backstay/status": "waiting" if items else "running", "backstay/workItemIds": items}
    return Answer(f"Not finished. {why} {advice}", is_error=True, meta=_meta(run) | facts)


def _meta(run: Run) -> dict[str, Any]:
    return {"backstay/runId": run.run_id, "backstay/sessionId": run.session_id}
