"""Which chat templates write the opening `<think>`, so that `content` starts as reasoning."""

import re

from backstay.errors import Code
from backstay.shared.models.faults import Fault
from backstay.shared.models.replies import Reply
from backstay.shared.models.text import Beginning
from backstay.shared.release import Deployment

# Only models that always reason: one that can answer directly would lose its streaming.
_KNOWN = re.compile(r"deepseek[-_]?r1|qwq|qwen3.*thinking|minimax-m2", re.IGNORECASE)
# As models end their reasoning: on a line of its own, or straight after a full stop.
_ENDING = re.compile(r"(?:\A|\n)</think>(?:\n|\Z)|[.。]</think>")


class Templates:
    def __init__(self) -> None:
        self._seen_to_open: set[tuple[str, str]] = set()

    def opens_think(self, deployment: Deployment) -> bool:
        if deployment.opens_think is not None:
            return deployment.opens_think
        seen = (deployment.endpoint, deployment.model) in self._seen_to_open
        return seen or _KNOWN.search(deployment.model) is not None

    def check_answer(self, deployment: Deployment, reply: Reply, began: Beginning) -> None:
        """Raises Fault if reasoning was taken for text. The next attempt then holds it back."""
        key = deployment.endpoint, deployment.model
        if began == "held text":  # Or one odd answer would end everyone's streaming for good.
            self._seen_to_open.discard(key)
        elif began == "text" and deployment.opens_think is None and _starts_with_reasoning(reply):
            self._seen_to_open.add(key)
            raise Fault(
                Code.PROVIDER_UNAVAILABLE,
                "sent its reasoning as text. Turn on the server's reasoning parser, "
                "or set `opens_think: true`.",
            )


def _starts_with_reasoning(reply: Reply) -> bool:
    before, tag, after = reply.text.partition("</think>")
    if not (tag and (after.strip() or reply.calls)) or "<think>" in before:
        return False
    in_code = before.count("`") % 2 or before.count("~~~") % 2
    return not in_code and _ENDING.search(before[-1:] + tag + after[:1]) is not None
