"""Someone who follows the manual, in a folder and a shell of their own."""

import ast
import asyncio
import inspect
import json
import os
import shlex
import subprocess
import sys
from contextlib import chdir
from pathlib import Path

from backstay.local.programs import node_bin, postgres_bin
from tests.manual.pages import Block
from tests.support.mesh import BACKSTAY, clean_environment

GATEWAY = "http://127.0.0.1:8080"
STRICT = ["bash", "-aeu", "-o", "pipefail", "-c"]


class Reader:
    """With a mesh, that is the one in `.backstay`, and stands in for the pages' address."""

    def __init__(self, folder, mesh=None):
        self.folder, self.url = folder, mesh and mesh.url
        programs = folder / ".venv/bin"
        self.write(".venv/bin/activate", "")
        # The pages' port may be somebody else's.
        command = f'[ "$1" = serve ] && set -- "$@" --port 0\nexec {shlex.join(BACKSTAY)} "$@"'
        self.write(".venv/bin/backstay", f"#!/bin/sh\n{command}").chmod(0o755)
        self.write(".curlrc", "fail-with-body\nnoproxy = *\n")
        path = programs, Path(sys.executable).parent, postgres_bin(), node_bin(), os.environ["PATH"]
        self.variables = clean_environment(PATH=os.pathsep.join(map(str, path)), CURL_HOME=folder)
        if mesh:
            (folder / ".backstay").symlink_to(mesh.data_dir)
            token = mesh.admin.token
            self.variables |= {"URL": self.url, "TOKEN": token}
            self.variables["AUTH"] = f"Authorization: Bearer {token}"

    def write(self, name, content):
        (file := self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content if isinstance(content, bytes) else content.encode())
        return file

    def shell(self, *parts, **variables):
        """All that they print. Each command has to succeed, and variables stay for the next."""
        lines = [line for p in parts for line in (p.commands if isinstance(p, Block) else [p])]
        done = subprocess.run(
            [*STRICT, self._here("\n".join([*lines, f"env -0 > '{self.folder}/.variables'"]))],
            env=self.variables | variables,
            cwd=self.folder,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=200,
        )
        assert done.returncode == 0, done.stdout + done.stderr
        pairs = (self.folder / ".variables").read_text().split("\0")[:-1]
        self.variables = dict(pair.split("=", 1) for pair in pairs)
        return done.stdout

    def answers(self, *parts, **variables):
        """The JSON values that they print, one after another."""
        text, values = self.shell(*parts, **variables), []
        while text := text.lstrip():
            value, end = json.JSONDecoder().raw_decode(text)
            values, text = [*values, value], text[end:]
        return values

    def python(self, example, **names):
        """Its names, once it has run."""
        code = compile(
            self._here(example.text), str(example), "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
        )
        with chdir(self.folder):
            if inspect.iscoroutine(running := eval(code, names)):
                asyncio.run(running)
        return names

    def _here(self, text):
        return text.replace(GATEWAY, self.url) if self.url else text
