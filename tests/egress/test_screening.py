"""What the data policy finds, and what it leaves alone. Every secret here is made up."""

import json
import re
import uuid
from pathlib import Path
from unittest.mock import Mock

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from backstay.errors import BackstayError
from backstay.shared.ids import new_token
from backstay.shared.release import DataPolicy, FieldRules, Tool
from backstay.shared.screening import Findings, Screen
from backstay.shared.screening.detectors import Detector
from backstay.shared.screening.redaction import Redactor

NOISE = "q7Zp2Lx9Vb4Nc8Rt1Ky6Hw3Md5Gf0Js" * 3
KEY = f"sk-{NOISE[:40]}"
PEM = "-----BEGIN RSA {0}-----\n{1}\n{1}\nAbc=\n-----END RSA {0}-----".format(
    "PRIVATE KEY", NOISE[:64]
)
FOUND = [
    (KEY, "api-key"),
    (f"sk-proj-{NOISE[:20]}_{NOISE[:50]}", "api-key"),
    (PEM, "private-key"),
    (f"AKIA{NOISE[:16].upper()}", "aws-key"),
    (f"LTAI{NOISE[:20]}", "alibaba-key"),
    (f"AKID{NOISE[:32]}", "tencent-key"),
    (f"AIza{NOISE[:35]}", "google-key"),
    (f"ghp_{NOISE[:36]}", "github-token"),
    (f"glpat-{NOISE[:20]}", "gitlab-token"),
    (f"xoxb-1234-{NOISE[:24]}", "slack-token"),
    (f"sk_live_{NOISE[:24]}", "stripe-key"),
    (f"eyJ{NOISE[:20]}.eyJ{NOISE[:30]}.{NOISE[:43]}", "jwt"),
    ("first.last+tag@mail.example.com", "email"),
    ("+44 20 7946 0958", "phone"),
    ("+86 138 0013 8000", "phone"),
    ("13800138000", "phone"),
    ("010-62345678", "phone"),
    ("(415) 555-0132", "phone"),
    ("4111 1111 1111 1111", "card"),
    ("4111111111111111", "card"),
    ("3782 822463 10005", "card"),
    ("6205 5000 0000 0000 004", "card"),
    ("11010519491231002X", "national-id"),
    ("078-05-1120", "national-id"),
]
UNTOUCHED = [
    "The task-force asked for a risk-based, desk-level review of Asia's key secrets.",
    "pip install sk-learn-for-absolute-beginners-2024",
    'api_key = "sk-xxxxxxxxxxxxxxxxxxxxxxxxxxxx"',
    "password = read_password_from_keyring(user)",
    "client_secret = settings.oauth2_client_secret_value",
    "api_key=os.environ['OPENAI_API_KEY']",
    "Authorization: Bearer YOUR_ACCESS_TOKEN_GOES_HERE",
    "postgresql://app:${DB_PASSWORD}@db:5432/app http://localhost:8080/a@b",
    'if line == "-----BEGIN PRIVATE KEY-----": return True',
    f'{{"next_page_token": "{NOISE[:40]}"}}',
    "git@example.com:team/repo.git icon@2x.png react@18.2.0 @decorator",
    "commit 9fceb02d0ae598e95dc970b74767f19372d61af8 at 1735689600000, 2026-01-02 10:11:12",
    "pi is 3.4111111111111111 and 13800138000.5, order 4111111111111112",
    "110105194912310021 has the wrong check digit, and 000-12-3456 was never given out",
    "41111111-4111-1111-1111-111111111111",
    "请在周五之前把报告发给我，共 1200 元。",
]


def rules(action):
    return FieldRules(*[action] * 5)


STRICT = Screen(DataPolicy(personal_data=rules("redact")))


def screened(text, screen=STRICT):
    return screen.text("prompt", text, Findings())


@pytest.mark.parametrize(("value", "name"), FOUND, ids=[name for _, name in FOUND])
@pytest.mark.parametrize("around", ["{}", "Use {}, please.", "号码是{}。", "a\n{}\nb"])
def test_a_value_is_replaced_in_text_and_in_json(value, name, around):
    text, expected = around.format(value), around.format(f"[REDACTED:{name}]")

    assert screened(text) == expected
    assert json.loads(screened(json.dumps({"a": [text]}))) == {"a": [expected]}
    assert json.loads(json.loads(screened(json.dumps([json.dumps([text])])))[0]) == [expected]


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("Authorization: Bearer {}", "bearer-token"),
        ("postgresql://app:{}@db/app", "url-password"),
        ("AWS_SECRET_ACCESS_KEY={}", "secret"),
        ('{{"apiKey": "{}", "n": 1}}', "secret"),
    ],
)
def test_a_secret_is_known_by_what_stands_beside_it(text, name):
    assert screened(text.format(NOISE[:32])) == text.format(f"[REDACTED:{name}]")


@pytest.mark.parametrize("text", ["password:\t{}", "password\t= {}"])
def test_a_tab_before_a_secret_does_not_hide_it_in_json(text):
    given, expected = text.format(NOISE[:32]), text.format("[REDACTED:secret]")

    assert screened(json.dumps([given])) == json.dumps([expected])
    assert screened(json.dumps([json.dumps([given])])) == json.dumps([json.dumps([expected])])


def test_backstays_own_tokens_are_secrets():
    assert screened(new_token()) == "[REDACTED:backstay-token]"


@pytest.mark.parametrize("text", UNTOUCHED)
def test_prose_and_code_come_through(text):
    assert screened(text) == text


def test_a_whole_code_base_comes_through():
    root = Path(__file__).parents[2]
    sources = [*root.glob("session_store/**/*.py"), *root.glob("backstay/shared/**/*.py")]

    assert len(sources) > 50
    assert [each for each in sources if screened(each.read_text()) != each.read_text()] == []


@given(st.uuids() | st.text("0134", min_size=32, max_size=32).map(uuid.UUID))
def test_uuids_come_through(value):
    for text in (str(value), str(value).upper(), f'{{"api_key": "{value}"}}'):
        assert screened(text) == text


def test_personal_data_is_left_alone_unless_chosen():
    assert screened(f"a@example.com {KEY}", Screen()) == "a@example.com [REDACTED:api-key]"


def test_json_keeps_all_but_the_values_found():
    text = f'{{ "card": 4111111111111111,\n "n": 1.50, "k": "\\u0073{KEY[1:]} \\ud800" }}'

    assert screened(text) == (
        '{ "card": "[REDACTED:card]",\n "n": 1.50, "k": "[REDACTED:api-key] \\ud800" }'
    )


def test_a_value_is_found_at_every_place_in_long_json():
    fillers = [True, -1.5, 'a "b"', None, 7] * 40
    for place in range(len(fillers)):
        for value, name in ((KEY, "api-key"), (4111111111111111, "card")):
            before, after = fillers[:place], fillers[place:]
            expected = [*before, f"[REDACTED:{name}]", *after]
            assert screened(json.dumps([*before, value, *after])) == json.dumps(expected)


def test_a_clue_in_long_json_brings_only_its_neighbours_before_the_pattern():
    def values_searched(count):
        pattern = Mock(wraps=re.compile(r"(?P<value>hidden-\d+)"))
        redactor = Redactor([Detector("hidden", "hidden-", pattern)])
        assert "[REDACTED:hidden]" in redactor.redact(json.dumps(["hidden-1", *range(count)]), [])
        return pattern.sub.call_count

    assert values_searched(10_000) == values_searched(100)


_PIECES = st.sampled_from([*dict(FOUND), *'"\\\n:@ ', "password", "://", NOISE[:20]])
_STRINGS = st.lists(_PIECES | st.text(max_size=3), max_size=6).map("".join)
_VALUES = st.recursive(
    _STRINGS | st.integers() | st.sampled_from([4111111111111111, -13800138000, None]),
    lambda inner: st.lists(inner) | st.dictionaries(_STRINGS, inner) | inner.map(json.dumps),
    max_leaves=6,
)


@given(_VALUES, st.booleans())
@example(f"password:\n{NOISE}", True)
@example({"secret": 1.23456789012345e-05}, True)
def test_json_stays_valid(value, ascii_only):
    result = screened(json.dumps([value, KEY], ensure_ascii=ascii_only))

    assert json.loads(result)[1] == "[REDACTED:api-key]"


@pytest.mark.parametrize(
    "unit",
    ["sk-", "eyJ", "a", "a.", "1", "1 ", "+1", "a@", "://a:", "password=", "[", '"\\', PEM[:32]],
)
def test_text_made_to_be_slow_is_got_through(unit):
    """At this size a quadratic pattern would not end within the suite's time limit."""
    every_clue = f"{' , '.join(dict(FOUND))} x://a:b@c password={NOISE} Bearer {NOISE} , {KEY}"
    text = f"{unit * (200_000 // len(unit))} {every_clue}"

    assert screened(text).endswith(" [REDACTED:api-key]")


def test_a_held_secret_never_leaves(monkeypatch):
    monkeypatch.setenv("HELD_KEY", 'plain words, "quoted"\n')
    monkeypatch.setenv("DUMMY_KEY", "ollama")
    screen = Screen(DataPolicy(secrets=rules("allow")), False, frozenset({"HELD_KEY", "DUMMY_KEY"}))
    text = f'ollama xplain words, "quoted"x {KEY}'

    assert screened(text, screen) == f"ollama x[REDACTED:held-secret]x {KEY}"
    assert json.loads(screened(json.dumps(text), screen)) == screened(text, screen)


def test_a_rejection_names_the_rule_and_not_the_value():
    screen = Screen(DataPolicy(secrets=FieldRules("allow", "redact", "reject", "allow", "allow")))
    schema = {"properties": {"key": {"default": KEY}}}
    tool = Tool(key="a.b", kind="query", description=KEY, parameters=schema, permission="a.b")

    for _ in range(2):  # The second time, the result is a remembered one.
        findings = Findings()
        assert screen.repeated("instructions", KEY, findings) == KEY
        findings.raise_if_refused()
        assert KEY not in repr(screen.tool(tool, findings))
        assert findings.redactions == 2
        with pytest.raises(BackstayError, match=r"secrets in tool_definitions, .*: api-key\.$"):
            findings.raise_if_refused()


def test_each_of_a_webhooks_two_secrets_is_held_back(monkeypatch):
    monkeypatch.setenv("ROTATING_SECRET", "the-older-secret the-newer-secret")
    screen = Screen(key_variables=frozenset(["ROTATING_SECRET"]))

    assert screen.text("prompt", "Try the-newer-secret.", Findings()) == (
        "Try [REDACTED:held-secret]."
    )
