"""What a scorer is given and gives, and how one is called."""

import asyncio
import json
import math
import re
from collections.abc import Awaitable, Callable, Iterator
from dataclasses import dataclass
from typing import Any

from msgspec import Struct

from backstay.client import Citation
from backstay.evaluation.cases import Case

# Not an index such as `rows[0]`, a Markdown link, or words in brackets. Chinese puts no space
# before a citation, so only what a name in code could end with makes an index.
_REFERENCES = re.compile(r"(?<![A-Za-z0-9_])\[([^\s\[\],]+(?:, ?[^\s\[\],]+)*)\](?!\()")


@dataclass(frozen=True)
class Answer:
    """What a completed run gave."""

    output: Any
    citations: tuple[Citation, ...] = ()
    run_id: str = ""

    @property
    def text(self) -> str:
        """The text of a plain answer, and the JSON of any other."""
        match self.output:
            case {"text": str(text), **others} if not others:
                return text
        return json.dumps(self.output, ensure_ascii=False)

    @property
    def strings(self) -> list[str]:
        """Each string of the output, without JSON's escapes."""
        return list(_strings(self.output))

    @property
    def cited(self) -> set[str]:
        return {each.id for each in self.citations if each.cited}

    @property
    def invented(self) -> set[str]:
        """The ids that it cites, and that no source of the run has."""
        groups = (group for text in self.strings for group in _REFERENCES.findall(text))
        named = {name.strip() for group in groups for name in group.split(",")}
        return named - {each.id.strip() for each in self.citations}


def _strings(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _strings(each)


class Score(Struct, frozen=True, rename="camel"):
    """`passed` is None when the scorer failed. `run_id` is that of a judge's run."""

    passed: bool | None
    value: float | None = None
    reason: str | None = None
    run_id: str | None = None


@dataclass(frozen=True)
class Scorer:
    name: str
    score: Callable[[Case, Answer], Awaitable[object]]
    # Raises ValueError for a case that it could not score, before anything has run.
    check: Callable[[Case], object] = lambda _: None
    source_digest: str | None = None


async def apply(scorer: Scorer, case: Case, answer: Answer, timeout: float) -> Score:
    """Whatever goes wrong in a scorer is a score that has not passed."""
    try:
        async with asyncio.timeout(timeout) as deadline:
            return _checked(await scorer.score(case, answer))
    except (Exception, SystemExit, asyncio.CancelledError) as error:
        if (task := asyncio.current_task()) and task.cancelling():
            raise
        if deadline.expired():
            return Score(None, reason=f"It took over {timeout:g} s.")
        return Score(None, reason=_encodable(f"{type(error).__name__}: {error}"))


def _checked(result: object) -> Score:
    """It also turns NumPy's scalars into Python's."""
    passed, value, reason, run_id = result, None, None, None
    if isinstance(result, Score):
        passed, value, reason, run_id = result.passed, result.value, result.reason, result.run_id
    if passed not in (True, False) and not (passed is None and isinstance(result, Score)):
        raise TypeError("Return True, False or a Score, such as Score(x >= 0.8, value=x).")
    if value is not None and not math.isfinite(value := float(value)):
        raise ValueError("The score's value is not a finite number.")
    return Score(
        None if passed is None else bool(passed),
        value,
        None if reason is None else _encodable(str(reason)),
        None if run_id is None else str(run_id),
    )


def _encodable(text: str) -> str:
    return text.encode(errors="replace").decode()
