"""The scorers that need no model. Each has a reader of what a case expects, and a comparison."""

import unicodedata
from collections.abc import Callable
from decimal import Decimal, InvalidOperation
from typing import Any

import msgspec
import re2

from backstay.evaluation.cases import Case, unusable
from backstay.evaluation.scoring import Answer, Score, Scorer


def _anything(expected: Any) -> Any:
    if expected is None:
        raise ValueError("a value")
    return expected


def _plain(text: str) -> str:
    """Without differences that nobody can see, such as a pasted no-break space."""
    return " ".join(unicodedata.normalize("NFC", text).split())


def _exact(expected: Any, answer: Answer) -> Score:
    if isinstance(expected, str):
        return Score(_plain(expected) == _plain(answer.text))
    if type(expected) in (int, float):
        try:
            return Score(Decimal(answer.text) == Decimal(str(expected)))
        except InvalidOperation:
            return Score(False)
    try:  # A plain answer may spell JSON too, such as `true`.
        spelt = msgspec.json.decode(answer.text)
    except (msgspec.DecodeError, RecursionError):
        spelt = None
    return Score(_same(expected, answer.output) or _same(expected, spelt))


def _same(expected: Any, found: Any) -> bool:
    """As in JSON, where true is not 1."""
    if isinstance(expected, dict) and isinstance(found, dict):
        return expected.keys() == found.keys() and not _differing(expected, found, _same)
    if isinstance(expected, list) and isinstance(found, list):
        return len(expected) == len(found) and all(map(_same, expected, found))
    return isinstance(expected, bool) == isinstance(found, bool) and bool(expected == found)


def _within(expected: Any, found: Any) -> bool:
    if isinstance(expected, dict) and isinstance(found, dict):
        return not _differing(expected, found, _within)
    return _same(expected, found)


def _differing(
    expected: dict[str, Any], found: dict[str, Any], fits: Callable[[Any, Any], bool]
) -> list[str]:
    return [key for key, each in expected.items() if key not in found or not fits(each, found[key])]


def _texts(expected: Any) -> list[str]:
    parts = expected if isinstance(expected, list) else [expected]
    if not parts or not all(type(part) in (str, int) and str(part).strip() for part in parts):
        raise ValueError("text, or a list of texts")
    return list(map(str, parts))


def _contains(parts: list[str], answer: Answer) -> Score:
    text = "\n".join(_plain(each).casefold() for each in (answer.text, *answer.strings))
    missing = [part for part in parts if _plain(part).casefold() not in text]
    return _share(len(parts), missing, "Missing")


def _pattern(expected: Any) -> Any:
    if not (isinstance(expected, str) and expected):
        raise ValueError("a pattern")
    options = re2.Options()
    options.log_errors = False
    try:
        return re2.compile(expected, options)
    except re2.error:
        raise ValueError("a pattern in RE2's syntax") from None


def _regex(pattern: Any, answer: Answer) -> Score:
    return Score(pattern.search(answer.text) is not None)


def _object(expected: Any) -> dict[str, Any]:
    if not (isinstance(expected, dict) and expected):
        raise ValueError("a JSON object with a field (in CSV, end the column's name in `_json`)")
    return expected


def _fields(expected: dict[str, Any], answer: Answer) -> Score:
    found = answer.output if isinstance(answer.output, dict) else {}
    return _share(len(expected), _differing(expected, found, _within), "Different")


def _ids(expected: Any) -> list[str]:
    if expected in (None, []):
        return []
    return [each.strip() for part in _texts(expected) for each in part.split(",") if each.strip()]


def _citations(ids: list[str], answer: Answer) -> Score:
    if invented := answer.invented:
        return Score(False, 0, f"No source has the id: {', '.join(sorted(invented))}")
    if not (cited := answer.cited):
        return Score(False, 0, "It cites no source.")
    return _share(len(ids) or 1, [each for each in ids if each not in cited], "Not cited")


def _share(total: int, wrong: list[str], label: str) -> Score:
    reason = f"{label}: {', '.join(wrong)}" if wrong else None
    return Score(not wrong, 1 - len(wrong) / total, reason)


KINDS: dict[str, tuple[Callable[[Any], Any], Callable[[Any, Answer], Score]]] = {
    "completes": (lambda _: None, lambda *_: Score(True)),
    "exact": (_anything, _exact),
    "contains": (_texts, _contains),
    "regex": (_pattern, _regex),
    "fields": (_object, _fields),
    "citations": (_ids, _citations),
}


def deterministic(spec: str) -> Scorer:
    """`KIND` takes what it expects from each case, and `KIND:VALUE` expects that of all."""
    kind, has_value, value = spec.partition(":")
    read, compare = KINDS[kind]
    if has_value:
        try:
            read(value)
        except ValueError as needed:
            raise unusable(f"After `{kind}:` comes {needed}.") from None
    # `expected` is an answer, and so never a list of sources.
    has_fallback = kind != "citations"

    def expectation(case: Case) -> Any:
        own = case.fields.get(kind, case.expected if has_fallback else None)
        try:
            return read(value if has_value else own)
        except ValueError as needed:
            where = f"`{kind}` or `expected`" if has_fallback else f"`{kind}`"
            raise ValueError(f"The scorer {kind} needs {where} to be {needed}.") from None

    async def score(case: Case, answer: Answer) -> Score:
        return compare(expectation(case), answer)

    return Scorer(spec, score, expectation)
