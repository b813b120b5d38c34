"""A run's citations. They come from its hook and its tools: the answer only marks them."""

import re
from collections.abc import Iterable

from backstay.agent.v1.runs_pb2 import Citation
from backstay.shared.limits import MAX_CITATIONS

_BRACKETED = re.compile(r"\[([^\[\]]+)\]")


def citations(sources: Iterable[Citation], answer: str) -> list[Citation]:
    """Each source once. Those that the answer refers to come first, so the limit spares them."""
    distinct = {source.SerializeToString(): Citation() for source in sources}
    if not distinct:
        return []
    named = {name.strip() for group in _BRACKETED.findall(answer) for name in group.split(",")}
    for encoded, citation in distinct.items():
        citation.ParseFromString(encoded)
        citation.cited = citation.id.strip() in named
    return sorted(distinct.values(), key=lambda each: not each.cited)[:MAX_CITATIONS]
