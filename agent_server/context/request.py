"""A model request, and the record of it that commits before it is sent."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from msgspec.json import encode

from agent_server.context.conversations import Conversation
from agent_server.context.history import History, Window
from agent_server.context.passages import fitting
from agent_server.context.room import UNTRIED, Allowance
from agent_server.context.turn import Turn
from agent_server.context.versions import SHED, Named, list_changes, named
from agent_server.delegation import offered as subagents
from agent_server.teams.tools import team_tools
from agent_server.vision.images import ShownImage, require_showable
from backstay.internal.store.v1.log_pb2 import Carried, ContextVersion, Egress, ModelRequested
from backstay.shared.asking.attempts import TurnTooLong
from backstay.shared.asking.tokens import (
    FEWEST_BYTES_PER_TOKEN,
    IMAGE_BYTES,
    MOST_BYTES_PER_TOKEN,
    prompt_tokens,
    quote,
)
from backstay.shared.delegation import leaves_tool
from backstay.shared.engines import ENGINES
from backstay.shared.guard import Guard
from backstay.shared.models import REQUEST_TAIL, request_head
from backstay.shared.release import Deployment, Tool
from backstay.shared.runner.engine import ActiveRun
from backstay.shared.screening import Findings, Screen
from backstay.shared.skills.shelf import Shelf


class Tightened(Exception):
    """The current release screens more than the conversation was built under."""

    def __init__(self, screen: Screen) -> None:
        self.screen = screen


class SummaryDue(Exception):
    """More turns would have to leave, and the operation wants them summarized first."""

    def __init__(self, room: int) -> None:
        self.room = room


@dataclass(frozen=True, slots=True)
class ModelRequest:
    deployment: Deployment
    body: bytes
    record: ModelRequested
    # What to try if the provider finds it too long. None when there is nothing to leave out.
    smaller: Allowance | None


def build_request(
    run: ActiveRun,
    conversation: Conversation,
    guard: Guard,
    deployment: Deployment,
    step_id: str,
    allowance: Allowance = UNTRIED,
    images: Sequence[ShownImage] = (),
    *,
    may_summarize: bool = False,
) -> ModelRequest:
    operation, history, turn = run.operation, conversation.history, conversation.turn
    context = ContextVersion(
        release_digest=run.lease.release_digest,
        image_ids=turn.image_ids,
        turns_before=history.count,
        reach=history.reach,
        summarizing=conversation.summarizing,
    )
    tokens = prompt_tokens(deployment)
    findings, sources = Findings(), list[Named]()
    head = _head(run, conversation, guard, deployment, context, sources, findings)
    if images:
        require_showable(guard, run.lease.actor_id, guard.release.operations[operation.key], images)

    fixed = len(head) + len(images) * IMAGE_BYTES + len(REQUEST_TAIL)
    room = tokens * FEWEST_BYTES_PER_TOKEN - fixed
    # A long tool loop leaves a little for the turns before it.
    turn_room = min(room - min(history.size, room // 8), allowance.turn_bytes)
    _fit_turn(turn, deployment.name, turn_room, context)
    passages = turn.shown_passages(context)
    for passage in passages:
        findings.add(passage.findings)
    findings.add(turn.findings)
    findings.raise_if_refused()
    said = turn.encode(deployment.name, (), passages, context.shed_before)
    turn_bytes = len(said)
    if len(head) + turn_bytes > deployment.context_tokens * MOST_BYTES_PER_TOKEN:
        raise TurnTooLong(deployment.name)
    if urls := [image.data_url for image in images]:
        said = turn.encode(deployment.name, urls, passages, context.shed_before)
        pairs = zip(turn.image_ids, urls, strict=True)
        sources += [named("artifact", each, url.encode()) for each, url in pairs]

    room = min(room - turn_bytes, allowance.history_bytes)
    carried: list[bytes] = []
    if turn.started.history:
        context.caller_turns_left_out = left_out = turn.caller_history.left_out_to_fit(room)
        carried = turn.caller_history.shown(left_out)
        findings.redactions += turn.caller_history.redactions(left_out)
        room -= sum(map(len, carried)) + len(carried)
    cut = turn.context.history_from if turn.context else history.cut
    window = history.window(room, cut, summarized=operation.history == "summarize")
    moved = window.first_sequence != cut or not window.turns
    if may_summarize and operation.history == "summarize" and window.loses_turns and moved:
        raise SummaryDue(room)
    earlier = window.messages + carried if carried else window.messages
    body = b"".join((head, b",".join([*earlier, said]), REQUEST_TAIL))
    history_bytes = len(body) - len(head) - len(said) - len(REQUEST_TAIL)

    context.request_digest = history.request_digest.of(head, earlier, said, REQUEST_TAIL)
    if history.through:
        _record_window(window, context)
        sources += name_window(history, window)
    list_changes(context, turn.named, dict.fromkeys([*sources, *turn.name_sources(context)]))
    if turn.context:
        context.extends = turn.context.request_digest
    egress = Egress(
        deployment=deployment.name,
        endpoint=deployment.endpoint,
        model=deployment.model,
        request_bytes=len(body),
        redactions=findings.redactions + window.redactions,
        sensitive=conversation.screen.sensitive,
    )
    record = ModelRequested(
        step_id=step_id, context=context, egress=egress, engine=operation.engine
    )
    answer_tokens = deployment.context_tokens - tokens
    input_tokens = (fixed + turn_bytes + history_bytes) // FEWEST_BYTES_PER_TOKEN
    record.quote.CopyFrom(quote(deployment, input_tokens, answer_tokens))

    smaller = None
    if history_bytes:
        smaller = Allowance(history_bytes // 2, allowance.turn_bytes)
    elif passages or turn.shed_before(deployment.name, 0) > context.shed_before:
        smaller = Allowance(0, min(turn_bytes, allowance.turn_bytes) // 2)
    return ModelRequest(deployment, body, record, smaller)


def _head(
    run: ActiveRun,
    conversation: Conversation,
    guard: Guard,
    deployment: Deployment,
    context: ContextVersion,
    sources: list[Named],
    findings: Findings,
) -> bytes:
    """Adds what it is made of to the last three."""
    operation, screen = run.operation, conversation.screen
    require_screen(run, screen, guard)
    tools = offered_tools(run, conversation, guard, findings)
    instructions = conversation.turn.instructions(operation.instructions)
    instructions = screen.repeated("instructions", instructions, findings)
    output = operation.output and screen.schema("instructions", operation.output, findings)

    if instructions:
        sources.append(named("instructions", "", instructions.encode()))
    if output:
        sources.append(named("output-schema", "", encode(output)))
    if tools:
        schemas = encode([(tool.key, tool.description, tool.parameters) for tool in tools])
        sources.append(offered := named("tools", "", schemas))
        if offered not in conversation.turn.named:
            context.tool_keys.extend(tool.key for tool in tools)
    return request_head(deployment, instructions, tools, output)


def require_screen(run: ActiveRun, screen: Screen, guard: Guard) -> None:
    if guard.release_digest != run.lease.release_digest:
        stricter = screen.stricter(run.screen_under(guard))
        if stricter != screen:
            raise Tightened(stricter)


def offered_tools(
    run: ActiveRun, conversation: Conversation, guard: Guard, findings: Findings
) -> list[Tool]:
    operation, screen = run.operation, conversation.screen
    current, delegation = guard.release.operations[operation.key], run.lease.delegation
    allowed: Iterable[Tool] = (
        run.release.tools[key]
        for key in operation.tools
        if guard.allows_tool(run.lease.actor_id, current, key, run.release)
        and leaves_tool(delegation, key)
    )
    if operation.has_skills:
        carried = conversation.turn.carried or Carried()
        shelf = Shelf(guard, run.release, operation.key, run.lease.actor_id, delegation, carried)
        allowed = shelf.shown(allowed, listed_once=operation.engine in ENGINES)
    tools = [screen.tool(each, findings) for each in allowed]
    if operation.subagents:
        tools += (screen.tool(each, findings) for each in subagents(run, guard))
    if operation.is_in_team:
        tools += (screen.tool(each, findings) for each in team_tools(run, guard))
    return tools


def _fit_turn(turn: Turn, deployment: str, room: int, context: ContextVersion) -> None:
    """Passages get up to half of the room. Older tool rounds are shed to fit the rest."""
    if turn.passages:
        places = set(fitting(turn.passages, min(room // 2, room - turn.opening_bytes)))
        context.passages_left_out.extend(n for n in range(len(turn.passages)) if n not in places)
        room -= sum(len(turn.passages[place].line) for place in places)
    context.shed_before = turn.shed_before(deployment, room)


def _record_window(window: Window, context: ContextVersion) -> None:
    context.history_from, context.history_through = window.first_sequence, window.last_sequence
    context.turns_left_out, context.turns_hidden = window.turns_left_out, window.turns_hidden
    context.narrowed_to = window.narrowed_to
    if summary := window.summary:
        context.summary_sequence, context.turns_summarized = summary.sequence, summary.turns


def name_window(history: History, window: Window) -> Iterator[Named]:
    if summary := window.summary:
        yield named("summary", str(summary.sequence), summary.encoded)
    if window.turns:
        span = f"{window.first_sequence}-{window.last_sequence}"
        yield Named("history", span, history.own_digest.of(b"", window.turns))
    for turn in window.abridged:
        yield named("turn", turn.run_id, turn.encoded, SHED)
