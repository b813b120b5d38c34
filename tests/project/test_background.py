import json

import pytest

from backstay.shared.project import provider_key_variables
from tests.project.conftest import CONFIG

SECRET = "whsec_" + "A" * 44
USUAL = {
    "schedules": {
        "cron": "0 2 * * *",
        "operation": "shop.chat",
        "actor": "a",
        "input": {"message": "Go."},
    },
    "webhooks": {"url": "http://localhost:9/hooks", "secret": "${HOOK}"},
}


def declaring(project, section, **fields):
    lines = [
        f"    {name}: {json.dumps(value)}\n"
        for name, value in (fields | USUAL[section] | fields).items()
    ]
    project.config(f"{section}:\n  one:\n{''.join(lines)}{CONFIG}")
    return project.shop("shop.operation('chat', route='fast')")


@pytest.mark.parametrize(
    ("section", "field", "value", "expected"),
    [
        ("schedules", "cron", "61 * * * *", "is not a cron expression: bad minute."),
        ("schedules", "cron", "0 0 31 2 *", "is not a cron expression: bad day-of-month."),
        ("schedules", "cron", "daily", "wrong number of fields."),
        ("schedules", "timezone", "Europe/Berln", "Did you mean `Europe/Berlin`?"),
        ("schedules", "operation", "shop.chad", "There is no operation `shop.chad`."),
        ("schedules", "input", {"massage": "Go."}, "The input does not fit shop.chat"),
        ("schedules", "overlap", "queue", "Write one of skip, allow."),
        ("webhooks", "secret", SECRET, "`secret` is not exactly one variable."),
        ("webhooks", "secret", "${UNSET}", "UNSET is not set"),
        ("webhooks", "url", "https://example.com/", "The host of `url` is not on the allowlist."),
        ("webhooks", "url", "http://localhost/${HOOK}", "would be stored with the release."),
        ("webhooks", "url", "ftp://localhost/", "is not an http(s) URL."),
        ("webhooks", "events", ["run.started"], "Write one of run.completed,"),
    ],
)
def test_a_mistake_is_named_with_its_line(project, section, field, value, expected):
    problem = declaring(project, section, **{field: value}).problem({"HOOK": SECRET})

    assert problem.startswith("backstay.yaml:3: ")
    assert expected in problem
    assert SECRET not in problem


def test_a_secret_is_kept_like_a_provider_key(project):
    release = declaring(project, "webhooks").release({"HOOK": SECRET})

    assert release == project.release(require_keys=False)
    assert provider_key_variables(project.path) == {"HOOK"}
