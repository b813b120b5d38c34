"""How a deployment's window is shared out."""

import sys
from dataclasses import dataclass

from agent_server.context.history import MOST_REACH
from backstay.shared.asking.tokens import FEWEST_BYTES_PER_TOKEN, prompt_tokens
from backstay.shared.release import Operation, Release


@dataclass(frozen=True, slots=True)
class Allowance:
    """What is left of the estimate after a provider has refused requests as too long."""

    history_bytes: int = sys.maxsize
    turn_bytes: int = sys.maxsize


UNTRIED = Allowance()


def reach_of(release: Release, operation: Operation) -> int:
    """The most history that a request of the operation can hold."""
    route = release.deployments_of(operation.route)
    tokens = max(map(prompt_tokens, route), default=MOST_REACH)
    return min(tokens * FEWEST_BYTES_PER_TOKEN, MOST_REACH)
