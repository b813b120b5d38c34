"""The sources that a context version names. Each attempt lists only what has changed."""

from collections.abc import Iterable
from hashlib import sha256
from typing import NamedTuple

from backstay.internal.store.v1.log_pb2 import ContextSource, ContextVersion, SourceUse

WINDOW = "window"
SHED = "shed"


class Named(NamedTuple):
    kind: str
    id: str
    digest: bytes
    version: str = ""
    reason: str = ""
    left_out: str = ""


# In the order in which they were first named.
Sources = dict[Named, None]


def named(kind: str, id_: str, content: bytes, left_out: str = "") -> Named:
    return Named(kind, id_, sha256(content).digest(), "", "", left_out)


def named_use(use: SourceUse, left_out: str = "") -> Named:
    source = use.source
    return Named(source.kind, source.id, use.digest, source.version, use.reason, left_out)


def list_changes(context: ContextVersion, before: Sources, now: Sources) -> None:
    for source in before:
        if source not in now:
            context.sources.add(gone=True, **source._asdict())
    for source in now:
        if source not in before:
            context.sources.add(**source._asdict())


def apply_changes(sources: Sources, changes: Iterable[ContextSource]) -> None:
    for each in changes:
        source = Named(each.kind, each.id, each.digest, each.version, each.reason, each.left_out)
        if each.gone:
            sources.pop(source, None)
        else:
            sources[source] = None
