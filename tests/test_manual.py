"""The manual's reference pages, against the code."""

import re
from dataclasses import fields

import pytest

from backstay.errors import Code
from backstay.shared import metrics
from backstay.shared.settings import SETTINGS_BY_SERVICE, variable_of
from tests.manual.pages import PAGES, ROOT


def quoted_in(page):
    return set(re.findall(r"`([^`\n]+)`", (ROOT / "docs" / page).read_text()))


def test_every_setting_is_listed():
    settings = {each.name for kind in SETTINGS_BY_SERVICE.values() for each in fields(kind)}

    assert set(map(variable_of, settings)) <= quoted_in("settings.md")


def test_every_code_that_a_caller_can_get_is_listed():
    assert set(Code) - quoted_in("errors.md") == {
        Code.LEASE_LOST,
        Code.BUDGET_RESERVED,
        Code.DIRECTORY_STALE,
        Code.STEERED,
    }


def test_every_metric_is_listed():
    listed = {f"backstay_{name}".removesuffix("_total") for name in quoted_in("monitoring.md")}
    defined = [each for each in vars(metrics).values() if type(each).__name__ in vars(metrics)]

    assert len(defined) > 10
    assert {each.describe()[0].name for each in defined} <= listed


def test_the_readme_lists_every_page():
    listed = set(re.findall(r"\(docs/([\w-]+\.md)\)", PAGES[0].read_text()))

    assert listed == {page.name for page in PAGES[1:]}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.+)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
