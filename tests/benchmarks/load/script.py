"""What a prompt tells the scripted model to do, and the answer that it has to give."""

import random
import re
import uuid
from typing import NamedTuple

# Enough different words that stored answers compress about as well as prose.
WORDS = ["".join(random.Random(n).choices("etaoinshrdlu", k=2 + n % 6)) + " " for n in range(2000)]
STAMP = re.compile(r"@(\d{16}) ")

_DIRECTIVE = re.compile(r"\[\[([^\[\]]*)\]\]")


class Script(NamedTuple):
    tag: str
    tokens: int = 0
    gap_ms: int = 0  # With a gap, each token is a STAMP of the microsecond when it was sent.
    tools: int = 0  # Rounds before the answer, of one call each.
    tool: str = ""
    turn: int = 0  # How many user messages the request must hold, if that is known.
    gated: int = 0  # The answer waits until the model's gate has been opened.

    @property
    def prompt(self):
        given = " ".join(f"{name}={value}" for name, value in self._asdict().items() if value)
        return f"[[{given}]]"

    @property
    def words(self):
        return random.Random(self.tag).choices(WORDS, k=self.tokens)

    def check(self, answer):
        if self.gap_ms:
            stamps = STAMP.findall(answer)
            right = len(stamps) == len(answer.split()) == self.tokens and stamps == sorted(stamps)
        else:
            right = answer == "".join(self.words)
        assert right, f"The answer to {self.prompt} was {answer[:200]!r}."


def new_script(**fields):
    return Script(f"t{uuid.uuid4().hex[:11]}", **fields)


def script_in(message):
    given = dict(pair.split("=") for pair in _DIRECTIVE.search(message)[1].split())
    return Script(**{name: Script.__annotations__[name](value) for name, value in given.items()})
