"""How code on the tool host reaches the memory service for one call."""

from dataclasses import dataclass

from backstay.internal.memory.v1.askers_pb2 import Asker
from backstay.sdk import ToolContext
from backstay.shared.rpc.channel import Peer


@dataclass(frozen=True, slots=True)
class Link:
    memory: Peer
    asker: Asker


def link_of(context: ToolContext) -> Link:
    link: Link = context.get_link()
    return link
