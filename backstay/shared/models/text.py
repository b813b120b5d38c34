"""From `content` to the text that a client may see."""

from typing import Literal

from backstay.shared.surrogates import well_formed

_OPEN, _CLOSE = "<think>", "</think>"

# Of `content`: with text that was shown as it came, or was held back in vain, or with reasoning.
Beginning = Literal["text", "held text", "thought"]


def utf8_size(text: str) -> int:
    return len(text) if text.isascii() else len(text.encode(errors="surrogatepass"))


class VisibleText:
    """Sets a leading `<think>` block aside, and holds back what the next piece may change.

    With `opens_think`, the chat template may have written the block's opening tag.
    """

    def __init__(self, opens_think: bool) -> None:
        self.began: Beginning = "text"
        self.thought: list[str] = []
        self._opens_think = opens_think
        self._step = self._at_start
        self._indent: list[str] = []
        self._partial_tag = ""
        self._high_surrogate = ""

    def feed(self, piece: str) -> str:
        text = self._high_surrogate + self._step(piece)
        self._high_surrogate = ""
        if text.isascii():
            return text
        if "\ud800" <= text[-1] <= "\udbff":
            text, self._high_surrogate = text[:-1], text[-1]
        return well_formed(text)

    def flush(self) -> str:
        """What was held back. White space alone is no text."""
        if self.began == "held text":  # No tag closed it, so it was no thought.
            held, self.thought = [*self._indent, *self.thought, self._partial_tag], []
            return well_formed("".join(held))
        if self._step == self._at_start and self._partial_tag:
            return "".join(self._indent) + self._partial_tag
        return well_formed(self._high_surrogate)

    def _at_start(self, piece: str) -> str:
        text = self._partial_tag + piece
        start = text.lstrip()
        if start.startswith(_OPEN):
            self._step, self._partial_tag = self._in_thought, ""
            self.began = "thought"
            return self._in_thought(start.removeprefix(_OPEN))
        if _OPEN.startswith(start):
            self._indent.append(text.removesuffix(start))
            self._partial_tag = start
            return ""
        if self._opens_think and self.began != "thought":
            self._step, self._partial_tag = self._in_thought, ""
            self._indent.append(text.removesuffix(start))
            self.began = "held text"
            return self._in_thought(start)
        self._step = self._in_answer
        return "".join(self._indent) + text

    def _in_thought(self, piece: str) -> str:
        thought, closed, rest = (self._partial_tag + piece).partition(_CLOSE)
        if closed:
            self.thought.append(thought)
            self._step, self.began = self._after_thought, "thought"
            return self._after_thought(rest)
        tail = thought[thought.rfind("<") :]
        self._partial_tag = tail if _CLOSE.startswith(tail) else ""
        self.thought.append(thought.removesuffix(self._partial_tag))
        return ""

    def _after_thought(self, piece: str) -> str:
        if text := piece.lstrip():
            self._step = self._in_answer
        return text

    def _in_answer(self, piece: str) -> str:
        return piece


def think_block(thought: str) -> str:
    return _OPEN + thought + _CLOSE
