"""The engines that an operation may name."""

from backstay.agent.v1 import engines_pb2
from backstay.client.calls import Call, Page, listing
from backstay.client.mirrors import mirrors


@mirrors(engines_pb2.EngineFallback)
class EngineFallback:
    """What happens where an engine lacks a capability."""

    capability: str
    instead: str


@mirrors(engines_pb2.Engine)
class Engine:
    """An agent with a loop of its own. It is `available` on the agent server that answered."""

    id: str
    title: str
    available: bool
    why_unavailable: str | None
    command: str | None
    wire_api: str | None
    governed: bool
    not_governed: str | None
    capabilities: tuple[str, ...]
    fallbacks: tuple[EngineFallback, ...]
    models: tuple[str, ...]


def list_engines(*, page_size: int | None = None) -> Call[Page[Engine]]:
    """Iterates over the engines, by id."""
    return listing(engines_pb2.ListEnginesRequest, "engines", limit=page_size)
