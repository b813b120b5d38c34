"""What is to be said of a run, as its events come."""

import re

from backstay.agent.v1.events_pb2 import RunEvent
from speech_service.sentences import sentences, take_sentences

# A voice would read out Markdown's marks, and a link's address.
_UNSPOKEN = re.compile(r"\*\*|`|^[#*>]+ |(?<=\])\([^()\s]*\)")
# After any of these, no more text of the step will come.
_ENDS_A_STEP = {"tool_requested", "run_completed"}


class Script:
    def __init__(self) -> None:
        self._step_id = ""
        self._rest = ""

    def take(self, event: RunEvent) -> list[str]:
        """The sentences that this event finishes."""
        kind, delta, whole = event.WhichOneof("kind"), event.output_delta, []
        if kind == "output_reset":
            self._rest = ""
        elif kind in _ENDS_A_STEP or (kind == "output_delta" and delta.step_id != self._step_id):
            whole, self._rest = spoken(self._rest), ""
        if kind == "output_delta":
            self._step_id = delta.step_id
            more, self._rest = take_sentences(self._rest + delta.text)
            whole += map(_plain, more)
        return whole


def spoken(text: str) -> list[str]:
    return [_plain(each) for each in sentences(text)]


def _plain(sentence: str) -> str:
    return _UNSPOKEN.sub("", sentence)
