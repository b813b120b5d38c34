"""Sources, as the log keeps them and as the model is shown them."""

from collections.abc import Sequence

from backstay.agent.v1.runs_pb2 import Citation
from backstay.sdk import Source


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
