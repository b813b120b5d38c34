"""The console in a real browser, as one actor."""

import subprocess
import sys
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from playwright.sync_api import expect

from tests.support.api import answer
from tests.support.browser import new_page
from tests.support.npm import node_modules

ROOT = Path(__file__).parents[2]
SHOP = Path(__file__).with_name("project")
PHONE = {"width": 390, "height": 800}

expect.set_options(timeout=60_000)


@cache
def build():
    subprocess.run([sys.executable, ROOT / "scripts" / "build-web"], check=True)


@cache
def _axe():
    return (node_modules("axe-core@4.14.1") / "axe-core" / "axe.min.js").read_text()


def check_accessibility(page):
    """Fails on what axe finds serious, in what the page shows now."""
    expect(page.locator("[aria-busy=true]")).to_have_count(0)
    if not page.evaluate("'axe' in window"):
        page.evaluate(_axe())
    found = page.evaluate("axe.run({resultTypes: ['violations'], preload: false})")["violations"]
    serious = [
        (each["id"], [(node["html"], node["failureSummary"]) for node in each["nodes"]])
        for each in found
        if each["impact"] in ("serious", "critical")
    ]
    assert serious == []


def link_for(api, path=""):
    token = answer(api.post("/api/agent/sign-in-links"), 201)["token"]
    return f"{str(api.base_url).rstrip('/')}/console/{path.lstrip('/')}#link={token}"


@contextmanager
def watched_page(browser, *, expected=(), **options):
    """Fails at its end on any console error, but for those that hold an `expected` text."""
    build()
    page, errors = (
        new_page(browser, **{"reduced_motion": "reduce", "locale": "en-US"} | options),
        [],
    )
    page.on("pageerror", lambda error: errors.append(str(error)))
    page.on("console", lambda said: said.type == "error" and errors.append(said.text))
    with page:
        yield page
    assert [error for error in errors if not any(text in error for text in expected)] == []


@contextmanager
def signed_in(browser, api, path="", **options):
    with watched_page(
        browser, base_url=f"{str(api.base_url).rstrip('/')}/console/", **options
    ) as page:
        page.goto(link_for(api, path))
        expect(page.locator("#content")).to_be_visible()
        yield page
