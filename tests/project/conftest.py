import re
import textwrap

import pytest

from backstay.shared.project import ProjectError, compose

CONFIG = """\
deployments:
  main:
    endpoint: http://127.0.0.1:8000/v1
    model: small
routes:
  fast: [main]
roles:
  reviewer: []
"""

# One line, so that a test's own code starts on line 2.
HEADER = "from backstay import Approval, Module, ToolContext, ToolError; shop = Module('shop')\n"


class Folder:
    """A project on disk, under a path with a space in it."""

    def __init__(self, path):
        self.path = path
        self.config(CONFIG)

    def write(self, name, content):
        file = self.path / name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content if isinstance(content, bytes) else dedent(content).encode())
        return self

    def config(self, content):
        return self.write("backstay.yaml", content)

    def deployment(self, *lines):
        """A configuration whose one deployment has these lines, from line 3."""
        return self.config("deployments:\n  main:\n" + "".join(f"    {line}\n" for line in lines))

    def shop(self, code):
        return self.write("modules/shop.py", HEADER + dedent(code))

    def compose(self, environ=None, **options):
        return compose(self.path, environ or {}, **options)

    def release(self, environ=None, **options):
        return self.compose(environ, **options).release

    def problems(self, environ=None, **options):
        with pytest.raises(ProjectError) as raised:
            self.compose(environ, **options)
        lines = str(raised.value).replace(f"{self.path}/", "").splitlines()
        for line in lines:
            assert re.fullmatch(r"[^:]+:\d+: .+[.?] .+", line), line
        return lines

    def problem(self, environ=None, **options):
        (only,) = self.problems(environ, **options)
        return only


def dedent(text):
    return textwrap.dedent(text).removeprefix("\n")


@pytest.fixture
def project(tmp_path):
    return Folder(tmp_path / "my project")
