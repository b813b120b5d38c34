import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from backstay.local.child import free_port, spawn, stop
from backstay.local.programs import mosquitto_bin
from tests.support.waiting import eventually

EXAMPLE = Path(__file__).parents[2] / "examples" / "plant"


class Line:
    """The simulator and its panel. It can be started again, on the same ports."""

    def __init__(self, home):
        self.ports = {f"{name}_PORT": str(free_port()) for name in ("HEATER", "DRIVE", "GAUGE")}
        self._log = home / "line.log"
        self._environment = self.ports | {"HOME": str(home), "PATH": str(mosquitto_bin())}

    def start(self):
        with self._log.open("wb") as log:
            self.process = spawn(
                [sys.executable, EXAMPLE / "simulator.py"],
                env=self._environment,
                death_signal=signal.SIGTERM,
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
            )

    def wait_until_running(self):
        eventually(lambda: "The line is running" in self._printed(), seconds=120)

    def stop(self):
        stop(self.process, seconds=30)
        self.process.stdin.close()
        assert self.process.returncode == 0, self._log.read_text()

    def type(self, *commands):
        for command in commands:
            self._type(command)

    def writes(self):
        """All that reached a device, taken or not."""
        return re.findall(r"The (\w+ was sent [\d.]+)\.", self._printed())

    def _type(self, command):
        before = self._printed().count("Done: ")
        self.process.stdin.write(f"{command}\n".encode())
        self.process.stdin.flush()
        eventually(lambda: self._printed().count("Done: ") > before)

    def _printed(self):
        assert self.process.poll() is None, self._log.read_text()
        return self._log.read_text()


@pytest.fixture(scope="module")
def line(tmp_path_factory):
    line = Line(tmp_path_factory.mktemp("line"))
    line.start()
    yield line
    line.stop()


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    """A copy, as a user would make it. It gets the journal."""
    local = shutil.ignore_patterns(".*", "journal.db*")
    return shutil.copytree(EXAMPLE, tmp_path_factory.mktemp("plant") / "plant", ignore=local)


@pytest.fixture(scope="module")
def plant(new_mesh, project, line):
    with new_mesh(project, **line.ports) as mesh:
        line.wait_until_running()
        yield mesh
