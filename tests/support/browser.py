"""A real Chromium, and pages on loopback for it to open.

    with serving(folder) as origin, chromium() as browser:
        page = new_page(browser)
        page.goto(f"{origin}/index.html")

Playwright runs an event loop in the thread that uses it, so keep the block within one plain test.
"""

import os
import shutil
import subprocess
import threading
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

from filelock import FileLock
from playwright.sync_api import sync_playwright

from backstay.local.programs import cache_dir

_SETTING = "BACKSTAY_TEST_CHROMIUM"
_NAMES = ("chromium", "chromium-browser", "google-chrome")
_FLAGS = (
    *("--disable-gpu", "--disable-quic"),
    # Whatever a page or the browser itself wants, only loopback has an address.
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost",
)


def chromium_path():
    """The one in the setting or on PATH. A Debian machine that has none gets it from apt."""
    if not _found():
        assert shutil.which("apt-get"), f"Put Chromium on PATH, or name it in {_SETTING}."
        cache_dir().mkdir(parents=True, exist_ok=True)
        with FileLock(cache_dir() / "chromium.lock"):
            if not _found():
                _apt("update")
                _apt("install", "--yes", "--no-install-recommends", "chromium")
    return _found()


@contextmanager
def chromium(*flags):
    path = chromium_path()
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=path, args=[*_FLAGS, *flags]) as browser,
    ):
        yield browser


def new_page(browser, **options):
    """With its own cookies and storage, and deadlines that suit a busy machine."""
    page = browser.new_page(**options)
    page.set_default_timeout(120_000)
    return page


@contextmanager
def serving(folder):
    """The origin at which a folder's files are served."""
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(_Files, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


class _Files(SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass


def _found():
    return os.environ.get(_SETTING) or next(filter(None, map(shutil.which, _NAMES)), None)


def _apt(*arguments):
    command = ["apt-get", "-o", "DPkg::Lock::Timeout=120", *arguments]
    done = subprocess.run(
        command,
        env=os.environ | {"DEBIAN_FRONTEND": "noninteractive"},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, f"Install Chromium, or name it in {_SETTING}.\n{done.stderr}"
