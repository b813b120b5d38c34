"""The TypeScript client, packed and installed as a user would."""

import json
import re
import shutil
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from backstay.local.programs import node_bin
from tests.support.npm import node_environment
from tests.support.scripted_model import says

ROOT = Path(__file__).parents[2]
MISUSES = """
// @ts-expect-error: there is no such route
await client.get("/api/agent/nothing");
// @ts-expect-error: the path has a parameter
await client.get("/api/agent/runs/{runId}");
// @ts-expect-error: there is no such status
await client.get("/api/agent/runs", { query: { status: "asleep" } });
// @ts-expect-error: a run has no such field
(await run.info()).colour;
// @ts-expect-error: the route heeds no key, so a repeat would make a second session
await client.post("/api/agent/sessions", { idempotencyKey: "once" });
declare const process: { env: Record<string, string> };
"""


def node(project, command, *arguments, **variables):
    finished = subprocess.run(
        [node_bin() / command, *arguments],
        cwd=project,
        env=node_environment(project, **variables),
        capture_output=True,
        text=True,
        check=False,
    )
    assert finished.returncode == 0, finished.stdout + finished.stderr
    return finished.stdout


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    if not (ROOT / "web/client/dist").exists():
        subprocess.run([sys.executable, ROOT / "scripts/build-web", "build-client"], check=True)
    path = tmp_path_factory.mktemp("application")
    (path / "package.json").write_text('{"type": "module"}')
    packed = node(path, "npm", "pack", ROOT / "web/client").strip()
    node(path, "npm", "install", "--offline", f"./{packed}")
    return path


def test_it_brings_no_other_package(project):
    assert list(json.loads((project / "package-lock.json").read_text())["packages"]) == [
        "",
        "node_modules/@backstay/client",
    ]


def test_the_manuals_examples_compile_and_run(project, mesh, member, model):
    examples = re.findall(r"```ts\n(.*?)```", (ROOT / "docs/typescript.md").read_text(), re.DOTALL)
    source = "".join(examples).replace("shop.chat", "probe.chat")
    source = source.replace("Where is order A-1001?", model.script(says("Shipped.")).tag)
    (project / "manual.ts").write_text(source)
    (project / "checked.ts").write_text(source + MISUSES)

    compiler = ROOT / "web/node_modules/typescript/bin/tsc"
    node(project, "node", compiler, "--noEmit", "--strict", "--module", "nodenext", "checked.ts")
    printed = node(project, "node", "manual.ts", BACKSTAY_URL=mesh.url, BACKSTAY_TOKEN=member.token)

    assert printed.split() == ["Shipped.", "Shipped.", "1", "Hello."]


def test_it_resumes_repeats_nothing_and_tells_failures_apart(project, mesh, member, model):
    never = threading.Event()
    spoken, held = model.script(says("茶 \u2028 ", "🍵")), model.script(says("Well", never))
    shutil.copy(Path(__file__).with_name("resuming.mjs"), project)
    variables = {"BACKSTAY_URL": mesh.url, "BACKSTAY_TOKEN": member.token}

    node(project, "node", "resuming.mjs", SPOKEN=spoken.tag, HELD=held.tag, **variables)

    never.set()
    assert len(spoken.requests) == 1
