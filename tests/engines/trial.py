"""A mesh that has some engines, and the short ways in which tests use them."""

import os
import uuid
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from glob import glob
from pathlib import Path

from backstay.shared.engines import ENGINES
from tests.engines.model import EngineModel
from tests.support.api import Api, answer
from tests.support.mesh import Mesh
from tests.support.work_items import decide

PROJECT = Path(__file__).with_name("project")
PROVIDER_KEY = "the-provider-key-that-no-engine-holds"


@dataclass
class Trial:
    mesh: Mesh
    model: EngineModel
    member: Api
    reviewer: Api
    engine: str = ""

    def can(self, capability):
        return capability in ENGINES[self.engine].capabilities

    def start(self, *replies, after=None, message="Please see to", operation=None):
        """A run whose model has these replies. It is the turn `after` a run, if one is given."""
        script = self.model.script(*replies)
        run = self.tell(f"{message} {script.tag}", operation, after=after)
        run.script = script
        return run

    def tell(self, message, operation=None, *, after=None):
        session = {"sessionId": after.session_id} if after else {}
        return self.member.start(message, f"desk.{operation or self.engine}", **session)

    def finish(self, run, outcome=None):
        """Its events, once it has completed. Each approval gets `outcome`."""
        events = []
        with run.stream() as stream:
            for event in stream:
                events.append(event)
                if event["type"] == "approval.required":
                    assert outcome, "An approval was asked for."
                    answer(decide(self.reviewer, event, outcome))
        assert events[-1]["type"] == "run.completed", events[-1]
        return events

    def files(self, name):
        """Those of that name in any of this mesh's workspaces."""
        return list(self.folder().glob(f"*/workspace/{name}"))

    def folder(self):
        """The agent server keeps it open, for its lock."""
        opened = Path(f"/proc/{self.mesh.pid('agent-server')}/fd").iterdir()
        names = (os.path.realpath(each) for each in opened)
        return Path(next(name for name in names if "/backstay-engines-" in name))

    def sandboxes(self, replica=0):
        """For each, the ids of all its processes."""
        children = _children(self.mesh.pid("agent-server", replica))
        return {
            pid: process_tree(pid) for pid in children if _read(f"/proc/{pid}/comm") == "bwrap\n"
        }


@contextmanager
def new_trial(directory, folders, project=PROJECT, **variables):
    with (
        EngineModel() as model,
        Mesh(
            directory,
            project,
            MODEL_URL=model.url,
            MODEL_API_KEY=PROVIDER_KEY,
            BACKSTAY_ENGINE_PATH=os.pathsep.join(map(str, folders)),
            BACKSTAY_EMBEDDINGS="false",
            **variables,
        ) as mesh,
        mesh.admin.new_actor("member") as member,
        mesh.admin.new_actor("reviewer") as reviewer,
    ):
        member.timeout = 120
        yield Trial(mesh, model, member, reviewer)
    assert [record for record in mesh.log_records() if record["level"] == "error"] == []


def output(run):
    result = run.result()
    assert "output" in result, result
    return result["output"]["text"]


def failure(run):
    return run.events()[-1]["error"]["code"]


def steer(run, message):
    headers = {"Idempotency-Key": uuid.uuid4().hex}
    return answer(run.api.post(f"{run.path}/steer", json={"message": message}, headers=headers))


def are_gone(pids):
    return not any(Path(f"/proc/{pid}/cwd").exists() for pid in pids)


def _read(path):
    """Empty once the process has ended."""
    with suppress(OSError):
        return Path(path).read_text()
    return ""


def _children(pid):
    listings = glob(f"/proc/{pid}/task/*/children")  # noqa: PTH207
    return [int(child) for listing in listings for child in _read(listing).split()]


def process_tree(pid):
    return [pid, *(each for child in _children(pid) for each in process_tree(child))]
