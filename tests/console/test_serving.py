"""The console's files, and the command that gives a link to it."""

import re
import subprocess

import pytest

from tests.console.browsing import build
from tests.support.api import Api, refusal
from tests.support.mesh import BACKSTAY


@pytest.fixture(autouse=True)
def built():
    build()


def test_any_address_gives_the_page_under_its_policy(member):
    page = member.get("/console/runs/anything")

    assert page.text == member.get("/", follow_redirects=True).text
    assert page.headers["cache-control"] == "no-cache"
    assert "default-src 'none'" in page.headers["content-security-policy"]
    assert "unsafe" not in page.headers["content-security-policy"]
    assert all(
        url.startswith("/console/") for url in re.findall(r'(?:src|href)="(.*?)"', page.text)
    )


def test_assets_are_compressed_and_kept(member):
    script = member.get(re.findall(r'src="(.*?)"', member.get("/console/").text)[0])

    assert script.headers["content-encoding"] == "gzip"
    assert "immutable" in script.headers["cache-control"]
    assert refusal(member.get("/console/assets/gone.js")) == (404, "NOT_FOUND")
    assert "import" not in member.get("/console/assets/%2e%2e/%2e%2e/files.py").text


@pytest.mark.slow
def test_the_command_prints_a_link(mesh):
    command = [*BACKSTAY, "console", "--data-dir", mesh.data_dir]
    link = subprocess.check_output(command, env=mesh.environment, text=True).strip()

    address, _, token = link.partition("#link=")
    assert address == f"{mesh.url}/console/"
    with Api(mesh.url, token, "admin") as api:
        assert api.post("/console/cookie").is_success
    assert token not in mesh.log.read_text()
