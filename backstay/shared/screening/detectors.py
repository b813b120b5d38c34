"""What secrets and personal data look like.

Every pattern runs in linear time: a repeat is bounded, or else it is possessive and can start only
where a run of its characters starts. None takes a quote or half an escape, so JSON stays whole.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass
from datetime import date

from backstay.shared.ids import is_id


@dataclass(frozen=True, slots=True, eq=False)
class Detector:
    """The group `value` is what is replaced. The pattern runs only on text that has the clue."""

    name: str
    clue: str  # For RE2, which has no lookaround: it matches wherever the pattern might.
    pattern: re.Pattern[str]
    confirm: Callable[[str], bool] = bool


# A line break written as an escape ends in a letter, and still separates words.
_ESCAPE = r"(?<=\\[nrt])"
_WORD_START = rf"(?:(?<![\w-])|{_ESCAPE})"
# Not within a word, a decimal fraction or a UUID.
_NUMBER_START = rf"(?=[\d(+])(?:(?<![\w+])|{_ESCAPE})(?<!\d\.)(?<![0-9a-fA-F]{{4}}-)"
_NUMBER_END = r"(?!\w|\.\d|-[0-9a-fA-F]{4})"


def _detector(
    name: str, clue: str, pattern: str, confirm: Callable[[str], bool] = bool
) -> Detector:
    return Detector(name, clue, re.compile(pattern, re.ASCII), confirm)


def _token(name: str, shape: str, confirm: Callable[[str], bool] = bool) -> Detector:
    possessive = shape.replace(",}", ",}+")
    return _detector(name, shape, rf"{_WORD_START}(?P<value>{possessive})", confirm)


def _number(name: str, shape: str, confirm: Callable[[str], bool] = bool) -> Detector:
    return _detector(name, shape, rf"{_NUMBER_START}(?P<value>{shape}){_NUMBER_END}", confirm)


def _is_random(value: str) -> bool:
    """Unlike `sk-learn-for-beginners-2024`, `YOUR_API_KEY_GOES_HERE` or `sk-xxxxxxxx...`."""
    if is_id(value.lower()) or not value.strip("0123456789.eE+-"):
        return False
    parts = re.split(r"[-_./]", value)
    return any(
        len(part) >= 8
        and len(set(part)) > 4
        and (re.search(r"\d[A-Za-z]", part) or len(re.findall("[a-z][A-Z]", part)) > 3)
        for part in parts
    )


def _is_password(value: str) -> bool:
    is_variable = value[0] in "$<{[%*" and (value[0] in "$*" or value[-1] in ">}]s")
    return not is_variable and value.lower() not in ("pass", "password", "pwd", "secret")


def _is_social_security_number(value: str) -> bool:
    area, group, serial = map(int, value.split("-"))
    return 0 < area < 900 and area != 666 and group > 0 and serial > 0


def _passes_luhn(value: str) -> bool:
    figures = [int(each) for each in reversed(value) if each.isdigit()]
    doubled = (sum(divmod(2 * each, 10)) for each in figures[1::2])
    return (sum(figures[::2]) + sum(doubled)) % 10 == 0


def _is_resident_id(value: str) -> bool:
    """GB 11643: a date of birth, and a check character modulo 11."""
    try:
        date.fromisoformat(value[6:14])
    except ValueError:
        return False
    figures = [10 if each in "xX" else int(each) for each in reversed(value)]
    return sum(each << place for place, each in enumerate(figures)) % 11 == 1


def _is_mailbox(value: str) -> bool:
    """Unlike `git@example.com:repository` and `icon@2x.png`."""
    return not (value.startswith("git@") or re.search(r"@\dx\.[a-z]+$", value))


_BREAK = r"(?:\s|\\{1,4}[nr]){1,200}+"
_BASE64 = r"(?:[A-Za-z0-9+/=]|\\/)"
_PRIVATE_KEY = (
    r"(?P<value>-----BEGIN [A-Z ]{0,20}PRIVATE KEY(?: BLOCK)?-----"
    rf"""(?:{_BREAK}[A-Za-z-]{{1,20}}: [^\r\n\\"]{{1,100}}+){{0,4}}+"""
    rf"(?:(?:{_BREAK})?+{_BASE64}{{24,}}+)++"
    rf"(?:(?:{_BREAK}{_BASE64}{{1,23}}+){{0,2}}+(?:{_BREAK})?+-----END [A-Z ]{{1,40}}+-----)?)"
)

# Plain `token` is left out, since tools page by it.
_SECRET_NAME = r"(?i:(?:api|secret|access)[_-]?key|secret|password|(?:access|auth|refresh)_token)"
_QUOTE = r"""(?:\\{0,7}["'])?"""
_GAP = r"(?:[ \t]|\\{1,4}t){0,8}"  # In JSON, the clue meets a tab as an escape.
_IS = rf"{_QUOTE}{_GAP}[:=]{_GAP}{_QUOTE}"
# The one pattern that reaches from one string of JSON into the next.
ASSIGNED_SECRET = _detector(
    "secret",
    rf"{_SECRET_NAME}{_IS}[\w+/.-]{{16}}",
    rf"{_SECRET_NAME}{_IS}(?P<value>[\w+/.-]{{16,512}}+={{0,2}}+)(?![\w(\[])",
    _is_random,
)

SECRETS = (
    _detector("private-key", "PRIVATE KEY( BLOCK)?-----", _PRIVATE_KEY),
    _token("api-key", r"sk-[\w-]{20,}", _is_random),
    _token("backstay-token", r"bs[tb]_[\w-]{43,}"),
    _token("aws-key", r"A[KS]IA[A-Z0-9]{16}\b"),
    _token("alibaba-key", r"LTAI[A-Za-z0-9]{12,20}\b"),
    _token("tencent-key", r"AKID[A-Za-z0-9]{32}\b"),
    _token("google-key", r"AIza[\w-]{35,}"),
    _token("github-token", r"gh[pousr]_[A-Za-z0-9]{36,}|github_pat_\w{60,}"),
    _token("gitlab-token", r"glpat-[\w-]{20,}"),
    _token("slack-token", r"xox[abeprs]-\d[\w-]{20,}"),
    _token("stripe-key", r"[rs]k_live_[A-Za-z0-9]{20,}"),
    _token("jwt", r"eyJ[\w-]{8,}\.eyJ[\w-]{4,}\.[\w-]{16,}"),
    _detector(
        "bearer-token",
        r"[Bb]earer [\w.~+/-]{20}",
        r"[Bb]earer (?P<value>[\w.~+/-]{20,}+=*+)",
        _is_random,
    ),
    _detector(
        "url-password",
        r"://[^\s/:@]*:[^\s/@]+@",
        r"""://[^\s/:@"\\]{0,128}+:(?P<value>[^\s/@"\\]{1,256}+)@""",
        _is_password,
    ),
    ASSIGNED_SECRET,
)

PERSONAL_DATA = (
    _detector(
        "email",
        r"[\w.+%-]@[A-Za-z0-9-]+\.",
        rf"(?:(?<![\w.+%\\-])|{_ESCAPE})"
        r"(?P<value>[\w.+%-]{1,64}+@(?:[A-Za-z0-9-]{1,63}+\.){1,8}[A-Za-z]{2,24}+)(?![\w(])",
        _is_mailbox,
    ),
    _number("national-id", r"[1-8]\d{16}[\dxX]", _is_resident_id),
    _number("national-id", r"\d{3}-\d\d-\d{4}", _is_social_security_number),
    # Each grouping is tried by itself, so that a number after a card cannot hide it.
    _number("card", r"62\d\d(?:[ -]\d{4}){3}[ -]\d{3}", _passes_luhn),
    _number("card", r"(?:[3-6]\d|2[2-7])\d\d(?:\d{10,15}|(?:[ -]\d{4}){3})", _passes_luhn),
    _number("card", r"3\d{3}[ -]\d{6}[ -]\d{4,5}", _passes_luhn),
    _number(
        "phone",
        r"\+[1-9](?:[ -]?\(?\d\)?){8,14}"  # International
        r"|(?:86[ -]?)?1[3-9]\d(?:\d{8}|[ -]\d{4}[ -]\d{4})|0\d{2,3}-[2-9]\d{6,7}"  # China
        r"|(?:\([2-9]\d\d\) ?|[2-9]\d\d-)[2-9]\d\d-\d{4}",  # North America
    ),
)
