"""An attempt's context version as callers see it: each source, and why it was there or not."""

from collections.abc import Callable, Iterator
from hashlib import sha256

from msgspec.json import encode

from agent_server.context.holdings import Holdings
from agent_server.context.records import Attempt
from agent_server.context.versions import SHED, WINDOW, Named
from agent_server.delegation import as_tool
from agent_server.teams.tools import TOOLS as TEAM_TOOLS
from backstay.agent.v1.contexts_pb2 import AttemptContext, ContextPart
from backstay.internal.store.v1.log_pb2 import ContextVersion
from backstay.shared.release import Release

_REASONS = {
    "instructions": "operation",
    "output-schema": "operation",
    "tools": "operation",
    "prompt": "input",
    "artifact": "image",
    "summary": "earlier-turns",
    "history": "earlier-turns",
    "caller-history": "input",
    "turn": "too-large",
}
_FROM_RELEASE = ("instructions", "output-schema", "tools")


def explain(
    attempt: Attempt,
    run_id: str,
    release: Release,
    holdings: Holdings,
    is_gone: Callable[[Named], bool],
) -> AttemptContext:
    """Its digests are still to be keyed."""
    record, context = attempt.record, attempt.record.context
    told = AttemptContext(
        context_id=str(attempt.sequence),
        step_id=record.step_id,
        summarizing=context.summarizing,
        deployment=record.egress.deployment,
        model=record.egress.model,
        request_digest=context.request_digest.hex(),
        request_bytes=record.egress.request_bytes,
        redactions=record.egress.redactions,
        left_out=_turns_left_out(context),
    )
    for source in attempt.sources:
        part = ContextPart(
            kind=source.kind,
            id=source.id or run_id,
            version=context.release_digest if source.kind in _FROM_RELEASE else None,
            digest=source.digest.hex() or None,
            reason=source.reason or _REASONS.get(source.kind, "this-turn"),
            cut_short=source.left_out == SHED,
            forgotten=is_gone(source) or _may_repeat_forgotten(source, attempt, holdings),
        )
        if part.forgotten:  # The digest of a guess, in a run of one's own, would confirm it.
            part.ClearField("digest")
        if source.version:
            part.version = source.version
        if source.kind == "history":
            part.turns = context.turns_before - context.turns_left_out
        if source.left_out == WINDOW:
            part.reason = WINDOW
        (told.left_out if source.left_out == WINDOW else told.sources).append(part)
    for key in attempt.tool_keys:
        tool = release.tools.get(key) or TEAM_TOOLS.get(key) or as_tool(release, key)
        digest = sha256(encode((key, tool.description, tool.parameters))).hexdigest()
        version = context.release_digest
        told.sources.add(kind="tool", id=key, version=version, digest=digest, reason="operation")
    return told


def _turns_left_out(context: ContextVersion) -> Iterator[ContextPart]:
    """A request for a summary is about some turns only, so it leaves none out."""
    older = context.turns_left_out - context.turns_hidden - context.turns_summarized
    counts = {WINDOW: older, "summarized": context.turns_summarized, "hidden": context.turns_hidden}
    for reason, turns in () if context.summarizing else counts.items():
        if turns > 0:
            yield ContextPart(kind="history", reason=reason, turns=turns)


def _may_repeat_forgotten(source: Named, attempt: Attempt, holdings: Holdings) -> bool:
    if not holdings.withholds(attempt.sequence):  # What was withheld before it, it never showed.
        return False
    match source.kind:
        case "summary":
            return holdings.withholds(attempt.record.context.summary_sequence)
        case "history":
            return holdings.withholds(attempt.record.context.history_through)
    return source.kind in ("model-output", "tool-result")
