import os
import shutil
import textwrap
from pathlib import Path

import pytest

from tests.support.api import answer
from tests.support.mesh import PROJECT
from tests.support.waiting import eventually


class Served:
    """A mesh, and the project that it follows."""

    def __init__(self, mesh, path):
        self.mesh = mesh
        self.path = path
        self.admin = mesh.admin

    def status(self):
        return answer(self.admin.get("/api/admin/project"))

    def current(self):
        return self.status()["releaseDigest"]

    def activate(self, digest):
        return answer(self.admin.post(f"/api/admin/releases/{digest}/activate"))

    def write(self, files):
        for name, text in files.items():
            file = self.path / name
            file.parent.mkdir(exist_ok=True)
            file.write_text(textwrap.dedent(text))

    def edit(self, files):
        """Write them, and give the status once every tool host has read them."""
        before = {host["readAt"] for host in self.status()["toolHosts"]}
        self.write(files)

        def status_once_read():
            status = self.status()
            return before.isdisjoint(host["readAt"] for host in status["toolHosts"]) and status

        return eventually(status_once_read, seconds=90)

    def deploy(self, files):
        status = self.edit(files)
        assert status["problems"] == []
        return status["releaseDigest"]


@pytest.fixture(scope="package")
def new_project(tmp_path_factory):
    def new():
        path = tmp_path_factory.mktemp("served") / "project"
        shutil.copytree(PROJECT, path)
        shutil.copy(Path(__file__).with_name("desk.py"), path / "modules")
        return path

    return new


@pytest.fixture(scope="package")
def served(new_mesh, new_project):
    """Each test writes the whole of `modules/shop.py`, so none depends on the one before."""
    path = new_project()
    variables = {"BACKSTAY_RELOAD_SECONDS": 0.05, "LATE_KEY": os.urandom(8).hex()}
    with new_mesh(path, **variables) as mesh:
        yield Served(mesh, path)
