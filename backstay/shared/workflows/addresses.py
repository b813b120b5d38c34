"""The id of each execution, which is the same in every run and replay that reaches it.

draft                  a node
draft~2                its second attempt
refine[0].draft        a node in the first round, or item, of `refine`
research.draft         a node in the subgraph `research`
refine:enter           a phase of a node: backoff, enter, until or leave
"""

import re
from functools import lru_cache
from typing import NamedTuple

from backstay.shared.workflows.graph import Container, Graph, Node

_LAST = re.compile(r"(?:(.*)\.)?(\w+)(?:~(\d+))?(?:\[(\d+)\])?(?::(\w+))?")
_NUMBERS = re.compile(r"~\d+|\[\d+\]")


class Address(NamedTuple):
    scope: str  # The address of the body that it is in. Empty at the top.
    name: str
    attempt: int = 1
    position: int | None = None  # Of a round or an item.
    phase: str = ""

    @staticmethod
    @lru_cache(4096)
    def of(execution: str) -> "Address":
        if (found := _LAST.fullmatch(execution)) is None:
            raise ValueError(f"{execution!r} is not the id of an execution.")
        scope, name, attempt, index, phase = found.groups()
        position = int(index) if index else None
        return Address(scope or "", name, int(attempt or 1), position, phase or "")

    def __str__(self) -> str:
        return (
            (f"{self.scope}.{self.name}" if self.scope else self.name)
            + (f"~{self.attempt}" if self.attempt > 1 else "")
            + (f"[{self.position}]" if self.position is not None else "")
            + (f":{self.phase}" if self.phase else "")
        )

    def at(self, phase: str = "", position: int | None = None) -> str:
        """The id of a phase, or of a body, of the same attempt."""
        return str(Address(self.scope, self.name, self.attempt, position, phase))

    @property
    def node_id(self) -> str:
        """What all rounds, items and attempts share: `refine.draft`."""
        return _NUMBERS.sub("", f"{self.scope}.{self.name}") if self.scope else self.name

    @property
    def slot(self) -> str:
        """What all attempts of the node share."""
        return str(Address(self.scope, self.name))


def graph_at(root: Graph, scope: str) -> Graph:
    if not scope:
        return root
    container = node_at(root, scope)
    assert isinstance(container, Container)
    return container.body


def node_at(root: Graph, execution: str) -> Node:
    address = Address.of(execution)
    return graph_at(root, address.scope).nodes[address.name]
