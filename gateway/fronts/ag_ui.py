"""AG-UI. A thread is a session, and an interrupt is a work item."""

import re
from collections.abc import Iterator
from contextlib import aclosing
from functools import partial

import msgspec
from ag_ui import core
from pydantic import ValidationError
from starlette.requests import Request
from starlette.responses import Response

from backstay.agent.v1.operations_pb2 import Operation
from backstay.agent.v1.runs_pb2 import HISTORY_ROLE_SYSTEM, IF_BUSY_INTERRUPT, HistoryMessage, Run
from backstay.errors import BackstayError
from backstay.shared.failures import invalid
from backstay.shared.http_answers import data_frame
from backstay.shared.json_input import parse_json
from gateway.fronts.ag_ui_events import Narrator
from gateway.fronts.answering import Answering, Parts
from gateway.fronts.caller import Caller, key_of
from gateway.fronts.following import Follower
from gateway.fronts.images import Image, input_of, read_with_images
from gateway.fronts.pauses import decide

_INTERRUPT = re.compile(r"([^/]+)/([0-9]{1,18})/([^/]+)")


async def run_agent(request: Request, caller: Caller) -> Response:
    operation = await caller.operation(request.path_params["operation_key"])
    given = _decoded(await read_with_images(request, caller))
    if given.resume:
        run, cursor, decided = await _resume(caller, operation, given.resume)
        follower = Follower(caller, operation, run, told_through=cursor, decided=decided)
    else:
        run = await _start(caller, operation, given)
        follower = Follower(caller, operation, run)
    on_leave = partial(caller.abandon, run.run_id, "its caller left")
    return Answering(_events(follower, Narrator(given, run)), on_leave)


def _decoded(body: bytes) -> core.RunAgentInput:
    try:
        return core.RunAgentInput.model_validate(parse_json(body, "The body"))
    except ValidationError as error:
        first = error.errors(include_input=False)[0]
        place = "/".join(map(str, first["loc"]))
        raise invalid(f"The body is invalid at /{place[:200]}: {first['msg'][:200]}.") from None


async def _start(caller: Caller, operation: Operation, given: core.RunAgentInput) -> Run:
    last = given.messages[-1] if given.messages else None
    if not isinstance(last, core.UserMessage):
        raise invalid("The messages have to end with a user's.")
    parts = [core.TextPart(text=last.content)] if isinstance(last.content, str) else last.content
    text = "\n".join(each.text for each in parts if isinstance(each, core.TextPart))
    images = [_image(each) for each in parts if not isinstance(each, core.TextPart)]
    input_json = await input_of(caller, operation, text, images)
    notes = (f"{each.description}: {each.value}" for each in given.context or ())
    session = await caller.call("CreateSession", key=key_of("ag-ui", given.thread_id))
    return await caller.start(
        operation,
        input_json,
        key_of("ag-ui", session.session_id, given.run_id, last.id),
        session_id=session.session_id,
        if_busy=IF_BUSY_INTERRUPT,
        history=[HistoryMessage(role=HISTORY_ROLE_SYSTEM, text=note) for note in notes],
    )


def _image(part: object) -> Image:
    match part:
        case core.ImagePart(source=core.DataSource() as source):
            return Image.of_base64(source.mime_type, source.value)
        case core.ImagePart(source=core.UrlSource() as source):
            return Image.of_url(source.value)
    raise invalid("Only text and images are taken. Upload files, and start the run over REST.")


async def _resume(
    caller: Caller, operation: Operation, entries: list[core.ResumeEntry]
) -> tuple[Run, int, list[str]]:
    """An interrupt's id says which run it stopped, and how far that had been told."""
    ids = [found.groups() for each in entries if (found := _INTERRUPT.fullmatch(each.interrupt_id))]
    places = {each[:2] for each in ids}
    if len(places) != 1 or len(entries) != len(set(ids)):
        raise invalid("`resume` has to name interrupts that one run ended with, each once.")
    ((run_id, told_through),) = places
    run, cursor, decided = await caller.run(run_id, operation), int(told_through), list[str]()
    if any(each.status == "cancelled" for each in entries):
        await caller.call("CancelRun", run_id=run.run_id, reason="its interrupt was abandoned")
        return run, cursor, decided
    for entry, (*_, work_item_id) in zip(entries, ids, strict=True):
        if entry.payload is not None:
            await decide(caller, work_item_id, entry.payload)
            decided.append(work_item_id)
    return run, cursor, decided


async def _events(follower: Follower, narrator: Narrator) -> Parts:
    yield _frames(narrator.start())
    try:
        async with aclosing(follower.updates()) as batches:
            async for updates in batches:
                yield b"".join(_frames(narrator.tell(update)) for update in updates)
                if narrator.finished:
                    return
    except BackstayError as error:
        yield _frames(narrator.fail(error))


def _frames(events: Iterator[core.BaseEvent]) -> bytes:
    encoded = (msgspec.Raw(event.model_dump_json(by_alias=True)) for event in events)
    return b"".join(map(data_frame, encoded))
