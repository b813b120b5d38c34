import json
import re
import shutil
import signal
import subprocess

import pytest

from backstay.local.child import spawn, stop
from tests.cli.commands import backstay, complaint, output
from tests.support.api import read_events, text_of
from tests.support.mesh import BACKSTAY, clean_environment
from tests.support.scripted_model import ScriptedModel, calls, fails, says
from tests.support.waiting import eventually

QUESTION = "you:   Where is order A-1001?"
TOOL_CALL = "tool:  shop.order_status (done)"


class OneScript(ScriptedModel):
    """The demo's question carries no tag."""

    def __init__(self, *replies):
        super().__init__()
        self.only = self.script(*replies)

    def script_for(self, request):
        return self.only


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    return ["demo", "--port", "0", "--data-dir", tmp_path_factory.mktemp("demo") / "the data"]


def test_once_shows_the_run_and_exits_with_0(demo):
    lookup = calls(("shop__order_status", {"order_id": "A-1001"}))

    with OneScript(lookup, says("It has \x1b[2J", "shipped.")) as model:
        finished = backstay(*demo, "--once", "--model-url", model.url, DATABASE_URL="not for demos")

    escaped = r"agent: It has \u001b[2Jshipped."
    assert output(finished).splitlines() == ["", QUESTION, TOOL_CALL, escaped]
    assert json.loads(model.only.requests[1]["messages"][-1]["content"])["status"] == "shipped"
    assert not (demo[-1] / "mesh.json").exists()


def test_once_exits_with_1_if_the_run_fails(demo):
    with OneScript(fails(401)) as model:
        finished = backstay(*demo, "--once", "--model-url", model.url)

    complaint(finished)
    assert "The run failed. PROVIDER_REJECTED" in finished.stdout


@pytest.mark.skipif(not shutil.which("curl"), reason="the commands use curl")
def test_it_stays_up_for_the_commands_that_it_prints_until_ctrl_c(demo, tmp_path):
    screen, environment = tmp_path / "screen", clean_environment(no_proxy="*")

    with OneScript(says("Shipped."), says("Being packed.")) as model, screen.open("wb") as file:
        command = [*BACKSTAY, *demo, "--model-url", model.url]
        process = spawn(command, env=environment, stdout=file, stderr=file)
        try:
            eventually(lambda: "my-agents" in screen.read_text() or process.poll(), seconds=240)
            commands = "\n".join(re.findall("^  .*", screen.read_text(), re.MULTILINE))
            pasted = subprocess.check_output(
                ["bash", "-ec", commands], env=environment, cwd=tmp_path, text=True, timeout=60
            )
        finally:
            stop(process, signal.SIGINT, seconds=60)

    assert re.search(r"^http://\S+/console/#link=\S+$", screen.read_text(), re.MULTILINE)
    streamed = pasted[pasted.index("id: ") :]  # `chat` has prompted, and found no input.
    assert text_of(read_events(streamed.splitlines())) == "Being packed."
    assert process.returncode == 0


def test_the_real_local_model_calls_the_tool_and_then_answers(demo):
    shown = output(backstay(*demo, "--once"))

    assert re.search(rf"^{re.escape(TOOL_CALL)}\nagent: \s*\S", shown, re.MULTILINE), shown
