"""The test's end of the tools in `project/modules/probe.py`."""

import uuid

from tests.support.waiting import eventually


class Probe:
    """A tool that is given `key` notes what happens to it, and waits until it is let go."""

    def __init__(self, directory, *, held=True):
        self.key = uuid.uuid4().hex
        self.arguments = {"key": self.key}
        self._notes = directory / f"{self.key}.notes"
        self._gate = directory / f"{self.key}.go"
        self._notes.touch()
        if not held:
            self.let_go()

    def notes(self):
        """Each is `started`, `finished` or `stopped`."""
        return self._notes.read_text().split()

    def wait_for(self, *notes):
        eventually(lambda: self.notes() == list(notes))

    def let_go(self):
        self._gate.touch()
