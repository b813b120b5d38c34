"""How a deployment's window is shared out."""

import sys
from dataclasses import dataclass

from agent_server.context.history import MOST_REACH
from backstay.shared.release import Deployment, Operation, Release

# We do not have the model's tokenizer. Nearly all text lies between these two.
FEWEST_BYTES_PER_TOKEN = 3
MOST_BYTES_PER_TOKEN = 10
IMAGE_BYTES = 1500 * FEWEST_BYTES_PER_TOKEN  # A guess, since each model has its own rule.
_ANSWER_TOKENS = 4096


@dataclass(frozen=True, slots=True)
class Allowance:
    """What is left of the estimate after a provider has refused requests as too long."""

    history_bytes: int = sys.maxsize
    turn_bytes: int = sys.maxsize


UNTRIED = Allowance()


def prompt_tokens(deployment: Deployment) -> int:
    asked = deployment.parameters.get("max_completion_tokens") or deployment.parameters.get(
        "max_tokens"
    )
    window = deployment.context_tokens
    if isinstance(asked, int) and asked > 0:
        # A limit as large as the window means "no limit", and must not cost all the history.
        return window - min(asked, window // 2)
    return window - min(_ANSWER_TOKENS, window // 4)


def reach_of(release: Release, operation: Operation) -> int:
    """The most history that a request of the operation can hold."""
    route = (release.deployments[name] for name in release.routes.get(operation.route, ()))
    tokens = max(map(prompt_tokens, route), default=MOST_REACH)
    return min(tokens * FEWEST_BYTES_PER_TOKEN, MOST_REACH)
