from contextlib import ExitStack

import pytest

from tests.console.browsing import check_accessibility, signed_in
from tests.support.browser import chromium


@pytest.fixture(scope="module")
def browser():
    """Playwright's loop holds the thread meanwhile, so these modules have no async test."""
    with chromium() as browser:
        yield browser


@pytest.fixture
def console(browser):
    """`console(api, "/runs")` is a page that is signed in as that actor.

    After the test it must have logged no error, and axe must find nothing serious in it.
    """
    with ExitStack() as stack:
        pages = []

        def open_page(api, path="", **options):
            pages.append(stack.enter_context(signed_in(browser, api, path, **options)))
            return pages[-1]

        yield open_page
        for page in pages:
            check_accessibility(page)
