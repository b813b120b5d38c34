"""Sources, as the log keeps them and as the model is shown them."""

from collections.abc import Sequence
from hashlib import sha256

from backstay.agent.v1.runs_pb2 import Citation
from backstay.internal.store.v1.log_pb2 import SourceRef, SourceUse
from backstay.sdk import Source
from backstay.shared.release import Operation, Tool


def as_citations(sources: Sequence[Source]) -> list[Citation]:
    return [
        Citation(
            id=source.id,
            title=_whole(source.title),
            url=source.url and _whole(source.url),
            locator=source.locator and _whole(source.locator),
        )
        for source in sources
    ]


def as_uses(
    sources: Sequence[Source], declared: Tool | Operation, reason: str, text: bytes
) -> list[SourceUse]:
    """They stay in context only while the actor could still have them fetched."""
    module = declared.key.partition(".")[0]
    objects = [(full_kind(module, each.kind), each) for each in sources if each.kind]
    digest = sha256(text).digest() if objects else b""
    return [
        SourceUse(
            source=SourceRef(kind=kind, id=source.id, version=source.version or ""),
            digest=digest,
            reason=reason,
            expires_at=max(source.expires_at.timestamp(), 1) if source.expires_at else 0,
            permissions=[declared.permission],
            scopes=declared.scopes,
        )
        for kind, source in objects
    ]


def full_kind(module: str, kind: str) -> str:
    return kind if "." in kind else f"{module}.{kind}"


def listing(sources: Sequence[Source]) -> str:
    """What follows the text that they came with. It has no URL, since one may be signed."""
    lines = (
        f"\n[{source.id}] {source.title}" + (f", {source.locator}" if source.locator else "")
        for source in sources
    )
    return "\n\nSources. Cite one by its id in square brackets:" + "".join(lines) if sources else ""


def _whole(text: str) -> str:
    """Without the lone surrogates that a file's name may hold."""
    return text.encode(errors="replace").decode()
