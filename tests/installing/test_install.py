"""Backstay installed as a user installs it: with no extra, no pin and no checkout in reach."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from playwright.sync_api import expect
from uv import find_uv_bin

from backstay.local import programs
from backstay.local.encoders import default_embedding
from tests.support.browser import chromium, new_page
from tests.support.mesh import Mesh, clean_environment
from tests.support.runs import tool_results
from tests.support.scripted_model import calls, says

ROOT = Path(__file__).parents[2]
PYTHONS = ("3.11", "3.13")
OWN_PYTHON = "{}.{}".format(*sys.version_info)


def users_environment():
    """Less all that leads to the checkout or to the virtualenv that runs the tests."""
    own = ("PYTHON", "VIRTUAL_ENV", "HATCH_", "BACKSTAY_RUNTIMES")
    kept = {name: value for name, value in clean_environment().items() if not name.startswith(own)}
    return kept | {"PATH": os.defpath}


def run(*command, **options):
    done = subprocess.run(
        command, env=users_environment(), capture_output=True, text=True, check=False, **options
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    folder = tmp_path / "Zoë's 文档"
    folder.mkdir()
    monkeypatch.chdir(folder)
    return folder


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    run(find_uv_bin(), "build", "--wheel", "--python", sys.executable, "--out-dir", folder, ROOT)
    (built,) = folder.glob("*.whl")
    return built


@pytest.fixture(scope="module")
def git_url(tmp_path_factory):
    """A repository of the checkout as it is now, without what git ignores, such as the console."""
    folder = tmp_path_factory.mktemp("repository")
    listed = run("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=ROOT)
    for name in listed.split("\0"):
        if (ROOT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name)
    git = ["git", "-C", folder, "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    run(*git, "init")
    run(*git, "add", "--all")
    run(*git, "commit", "--no-gpg-sign", "--no-verify", "--message", "The checkout")
    return f"git+{folder.as_uri()}"


def installed_by_pip(home, version, requirement):
    python = programs.install(f"python{version}", f"python={version}") / "python"
    run(python, "-m", "venv", home / "venv")
    run(home / "venv/bin/python", "-m", "pip", "install", "--no-compile", requirement)
    assert run(home / "venv/bin/python", "--version").startswith(f"Python {version}.")
    return home / "venv/bin"


def assert_works(scripts, home, model):
    backstay = scripts / "backstay"
    imported = run(scripts / "python", "-P", Path(__file__).with_name("importing.py")).split()
    assert "gateway/app.py" in imported
    run(backstay, "init", "my agents")
    script = model.script(calls(("shop__order_status", {"order_id": "A-1001"})), says("Friday."))
    default_embedding()  # A mesh would start without it.
    mesh = Mesh(home, "my agents", program=[backstay])
    mesh.environment = users_environment() | {"MODEL_URL": model.url}

    with mesh, chromium() as browser:
        page = new_page(browser)
        page.goto(run(backstay, "console", "--data-dir", mesh.data_dir).strip())
        page.get_by_role("textbox", name="Message").fill(script.tag)
        page.keyboard.press("Enter")
        answer = page.get_by_role("article", name="Assistant")
        expect(answer).to_contain_text("Friday.", timeout=120_000)

    assert "desk lamp" in tool_results(script.requests[1])[0]
    assert [record for record in mesh.log_records() if record["level"] == "error"] == []


def test_the_wheel(wheel, home, model):
    run(find_uv_bin(), "venv", "--python", sys.executable, "venv")
    run(find_uv_bin(), "pip", "install", "--python", home / "venv/bin/python", wheel)

    assert_works(home / "venv/bin", home, model)


@pytest.mark.slow
@pytest.mark.timeout(1200)
@pytest.mark.parametrize("version", [each for each in PYTHONS if each != OWN_PYTHON])
def test_the_wheel_on_another_python(wheel, version, home, model):
    assert_works(installed_by_pip(home, version, wheel), home, model)


@pytest.mark.slow
@pytest.mark.timeout(1200)
@pytest.mark.parametrize("version", PYTHONS)
def test_a_git_url(git_url, version, home, model):
    assert_works(installed_by_pip(home, version, git_url), home, model)
