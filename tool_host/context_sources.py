"""Runs a module's context source, and turns its items into passages."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import islice
from typing import Any

from backstay.errors import BackstayError
from backstay.internal.store.v1.log_pb2 import Passage
from backstay.sdk import ContextItem, ToolContext
from backstay.shared.limits import MAX_GATHERED_BYTES, MAX_ITEMS_PER_CONTEXT_SOURCE
from backstay.shared.project.prompts import Hook
from backstay.shared.release import Release, Tool
from tool_host.execution import as_utf8
from tool_host.preparation import call_hook, not_prepared
from tool_host.sources import as_citations, as_uses


def source_misfit(keys: Iterable[str], offered: Release) -> str | None:
    lacking = next((key for key in keys if key not in offered.context_sources), None)
    return lacking and f"No tool host has the context source {lacking}."


async def passages_of(source: Tool, hook: Hook, value: Any, context: ToolContext) -> list[Passage]:
    subject = f"The context source {source.key}"

    def read(made: Any) -> list[Passage] | BackstayError:
        items = [made] if made is not None else []
        if isinstance(made, Iterable):
            items = list(islice(made, MAX_ITEMS_PER_CONTEXT_SOURCE + 1))
        if not all(isinstance(each, ContextItem) for each in items):
            return not_prepared(f"{subject} returned something that is not a ContextItem.")
        passages = [_passage(source, each) for each in items]
        if len(passages) > MAX_ITEMS_PER_CONTEXT_SOURCE:
            return not_prepared(f"{subject} gave over {MAX_ITEMS_PER_CONTEXT_SOURCE} items.")
        if sum(each.ByteSize() for each in passages) > MAX_GATHERED_BYTES:
            return not_prepared(f"{subject} gave over {MAX_GATHERED_BYTES:,} bytes.")
        return passages

    assert source.timeout_seconds is not None
    facts = {"source": source.key}
    return await call_hook(hook, value, context, read, subject, source.timeout_seconds, facts)


def _passage(source: Tool, item: ContextItem) -> Passage:
    text, named = as_utf8(item.text), replace(item.source, kind=item.source.kind or source.key)
    (use,) = as_uses([named], source, "context-source", text)
    return Passage(text=text.decode(), use=use, citation=as_citations([named])[0])
