import pytest

from backstay import OutcomeUnknown
from backstay.errors import Code
from backstay.shared.release import Tool
from tool_host.execution import as_failure


@pytest.mark.parametrize(
    ("kind", "idempotent", "started", "code"),
    [
        ("command", False, True, Code.TOOL_OUTCOME_UNKNOWN),
        ("command", False, False, Code.TOOL_FAILED),
        ("command", True, True, Code.TOOL_FAILED),
        ("query", True, True, Code.TOOL_FAILED),
    ],
)
def test_only_what_cannot_be_repeated_waits_for_a_person(kind, idempotent, started, code):
    tool = Tool(
        key="a.b", kind=kind, description="", parameters={}, permission="a.b", idempotent=idempotent
    )

    result = as_failure(tool, OutcomeUnknown("No answer."), "run", started=started)

    assert (result.error_code, result.text) == (code, "No answer.")
