"""How code on the tool host reaches the other services for one call."""

from collections.abc import Callable
from dataclasses import dataclass

from backstay.internal.memory.v1.askers_pb2 import Asker
from backstay.internal.store.v1.log_pb2 import Carried
from backstay.sdk import ToolContext
from backstay.shared.rpc.channel import Peer
from backstay.shared.skills.shelf import Shelf


@dataclass(frozen=True, slots=True)
class Link:
    memory: Peer
    asker: Asker
    store: Peer
    carried: Carried
    shelf: Callable[[], Shelf]


def link_of(context: ToolContext) -> Link:
    link: Link = context.get_link()
    return link
