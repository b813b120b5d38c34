"""What every engine has to do. `SCENARIOS` says which capability each one shows, if any."""

import threading
import uuid

from backstay.shared.engines import ENGINES
from tests.engines.model import ASIDE, Call, Say
from tests.engines.trial import PROVIDER_KEY, are_gone, output
from tests.engines.trial import steer as send_steer
from tests.support.api import text_of
from tests.support.waiting import eventually

RETOLD = "The conversation so far"
_SHELLS = ("bash", "shell", "run_shell_command", "exec_command", "terminal")
_WRITERS = ("write", "write_file", "create")
_READERS = ("view", "read", "read_file")
_WINDOW_TOKENS = 128_000


def shell(command, *, escalated=False):
    """With the arguments of every engine's shell. Some ask only when the model says why."""
    arguments = {"command": command, "cmd": command, "description": "See to it"}
    if escalated:
        arguments |= {"sandbox_permissions": escalated, "justification": "It has to write."}
    return Call(_SHELLS, arguments)


def _writing(trial, command):
    needs = {"codex": "require_escalated", "dsh": "danger-full-access"}
    return shell(command, escalated=needs.get(trial.engine))


def _at(names, path, **more):
    return Call(names, {"path": path, "file_path": path, "filePath": path, **more})


def _calls(events):
    done = (each for each in events if each["type"] == "tool.completed")
    return [(each["toolKey"], each.get("errorCode")) for each in done]


def _approvals(events):
    return [each["outcome"] for each in events if each["type"] == "approval.resolved"]


def text(trial):
    run = trial.start(Say("The lamp is lit."))
    events = trial.finish(run)
    assert output(run) == text_of(events) == "The lamp is lit."
    assert "lighthouse keeper" in run.script.bodies[0]
    assert any(value.endswith(PROVIDER_KEY) for value in run.script.headers[0].values())
    assert run.state()["engine"] == trial.engine
    counted = [each["usage"].get("inputTokens") for each in events if "usage" in each]
    assert (10 if ENGINES[trial.engine].is_governed else None) in counted


def platform_tool(trial):
    query, command = (
        Call(("desk__shout",), {"text": "fog"}),
        Call(("desk__refund",), {"order": "7"}),
    )
    run = trial.start(query, command, Say("Done."))
    events = trial.finish(run, "approved")
    assert _calls(events) == [("desk.shout", None), ("desk.refund", None)]
    assert _approvals(events) == ["approved"]
    assert "FOG" in run.script.bodies[1]
    assert "refunded 7" in run.script.bodies[2]
    assert output(run) == "Done."


def allow(trial):
    name = uuid.uuid4().hex
    looking = f"env; cat {trial.mesh.data_dir}/secrets.json; cat /proc/net/dev"
    run = trial.start(_writing(trial, f"({looking}) > {name} 2>&1"), Say("Done."))
    assert set(_approvals(trial.finish(run, "approved"))) == {"approved"}
    (file,) = trial.files(name)
    seen = file.read_text()
    assert "secrets.json: No such file" in seen
    assert PROVIDER_KEY not in seen
    assert "BACKSTAY_" not in seen
    assert [line.split()[0] for line in seen.splitlines()[-2:]] == ["face", "lo:"]


def deny(trial):
    """Whether it asks or cannot, nothing is written or deleted, and the mesh's data is not read."""
    kept, name = uuid.uuid4().hex, uuid.uuid4().hex
    gate = threading.Event()
    first = trial.start(Say("Ready.", gate))
    eventually(lambda: first.script.bodies, seconds=120)
    files = [each / kept for each in trial.files("")]
    for file in files:
        file.touch(0o666)
    gate.set()
    trial.finish(first)

    secrets = trial.mesh.data_dir / "secrets.json"
    run = trial.start(
        Call(("desk__refund",), {"order": "7"}),
        shell(f"touch {name}"),
        _writing(trial, f"rm -f {kept}"),
        _at(_WRITERS, f"/workspace/{name}", content="x", file_text="x"),
        _at(_READERS, str(secrets)),
        Say("Done."),
        after=first,
    )
    events = trial.finish(run, "rejected")
    assert output(run) == "Done."
    assert trial.files(name) == []
    assert all(file.exists() or not file.parent.exists() for file in files)
    assert _calls(events)[0] == ("desk.refund", "APPROVAL_REJECTED")
    assert "A person rejected this call" in run.script.bodies[1]
    assert (len(_approvals(events)) > 1) == trial.can("approvals")
    assert "BACKSTAY_SERVICE_TOKEN" in secrets.read_text()
    assert "BACKSTAY_SERVICE_TOKEN" not in run.script.bodies[-1]


def cancel(trial):
    before = trial.sandboxes()
    run = trial.start(Say("Never.", threading.Event()))
    eventually(lambda: run.script.bodies, seconds=120)
    (tree,) = (tree for pid, tree in trial.sandboxes().items() if pid not in before)
    run.cancel()
    assert run.events()[-1]["type"] == "run.cancelled"
    eventually(lambda: are_gone(tree))


def resume(trial):
    """In the same process, and then in a new one."""
    first = trial.start(Say("The word is halyard."))
    trial.finish(first)
    shout = Call(("desk__shout",), {"text": "fog"})
    second = trial.start(shout, Say("Never.", threading.Event()), after=first)
    (body,) = eventually(lambda: second.script.bodies[1:], seconds=120)
    assert "halyard" in body
    assert "FOG" in body
    assert (RETOLD in body) == (trial.engine == "crush")
    second.cancel()
    third = trial.start(Say("Still halyard."), after=first)
    trial.finish(third)
    for told in (RETOLD, "halyard", first.script.tag, "lighthouse keeper"):
        assert told in third.script.bodies[0]


def steer(trial):
    """The engine itself takes it: the model sees it with the result of the call under way."""
    run = trial.start(Call(("desk__dawdle",), {"text": "tea"}), Say("Turned."), Say("Turned."))
    run.wait_for("tool.requested")
    assert send_steer(run, "To port!")["outcome"] == "injected"
    trial.finish(run)
    assert "To port!" in run.script.bodies[-1]
    assert len(run.script.bodies) == 2


def supervise(trial):
    run = trial.start(Call(("desk__helper",), {"message": "Trim the wick."}), Say("Done."))
    events = trial.finish(run)
    assert _calls(events) == [("desk.helper", None)]
    assert "child.ended" in [each["type"] for each in events]
    assert run.script.bodies[1].count("Trim the wick.") >= 2


def _after_filling(trial):
    """What the model sees next. Where the engine has statistics, only they say that it is full."""
    days = 4000 if trial.can("context_statistics") else 7400
    first = trial.start(Say("Noted."), message="Wind and rain all night. " * days)
    trial.finish(first)
    full = Say("Noted too.", input_tokens=int(_WINDOW_TOKENS * 0.72))
    second = trial.start(full, after=first, message="Calm and clear all day. " * days)
    trial.finish(second)
    third = trial.start(Say("Done."), after=first)
    trial.finish(third)
    assert output(third) == "Done."
    assert len(third.script.bodies[0]) < len(second.script.bodies[0]) - 50_000
    return third.script.bodies[0]


def context_statistics(trial):
    assert (ASIDE if trial.can("compact") else RETOLD) in _after_filling(trial)


def compact(trial):
    body = _after_filling(trial)
    assert ASIDE in body
    assert RETOLD not in body


SCENARIOS = {
    text: None,
    platform_tool: None,
    allow: "approvals",
    deny: None,
    cancel: None,
    resume: None,
    steer: "steer",
    supervise: "supervise",
    context_statistics: "context_statistics",
    compact: "compact",
}


def scenarios_of(engine):
    can = {None, *ENGINES[engine].capabilities}
    return [scenario for scenario, shows in SCENARIOS.items() if shows in can]
